"""A sweep's page, and the figures and table for a paper."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from e2cfl.errors import E2cflError, listing
from e2cfl.report.conditions import conditions_of
from e2cfl.report.content import Column, Data, Figure, Section, Table
from e2cfl.report.exports import Exports
from e2cfl.report.page import write_page
from e2cfl.report.reading.run import read_runs
from e2cfl.report.sections.overview import Notice
from e2cfl.report.study.comparison import Comparison, Group, compare
from e2cfl.report.study.curves import charts_of
from e2cfl.report.study.latex import latex_table
from e2cfl.report.study.summary import exact_rows, shown_table
from e2cfl.report.study.sweep import SweepResults
from e2cfl.results.sweep import Goal

_BANDS = "Lines are means over the seeds. Bands are 95% confidence intervals of the mean, from Student's t."
_SHARED = " Times are those of this machine, on which several trials may have run at once."
_VIRTUAL = " Times are virtual: those that the scenario's devices and links would take."


def write_sweep_page(sweep: SweepResults, comparison: Comparison, page: Path) -> None:
    index, causes = sweep.index, dict[str, list[str]]()
    for trial in index.trials:
        if trial.status == "failed":
            causes.setdefault(trial.error, []).append(trial.name)
    results = Section(
        "Summary", tables=[shown_table(comparison)], data=[Data("summary", *exact_rows(comparison))]
    )
    figures = [Figure(each.name, each.title, each.chart.svg()) for each in charts_of(comparison)]
    times = _VIRTUAL if comparison.is_virtual else _SHARED * (index.backend == "simulate")
    curves = Section("Learning", figures, note=_BANDS + times)
    columns = [Column(name, name.capitalize()) for name in ("trial", "status", "folder")]
    rows = [(each.name, each.status, each.folder) for each in index.trials]
    note = "trials.csv and rounds.csv have their figures. `e2cfl report FOLDER` writes a trial's own page."
    write_page(
        page,
        "sweep.html.j2",
        title=index.name,
        counts=Counter(trial.status for trial in index.trials),
        failures=[Notice("", listing(names), error) for error, names in causes.items()],
        warnings=[Notice("", "", note) for note in (*comparison.warnings, *sweep.notes)],
        sections=[
            results,
            curves,
            Section("Trials", tables=[Table("status", "Each trial", columns, rows, note)]),
        ],
    )


def comparison_of_runs(folders: Sequence[Path], goal: Goal) -> Comparison:
    groups = []
    for condition in conditions_of(read_runs(folders)):
        groups.append(group := Group((condition.label or condition.repeats[0][0].subject,)))
        for run, training in condition.repeats:
            if run.manifest.status == "succeeded":
                group.trainings.append(training)
            else:
                group.others.append(run.manifest.status)
    return compare(["Condition"], groups, goal)


def write_paper(comparison: Comparison, folder: Path) -> list[Path]:
    if not comparison.metrics:
        raise E2cflError(
            "no run succeeded with a metric, so there is nothing to draw", "see the report's page"
        )
    exports = Exports(folder)
    names = [exports.add_file(each.name, "pdf", each.chart.pdf()) for each in charts_of(comparison)]
    names.append(exports.add_file("table", "tex", latex_table(comparison).encode()))
    exports.write()
    return [folder / name for name in names]
