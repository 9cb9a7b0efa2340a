"""One job's part in a chain: whether it goes on with the work, when it stops, and who comes after."""

import math
import os
import signal
import threading
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from e2cfl.detached.order import JOB_IDS, STATE, STOP, LoopFolder
from e2cfl.detached.record import Ending
from e2cfl.errors import E2cflError
from e2cfl.flower.checkpoints import checkpoints_under, index_of, is_resumable
from e2cfl.providers.slurm.inside_job import label_of
from e2cfl.providers.slurm.jobs import CANCELLED, NODE_FAILED, PREEMPTED, Job, Jobs, cause_of_end
from e2cfl.providers.slurm.login import LoginHost
from e2cfl.results.names import MANIFEST
from e2cfl.runtime.common.files import read
from e2cfl.system.files import write_atomically

_LOOK_SECONDS, _ASK_SECONDS = 1, 30


class _Marker(BaseModel):
    format: int = 1
    progress: tuple[int, int]
    """What had been done when the job began."""
    stop_at: float | None
    place: int
    """Its place in its row of jobs, from 1."""


@dataclass
class ThisJob:
    folder: LoopFolder
    id: str
    _asked: float | None = None

    @cached_property
    def _jobs(self) -> Jobs:
        return Jobs(LoginHost(None, None, ""))

    def all_jobs(self, is_fresh: bool = True) -> list[Job]:
        if is_fresh or self._asked is None or time.monotonic() > self._asked + _ASK_SECONDS:
            self._listed, self._asked = self._jobs.of(label_of(self.folder.path)), time.monotonic()
        return self._listed

    def is_gone(self, job_id: str) -> bool:
        """Tell whether that job can no longer be running a trial."""
        if job_id == self.id:
            return False
        try:
            return not any(each.id == job_id and not each.is_gone for each in self.all_jobs(is_fresh=False))
        except E2cflError:
            return False

    @property
    def marker(self) -> _Marker:
        return _Marker.model_validate(read(self._marker_file(self.id)))

    def begin(self, earlier_id: str | None) -> tuple[Ending, str] | None:
        """Note its start. If the chain must end here, return how, and why."""
        jobs, order = {each.id: each for each in self.all_jobs()}, self.folder.order
        earlier = read(self._marker_file(earlier_id)) if earlier_id else {}
        own, stop_at = jobs.get(self.id), None
        if own and own.start and own.end:
            # Hosts that are driven over SSH need longer to hand over their results.
            share, most = (0.15, 60) if order.runs_on_each_host else (0.35, 300)
            stop_at = own.end.timestamp() - min((own.end - own.start).total_seconds() * share, most)
        marker = _Marker(progress=_progress(self.folder), stop_at=stop_at, place=earlier.get("place", 0) + 1)
        write_atomically(self._marker_file(self.id), marker.model_dump_json())
        if not earlier or not earlier_id:
            return None
        log = self.folder.path / f"{earlier_id}.log"
        cause = cause_of_end(jobs.get(earlier_id), log.read_text(errors="replace") if log.exists() else "")
        if cause == CANCELLED:
            # Beside others, it may have left a trial that they no longer wait for.
            return ("interrupted", f"Job {earlier_id} {cause}.") if order.jobs == 1 else None
        if tuple(earlier["progress"]) == marker.progress and cause not in (PREEMPTED, NODE_FAILED):
            hint = "So no other follows. Raise `walltime` or `memory`, or give the app checkpoints."
            return (
                "failed",
                f"Job {earlier_id} ended with no run finished and no new checkpoint. {hint}",
            )
        return None

    @property
    def is_due_to_stop(self) -> bool:
        return (self.folder.path / STOP).exists() or time.time() >= (self.marker.stop_at or math.inf)

    def is_ending(self) -> bool:
        """Tell whether Slurm, or the time limit, is taking the job away."""
        return self.is_due_to_stop or not any(
            each.id == self.id and each.is_alive for each in self.all_jobs()
        )

    def has_company(self) -> bool:
        """Tell whether a job beside its own row is running."""
        return any(each.id != self.id and each.has_started and each.is_alive for each in self.all_jobs())

    def has_successor(self) -> bool:
        return any(not each.has_started for each in self.all_jobs())

    def cancel_waiting(self, only_its_own: bool) -> None:
        ids = (
            (self.folder.path / JOB_IDS).read_text().split() if (self.folder.path / JOB_IDS).exists() else []
        )
        # They were submitted a row at a time.
        own = ids[ids.index(self.id) :: self.folder.order.jobs] if self.id in ids else []
        waiting = [each.id for each in self.all_jobs() if not each.has_started]
        if chosen := [each for each in waiting if each in own or not only_its_own]:
            self._jobs.cancel_waiting(chosen)

    def _marker_file(self, job_id: str) -> Path:
        return self.folder.path / STATE / f"job-{job_id}.json"


def interrupt_when_due(folder: LoopFolder, stop_at: float | None) -> None:
    """Send this process SIGTERM near the job's time limit, or when the user asks it to stop."""

    def watch() -> None:
        while not (folder.path / STOP).exists() and (stop_at is None or time.time() < stop_at):
            time.sleep(_LOOK_SECONDS)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def attempts_in(folder: LoopFolder) -> list[Path]:
    """List the results folders that its jobs have made, the oldest first."""
    order, since = folder.order, folder.submitted_at.timestamp()
    files = order.results.glob(f"{'trials/*/' * (order.verb == 'sweep')}{'[0-9]' * 8}-*/{MANIFEST}")
    return sorted(
        (file.parent for file in files if file.stat().st_mtime >= since), key=lambda each: each.name
    )


def _progress(folder: LoopFolder) -> tuple[int, int]:
    """Count the runs that have ended, and the rounds that the others have saved."""
    ended, saved = set[Path](), dict[Path, int]()
    for attempt in attempts_in(folder):
        manifest = read(attempt / MANIFEST)
        if manifest.get("status") != "interrupted" or any(
            each.get("pruned") for each in manifest.get("trials", ())
        ):
            ended.add(attempt.parent)
        if is_resumable(attempt):
            rounds = sum(len(index_of(file)["rounds"]) for file in checkpoints_under(attempt))
            saved[attempt.parent] = max(saved.get(attempt.parent, 0), rounds)
    return len(ended), sum(saved.values())
