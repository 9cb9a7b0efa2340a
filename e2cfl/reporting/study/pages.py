"""A sweep's page and CSV files, and the figures and tables for a paper."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from e2cfl.errors import listing
from e2cfl.reporting.content import Column, Figure, PageTable, Section
from e2cfl.reporting.exports import Exports, csv_text
from e2cfl.reporting.page import write_page
from e2cfl.reporting.sections.overview import Notice
from e2cfl.reporting.study.curves import BANDS, NamedChart, charts_of
from e2cfl.reporting.study.latex import latex_figure, latex_float, latex_preview, latex_table
from e2cfl.reporting.study.methods import methods_summary, settings_summary
from e2cfl.reporting.study.summary import Summary, summary_of, summary_section
from e2cfl.results.comparison import Comparison
from e2cfl.results.study import Study
from e2cfl.results.table import Table
from e2cfl.system.files import write_atomically

_REFRESH_SECONDS = 15
_MEANS = "means over the seeds, in bands of one standard deviation."


@dataclass(frozen=True, kw_only=True)
class Findings:
    """All that is shown of a sweep, or of several."""

    table: Table
    comparison: Comparison | None = None
    """Given if the curves go by method."""
    has_methods: bool = False

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        """A paper's tables, by name."""
        if not (self.has_methods and self.comparison and self.table.metrics):
            return {}
        settings = settings_summary(self.comparison)
        return {"table": methods_summary(self.comparison)} | ({"settings": settings} if settings else {})

    @cached_property
    def charts(self) -> list[NamedChart]:
        return list(charts_of(self.table, self.comparison))

    @property
    def warnings(self) -> list[str]:
        # A caption has those of a comparison.
        own = self.comparison.warnings if self.comparison and not self.summaries else []
        return [*self.table.warnings, *own]


def write_rows(file: Path, rows: Sequence[dict[str, Any]], keys: Sequence[str]) -> None:
    """`keys` are the headings of a file with no rows."""
    write_atomically(
        file, csv_text(list(rows[0]) if rows else keys, (list(row.values()) for row in rows)), mode=0o644
    )


def write_trials(study: Study) -> None:
    for name, rows in {"trials.csv": study.trials, "rounds.csv": study.rounds}.items():
        write_rows(study.folder / name, rows, ["trial", "status", "seed", "folder", *study.index.keys])


def write_sweep_page(studies: Sequence[Study], findings: Findings, page: Path, is_running: bool) -> None:
    trials, causes = [trial for study in studies for trial in study.index.trials], dict[str, list[str]]()
    for trial in trials:
        if trial.status == "failed":
            causes.setdefault(trial.error, []).append(trial.name)
    figures = [Figure(each.name, each.title, each.chart.svg()) for each in findings.charts]
    columns = [Column(name, name.capitalize()) for name in ("trial", "status", "folder")]
    rows = [(each.name, each.status, each.folder) for each in trials]
    note = "trials.csv and rounds.csv have their figures. `e2cfl report FOLDER` writes a trial's own page."
    titles = {"table": ("methods", "Results"), "settings": ("chosen", "Settings")}
    unfinished = [
        f"{each.unfinished} This page is from {time.strftime('%Y-%m-%d %H:%M:%S')}."
        for each in studies
        if each.unfinished
    ]
    notes = [*unfinished, *findings.warnings, *(note for each in studies for note in each.notes)]
    write_page(
        page,
        "sweep.html.j2",
        title=", ".join(dict.fromkeys(each.index.name for each in studies))
        + " (unfinished)" * bool(unfinished),
        refresh_seconds=_REFRESH_SECONDS if is_running else None,
        counts=Counter(trial.status for trial in trials),
        failures=[Notice("", listing(names), error) for error, names in causes.items()],
        warnings=[Notice("", "", note) for note in notes],
        sections=[
            Section(
                "Methods",
                tables=[each.page_table(*titles[name]) for name, each in findings.summaries.items()],
            ),
            summary_section(findings.table),
            Section("Learning", figures, note=BANDS),
            Section("Trials", tables=[PageTable("status", "Each trial", columns, rows, note)]),
        ],
    )


def write_paper(findings: Findings, folder: Path) -> list[Path]:
    exports = Exports(folder)
    names = [exports.add_file(each.name, "pdf", each.chart.pdf()) for each in findings.charts]
    if findings.summaries:
        texts = {name: latex_float(each, name) for name, each in findings.summaries.items()}
        main = [name for name, each in zip(names, findings.charts, strict=True) if each.is_main]
        level = f" The grey line is at {findings.table.target:g}." if findings.table.is_target_chosen else ""
        texts["figure"] = latex_figure(main, f"The {findings.table.metrics[0][1]} by round: {_MEANS}{level}")
        caption = "Each method's figures, and what it spent to reach a level: mean ± standard deviation."
        texts["details"] = latex_float(replace(summary_of(findings.table), caption=caption), "details")
        texts["preview"] = latex_preview([*texts])
    else:
        texts = {"table": latex_table(findings.table)}
    names += [exports.add_file(name, "tex", text.encode()) for name, text in texts.items()]
    exports.write()
    return [folder / name for name in names]
