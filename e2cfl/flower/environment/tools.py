"""The Python and the uv that e2cfl supplies to a host."""

import asyncio
import os
import platform
import shutil
import tarfile
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

from uv import find_uv_bin

from e2cfl.errors import E2cflError
from e2cfl.flower.environment.lock import LOCK_NAME, Download, Lock, System
from e2cfl.flower.environment.store import stored
from e2cfl.flower.environment.uv import Uv
from e2cfl.system.cache import cache_folder
from e2cfl.system.files import private_folder

_CONDA_SYSTEMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64", "ppc64le": "linux-ppc64le"}
_PYTHON_SECONDS = 1800


def python_archive(python: str, system: System, prefix: str) -> Path:
    """Return conda-forge's build of a Python, packed for a host that unpacks it at `prefix`."""

    async def install(target: Path) -> None:
        # It takes a while to import, and most hosts need no Python.
        import rattler

        kind = _CONDA_SYSTEMS[system.machine]
        provided = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(number), rattler.BuildString("0")
            )
            for name, number in {
                "__glibc": f"2.{system.glibc_minor}",
                "__linux": "4.0",
                "__unix": "0",
            }.items()
        ]
        # From 3.13 on there is also a free-threaded build, which takes other wheels.
        usual_build = [f"python_abi {python}.* *_cp3{python[2:]}"] * (int(python[2:]) >= 13)
        records = await rattler.solve(
            [os.environ.get("E2C_CONDA_CHANNEL") or "conda-forge"],
            [f"python {python}.*", *usual_build],
            gateway=rattler.Gateway(cache_dir=cache_folder() / "conda/index"),
            platforms=[rattler.Subdir(kind), rattler.Subdir("noarch")],
            virtual_packages=provided,
        )
        await rattler.install(
            records,
            target,
            cache_dir=cache_folder() / "conda/packages",
            platform=rattler.Subdir(kind),
            execute_link_scripts=False,
            show_progress=False,
            alternative_target_prefix=prefix,
        )

    def make(scratch: Path) -> Path:
        try:
            # In a thread, since a notebook's own thread has a running loop already.
            installing = asyncio.wait_for(install(scratch / "python"), _PYTHON_SECONDS)
            pool = ThreadPoolExecutor(1)
            try:
                pool.submit(asyncio.run, installing).result()
            finally:
                pool.shutdown(wait=False)
        # Its exceptions have no common base.
        except Exception as error:
            hint = f"install Python {python} there, or name a mirror of conda-forge in E2C_CONDA_CHANNEL"
            raise E2cflError(
                f"cannot download Python {python} for {system.machine}: {error!r}", hint
            ) from None
        archive = scratch / f"python-{python}.tar.gz"
        with tarfile.open(archive, "w:gz", compresslevel=3) as packed:
            packed.add(scratch / "python", ".", filter=_without_extras)
        return archive

    return stored(["python", python, system.machine, system.glibc_minor, prefix], make)


def _without_extras(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return (
        None if member.name.startswith(("./share/man", "./share/doc", "./man", "./conda-meta/")) else member
    )


def uv_path(machine: str) -> str:
    """Return where a cache keeps uv."""
    return f"tools/uv-{version('uv')}-{machine}/uv"


def is_like_controller(machine: str) -> bool:
    return (platform.system(), platform.machine()) == ("Linux", machine)


def keep_own_uv() -> None:
    """Put the controller's uv in its cache, for simulations and for the hosts that share that cache."""
    program = cache_folder() / uv_path(platform.machine())
    if platform.system() == "Linux" and not program.exists():
        with tempfile.TemporaryDirectory(dir=private_folder(program.parent)) as scratch:
            Path(shutil.copy(find_uv_bin(), scratch)).replace(program)


def own_uv_as_wheel() -> Path:
    def make(scratch: Path) -> Path:
        with zipfile.ZipFile(scratch / "uv.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
            archive.writestr("uv.data/scripts/uv", Path(find_uv_bin()).read_bytes())
        return scratch / "uv.zip"

    return stored(uv_path(platform.machine()), make)


def uv_download(system: System, uv: Uv) -> Download:
    """Find the controller's release of uv in the index, for hosts to download."""

    def make(scratch: Path) -> Path:
        (scratch / "uv.in").write_text(f"uv=={version('uv')}\n")
        options = ["--quiet", "--only-binary=:all:", f"--python-platform={system}", "-o", LOCK_NAME]
        uv.run(["pip", "compile", "uv.in", *options], scratch, without=["UV_FIND_LINKS"])
        return scratch / LOCK_NAME

    indexes = {name: value for name, value in uv.variables.items() if "INDEX" in name}
    text = stored([uv_path(system.machine), str(system), indexes], make).read_text(encoding="utf-8")
    return Lock(text, "3.11", system).downloads[0]
