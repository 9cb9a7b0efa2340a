"""The files on which a process's imports rest, so that a change to any of them shows."""

import inspect
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_NOT_FILES = ("/proc/", "/sys/", "/dev/")
_BYTECODE = "__pycache__"


class LoadedFiles:
    """Make it before the imports, and call `finish` after them."""

    def __init__(self) -> None:
        self._began = time.time_ns()
        self._search_path = {folder: _listing(folder) for folder in sys.path}
        self._stamps: dict[str, object] = {}
        opened: set[str] = set()
        self._opened = opened
        is_loading = self._is_loading = [True]

        # A library may read its settings, or a token, as it is imported. No hook can be removed.
        def note_open(event: str, arguments: tuple[Any, ...]) -> None:
            if is_loading and event == "open" and not isinstance(arguments[0], int):
                opened.add(os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100

        sys.addaudithook(note_open)

    def finish(self) -> None:
        self._is_loading.clear()
        code = {sys.executable, *_module_files(), *_mapped_files()}
        for file in code | self._opened:
            if not (file.startswith(_NOT_FILES) or _BYTECODE in file or Path(file).is_dir()):
                self._stamps[file] = stamp = _stamp(file)
                # What was loaded may then be the file as it was before.
                if stamp and stamp[-1] > self._began:
                    self._stamps[file] = "changed while it was loaded"

    def first_change(self) -> str | None:
        """Return a file that differs, or a folder that has gained or lost a package."""
        for folder, listing in self._search_path.items():
            if _listing(folder) != listing:
                return folder
        return next((file for file, stamp in self._stamps.items() if _stamp(file) != stamp), None)


def _stamp(file: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(file)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _listing(folder: str) -> object:
    """A .pth file is read before any import, and says where else the modules are."""
    try:
        names = os.listdir(folder)  # noqa: PTH208
    except OSError:
        return _stamp(folder)
    return {name: name.endswith(".pth") and _stamp(f"{folder}/{name}") for name in names if name != _BYTECODE}


def _module_files() -> Iterator[str]:
    for module in list(sys.modules.values()):
        # Plain attribute access would make a lazy module load.
        if isinstance(file := inspect.getattr_static(module, "__file__", None), str):
            yield file


def _mapped_files() -> Iterator[str]:
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
        if "/" in line:
            yield line[line.index("/") :]
