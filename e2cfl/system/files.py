"""Writing files that must survive a crash or stay private, and listing a folder's files."""

import fcntl
import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, text: str, mode: int = 0o600) -> None:
    """Write so that after a crash or a power cut, `path` holds the old text or the new one, whole."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            os.fchmod(descriptor, mode)
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    except OSError as error:
        Path(temporary).unlink(missing_ok=True)
        error.filename = str(path)
        raise


def walk_files(root: Path, enters: Callable[[Path], bool], follow_links: bool = False) -> Iterator[Path]:
    """Yield the regular files in a fixed order, from the subfolders that `enters` accepts."""
    for parent, folders, files in os.walk(root, followlinks=follow_links):
        folders[:] = sorted(name for name in folders if enters(Path(parent, name)))
        yield from filter(os.path.isfile, sorted(Path(parent, name) for name in files))


def file_digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def stamp_of(file: Path) -> str:
    """Return a text that changes whenever the file does."""
    with suppress(OSError):
        status = file.stat()
        return f"{status.st_dev} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return ""


def size_and_date(file: Path) -> str:
    """Unlike `stamp_of`, a copy that keeps the file's date has the same."""
    with suppress(OSError):
        status = file.stat()
        return f"{status.st_size} {status.st_mtime_ns}"
    return ""


def is_locked(file: Path) -> bool:
    """Tell whether a process holds it, as `filelock` does. The lock goes with that process."""
    try:
        with file.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


class Withheld:
    """Some files and folders. It holds a path that lies in one of them, by whatever links it gets there."""

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self.paths = frozenset(paths)
        self._known = self.paths | {each.resolve() for each in self.paths}

    def __contains__(self, path: object) -> bool:
        if not (self.paths and isinstance(path, Path)):
            return False
        return any(not self._known.isdisjoint([each, *each.parents]) for each in (path, path.resolve()))
