"""Takes secrets out of the files that tasks, apps and Ansible have left in a results folder."""

import filecmp
import json
import mmap
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from e2cfl.errors import listing
from e2cfl.results.names import MANIFEST
from e2cfl.system.files import walk_files
from e2cfl.system.masking import Secrets, known_secrets

_LOGS = (".log", ".out", ".err")
_ALWAYS_TEXT = (*_LOGS, ".txt")
_ROUNDS = "metrics.jsonl"
_SECRETS_VARIABLE = "E2CFL_SECRETS_TO_MASK"
# The command's own children get a moment to notice that it has gone.
_AFTER_A_KILL = 'read -r word || { sleep 0.5; exec "$@"; }'
_PICKLE = b"\x80"


class FolderMasker:
    def __init__(self, folder: Path, secrets: Secrets) -> None:
        self._folder, self._secrets = folder, secrets
        self._seen: set[tuple[Path, int, int]] = set()
        self.warnings: dict[Path, str] = {}
        """For each file that may still hold a secret."""

    def mask_new_files(self) -> None:
        """Mask the text files that have changed. Links are left alone, since they lead to others' files."""
        for file in walk_files(self._folder, lambda _: True):
            # The manifest masks itself as it is written.
            if file.is_symlink() or file == self._folder / MANIFEST:
                continue
            if not (self._secrets.names or _holds_printed_text(file)):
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
        if file.suffix == ".whl" and zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as wheel:
                code = b"".join(wheel.read(name) for name in wheel.namelist() if name.endswith(".py"))
            if held := {name for form, name in self._secrets.distinctive.items() if _encoded(form) in code}:
                self._warn(file, f"has the value of {listing(sorted(held))} in its code")
            return
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            found = {
                form: name for form, name in self._secrets.names.items() if content.find(_encoded(form)) >= 0
            }
            start, has_url = content[:8192], _holds_printed_text(file) and content.find(b"://") >= 0
        if not (found or has_url):
            return
        if file.suffix in _ALWAYS_TEXT or not (b"\0" in start or start.startswith(_PICKLE)):
            self._rewrite(file)
        # Any short word turns up in a large model by chance.
        elif names := sorted({name for form, name in found.items() if form in self._secrets.distinctive}):
            self._warn(file, f"holds the value of {listing(names)}, and masking would spoil a binary file")

    def _rewrite(self, file: Path) -> None:
        mask: Callable[[str], str] = self._secrets.mask if file.suffix in _LOGS else self._secrets.mask_result
        mask = self._mask_round if file.name == _ROUNDS else mask
        descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=".masking-")
        try:
            with os.fdopen(descriptor, "wb") as copy, file.open("rb") as lines:
                for line in lines:
                    copy.write(_encoded(mask(line.decode(errors="surrogateescape"))))
            # A file that needs no change may be open for writing, as the monitoring's are.
            if not filecmp.cmp(file, name, shallow=False):
                shutil.copystat(file, name)
                Path(name).replace(file)
        finally:
            Path(name).unlink(missing_ok=True)

    def _mask_round(self, line: str) -> str:
        """Leave the metrics' names, whatever the secrets are."""
        try:
            masked = self._secrets.mask_values(fields := json.loads(line))
        except ValueError:
            return self._secrets.mask_result(line)
        return line if masked == fields else json.dumps(masked) + "\n"

    def _warn(self, file: Path, cause: str) -> None:
        self.warnings[file] = f"{file.relative_to(self._folder)} {cause}: do not publish it"


@contextmanager
def masking_after_a_kill(folder: Path) -> Iterator[None]:
    """Leave a shell that masks the folder if this process is killed in the block."""
    command = ["sh", "-c", _AFTER_A_KILL, "sh", sys.executable, "-P", "-m", __name__, str(folder)]
    quiet, variables = subprocess.DEVNULL, os.environ | {_SECRETS_VARIABLE: json.dumps(known_secrets())}
    shell = None
    # The block may be the one that stops a bill, so it runs even if no process can be started.
    with suppress(OSError):
        shell = subprocess.Popen(
            command, env=variables, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        )
    try:
        yield
    finally:
        if shell:
            with suppress(subprocess.TimeoutExpired):
                shell.communicate(b"\n", 10)


def _holds_printed_text(file: Path) -> bool:
    return file.suffix in _LOGS or file.name == _ROUNDS


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


if __name__ == "__main__":
    FolderMasker(Path(sys.argv[1]), Secrets(json.loads(os.environ[_SECRETS_VARIABLE]))).mask_new_files()
