"""Reading results, and writing their report."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from e2cfl.api.calls import Location, absolute, shown_by
from e2cfl.errors import E2cflError, RunFailed, UsageError, cause_of, listing
from e2cfl.progress import Progress
from e2cfl.results.names import COMPARISON, REPORT
from e2cfl.results.run import Run, read_run, read_runs
from e2cfl.results.study import Study, read_study
from e2cfl.results.sweep import SWEEP, Goal
from e2cfl.results.table import Table, table
from e2cfl.runs.repeats import conditions_of
from e2cfl.scenario.problems import short_path
from e2cfl.scenario.study import Direction
from e2cfl.text import table as laid_out

_MOST_ROWS = 20
_PAPER = "paper"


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
    check: bool = True,
    progress: Progress | None = None,
) -> Path:
    """Write the page of one run or sweep, or compare several runs. Return the page."""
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
    progress, goal, study = (
        shown_by(progress),
        Goal(metric=metric, direction=direction, target=target),
        None,
    )
    if any((folder / SWEEP).exists() for folder in folders):
        if len(folders) > 1:
            raise E2cflError(
                "a sweep is reported alone", "give only its folder, or name the folders of its trials"
            )
        study = read_study(folders[0])
        # The study's direction and target are those of its own metric.
        own = study.index.goal if metric in (None, study.index.goal.metric) else Goal()
        written = write_study(
            study, own.model_copy(update=goal.model_dump(exclude_none=True)), page, paper, progress
        )
    else:
        written = _write_runs(runs := read_runs(folders), goal, page, paper)
        for run in runs:
            for note in run.notes:
                progress.warn(f"{run.name}: {note}")
    for file in written:
        progress.result(file)
    if (
        check
        and study
        and (damaged := [each.name for each in study.index.trials if each.status == "damaged"])
    ):
        progress.note(
            message := f"The table lacks {listing(damaged, 3)}. `e2cfl sweep` runs damaged trials again."
        )
        raise RunFailed(message, study)
    return page


def add_report(runs: Sequence[Run], warn: Callable[[str], None]) -> Path | None:
    """Write the last run's page, and compare it with the others. Nothing here changes how it ended."""
    try:
        page = _write_runs(runs[-1:], Goal(), runs[-1].folder / REPORT, False)[0]
        return _write_runs(runs, Goal(), runs[-1].folder / COMPARISON, False)[0] if runs[1:] else page
    except (Exception, KeyboardInterrupt) as error:
        warn(f"no report was written: {cause_of(error)}")
        return None


def write_study(study: Study, goal: Goal, page: Path, paper: bool, progress: Progress) -> list[Path]:
    # matplotlib takes half a second to import.
    from e2cfl.reporting.drawing.figure import our_style
    from e2cfl.reporting.study import pages
    from e2cfl.reporting.study.summary import summary_of

    pages.write_tables(study)
    figures = study.table(goal)
    with our_style():
        pages.write_sweep_page(study, figures, page)
        written = [page, *_write_paper(figures, page, paper)]
    summary = summary_of(figures)
    if figures.metrics and len(summary.rows) <= _MOST_ROWS:
        progress.note("\n".join(["", laid_out(summary.titles, summary.texts), *summary.footnotes, ""]))
    for warning in [*figures.warnings, *study.notes]:
        progress.warn(warning)
    counts = Counter(each.status for each in study.index.trials)
    progress.note(
        f"Trials: {', '.join(f'{count:,} {status}' for status, count in counts.items()) or 'none'}."
    )
    if failed := next((each for each in study.index.trials if each.status == "failed"), None):
        progress.note(
            f"The first failure, in {short_path(study.folder / str(failed.folder))}:\n{failed.error}"
        )
    return written


def _write_runs(runs: Sequence[Run], goal: Goal, page: Path, paper: bool) -> list[Path]:
    from e2cfl.reporting.drawing.figure import our_style
    from e2cfl.reporting.page import write_report

    conditions = conditions_of(runs)
    figures = table(["Condition"], [each.group for each in conditions], goal)
    if paper and not figures.metrics:
        raise E2cflError("no run succeeded with a metric, so there is nothing to draw", "leave out --paper")
    with our_style():
        write_report(runs, conditions, figures, page)
        return [page, *(_write_paper(figures, page, True) if paper else [])]


def _write_paper(figures: Table, page: Path, is_asked: bool) -> list[Path]:
    """An earlier paper/ is written again unasked, or it would show figures that no longer hold."""
    from e2cfl.reporting.exports import INDEX
    from e2cfl.reporting.study.pages import write_paper

    folder = page.with_name(_PAPER)
    return write_paper(figures, folder) if is_asked or (folder / INDEX).exists() else []
