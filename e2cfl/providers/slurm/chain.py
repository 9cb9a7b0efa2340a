"""Jobs that each wait for the one before. All are submitted at once, so no job has to submit or requeue.

That works where compute nodes may do neither, and outlasts a node's failure. And whoever cancels them all
knows that no other can follow.
"""

import shlex
from dataclasses import dataclass, replace

from e2cfl.errors import counted, listing
from e2cfl.providers.base import Journal
from e2cfl.providers.slurm import batch
from e2cfl.providers.slurm.jobs import Jobs, cause_of_end
from e2cfl.providers.slurm.login import LoginHost, ScriptFailed
from e2cfl.providers.slurm.provider import SlurmProvider, job_resource, refusal
from e2cfl.providers.slurm.scratch import DETACHED
from e2cfl.providers.values import Label, Request

# The first host's `setup` gives it a Python. If that never starts, no later job would fare better.
_LOOP = """\
#!/bin/bash
trap : TERM
SLURM_PROCID=0 bash -l {folder}/start.sh - 0 supervise "$@" &
until wait; do :; done
[ -e {folder}/state/job-$SLURM_JOB_ID.json ] && exit
[ "$(squeue -h -j $SLURM_JOB_ID -o %T | head -n 1)" = RUNNING ] &&
    scancel --quiet --state=PENDING $(cat {job_ids})
exit 1
"""


@dataclass(frozen=True)
class JobChain:
    provider: SlurmProvider
    label: Label
    journal: Journal

    @property
    def login(self) -> LoginHost:
        return self.provider.login

    @property
    def _jobs(self) -> Jobs:
        return self.provider.jobs_in(self.journal)

    def prepare(self, request: Request) -> tuple[str, str, str]:
        """Return the jobs' folder, the cache, and the lines of `setup`."""
        scratch, components = self.provider.scratch, self.provider.components(request)
        path, folder = scratch.folder(self.label), self.provider.folder_resource(self.label)
        self.journal.record(folder)
        scratch.prepare(self.label, batch.job_files(components, path) | {DETACHED: ""})
        self.journal.record(replace(folder, id=self.label.deployment))
        # A login host may refuse what only a compute node can do.
        setup = "\n".join(
            f"( {line}\n) >/dev/null 2>&1 && {{ {line}\n}} >&2" for line in components[0].needs.setup
        )
        return path, f"{scratch.root}/cache", setup

    def submit(self, request: Request, side_by_side: int, in_a_row: int, job_ids: str) -> str:
        path, jobs = self.provider.scratch.folder(self.label), self._jobs
        self.provider.scratch.prepare(self.label, {"loop.sh": _LOOP.format(folder=path, job_ids=job_ids)})
        self.journal.record(job_resource(self.label, jobs.cluster()))
        lanes: list[list[str]] = [[] for _ in range(side_by_side)]
        refused = ""
        for lane in (lane for _ in range(in_a_row) for lane in lanes):
            more = [
                f"--chdir={path}",
                f"--output={path}/%j.log",
                *(f"--dependency=afterany:{each}" for each in lane[-1:]),
            ]
            try:
                job = jobs.submit(
                    self.provider.sbatch_options(request, *more), shlex.join([f"{path}/loop.sh", *lane[-1:]])
                )
            except ScriptFailed as error:
                if not lanes[0]:
                    raise refusal(error) from None
                refused = error.message.splitlines()[-1]
                break
            lane.append(job)
            self.login.run(f"echo {job} >>{job_ids}")
        if refused:
            self.provider.context.progress.warn(
                f"Slurm takes only {counted(sum(map(len, lanes)), 'job')}: {refused}"
            )
        first, later = [lane[0] for lane in lanes if lane], sum(len(lane[1:]) for lane in lanes)
        held = (
            f", and {later} more that go on with the work if need be, and are cancelled otherwise"
            if later
            else ""
        )
        return f"Submitted job{'s' * (len(first) > 1)} {listing(first)}{held}."

    def standing(self) -> tuple[bool, bool, str]:
        """Tell whether a job is left, whether all of those are still queued, and what became of them."""
        jobs = self._jobs.of(self.label)
        left = [job for job in jobs if not job.is_gone]
        if started := [job for job in left if job.has_started and job.nodes]:
            return True, False, "; ".join(job.standing() for job in started)
        if left:
            return True, True, left[0].standing()
        logs = self.login.run(
            f"cd {self.provider.scratch.folder(self.label)} && ls -v *.log 2>/dev/null; true"
        ).split()
        if not logs:
            return False, False, "its jobs were cancelled before they started"
        last = logs[-1].removesuffix(".log")
        cause = cause_of_end(
            next((job for job in jobs if job.id == last), None), self.provider.scratch.log(self.label, last)
        )
        return False, False, f"its last job, {last}, {cause or 'has ended'}"

    def cancel(self, waiting_only: bool) -> None:
        if not waiting_only:
            self._jobs.cancel(self.label)
        elif waiting := [job.id for job in self._jobs.of(self.label) if not job.has_started]:
            self._jobs.cancel_waiting(waiting)
