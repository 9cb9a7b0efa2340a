"""Where a deployment's journal and keys live, and the lock that guards them.

They stay outside the scenario folder, which gets copied to hosts, duplicated and cleaned.
"""

import getpass
import hashlib
import os
import re
import shlex
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from e2cfl.errors import E2cflError
from e2cfl.system import invocation
from e2cfl.system.files import private_folder, write_atomically

if TYPE_CHECKING:
    from filelock import BaseFileLock


def state_root() -> Path:
    return (
        Path(os.environ.get("E2C_STATE_DIR") or platformdirs.user_state_dir("e2cfl")).expanduser().absolute()
    )


def has_deployments() -> bool:
    """Tell whether anything but a rehearsal is deployed, without reading a journal."""
    journals = state_root().glob("deployments/*/journal.json")
    return any(not file.parent.name.endswith("-rehearsal") for file in journals)


def current_owner() -> str:
    owner = os.environ.get("E2C_OWNER") or f"{getpass.getuser()}@{socket.gethostname().partition('.')[0]}"
    return re.sub(r"[^A-Za-z0-9_.@-]", "_", owner)[:48]


@dataclass(frozen=True)
class LockHolder:
    pid: int
    command: str

    @property
    def verb(self) -> str:
        """The first word after the global options, whose only value is a number."""
        return next((word for word in shlex.split(self.command)[1:] if word[:1].isalpha()), "")

    def __str__(self) -> str:
        return f"`{self.command}` (process {self.pid})"


@dataclass(frozen=True)
class State:
    """A scenario has two: that of its deployment and that of its rehearsal."""

    scenario_dir: Path
    rehearsal: bool
    own_folder: Path | None = None
    """That of a detached run, whose hosts are no deployment of the scenario's."""

    @property
    def folder(self) -> Path:
        if self.own_folder:
            return self.own_folder
        digest = hashlib.sha256(os.fsencode(self.scenario_dir)).hexdigest()[:16]
        return state_root() / "deployments" / (digest + "-rehearsal" * self.rehearsal)

    @property
    def journal_file(self) -> Path:
        return self.folder / "journal.json"

    @property
    def extensions_file(self) -> Path:
        """A file apart from the journal, since `extend` works while a `deploy` holds the lock."""
        return self.folder / "extensions.json"

    @property
    def watchdog_failure_file(self) -> Path:
        return self.folder / "watchdog-failure.json"

    @property
    def stop_note_file(self) -> Path:
        return self.folder / "stop-note.json"

    @property
    def key(self) -> Path:
        return self.folder / "id_ed25519"

    @contextmanager
    def locked(self, wait_seconds: float = 1) -> Iterator[None]:
        """Hold the lock, as every command that changes the deployment does. A killed process frees it."""
        ignore = private_folder(state_root()) / ".gitignore"
        if not ignore.exists():
            write_atomically(ignore, "*\n")
        private_folder(self.folder.parent)
        lock = self._lock()
        try:
            # `status` takes the lock for an instant, to see whether it is held.
            lock.acquire(timeout=wait_seconds)
        except TimeoutError:
            message = f"another command is at work on this scenario: {self.holder() or 'it has just ended'}"
            raise E2cflError(message, "wait for it, or stop it with Ctrl-C") from None
        try:
            # `destroy` must work on a full disk.
            with suppress(OSError):
                write_atomically(self._holder_file, f"{os.getpid()} {shlex.join(invocation.words.get())}")
            yield
        finally:
            self._holder_file.unlink(missing_ok=True)
            lock.release()

    def holder(self) -> LockHolder | None:
        """The command that holds the lock."""
        try:
            pid, _, command = self._holder_file.read_text().partition(" ")
            with self._lock().acquire(timeout=0):
                return None
        except FileNotFoundError:
            return None
        except TimeoutError:
            return LockHolder(int(pid), command)

    @property
    def _holder_file(self) -> Path:
        return self.folder.with_suffix(".holder")

    def _lock(self) -> "BaseFileLock":
        # Every command imports this module, and most take no lock.
        from filelock import FileLock

        return FileLock(self.folder.with_suffix(".lock"), mode=0o600)
