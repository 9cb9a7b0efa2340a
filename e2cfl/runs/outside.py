"""Data outside an app's folder, which its settings or its code name. Sizes and dates stand for content."""

import re
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from e2cfl.results.names import MANIFEST, is_results_folder
from e2cfl.results.sweep import SWEEP
from e2cfl.system.files import digest, size_and_date, walk_files

_MOST_FILES = 100_000
_CACHE = ".cache"
_OUTPUT = re.compile(r"(^|[^a-z])(out|output|save|log|logdir|result|tmp|temp)s?([^a-z]|$)")
_SCRATCH = (".lock", ".log", ".tmp", ".pyc", ".incomplete")
_SYSTEM = ("bin", "dev", "etc", "lib", "proc", "run", "sys", "usr")
_SHARED = ("/tmp", "/var/tmp", "/home", "/scratch", "~", "~/.cache")

Listing = dict[str, str]
"""The size and date of each file, by its path."""


class OutsideData:
    """The data as one command first saw it, so that all its runs are held to the same."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._listings: dict[str, Listing] = {}
        self._digests: dict[str, str] = {}
        self.written: Listing = {}
        """What a sweep's own trials have written, such as a download. It is no change."""

    def named_by(self, settings: Mapping[str, Any], texts_in_code: Iterable[str]) -> list[str]:
        names = [value for key, value in settings.items() if self._is_data(value, key)]
        for text in sorted(texts_in_code):
            if self._is_data(text, Path(text).name) and self._path_of(text).exists():
                names.append(text)
            elif _CACHE in text.split("/") and (self._folder / _CACHE).is_dir():
                names.append(_CACHE)
        return list(dict.fromkeys(names))

    def digest_of(self, name: str) -> str:
        with self._lock:
            if name not in self._listings:
                self._listings[name] = listing = self._list(name)
                for file in [
                    file for file in listing if self.written.get(file, listing[file]) != listing[file]
                ]:
                    del self.written[file]
                self._digests[name] = self._digest(name, listing)
            return self._digests[name]

    def note_changes(self, names: Iterable[str]) -> list[str]:
        """Take what has changed for a run's own writing. Return the older files that were read after that."""
        reread = []
        for name in names:
            before = self._listings[name]
            changed = {file: now for file, now in self._list(name).items() if before.get(file) != now}
            reread += [file for file in changed if file in before and _was_read_since_written(Path(file))]
            with self._lock:
                self.written.update(changed)
        return reread

    def digest_with_downloads(self, name: str) -> str:
        """Count the files that have come since, so that a first run is a repeat of the later ones."""
        return digest(self._relative(name, self._list(name) | self._listings[name]))

    def _digest(self, name: str, listing: Listing) -> str:
        return digest(self._relative(name, {k: v for k, v in listing.items() if k not in self.written}))

    def _relative(self, name: str, listing: Listing) -> Listing:
        return {file.removeprefix(str(self._path_of(name))): each for file, each in listing.items()}

    def _list(self, name: str) -> Listing:
        path = self._path_of(name)
        files = [path] if path.is_file() else islice(walk_files(path, _holds_data), _MOST_FILES)
        return {str(file): size_and_date(file) for file in files if file.suffix not in _SCRATCH}

    def _path_of(self, name: str) -> Path:
        return (self._folder / Path(name).expanduser()).resolve()

    def _is_data(self, value: Any, called: str) -> bool:
        if not (isinstance(value, str) and value.startswith(("/", "~/", "../")) and value.isprintable()):
            return False
        with suppress(OSError):
            path = self._path_of(value)
            # This raises for a text that is too long to be a path.
            path.exists()
            is_shared = any(path == Path(each).expanduser() for each in _SHARED)
            is_too_wide = is_shared or self._folder.is_relative_to(path) or path.parts[1] in _SYSTEM
            return not (is_too_wide or _OUTPUT.search(called.lower()))
        return False


def _holds_data(folder: Path) -> bool:
    is_results = is_results_folder(folder) and (folder / MANIFEST).exists()
    return folder.name != ".git" and not is_results and not (folder / SWEEP).exists()


def _was_read_since_written(file: Path) -> bool:
    with suppress(OSError):
        status = file.stat()
        return status.st_atime_ns > status.st_mtime_ns
    return False
