"""Reading results, and writing their report."""

import math
import textwrap
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from e2cfl.api.calls import Location, absolute, shown_by
from e2cfl.errors import E2cflError, RunFailed, UsageError, cause_of, listing
from e2cfl.progress import Progress
from e2cfl.results.joining import joined
from e2cfl.results.names import COMPARISON, REPORT
from e2cfl.results.run import Run, read_run, read_runs
from e2cfl.results.study import Study, read_study
from e2cfl.results.sweep import SWEEP, Goal
from e2cfl.results.table import table
from e2cfl.runs.repeats import conditions_of
from e2cfl.scenario.problems import short_path
from e2cfl.scenario.score import FORMS, Direction
from e2cfl.text import table as laid_out

if TYPE_CHECKING:
    from e2cfl.reporting.study.pages import Findings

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
    progress, sweeps = shown_by(progress), [folder for folder in folders if (folder / SWEEP).exists()]
    if sweeps and len(sweeps) < len(folders):
        raise E2cflError("a sweep cannot be joined with a single run", "name only sweeps, or only runs")
    if studies := [read_study(each) for each in dict.fromkeys(map(Path.resolve, sweeps))]:
        written = write_studies(studies, _over(studies[0].index.goal, goal), page, paper, progress)
    else:
        written = _write_runs(runs := read_runs(folders), goal, page, paper)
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


def add_report(runs: Sequence[Run], warn: Callable[[str], None]) -> Path | None:
    """Write the last run's page, and compare it with the others. Nothing here changes how it ended."""
    try:
        page = _write_runs(runs[-1:], Goal(), runs[-1].folder / REPORT, False)[0]
        return _write_runs(runs, Goal(), runs[-1].folder / COMPARISON, False)[0] if runs[1:] else page
    except (Exception, KeyboardInterrupt) as error:
        warn(f"no report was written: {cause_of(error)}")
        return None


def write_studies(
    studies: Sequence[Study], goal: Goal, page: Path, paper: bool, progress: Progress
) -> list[Path]:
    # matplotlib takes half a second to import.
    from e2cfl.reporting.drawing.figure import our_style

    with our_style():
        findings = write_tables_and_page(studies, goal, page)
        # A sweep's own files stay its own.
        is_guest = len(studies) > 1 and (page.parent / SWEEP).exists()
        written = [
            page,
            *_write_paper(findings, page.with_name(f"{page.stem}-{_PAPER}" if is_guest else _PAPER), paper),
        ]
    _tell(studies, findings, progress)
    return written


def write_tables_and_page(
    studies: Sequence[Study], goal: Goal, page: Path, is_running: bool = False
) -> "Findings":
    from e2cfl.reporting.drawing.figure import our_style
    from e2cfl.reporting.study import pages

    for each in studies:
        pages.write_trials(each)
    study, file = studies[0], studies[0].folder / "table.csv"
    if len(studies) > 1:
        comparison, file = joined(studies, goal), page.with_suffix(".csv")
        findings = pages.Findings(table=comparison.table, comparison=comparison, has_methods=True)
    elif study.has_methods:
        comparison = study.comparison(goal)
        findings = pages.Findings(table=comparison.table, comparison=comparison, has_methods=True)
    else:
        comparison = study.comparison(goal)
        findings = pages.Findings(table=study.figures(goal), comparison=comparison)
    with our_style():
        pages.write_sweep_page(studies, findings, page, is_running)
    pages.write_rows(file, comparison.rows(), ["method", "n", "mean", "sd"])
    return findings


def _tell(studies: Sequence[Study], findings: "Findings", progress: Progress) -> None:
    from e2cfl.reporting.study.summary import summary_of

    summaries = list(findings.summaries.values())
    if findings.table.metrics and (not summaries or findings.table.is_target_chosen):
        summaries.append(summary_of(findings.table))
    for each in (each for each in summaries if len(each.rows) <= _MOST_ROWS):
        texts = [[f"[{entry}]" if entry.is_best else str(entry) for entry in row] for row in each.rows]
        caption = textwrap.wrap(each.caption.replace("in bold", "in brackets"), 110)
        progress.note("\n".join(["", laid_out(each.titles, texts), *each.footnotes, *caption]))
    progress.note("")
    for warning in [
        *findings.warnings,
        *(note for each in studies for note in (each.unfinished, *each.notes) if note),
    ]:
        progress.warn(warning)
    trials = [(study, trial) for study in studies for trial in study.index.trials]
    counts = Counter(trial.status for _, trial in trials)
    progress.note(
        f"Trials: {', '.join(f'{count:,} {status}' for status, count in counts.items()) or 'none'}."
    )
    for study, failed in [each for each in trials if each[1].status == "failed"][:1]:
        progress.note(
            f"The first failure, in {short_path(study.folder / str(failed.folder))}:\n{failed.error}"
        )


def _write_runs(runs: Sequence[Run], goal: Goal, page: Path, paper: bool) -> list[Path]:
    from e2cfl.reporting.drawing.figure import our_style
    from e2cfl.reporting.page import write_report
    from e2cfl.reporting.study.pages import Findings

    conditions = conditions_of(runs)
    figures = table(["Condition"], [each.group for each in conditions], goal)
    if paper and not figures.metrics:
        raise E2cflError("no run succeeded with a metric, so there is nothing to draw", "leave out --paper")
    with our_style():
        write_report(runs, conditions, figures, page)
        return [page, *(_write_paper(Findings(table=figures), page.with_name(_PAPER), True) if paper else [])]


def _write_paper(findings: "Findings", folder: Path, is_asked: bool) -> list[Path]:
    """An earlier paper/ is written again unasked, or it would show figures that no longer hold."""
    from e2cfl.reporting.exports import INDEX
    from e2cfl.reporting.study.pages import write_paper

    return write_paper(findings, folder) if is_asked or (folder / INDEX).exists() else []
