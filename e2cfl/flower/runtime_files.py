"""Where the runtime's source is, which apps import as `e2cfl_runtime`."""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path

from e2cfl.runtime.common.app.contents import files_in
from e2cfl.system.cache import cache_folder
from e2cfl.system.files import file_digest, private_folder

RUNTIME = Path(__file__).resolve().parents[1] / "runtime"


@cache
def runtime_digest() -> str:
    contents = [(str(file.relative_to(RUNTIME)), file_digest(file)) for file in files_in(RUNTIME)]
    return hashlib.sha256(repr(contents).encode()).hexdigest()[:8]


def importable_runtime() -> Path:
    """Return a folder from which `e2cfl_runtime` can be imported, and nothing else of e2cfl's."""
    folder = private_folder(cache_folder() / f"runtime-{hashlib.sha256(bytes(RUNTIME)).hexdigest()[:12]}")
    with suppress(FileExistsError):
        (folder / "e2cfl_runtime").symlink_to(RUNTIME)
    return folder
