"""Takes secrets out of the files that tasks, apps and Ansible have left in a results folder."""

import filecmp
import mmap
import os
import shutil
import tempfile
from pathlib import Path

from e2cfl.errors import listing
from e2cfl.results.names import MANIFEST
from e2cfl.system.files import walk_files
from e2cfl.system.masking import Secrets

_ALWAYS_TEXT = (".log", ".txt", ".out", ".err")
_MEASUREMENTS = {"metrics.jsonl", "monitoring-data", "network-validate"}
_PICKLE = b"\x80"


class FolderMasker:
    def __init__(self, folder: Path, secrets: Secrets) -> None:
        self._folder, self._secrets = folder, secrets
        self._seen: set[tuple[Path, int, int]] = set()
        self.warnings: dict[Path, str] = {}
        """For each file that may still hold a secret."""

    def mask_new_files(self) -> None:
        """Mask the text files that have changed. Links are left alone, since they lead to others' files."""
        for file in walk_files(self._folder, lambda _: True) if self._secrets.names else ():
            # The manifest masks itself as it is written.
            if file.is_symlink() or file == self._folder / MANIFEST:
                continue
            try:
                status = file.stat()
                if (
                    status.st_size
                    and (version := (file, status.st_size, status.st_ctime_ns)) not in self._seen
                ):
                    self.warnings.pop(file, None)
                    self._mask(file)
                    self._seen.add(version)
            except OSError as error:
                self._warn(file, f"may hold a secret, and cannot be masked ({error.strerror})")

    def _mask(self, file: Path) -> None:
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            found = {
                form: name for form, name in self._secrets.names.items() if content.find(_encoded(form)) >= 0
            }
            start = content[:8192]
        if not found:
            return
        if file.suffix in _ALWAYS_TEXT or not (b"\0" in start or start.startswith(_PICKLE)):
            self._rewrite(file)
        # Any four bytes turn up in a large model by chance.
        elif names := sorted({name for form, name in found.items() if len(form) > 5}):
            self._warn(file, f"holds the value of {listing(names)}, and masking would spoil a binary file")

    def _rewrite(self, file: Path) -> None:
        # A measurement that happens to equal a password of digits gives nothing away.
        is_measured = not _MEASUREMENTS.isdisjoint(file.relative_to(self._folder).parts)
        descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=".masking-")
        try:
            with os.fdopen(descriptor, "wb") as copy, file.open("rb") as lines:
                for line in lines:
                    copy.write(
                        _encoded(self._secrets.mask(line.decode(errors="surrogateescape"), is_measured))
                    )
            # A file that needs no change may be open for writing, as the monitoring's are.
            if not filecmp.cmp(file, name, shallow=False):
                shutil.copystat(file, name)
                Path(name).replace(file)
        finally:
            Path(name).unlink(missing_ok=True)

    def _warn(self, file: Path, cause: str) -> None:
        self.warnings[file] = f"{file.relative_to(self._folder)} {cause}: do not publish it"


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
