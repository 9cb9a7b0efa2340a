"""A checkpoint: a ZIP archive of a JSON index and pickles. The controller reads only the index."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import RunError

CHECKPOINT = "checkpoint.zip"
FORMAT = 1
_INDEX = "checkpoint.json"


@contextmanager
def writing(file: Path, index: dict[str, Any]) -> Iterator[zipfile.ZipFile]:
    """Replace the file once the new one is whole."""
    partial = file.with_suffix(".partial")
    try:
        with zipfile.ZipFile(partial, "w") as archive:
            archive.writestr(_INDEX, json.dumps({"format": FORMAT, **index}))
            yield archive
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def read_index(file: Path) -> dict[str, Any]:
    """Return `round`, `clients`, each client's count of messages in `turns`, and the `rounds` so far."""
    try:
        with zipfile.ZipFile(file) as archive:
            index: dict[str, Any] = json.loads(archive.read(_INDEX))
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise RunError(f"{file} is damaged: {error}") from None
    if index["format"] > FORMAT:
        raise RunError(f"{file} was written by a later e2cfl: upgrade e2cfl")
    return index | {"turns": {int(partition): count for partition, count in index["turns"].items()}}
