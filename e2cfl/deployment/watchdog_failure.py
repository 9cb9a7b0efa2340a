"""The note that a failing watchdog leaves for the next command."""

from contextlib import suppress
from datetime import UTC, datetime

from pydantic import BaseModel

from e2cfl.deployment.state import State
from e2cfl.system.files import write_atomically


class WatchdogFailure(BaseModel):
    format: int = 1
    since: datetime
    tries: int
    cause: str


def read_failure(state: State) -> WatchdogFailure | None:
    try:
        return WatchdogFailure.model_validate_json(state.watchdog_failure_file.read_bytes())
    except (OSError, ValueError):
        return None


def note_failure(state: State, cause: str) -> None:
    earlier = read_failure(state)
    failure = WatchdogFailure(
        since=earlier.since if earlier else datetime.now(UTC),
        tries=earlier.tries + 1 if earlier else 1,
        cause=cause,
    )
    # A full disk must not end the watchdog.
    with suppress(OSError):
        write_atomically(state.watchdog_failure_file, failure.model_dump_json())


def clear_failure(state: State) -> None:
    state.watchdog_failure_file.unlink(missing_ok=True)
