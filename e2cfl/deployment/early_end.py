"""Hosts that a scheduler takes back, and the note by which the watchdog says why it stops a command."""

import os
from contextlib import suppress

from pydantic import BaseModel

from e2cfl.deployment.journal import Journal
from e2cfl.deployment.state import State
from e2cfl.progress import Progress
from e2cfl.system.files import write_atomically


class _StopNote(BaseModel):
    format: int = 1
    pid: int
    cause: str


def watched_providers(journal: Journal) -> list[str]:
    """Name those that may take their hosts back, and are not known to have."""
    return [
        name
        for name, held in journal.record.providers.items()
        if held.hosts and not held.ended and journal.capabilities(name).ends_early
    ]


def ask_endings(journal: Journal, progress: Progress, patience: float = 0) -> dict[str, str]:
    """Return why each provider has taken its hosts back. It needs no lock."""
    label = journal.record.label
    return {
        name: cause
        for name in watched_providers(journal)
        if (
            cause := journal.provider(name, progress).why_ended(
                label, journal.provider_journal(name), patience
            )
        )
    }


def note_ending(journal: Journal, name: str, cause: str) -> None:
    """Note it, so that the next `deploy` makes the hosts again, and no deadline of theirs interrupts that."""
    with journal.editing() as record:
        held = record.providers[name]
        held.ended, held.ready, held.deadline = cause, False, None
        for host in held.machines:
            record.host_folders.pop(host, None)
    journal.note_extension(name, None)


def note_stop_cause(state: State, pid: int, cause: str) -> None:
    # The command must be stopped even if the disk is full.
    with suppress(OSError):
        write_atomically(state.stop_note_file, _StopNote(pid=pid, cause=cause).model_dump_json())


def take_stop_cause(state: State) -> str | None:
    """Return, once, why the watchdog has interrupted this process. None if it was the user."""
    try:
        note = _StopNote.model_validate_json(state.stop_note_file.read_bytes())
    except (OSError, ValueError):
        return None
    state.stop_note_file.unlink(missing_ok=True)
    return note.cause if note.pid == os.getpid() else None
