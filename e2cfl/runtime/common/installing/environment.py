"""Makes an app's environment in a host's cache, with uv. It runs under the host's own Python.

The controller describes the work, and has put the files that the host cannot download into the cache:

    cache      the folder for all of this
    uv         its `path` in the cache; and, if it is not there yet, the path or URL of its `wheel`
    python     its `path`; and, if e2cfl supplies it, the `archive` that holds it
    name       that of the environment, which depends on the lock alone
    lock       the text of a pylock.toml, for the packages that come from an index
    own        the files of the packages that were built from the user's folders

Run as a program, it reads that as JSON, and prints what `make_environment` returns.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import RunError
from ..files import read, say, write
from .host_survey import DONE, open_url, python_identity
from .orders import EnvironmentOrder
from .pip_settings import index_options, uv_variables

INSTALL_SECONDS = 3600
STORE_URL = "file:///e2cfl-cache/"
"""Stands for the cache in a lock, so that one order serves any host."""


def make_environment(order: EnvironmentOrder, show: Callable[[str], None]) -> dict[str, Any]:
    """Return its `python`, and the folder of the user's own `packages` or None."""
    cache = Path(order.cache)
    base = _base_python(cache, order.python, show)
    venv = cache / "environments" / f"{order.name}-{python_identity(base)}"
    python = str(venv / "bin/python")
    with _made_once(venv) as is_due:
        if is_due:
            show(f"Installing {order.summary}")
            uv = _uv(cache, order.uv)
            run_uv([uv, "venv", "--no-project", "--python", base, str(venv)], cache, show)
            lock = order.lock.replace(STORE_URL, f"{cache.as_uri()}/")
            (venv / "pylock.toml").write_text(lock, encoding="utf-8")
            sync = [
                uv,
                "pip",
                "sync",
                "--allow-empty-requirements",
                "--python",
                python,
                str(venv / "pylock.toml"),
            ]
            run_uv([*sync, *index_options(dict(os.environ))], cache, show)
    if not order.own:
        return {"python": python, "packages": None}
    # They stand apart so that an edit to one costs no new environment.
    packages = cache / "packages" / _name([order.own, venv.name])
    with _made_once(packages) as is_due:
        if is_due:
            install = [_uv(cache, order.uv), "pip", "install", "--python", python, "--no-deps", "--quiet"]
            files = [str(cache / file) for file in order.own]
            run_uv(
                [*install, *index_options(dict(os.environ)), "--target", str(packages), *files], cache, show
            )
    return {"python": python, "packages": str(packages)}


def activation(environment: dict[str, Any], runtime: Path, base: dict[str, str]) -> dict[str, str]:
    """Return the variables under which its programs and packages, and `e2cfl_runtime`, are found."""
    own = [environment["packages"]] if environment["packages"] else []
    programs = [*(f"{each}/bin" for each in own), str(Path(environment["python"]).parent)]
    return {
        "PATH": os.pathsep.join([*programs, *filter(None, [base.get("PATH")])]),
        "PYTHONPATH": os.pathsep.join([str(runtime), *own, *filter(None, [base.get("PYTHONPATH")])]),
    }


def run_uv(command: list[str], cache: Path, show: Callable[[str], None]) -> None:
    """Run it, showing the lines that tell of progress."""
    variables = {"UV_CACHE_DIR": str(cache / "uv"), **uv_variables(dict(os.environ))}
    variables.update(UV_PYTHON_DOWNLOADS="never", UV_PREVIEW_FEATURES="pylock", NO_COLOR="1")
    # The lock has met them already, and uv refuses to have both.
    variables.pop("UV_CONSTRAINT", None)
    deadline, lines = time.monotonic() + INSTALL_SECONDS, []
    with tempfile.NamedTemporaryFile("w") as log, Path(log.name).open(errors="replace") as output:
        process = subprocess.Popen(
            command, cwd="/", env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        try:
            code = None
            while code is None:
                if time.monotonic() > deadline:
                    raise RunError(f"uv did not end within {INSTALL_SECONDS} s")
                time.sleep(0.02)
                code = process.poll()
                for line in output.read().splitlines():
                    lines.append(line)
                    if line.lstrip().startswith(("Downloading ", "Building ")):
                        show(line.strip())
        finally:
            process.kill()
            process.wait()
    if code:
        raise RunError("The app's packages could not be installed:\n" + "\n".join(lines[-30:]))


def _base_python(cache: Path, python: dict[str, Any], show: Callable[[str], None]) -> str:
    if not python["archive"]:
        return str(python["path"])
    prefix = Path(python["path"]).parents[1]
    with _made_once(prefix) as is_due:
        if is_due:
            show(f"Unpacking {prefix.name}, as this machine has no Python that suits the app")
            with tarfile.open(cache / python["archive"]) as archive:
                # e2cfl made it, and Python before 3.12 has no filters.
                archive.extraction_filter = lambda member, _: member
                archive.extractall(prefix)
    return str(Path(python["path"]).resolve())


def _uv(cache: Path, uv: dict[str, Any]) -> str:
    program: Path = cache / uv["path"]
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=program.parent) as scratch:
            wheel = cache / uv["wheel"]
            if "://" in uv["wheel"]:
                wheel = Path(scratch, "wheel")
                with open_url(uv["wheel"], "GET", 120) as response:
                    wheel.write_bytes(response.read())
                if hashlib.sha256(wheel.read_bytes()).hexdigest() != uv["sha256"]:
                    raise RunError(f"{uv['wheel']} is not the file that the index describes")
            with zipfile.ZipFile(wheel) as archive:
                (name,) = [each for each in archive.namelist() if each.endswith("/scripts/uv")]
                unpacked = Path(archive.extract(name, scratch))
            unpacked.chmod(0o755)
            unpacked.replace(program)
    return str(program)


@contextmanager
def _made_once(folder: Path) -> Iterator[bool]:
    """Yield whether the folder is still to be made. Hosts that share the cache wait for each other."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + INSTALL_SECONDS
    with Path(f"{folder}.lock").open("w") as lock:
        while not _try_to_lock(lock.fileno()):
            if time.monotonic() > deadline:
                raise RunError(f"Another installation in {folder} has not ended in {INSTALL_SECONDS} s")
            time.sleep(0.1)
        if read(folder / DONE):
            yield False
            return
        shutil.rmtree(folder, ignore_errors=True)
        yield True
        write(folder / DONE, {})


def _try_to_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _name(values: list[Any]) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


if __name__ == "__main__":
    try:
        say(json.dumps(make_environment(EnvironmentOrder(**json.load(sys.stdin)), say)))
    except (RunError, OSError) as error:
        sys.exit(str(error))
