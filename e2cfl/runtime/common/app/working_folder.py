"""A run's own working folder. It shows the app's files, so that `data/x.csv` is found.

What the app writes there is a result, and never reaches its own folder or another run. So folders are real,
and a file is copied unless it is unlikely to be written, or there is no room for it.
"""

import json
import os
import re
import shutil
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from .contents import is_wanted

APP_LINK = "app"
"""A further way to the app's folder."""
MOST_COPIED_BYTES = 10**9

_RECORD = ".e2cfl-offered.json"
_MOST_ENTRIES, _MOST_IN_A_FOLDER, _SMALL_BYTES = 5000, 500, 10**6
_DATA = re.compile(r"data|datasets?|.*[-_]data|data[-_].*", re.IGNORECASE)
_WRITTEN_IF_LARGE = (
    ".pt",
    ".pth",
    ".ckpt",
    ".npz",
    ".npy",
    ".pkl",
    ".keras",
    ".h5",
    ".safetensors",
    ".onnx",
    ".log",
)
_LINK, _FOLDER = "link", "folder"


def offer_files(
    app: Path, working: Path, room: int = MOST_COPIED_BYTES, private: Collection[Path] = ()
) -> None:
    """`private` paths within the app are never copied, since a killed run would leave them there."""
    working.mkdir(parents=True, exist_ok=True)
    if (working / _RECORD).exists():
        return
    offered: dict[str, str] = {}

    def link(path: Path, target: Path) -> None:
        if not os.path.lexists(working / path):
            (working / path).symlink_to(target)
            offered[str(path)] = _LINK

    folders, most_entries = deque([Path()]), max(_MOST_ENTRIES * room // MOST_COPIED_BYTES, 100)
    while folders:
        for entry in sorted(os.scandir(app / folders.popleft()), key=lambda each: each.name):
            source = Path(entry.path)
            path = source.relative_to(app)
            # An entry may be closed to us, or be a link to nothing.
            with suppress(OSError):
                if entry.name == "__pycache__" or (path == Path(APP_LINK) and not entry.is_dir()):
                    continue
                if entry.is_dir() and len(offered) < most_entries and _is_mirrored(source):
                    (working / path).mkdir()
                    offered[str(path)] = _FOLDER
                    folders.append(path)
                elif (
                    entry.is_file()
                    and path not in private
                    and _is_copied(path, size := entry.stat().st_size)
                    and size <= room
                ):
                    room -= size
                    offered[str(path)] = _copy(source, working / path)
                else:
                    link(path, source)
    link(Path(APP_LINK), app)
    # The app has a folder of that name, which then serves both ways.
    for source in app.iterdir() if offered[APP_LINK] == _FOLDER else ():
        link(Path(APP_LINK, source.name), source)
    (working / _RECORD).write_text(json.dumps(offered))


def withdraw_files(working: Path) -> list[Path]:
    """Remove all that the app has not written. Return the copies that it has read."""
    read: list[Path] = []
    if not (working / _RECORD).exists():
        return read
    for name, kind in reversed(json.loads((working / _RECORD).read_text()).items()):
        with suppress(OSError):
            path = working / name
            if kind == _FOLDER:
                path.rmdir()
            elif path.is_symlink():
                path.unlink()
            elif kind != _LINK:
                read += [Path(name)] if path.stat().st_atime else []
                if _stamp(path) == kind:
                    path.unlink()
    (working / _RECORD).unlink()
    return read


def _is_mirrored(folder: Path) -> bool:
    return is_wanted(folder) and len(os.listdir(folder)) <= _MOST_IN_A_FOLDER  # noqa: PTH208


def _is_copied(path: Path, size: int) -> bool:
    if path.suffix == ".py" or path.name.startswith("."):
        return False
    is_data = any(_DATA.fullmatch(part) for part in path.parts[:-1])
    return size <= _SMALL_BYTES or (path.suffix in _WRITTEN_IF_LARGE and not is_data)


def _copy(source: Path, target: Path) -> str:
    status = source.stat()
    # Access times tell what an app has read.
    flags = os.O_RDONLY | (getattr(os, "O_NOATIME", 0) if status.st_uid == os.geteuid() else 0)
    with os.fdopen(os.open(source, flags), "rb") as original, target.open("xb") as copy:
        shutil.copyfileobj(original, copy)
    shutil.copymode(source, target)
    os.utime(target, ns=(0, status.st_mtime_ns))
    return _stamp(target)


def _stamp(file: Path) -> str:
    return f"{file.stat().st_size} {file.stat().st_mtime_ns}"
