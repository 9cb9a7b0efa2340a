"""Where an app's code is, and importing it."""

import functools
import os
import sys
import traceback
from dataclasses import dataclass, field
from importlib import import_module, machinery
from pathlib import Path
from typing import Any

from .. import files
from ..errors import RunError

SNAPSHOT_ROOT = "E2CFL_SNAPSHOT_ROOT"
"""Names the folder below which the app's copy has the app's own path. Tracebacks leave it out."""


@dataclass(frozen=True)
class AppCode:
    folder: str
    serverapp: str
    clientapp: str
    import_roots: list[str]
    """The folders, relative to `folder`, that go first on the search path."""
    flower_hint: str = ""
    """What to try if the app does not import on this release of Flower."""
    secrets: list[str] = field(default_factory=list)
    """The names of the variables that it must be given."""

    @classmethod
    def read(cls, file: Path) -> "AppCode":
        """Read it from a file that names its folder from the file's own."""
        values = files.read(file)["code"]
        return cls(**values | {"folder": str(file.parent / values["folder"])})

    @property
    def search_path(self) -> list[Path]:
        return [Path(self.folder, root) for root in self.import_roots]

    def load(self, reference: str) -> Any:
        """Return what `package.module:name` names."""
        sys.path[:0] = [each for each in map(str, self.search_path) if each not in sys.path]
        module, _, name = reference.partition(":")
        try:
            return functools.reduce(getattr, name.split("."), import_module(module))
        except (Exception, SystemExit) as error:
            cause = app_traceback(error)
            hint = f"{self.flower_hint}\n" if self.flower_hint and "flwr" in cause else ""
            raise RunError(f"{hint}e2cfl cannot load {reference}:\n{cause}") from None


def app_traceback(error: BaseException) -> str:
    """Format an error without the runtime's frames, unless the runtime raised it."""
    if isinstance(error, RunError):
        return str(error)
    summary, runtime = traceback.TracebackException.from_exception(error), str(Path(__file__).parents[2])
    hidden = (runtime, "<frozen importlib", str(Path(machinery.__file__).parent))
    summary.stack[:-1] = [frame for frame in summary.stack[:-1] if not frame.filename.startswith(hidden)]
    return "".join(summary.format()).replace(f'File "{os.environ.get(SNAPSHOT_ROOT, "")}/', 'File "/')


def keep_bytecode_out_of(folder: Path) -> None:
    """Leave the user's folder as it is, while installed libraries still cache their bytecode."""

    class SourceOnlyLoader(machinery.SourceFileLoader):
        def get_code(self, fullname: str) -> Any:
            return self.source_to_code(self.get_data(self.path), self.path)

    def find(path: str) -> machinery.FileFinder:
        place = Path(path)
        if not (place.is_relative_to(folder) and place.is_dir()) or place.is_relative_to(sys.prefix):
            raise ImportError
        extensions = (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES)
        return machinery.FileFinder(path, extensions, (SourceOnlyLoader, machinery.SOURCE_SUFFIXES))

    sys.path_hooks.insert(0, find)
    sys.path_importer_cache.clear()
    # For the Pythons that the app starts.
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
