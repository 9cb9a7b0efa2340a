"""Writing the page, the tables and the figures of runs and of sweeps."""

import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from e2cfl.errors import E2cflError, cause_of
from e2cfl.progress import Progress
from e2cfl.results.joining import joined
from e2cfl.results.names import COMPARISON, REPORT
from e2cfl.results.run import Run
from e2cfl.results.study import Study
from e2cfl.results.sweep import SWEEP, Goal
from e2cfl.results.table import table
from e2cfl.runs.repeats import conditions_of
from e2cfl.scenario.problems import short_path
from e2cfl.text import table as laid_out

if TYPE_CHECKING:
    from e2cfl.reporting.study.pages import Findings

_MOST_ROWS = 20
_PAPER = "paper"


def add_report(runs: Sequence[Run], warn: Callable[[str], None]) -> Path | None:
    """Write the last run's page, and compare it with the others. Nothing here changes how it ended."""
    try:
        page = write_runs(runs[-1:], Goal(), runs[-1].folder / REPORT, False)[0]
        return write_runs(runs, Goal(), runs[-1].folder / COMPARISON, False)[0] if runs[1:] else page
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


def write_runs(runs: Sequence[Run], goal: Goal, page: Path, paper: bool) -> list[Path]:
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
