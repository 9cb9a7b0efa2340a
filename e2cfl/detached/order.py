"""What a submitted loop is to do, and the files by which its jobs and its user hear of each other."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from e2cfl.detached.record import Ending
from e2cfl.system.files import write_atomically

ORDER, FILES, ATTEMPTS = "order.json", "files", "attempts"
STATE = "state"
STOP, FINISHED, JOB_IDS, VIEWS = (f"{STATE}/{name}" for name in ("stop", "finished.json", "job-ids", "views"))


class LoopOrder(BaseModel):
    format: int = 1
    verb: str
    keywords: dict[str, Any]
    """Those of the API's function, with the paths that they have there."""
    words: tuple[str, ...]
    results: Path
    """A sweep's folder, or the one in which a run's attempts gather."""
    hosts: int
    runs_on_each_host: bool
    """Each host runs the loop for itself. Otherwise one loop drives them all."""
    jobs: int
    max_jobs: int
    on_finish: str | None
    variables: dict[str, str]


class Finished(BaseModel):
    format: int = 1
    ending: Ending
    cause: str = ""


@dataclass(frozen=True)
class LoopFolder:
    path: Path

    @property
    def order(self) -> LoopOrder:
        return LoopOrder.model_validate_json((self.path / ORDER).read_bytes())

    @property
    def is_over(self) -> bool:
        return (self.path / STOP).exists() or (self.path / FINISHED).exists()

    @property
    def submitted_at(self) -> datetime:
        """By the clock of its own file system."""
        return datetime.fromtimestamp((self.path / "submitted").stat().st_mtime, UTC)

    def finish(self, ending: Ending, cause: str = "") -> None:
        write_atomically(self.path / FINISHED, Finished(ending=ending, cause=cause).model_dump_json())
