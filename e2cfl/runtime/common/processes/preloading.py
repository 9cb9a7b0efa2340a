"""Which libraries to import before forking, and how to keep that safe."""

import ast
import contextlib
import ctypes
import gc
import inspect
import os
import re
import sys
import tempfile
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..app.code import AppCode

# A module, and the names taken from it.
Import = tuple[str, list[str]]

_CUDA_NOT_INITIALIZED = 3
_SETS_ENVIRONMENT = re.compile(
    r"environ\[[^\]]*\]\s*=[^=]|environ\.(setdefault|update)|putenv|load_dotenv"
    r"|sys\.path(\.insert|(\[[^\]]*\])?\s*=[^=])"
)
_LEFT_OUT = "E2CFL_UNFIT_TO_FORK"
# NumPy gives a generator that has no seed 128 bits from the system.
_LARGEST_CHOSEN_SEED = 2**96

_unseeded_generators: dict[int, Any] = {}


def named_by(app: AppCode, component: str | None = None) -> list[Import]:
    """Return the top-level imports of a component, the ClientApp by default, and of its own modules."""
    found: list[Import] = []
    seen: set[Path] = set()

    def visit(root: Path, module: list[str]) -> None:
        for file in _files_of(root, module):
            if file in seen:
                continue
            seen.add(file)
            source = file.read_text(encoding="utf-8-sig")
            if _SETS_ENVIRONMENT.search(source):
                raise ValueError("only running the app shows how it configures its libraries")
            for name, members in _imports_in(source, file.parent.relative_to(root).parts):
                top = name.partition(".")[0]
                own = [
                    each
                    for each in app.search_path
                    if (each / top).is_dir() or (each / f"{top}.py").is_file()
                ]
                for member in (members or [""]) if own else ():
                    visit(own[0], [part for part in (*name.split("."), member) if part])
                if not own:
                    found.append((name, members))

    # A broken app fails in its first message, which reports why.
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        for root in app.search_path:
            visit(root, (component or app.clientapp).partition(":")[0].split("."))
        return found
    return []


def _files_of(app: Path, module: list[str]) -> Iterator[Path]:
    for depth in range(1, len(module) + 1):
        place = app.joinpath(*module[:depth])
        yield from (file for file in (place / "__init__.py", place.with_suffix(".py")) if file.is_file())


def _imports_in(source: str, package: Sequence[str]) -> Iterator[Import]:
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Import):
            yield from ((alias.name, []) for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            base = package[: len(package) - statement.level + 1] if statement.level else ()
            name = ".".join(filter(None, [*base, statement.module]))
            yield name, [alias.name for alias in statement.names]


def imported(inherited: Collection[str], search_path: Sequence[str]) -> list[str]:
    """Return the new modules of this process that are installed, and so not the app's own."""
    installed = tuple(f"{Path(folder)}/" for folder in search_path)
    added = [f"{folder}/" for folder in sys.path if folder not in search_path]
    own = tuple(folder for folder in added if folder.startswith(installed))
    names = []
    for name, module in list(sys.modules.items()):
        # Plain attribute access would make a lazy module load.
        if name not in inherited and (spec := inspect.getattr_static(module, "__spec__", None)):
            origin = str(getattr(spec, "origin", ""))
            if origin.startswith(installed) and not origin.startswith(own) and spec.name == name:
                names.append(name)
    return names


def preload_or_restart(imports: Iterable[Import], command: Sequence[str] = ()) -> None:
    """Import them. No import can be undone, so after an unsafe one `command` or this program starts."""
    left_out, environment = os.environ.get(_LEFT_OUT, "").split(), dict(os.environ)
    if unfit := preload(imports, left_out):
        _tell_left_out(unfit)
        environment[_LEFT_OUT] = " ".join([*left_out, unfit])
        os.execve(sys.executable, [*command] or [sys.executable, *sys.orig_argv[1:]], environment)


def preload_after_trial(imports: Sequence[Import]) -> None:
    """Import those that a fork has found to be safe, in a process that cannot start again."""
    left_out = os.environ.get(_LEFT_OUT, "").split()
    while True:
        with tempfile.TemporaryFile(buffering=0) as verdict:
            if not (trial := os.fork()):
                try:
                    verdict.write((preload(imports, left_out) or "").encode())
                finally:
                    os._exit(0)
            if os.waitpid(trial, 0)[1]:
                return
            if not (unfit := os.pread(verdict.fileno(), 1000, 0).decode()):
                break
        _tell_left_out(unfit)
        left_out.append(unfit)
    os.environ[_LEFT_OUT] = " ".join(left_out)
    preload(imports, left_out)


def _tell_left_out(package: str) -> None:
    cause = "starts a thread or CUDA as it is imported"
    sys.stderr.write(f"e2cfl: {package} {cause}, so each fork imports it again, which is slower\n")
    sys.stderr.flush()


def preload(imports: Iterable[Import], left_out: Collection[str]) -> str | None:
    """Import them, up to the first package that makes this process unfit to fork. Return its name."""
    # With this, a library that asks PyTorch whether there is a GPU does not start CUDA.
    check = "PYTORCH_NVML_BASED_CUDA_CHECK"
    was_unset = check not in os.environ
    os.environ.setdefault(check, "1")
    try:
        for name, members in imports:
            package = name.partition(".")[0]
            if package in left_out or (name in sys.modules and not members):
                continue
            # The ClientApp meets the same error, and Flower reports it.
            with contextlib.suppress(Exception, SystemExit):
                __import__(name, fromlist=members)
            if threading.active_count() > 1 or cuda_has_started():
                return package
    finally:
        # Else each fork would write what a library printed.
        sys.stdout.flush()
        if was_unset:
            os.environ.pop(check, None)
    _note_unseeded_generators()
    return None


def _note_unseeded_generators() -> None:
    """Find those that libraries made on import, from which every fork would draw the same noise."""
    if kind := getattr(sys.modules.get("numpy.random"), "BitGenerator", None):
        kinds = set(map(id, kind.__subclasses__()))
        for each in (each for each in gc.get_objects() if id(type(each)) in kinds):
            entropy = getattr(each._seed_seq, "entropy", None)
            if isinstance(entropy, int) and entropy > _LARGEST_CHOSEN_SEED:
                _unseeded_generators[id(each)] = each


def cuda_has_started() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuCtxGetCurrent(ctypes.byref(ctypes.c_void_p())) != _CUDA_NOT_INITIALIZED)


def reseed() -> None:
    """Seed the generators as in a new process. Python's `random` does this by itself after a fork."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    for generator in _unseeded_generators.values():
        generator.state = type(generator)().state
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
