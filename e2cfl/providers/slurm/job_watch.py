"""Following one job: until its hosts are up, and to the cause of its end."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from e2cfl.errors import HostsPaused, ProviderError, listing
from e2cfl.progress import Progress
from e2cfl.providers.polling import polls
from e2cfl.providers.slurm.jobs import POLL_SECONDS, UNEXPLAINED, Job, Jobs, cause_of_end
from e2cfl.providers.slurm.scratch import Listener, Scratch
from e2cfl.providers.values import Label
from e2cfl.scenario.section import format_walltime


class EndedBeforeHosts(ProviderError):
    pass


@dataclass(frozen=True)
class JobWatch:
    jobs: Jobs
    scratch: Scratch
    label: Label
    id: str
    progress: Progress

    def wait_for_hosts(self, count: int, timeout: timedelta) -> dict[str, Listener]:
        seconds, deadline = 2, datetime.now(UTC) + timeout
        while not (found := self.scratch.listeners(self.label, self.id, count, seconds)):
            job = self.jobs.find(self.label, self.id)
            if not (job and job.is_alive):
                raise EndedBeforeHosts(f"before its hosts were up, {self._ending(job)}")
            if datetime.now(UTC) > deadline:
                raise ProviderError(
                    f"no hosts within queue_timeout ({format_walltime(timeout)}): {job.standing()}",
                    "the job keeps its place: deploy again to go on waiting, or run `e2cfl destroy`",
                )
            self.progress.waiting(job.standing())
            seconds = min(seconds * 4, POLL_SECONDS)
        if (job := self.jobs.find(self.label, self.id)) and job.is_suspended:
            self._after_suspension(job, timeout)
        return found

    def why_ended(self, patience: float, longest_wait: timedelta) -> str | None:
        silent: list[str] = []
        for _ in polls(patience, POLL_SECONDS, first_pause=1):
            job = self.jobs.find(self.label, self.id)
            if job and job.is_suspended:
                self.progress.warn(job.standing())
                if patience and (job := self._after_suspension(job, longest_wait)) and job.is_alive:
                    raise HostsPaused(f"Slurm suspended job {self.id} in the middle of the run")
            if job and job.is_alive:
                # Slurm gives a silent node some minutes before it calls it failed.
                before, silent = silent, self.scratch.silent_nodes(self.label, self.id) if patience else []
                if not silent:
                    return None
                if silent != before:
                    self.progress.note(f"{listing(silent)} does not answer; Slurm has yet to say why")
            elif not job or job.is_gone or cause_of_end(job, self.scratch.log(self.label, self.id)):
                break
        return None if job and job.is_alive else self._ending(job)

    def _after_suspension(self, job: Job, longest_wait: timedelta) -> Job | None:
        """Wait for it as for a job in the queue, since its results can be fetched only then."""
        now: Job | None = job
        for _ in polls(longest_wait.total_seconds(), POLL_SECONDS, first_pause=1):
            self.progress.waiting(job.standing())
            if not ((now := self.jobs.find(self.label, self.id)) and now.is_suspended):
                break
        return now

    def _ending(self, job: Job | None) -> str:
        log = self.scratch.log(self.label, self.id)
        cause = cause_of_end(job, log)
        summary = f"Slurm job {self.id} {cause or 'has ended'}"
        if cause and cause != UNEXPLAINED:
            return summary
        if not log.strip():
            return f"{summary}, and wrote no log" + ". Do the nodes share `scratch`?" * bool(cause)
        # What follows our own message is Slurm's noise as it ends the other tasks.
        ours = re.search(r"(?m)^e2cfl: .*", log)
        return "\n".join([f"{summary}. Its log says:", *log[: ours and ours.end()].splitlines()[-6:]])
