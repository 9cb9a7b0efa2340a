"""A command's private copy of the app, which an edit cannot reach, and which tells what the app has read."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import filelock

from e2cfl.errors import E2cflError
from e2cfl.progress import Progress
from e2cfl.results.manifest import GitState
from e2cfl.runs.inputs import InputFile, git_state, holds_inputs, read_inputs
from e2cfl.runs.outside import OutsideData
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.problems import short_path
from e2cfl.system.cache import cache_folder
from e2cfl.system.files import Withheld, private_folder, size_and_date, stamp_of, walk_files

MOST_COPIED_BYTES = 4 * 10**9
_LINKED_LEVELS = 3


class Snapshot:
    def __init__(self, scenario: Scenario | None, folder: Path, withheld: Iterable[Path] = ()) -> None:
        self.scenario, self.folder = scenario, folder
        self.withheld = Withheld(withheld)
        """The clients' own data, which is never copied."""
        self.root: Path | None = None
        """While there is a copy, it lies below this at the folder's own path."""
        self._copies: dict[Path, str] = {}
        self._read_elsewhere: set[Path] = set()
        self.outside = OutsideData(folder)

    @cached_property
    def inputs(self) -> list[InputFile]:
        return read_inputs(self.scenario, self.folder, self.withheld)

    @cached_property
    def git(self) -> GitState | None:
        return git_state(self.folder)

    @property
    def parsed(self) -> set[Path]:
        """The scenario's own files, which a command reads only once."""
        return {root.document.file for root in self.scenario.roots.values()} if self.scenario else set()

    def place_of(self, path: Path) -> Path:
        """Return where a run finds that part of the folder."""
        return self.root / path.relative_to("/") if self.root and path.is_relative_to(self.folder) else path

    @contextmanager
    def copied(self, progress: Progress) -> Iterator[None]:
        parent = private_folder(cache_folder() / "snapshots")
        _remove_abandoned(parent)
        with (
            tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as root,
            filelock.FileLock(Path(root, "lock")),
        ):
            self.root = Path(root, "files")
            try:
                self._copy(min(MOST_COPIED_BYTES, shutil.disk_usage(root).free // 4))
                try:
                    yield
                finally:
                    self._return_outputs(progress)
            finally:
                self.root = None

    def files_read(self) -> set[Path]:
        """Return the files that have been read since they were copied. A linked one counts as read."""
        read = set(self._read_elsewhere)
        for file in (each.file for each in self.inputs if each.entry.root == "artifacts"):
            with suppress(OSError):
                if file in self._copies and not self.place_of(file).stat().st_atime:
                    continue
            read.add(file)
        return read

    def note_read(self, file: Path) -> None:
        """A run has read its own copy of that file."""
        self._read_elsewhere.add(file)

    def edited(self) -> list[InputFile]:
        """Return the files that runs take from their own place, and that have changed there."""
        live = [
            each for each in self.inputs if each.file not in self._copies and each.file not in self.parsed
        ]
        return [each for each in live if stamp_of(each.file) != each.stamp]

    def _copy(self, room: int) -> None:
        assert self.root
        self.place_of(self.folder).mkdir(parents=True)
        own = [each for each in self.inputs if each.entry.root == "artifacts"]
        for each in sorted(own, key=lambda each: each.size):
            (copy := self.place_of(each.file)).parent.mkdir(parents=True, exist_ok=True)
            if each.entry.sha256 and each.file not in self.withheld and (room := room - each.size) >= 0:
                shutil.copy(each.file, copy)
                if stamp_of(each.file) != each.stamp:
                    message = f"{short_path(each.file)} changed while it was copied"
                    raise E2cflError(message, "run the command again, once nothing writes to that file")
                # The kernel notes the first read after this, unless the disk is mounted with `noatime`.
                os.utime(copy, ns=(0, each.file.stat().st_mtime_ns))
                self._copies[each.file] = size_and_date(copy)
        # An app may reach for what is no input, such as ../data or an earlier run's model.
        folders = {
            folder for each in own for folder in each.file.parents if folder.is_relative_to(self.folder)
        }
        for folder in [*folders, *self.folder.parents[:_LINKED_LEVELS]]:
            with suppress(OSError):
                for path in folder.iterdir():
                    link = self.root / path.relative_to("/")
                    if path.name != "__pycache__" and not os.path.lexists(link):
                        link.symlink_to(path)

    def _return_outputs(self, progress: Progress) -> None:
        """Give the user what the app has written into its own folder."""
        copy, stamps = self.place_of(self.folder), {each.file: each.stamp for each in self.inputs}
        for file in walk_files(copy, holds_inputs):
            target = original = self.folder / file.relative_to(copy)
            if file.is_symlink() or self._copies.get(original) == size_and_date(file):
                continue
            if stamp_of(original) != stamps.get(original, ""):
                target = original.with_name(f"{original.name}.from-{time.strftime('%Y%m%d-%H%M%S')}")
                progress.warn(f"{short_path(original)} has changed too, so the app's is in {target.name}")
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, target)
                self.outside.written[str(target)] = size_and_date(target)
            except OSError as error:
                progress.warn(f"the app wrote {short_path(original)}, which cannot be kept: {error.strerror}")


def _remove_abandoned(parent: Path) -> None:
    """Remove the copies of commands that were killed."""
    for files in parent.glob("*/files"):
        with suppress(OSError), filelock.FileLock(files.with_name("lock"), timeout=0):
            shutil.rmtree(files.parent, ignore_errors=True)
