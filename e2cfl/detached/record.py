"""What this machine knows of a command that is at work on a results folder, or that was detached."""

import os
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

import filelock
from pydantic import BaseModel, Field

from e2cfl.deployment.state import State, state_root
from e2cfl.errors import E2cflError
from e2cfl.scenario.problems import short_path
from e2cfl.system.files import digest, is_locked, private_folder, write_atomically

FORMAT = 1
CONSOLE = "console.log"
_FILE = "run.json"
Ending = Literal["succeeded", "failed", "interrupted"]


class Submitted(BaseModel):
    """A loop that runs on other machines."""

    provider: str
    deployment: str
    folder: str
    """Its own there, which holds its order, its files and its state."""
    results: str
    """Where its results folders gather."""
    fetched: dict[str, str] = {}
    """What each of those was like when it was last fetched."""
    is_queued: bool = True
    standing: str = ""
    """What the scheduler last said."""


class RunRecord(BaseModel):
    format: int = FORMAT
    folder: Path
    verb: str
    started: datetime = Field(default_factory=lambda: datetime.now(UTC))
    machine: str = Field(default_factory=socket.gethostname)
    pid: int = Field(default_factory=os.getpid)
    is_detached: bool = False
    wants_paper: bool = False
    hosts: Path | None = None
    """The scenario whose machines it uses."""
    submitted: Submitted | None = None
    ending: Ending | None = None
    cause: str = ""

    @classmethod
    def of(cls, folder: Path) -> Self | None:
        return cls._read(_place_of(folder) / _FILE)

    @classmethod
    def all(cls) -> list[Self]:
        found = filter(None, map(cls._read, state_root().glob(f"runs/*/{_FILE}")))
        return sorted(found, key=lambda each: each.started)

    @classmethod
    def _read(cls, file: Path) -> Self | None:
        try:
            record = cls.model_validate_json(file.read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            hint = "remove its folder; `e2cfl gc` lists any job that it had"
            raise E2cflError(f"cannot read {file}: {error}", hint) from None
        if record.format > FORMAT:
            raise E2cflError(f"{file} was written by a later e2cfl", "upgrade e2cfl")
        return record

    @property
    def state(self) -> State:
        """That of a submitted loop's hosts. It is the run's own, so that one scenario can serve many."""
        assert self.hosts
        return State(self.hosts, rehearsal=False, own_folder=_place_of(self.folder) / "hosts")

    @property
    def has_process(self) -> bool:
        return is_locked(_place_of(self.folder).with_suffix(".lock"))

    def save(self) -> None:
        write_atomically(private_folder(_place_of(self.folder)) / _FILE, self.model_dump_json(indent=1))

    def remove(self) -> None:
        shutil.rmtree(_place_of(self.folder), ignore_errors=True)
        for suffix in (".lock", ".fetching"):
            _place_of(self.folder).with_suffix(suffix).unlink(missing_ok=True)


@contextmanager
def at_work_on(folder: Path) -> Iterator[None]:
    """Show that this process runs it. A kill or a reboot ends that by itself."""
    private_folder(_place_of(folder).parent)
    try:
        lock = filelock.FileLock(_place_of(folder).with_suffix(".lock")).acquire(timeout=2)
    except filelock.Timeout:
        raise still_at_work(folder) from None
    with lock:
        yield


@contextmanager
def fetching(folder: Path, seconds: float) -> Iterator[None]:
    """Keep two commands from bringing over the same results at once."""
    try:
        lock = filelock.FileLock(_place_of(folder).with_suffix(".fetching")).acquire(timeout=seconds)
    except filelock.Timeout:
        raise E2cflError(f"another command is still fetching {short_path(folder)}", "try again") from None
    with lock:
        yield


def still_at_work(folder: Path) -> E2cflError:
    hint = f"wait for it, end it with `e2cfl stop {short_path(folder)}`, or name another folder with -o"
    return E2cflError(f"another sweep is at work in {short_path(folder)}", hint)


def forget_those_without_results() -> None:
    for record in RunRecord.all():
        with suppress(OSError):
            if not (record.submitted or record.has_process or record.folder.exists()):
                record.remove()


def _place_of(folder: Path) -> Path:
    return state_root() / "runs" / digest(str(folder))
