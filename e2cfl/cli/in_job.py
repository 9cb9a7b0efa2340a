"""What a submitted loop's run.sh starts: `FOLDER CACHE`, and `supervise [EARLIER_JOB]` or `work NAME`."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from e2cfl.api.in_job import conclude, work
from e2cfl.cli.display import Display
from e2cfl.cli.failures import reported
from e2cfl.detached.job import ThisJob, interrupt_when_due
from e2cfl.detached.order import STATE, LoopFolder
from e2cfl.flower.environment import prepared
from e2cfl.providers.slurm.inside_job import FOLDER_VARIABLE
from e2cfl.system import interrupts, invocation, relocation


def main() -> None:
    path, cache, command, *arguments = sys.argv[1:]
    folder, job_id = LoopFolder(Path(path)), os.environ.get("SLURM_JOB_ID", "")
    job = ThisJob(folder, job_id) if (folder.path / "loop.sh").exists() else None
    name = "-".join(filter(None, [job.id if job else "", *arguments[:1]]))
    os.environ.update(folder.order.variables, E2C_CACHE_DIR=cache, E2C_STATE_DIR=f"{path}/{STATE}/own-{name}")
    os.environ.update(
        {
            FOLDER_VARIABLE: path,
            relocation.VARIABLE: f"{path}/relocation.json",
            prepared.VARIABLE: f"{path}/prepared.json",
        }
    )
    # Homes on clusters are small.
    os.environ.setdefault("MPLCONFIGDIR", f"{cache}/matplotlib")
    os.environ.setdefault("ANSIBLE_HOME", f"{path}/{STATE}/ansible")
    invocation.words.set(folder.order.words)
    with interrupts.handled(), reported(), suppress(KeyboardInterrupt):
        if job and command == "supervise":
            _supervise(job, arguments[0] if arguments else None, Display())
        else:
            interrupt_when_due(folder, job.marker.stop_at if job else None)
            work(folder, job, name, Display())


def _supervise(job: ThisJob, earlier: str | None, display: Display) -> None:
    folder, order = job.folder, job.folder.order
    if (ending := job.begin(earlier)) and not folder.is_over:
        display.note(ending[1])
        if job.has_company():
            job.cancel_waiting(only_its_own=True)
            return
        conclude(folder, *ending, display)
    if not folder.is_over:
        display.note(f"Job {job.id} begins" + (f", and goes on from job {earlier}." if earlier else "."))
        with suppress(KeyboardInterrupt):
            if order.runs_on_each_host:
                has_nothing_to_do = _run_on_each_host(job)
            else:
                interrupt_when_due(folder, job.marker.stop_at)
                work(folder, job, job.id, display)
                has_nothing_to_do = True
            if has_nothing_to_do and not folder.is_over and job.has_company():
                job.cancel_waiting(only_its_own=True)
                return
    with interrupts.deferred():
        if not folder.is_over and not job.has_company() and not job.has_successor():
            limit = f"It is unfinished after {job.marker.place} jobs in a row. Raise `max_jobs`."
            conclude(folder, "interrupted", limit, display)
        if folder.is_over:
            job.cancel_waiting(only_its_own=False)


def _run_on_each_host(job: ThisJob) -> bool:
    """Tell whether they ended of their own accord."""
    with interrupts.deferred():
        code = subprocess.run(
            ["bash", job.folder.path / "job.sh", "work"], stdin=subprocess.DEVNULL
        ).returncode
    with interrupts.allowed():
        return code == 0 and not job.is_due_to_stop


if __name__ == "__main__":
    main()
