"""The lock in a results folder, with the packages that came from the user's folders or from git."""

import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from e2cfl.errors import E2cflError
from e2cfl.flower.environment.lock import LOCK_NAME, Lock, System
from e2cfl.flower.environment.store import stored
from e2cfl.scenario.problems import short_path
from e2cfl.system.files import file_digest

_PACKAGES = "packages"


def keep_locks(shared: Lock, others: Iterable[Lock], built: Sequence[Path], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / LOCK_NAME).write_text(shared.text, encoding="utf-8")
    for lock in set(others) - {shared}:
        name = f"pylock.python{lock.python.replace('.', '')}-{lock.system.machine}.toml"
        (folder / name).write_text(lock.text, encoding="utf-8")
    # The app's own package comes after these, and is built again from the app's kept source.
    for file in built[: len(shared.own_packages)]:
        (folder / _PACKAGES).mkdir(exist_ok=True)
        shutil.copyfile(file, folder / _PACKAGES / file.name)


def copy_locks(results: Path, other: Path) -> None:
    for pattern in ("pylock*.toml", f"{_PACKAGES}/*"):
        for file in [*results.glob(f"flower/{pattern}"), *results.glob(f"entry-*/flower/{pattern}")]:
            (copy := other / file.relative_to(results)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def kept_lock(folder: Path, system: System) -> Lock:
    text = (folder / LOCK_NAME).read_text(encoding="utf-8")
    if not (python := re.search(r'requires-python = "==(3\.\d+)', text)):
        raise E2cflError(f"{short_path(folder / LOCK_NAME)} is not as e2cfl wrote it", "restore that file")
    return Lock(text, python[1], system)


def kept_packages(folder: Path) -> list[Path]:
    """Put them in the store, from which they are installed."""

    def store(file: Path) -> Path:
        return stored(["kept", file_digest(file)], lambda scratch: Path(shutil.copy(file, scratch)))

    return [store(file) for file in sorted(folder.glob(f"{_PACKAGES}/*"))]
