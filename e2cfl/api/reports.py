"""Reading results, and writing their report."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from e2cfl.api.calls import Location, absolute, shown_by
from e2cfl.api.report_files import write_runs, write_studies
from e2cfl.detached.record import RunRecord
from e2cfl.errors import E2cflError, RunFailed, UsageError, listing
from e2cfl.progress import Progress
from e2cfl.results.names import COMPARISON, REPORT
from e2cfl.results.run import Run, read_run, read_runs
from e2cfl.results.study import Study, read_study
from e2cfl.results.sweep import SWEEP, Goal
from e2cfl.scenario.score import FORMS, Direction

if TYPE_CHECKING:
    pass


def load(folder: Location) -> Run | Study:
    """Read a results folder, or a sweep's folder."""
    path = absolute(folder)
    return read_study(path) if (path / SWEEP).exists() else read_run(path)


def report(
    *results: Location | Run | Study | list[Location | Run | Study],
    output: Location | None = None,
    paper: bool = False,
    metric: str | None = None,
    direction: Direction | None = None,
    target: float | None = None,
    score: str | Mapping[str, Any] | None = None,
    baseline: str | None = None,
    check: bool = True,
    progress: Progress | None = None,
) -> Path:
    """Write the page of one run or sweep, or compare several. Return the page."""
    named = [one for each in results for one in (each if isinstance(each, list | tuple) else [each])]
    folders = [each.folder if isinstance(each, Run | Study) else Path(each).expanduser() for each in named]
    if not folders:
        raise UsageError("results", "no folder is named")
    page = Path(output) if output else folders[-1] / (REPORT if len(folders) == 1 else COMPARISON)
    if page.suffix.lower() not in (".html", ".htm"):
        raise UsageError("output", f"{page} must end in .html")
    if target is not None and not math.isfinite(target):
        raise UsageError("target", "it must be a finite number")
    if direction not in (None, "maximize", "minimize"):
        raise UsageError("direction", "it must be maximize or minimize")
    try:
        goal = Goal.model_validate(
            {"metric": metric, "direction": direction, "target": target, "score": score, "baseline": baseline}
        )
    except ValidationError:
        raise UsageError("score", f"it cannot be {score!r}", FORMS) from None
    for folder in map(Path.resolve, folders):
        if (record := RunRecord.of(folder)) and record.submitted:
            from e2cfl.api.watching import bring_over

            bring_over(folder, shown_by(progress))
    progress, sweeps = shown_by(progress), [folder for folder in folders if (folder / SWEEP).exists()]
    if sweeps and len(sweeps) < len(folders):
        raise E2cflError("a sweep cannot be joined with a single run", "name only sweeps, or only runs")
    if studies := [read_study(each) for each in dict.fromkeys(map(Path.resolve, sweeps))]:
        written = write_studies(studies, _over(studies[0].index.goal, goal), page, paper, progress)
    else:
        written = write_runs(runs := read_runs(folders), goal, page, paper)
        for run in runs:
            for note in run.notes:
                progress.warn(f"{run.name}: {note}")
    for file in written:
        progress.result(file)
    for study in studies if check else ():
        if damaged := [each.name for each in study.index.trials if each.status == "damaged"]:
            message = f"The table lacks {listing(damaged, 3)}. `e2cfl sweep` runs damaged trials again."
            progress.note(message)
            raise RunFailed(message, study)
    return page


def _over(own: Goal, given: Goal) -> Goal:
    # The study's direction and target are those of its own metric.
    if given.metric not in (None, own.metric):
        own = Goal(score=own.score, baseline=own.baseline)
    return own.model_copy(update={key: value for key, value in given if value is not None})
