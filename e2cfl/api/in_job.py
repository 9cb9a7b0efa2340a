"""A submitted loop's work, through the same functions as an attached command's."""

from functools import partial
from pathlib import Path
from typing import Any

from e2cfl.api.calls import notify
from e2cfl.detached.job import ThisJob, attempts_in
from e2cfl.detached.order import STATE, VIEWS, LoopFolder
from e2cfl.detached.record import Ending
from e2cfl.errors import E2cflError, RunFailed, cause_of
from e2cfl.flower.checkpoints import is_resumable
from e2cfl.progress import Progress
from e2cfl.study.shared_folder import SharedClaims, SharedSweepFolder


def work(folder: LoopFolder, job: ThisJob | None, worker: str, progress: Progress) -> None:
    """Return once it has finished, or others have all that is left. Being cut short raises."""
    try:
        if folder.order.verb != "sweep":
            _run_or_resume(folder, progress)
        elif not _sweep(folder, job, worker, progress):
            return
    except E2cflError as error:
        # Hosts that Slurm takes away can make a run fail before this process hears of it.
        if job and job.is_ending():
            raise KeyboardInterrupt from None
        if not isinstance(error, RunFailed):
            progress.note(f"error: {cause_of(error)}")
        conclude(folder, "failed", cause_of(error), progress)
    else:
        conclude(folder, "succeeded", "", progress)


def conclude(folder: LoopFolder, ending: Ending, cause: str, progress: Progress) -> None:
    order = folder.order
    results = order.results if order.verb == "sweep" else (attempts_in(folder) or [order.results])[-1]
    notify(order.on_finish, ending, results, progress)
    folder.finish(ending, cause)


def _sweep(folder: LoopFolder, job: ThisJob | None, worker: str, progress: Progress) -> bool:
    from e2cfl.api.sweeps import NotConcluded, opened, run_study

    order, keywords = folder.order, folder.order.keywords
    claims = SharedClaims(
        folder.path / STATE / "claims",
        job.id if job else worker,
        worker,
        job.is_gone if job else lambda _: False,
    )
    shared = SharedSweepFolder(
        order.results, claims, folder.path / VIEWS / f"{worker}.json", folder.submitted_at
    )
    on_one_host = order.hosts if order.runs_on_each_host else None
    with opened(Path(keywords["study"]), order.results, keywords["backend"], progress, on_one_host) as (
        design,
        _,
        call,
    ):
        try:
            run_study(design, shared, call, paper=keywords["paper"], yes=True, check=True)
        except NotConcluded:
            return False
    return True


def _run_or_resume(folder: LoopFolder, progress: Progress) -> None:
    from e2cfl.api.deployment import deploy
    from e2cfl.api.simulation import simulate

    keywords: dict[str, Any] = folder.order.keywords | {"yes": True, "report": False, "progress": progress}
    if earlier := [each for each in attempts_in(folder) if is_resumable(each)]:
        keywords["resume"] = earlier[-1]
    run = deploy if folder.order.verb == "deploy" else partial(simulate, output=folder.order.results)
    run(**keywords)
