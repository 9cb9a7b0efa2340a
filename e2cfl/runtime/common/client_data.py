"""The data that a client's settings name: checked for before training, and hashed for the results."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import files
from .errors import RunError

_NO_INPUT = re.compile(
    r"(^|[^a-z])(out|output|save|log|logdir|result|tmp|temp|cache|checkpoint|url|endpoint|route|prefix|topic)s?"
    r"([^a-z]|$)"
)
_BLOCK_BYTES = 2**20
# Smaller files are hashed again each time.
_REMEMBERED_BYTES = 2**16


def may_name_input(key: str, value: object) -> bool:
    is_text = isinstance(value, str) and value.isprintable() and len(value) < 1000
    return is_text and bool(value) and not _NO_INPUT.search(key.lower())


def absolute_paths_in(config: Mapping[str, Any]) -> list[str]:
    texts = [value for key, value in config.items() if may_name_input(key, value)]
    return [each for each in texts if each.startswith(("/", "~/")) and each.strip("/~") and "*" not in each]


class Hashes:
    """It remembers large files by their size and dates, so that each is read once."""

    def __init__(self, store: Path) -> None:
        self._store, self._known = store, dict[str, list[Any]]()
        with suppress(OSError, ValueError):
            self._known = files.read(store).get("files", {})
        self._described: dict[Path, dict[str, Any]] = {}

    def describe(self, client: int, name: str, path: Path, place: str) -> dict[str, Any]:
        """Return an entry of the manifest's `client_data`. `place` says where the path was looked for."""
        try:
            if path not in self._described:
                path.stat()
                self._described[path] = self._hashed(path)
        except FileNotFoundError:
            raise RunError(
                f"Client {client} has no data: {name} is not on {place}. "
                "Put it there, or send it with `client_data`. If the app fills that folder, make it first."
            ) from None
        except OSError as error:
            cause = f"{error.filename} on {place}: {error.strerror}"
            raise RunError(f"Client {client} cannot read its data: {cause}") from None
        return {"client": client, "path": name, **self._described[path]}

    def save(self) -> None:
        with suppress(OSError):
            files.write(self._store, {"files": self._known})

    def _hashed(self, path: Path) -> dict[str, Any]:
        """A folder's hash is that of the lines which `sha256sum` prints for its files, sorted by name."""
        found = sorted(_files_under(path), key=os.fsencode) if path.is_dir() else [path] * path.is_file()
        hashes = [self._of_file(file) for file in found]
        lines = (f"{each}  {file.relative_to(path)}\n" for file, each in zip(found, hashes, strict=True))
        sha256 = hashes[0] if path.is_file() else hashlib.sha256(os.fsencode("".join(lines))).hexdigest()
        return {"sha256": sha256, "files": len(found), "bytes": sum(file.stat().st_size for file in found)}

    def _of_file(self, file: Path) -> str:
        status = file.stat()
        stamp, known = [status.st_size, status.st_mtime_ns, status.st_ctime_ns], self._known.get(str(file))
        if known and known[:-1] == stamp:
            return str(known[-1])
        sha256 = hashlib.sha256()
        with file.open("rb") as stream:
            while block := stream.read(_BLOCK_BYTES):
                sha256.update(block)
        if status.st_size >= _REMEMBERED_BYTES:
            self._known[str(file)] = [*stamp, sha256.hexdigest()]
        return sha256.hexdigest()


def _files_under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if (real := folder.resolve()) not in above:
        for path in folder.iterdir():
            yield from _files_under(path, (*above, real)) if path.is_dir() else [path] * path.is_file()
