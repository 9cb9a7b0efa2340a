"""What hosts with no route out install from. Fill it before the test loses its own route."""

import hashlib
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock

from e2cfl.flower.environment.uv import Uv
from e2cfl.providers.local.requirements import program
from tests.fakes.real_machines import Image

CACHE = (Path(__file__).parents[3] / ".cache" / "packages").resolve()
DOWNLOAD_SECONDS = 600

_EMPTY_PACKAGE = """\
Package: nvidia-cuda-toolkit
Version: 0
Architecture: all
Maintainer: e2cfl
Description: an empty stand-in for gigabytes that no test uses
"""
# Hosts cannot write bytecode into the venv, and compiling all of it would take far longer.
_CACHE_BYTECODE = """
import importlib, importlib.metadata, sys
for entry in importlib.metadata.distribution("flwr").entry_points:
    if entry.name in ("flwr", "flwr-serverapp", "flwr-clientapp") or entry.name.startswith("flower-super"):
        entry.load()
for name in ("flwr.server.strategy", "numpy.random", *sys.argv[1:]):
    importlib.import_module(name)
"""


def image_with(*requirements):
    """Its pip finds only these wheels, and its apt only what this machine has and an empty CUDA toolkit."""
    # Hosts run the system's Python, which need not be the one that runs the tests.
    python = program("python3")
    wheels = _cached("wheels", [_run(python, "-VV"), *requirements], _download(python, requirements))
    debs = _cached("apt", [_EMPTY_PACKAGE], _build_repository)
    return Image(
        mounts=(wheels, debs),
        environment={
            "PIP_CONFIG_FILE": "/dev/null",
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": wheels.as_uri(),
            "PIP_COMPILE": "false",
        },
        setup=f"""
            rm -rf /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/* /var/lib/apt/lists/*
            echo 'deb [trusted=yes] {debs.as_uri()} ./' >/etc/apt/sources.list
        """,
    )


def _cached(kind, inputs, fill):
    folder = _folder(kind, inputs)
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock"), timeout=DOWNLOAD_SECONDS):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                filled = Path(scratch, "filled")
                filled.mkdir()
                fill(filled, Path(scratch))
                filled.rename(folder)
    return folder


def _download(python, requirements):
    def fill(folder, scratch):
        _run(python, "-m", "venv", "--without-pip", scratch / "venv")
        Uv().run(["pip", "install", "pip"], scratch, python=scratch / "venv/bin/python")
        _run(scratch / "venv/bin/python", "-m", "pip", "wheel", "--wheel-dir", folder, *requirements)

    return fill


def _build_repository(folder, scratch):
    control = scratch / "package/DEBIAN/control"
    control.parent.mkdir(parents=True)
    control.parent.chmod(0o755)
    control.write_text(_EMPTY_PACKAGE)
    _run("dpkg-deb", "--build", scratch / "package", folder)
    (folder / "Packages").write_text(_run("dpkg-scanpackages", ".", cwd=folder))


def _run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=DOWNLOAD_SECONDS)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout


def flower_python(version, *more, imports=()):
    """The Python of a venv with that Flower and `more`. Hosts see it when `mounts` names its grandparent."""
    python = program("python3")
    folder = _folder("venv", [_run(python, "-VV"), version, *more, *imports])
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock"), timeout=DOWNLOAD_SECONDS):
        if not (folder / "complete").exists():
            _run(python, "-m", "venv", "--without-pip", "--clear", folder)
            uv = Uv({"UV_CACHE_DIR": str(CACHE.parent / "e2cfl/uv")})
            uv.run(["pip", "install", f"flwr=={version}", *more], folder, python=folder / "bin/python")
            _run(folder / "bin/python", "-c", _CACHE_BYTECODE, *imports)
            (folder / "complete").touch()
    return folder / "bin/python"


def _folder(kind, inputs):
    return CACHE / f"{kind}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"


def examples_python():
    """The one environment with PyTorch: Flower 1.42, its Ray, and all that the apps in artifacts/ need.

    Run Ray only where there is no route out.
    """
    libraries = ("flwr[simulation]", "torch==2.13.0", "h5py", "mlxtend", "transformers>=4.50", "datasets>=3")
    imports = ("torch._dynamo", "h5py", "datasets", "transformers.models.bert.modeling_bert")
    return flower_python("1.42.0", *libraries, imports=imports)
