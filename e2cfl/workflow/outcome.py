"""What came of running tasks."""

from dataclasses import dataclass, field
from typing import Any

from e2cfl.results.manifest import Failure as Failure
from e2cfl.results.manifest import HostOutcome as HostOutcome
from e2cfl.results.manifest import TaskOutcome as TaskOutcome
from e2cfl.system.masking import masked

_SHOWN_LINES = 15


@dataclass
class Outcome:
    tasks: list[TaskOutcome] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    interrupted: bool = False
    leaves_work_running: bool = False
    """A connection dropped, and what it followed goes on."""


def last_lines(text: str, count: int = _SHOWN_LINES) -> str:
    # Masked first, as half a secret would no longer be found.
    return "\n".join(line[-500:] for line in masked(text).strip("\n").splitlines()[-count:])


def printed(result: dict[str, Any]) -> list[str]:
    """A module's standard output and standard error, over all the items of a loop."""
    parts = [result, *_items(result)]
    return [str(part[key]) for part in parts for key in ("stdout", "stderr") if part.get(key)]


def explain(result: dict[str, Any]) -> tuple[str, str]:
    """Return why a task failed, and the end of its output."""
    result = next((item for item in _items(result) if item.get("failed")), result)
    message = str(result.get("msg") or result.get("reason") or result.get("censored") or "")
    message = message.partition("\n\nThe error appears to be in")[0].strip()
    if result.get("rc") and message in ("", "non-zero return code"):
        message = f"exit code {result['rc']}"
    elif message == "checksum mismatch":
        message += (
            ": the file changed while it was fetched; for a growing log, set `validate_checksum: false`"
        )
    elif result.get("failed_when_result") and not message:
        message = "its failed_when condition held"
    streams = printed(result) or [
        str(result[key]) for key in ("module_stdout", "module_stderr") if result.get(key)
    ]
    return message, "\n".join(last_lines(stream) for stream in streams)


def _items(result: dict[str, Any]) -> list[dict[str, Any]]:
    items = result.get("results")
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
