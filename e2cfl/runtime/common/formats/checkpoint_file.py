"""A checkpoint: a line of header, then ZIP archives one after the other, each with what has changed.

An archive holds a JSON index and pickles. The controller reads only the indexes. The header has a name that
changes whenever the file is begun anew, and the size up to which it is whole. Format 1 is one bare archive.
"""

import json
import mmap
import os
import secrets
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from ..errors import RunError

CHECKPOINT = "checkpoint.zip"
FORMAT = 2
CLIENT_STATES = "clients.pickle"

_INDEX = "checkpoint.json"
_HEADER = b"e2cfl-checkpoint %16s %20d\n"
_HEADER_BYTES = len(_HEADER % (b"", 0))


class _Start(mmap.mmap):
    """The first bytes of a file, since `zipfile` reads the archive that it finds at the end."""

    def seekable(self) -> bool:
        return True


@contextmanager
def writing(file: Path, index: dict[str, Any], appends: bool) -> Iterator[zipfile.ZipFile]:
    """Add an archive, or begin anew with it. Until it is whole, readers see the earlier checkpoint."""
    with extending(file, _whole_bytes(file) if appends else 0) as stream:
        if not appends:
            stream.write(_HEADER % (secrets.token_hex(8).encode(), 0))
        with zipfile.ZipFile(stream, "w") as archive:
            archive.writestr(_INDEX, json.dumps({"format": FORMAT, **index}))
            yield archive


@contextmanager
def extending(file: Path, start: int) -> Iterator[IO[bytes]]:
    """Yield a stream at that offset. What the block writes counts once it has ended."""
    target = file if start else file.with_suffix(".partial")
    try:
        with target.open("r+b" if start else "w+b") as stream:
            stream.seek(start)
            yield stream
            size = stream.truncate()
            stream.flush()
            _, name, _ = os.pread(stream.fileno(), _HEADER_BYTES, 0).split()
            os.pwrite(stream.fileno(), _HEADER % (name, size), 0)
        target.replace(file)
    finally:
        file.with_suffix(".partial").unlink(missing_ok=True)


def archives(file: Path) -> Iterator[zipfile.ZipFile]:
    """Yield them, the oldest first."""
    with file.open("rb") as stream:

        @contextmanager
        def ending_at(end: int) -> Iterator[zipfile.ZipFile]:
            with (
                _Start(stream.fileno(), end, access=mmap.ACCESS_READ) as start,
                zipfile.ZipFile(cast(IO[bytes], start)) as one,
            ):
                yield one

        ends = [_whole_bytes_of(stream)]
        while ends[-1] > _HEADER_BYTES:
            with ending_at(ends[-1]) as archive:
                ends.append(archive.getinfo(_INDEX).header_offset)
        for end in reversed(ends[:-1]):
            with ending_at(end) as archive:
                yield archive


def read_index(file: Path) -> dict[str, Any]:
    """Return `round`, `clients`, each client's count of messages in `turns`, and the `rounds` so far.

    `lacks` names what could not be saved, and `has_states` is False if the clients' states are not there.
    """
    index: dict[str, Any] = {}
    rounds: list[dict[str, Any]] = []
    turns: dict[int, int] = {}
    try:
        for archive in archives(file):
            index = {"lacks": [], "has_states": CLIENT_STATES in archive.namelist()}
            index |= json.loads(archive.read(_INDEX))
            if index["format"] > FORMAT:
                raise RunError(f"{file} was written by a later e2cfl: upgrade e2cfl")
            rounds[index.get("earlier_rounds", 0) :] = index["rounds"]
            turns |= {int(partition): count for partition, count in index["turns"].items()}
        if not index:
            raise ValueError("it is empty")
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise RunError(f"{file} is damaged: {error}") from None
    return index | {"rounds": rounds, "turns": turns}


def _whole_bytes(file: Path) -> int:
    with file.open("rb") as stream:
        return _whole_bytes_of(stream)


def _whole_bytes_of(stream: IO[bytes]) -> int:
    header = os.pread(stream.fileno(), _HEADER_BYTES, 0)
    if header.startswith(b"e2cfl-checkpoint "):
        return int(header.split()[-1])
    return os.fstat(stream.fileno()).st_size
