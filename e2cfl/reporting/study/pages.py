"""A sweep's page, and the figures and table for a paper."""

from collections import Counter
from pathlib import Path

from e2cfl.errors import listing
from e2cfl.reporting.content import Column, Figure, PageTable, Section
from e2cfl.reporting.exports import Exports, csv_text
from e2cfl.reporting.page import write_page
from e2cfl.reporting.sections.overview import Notice
from e2cfl.reporting.study.curves import BANDS, charts_of
from e2cfl.reporting.study.latex import latex_table
from e2cfl.reporting.study.summary import summary_section
from e2cfl.results.study import Study
from e2cfl.results.table import Table
from e2cfl.system.files import write_atomically


def write_tables(study: Study) -> None:
    for name, rows in {"trials.csv": study.trials, "rounds.csv": study.rounds}.items():
        keys = list(rows[0]) if rows else ["trial", "status", "seed", "folder", *study.index.keys]
        write_atomically(
            study.folder / name, csv_text(keys, (list(row.values()) for row in rows)), mode=0o644
        )


def write_sweep_page(study: Study, table: Table, page: Path) -> None:
    index, causes = study.index, dict[str, list[str]]()
    for trial in index.trials:
        if trial.status == "failed":
            causes.setdefault(trial.error, []).append(trial.name)
    figures = [Figure(each.name, each.title, each.chart.svg()) for each in charts_of(table)]
    columns = [Column(name, name.capitalize()) for name in ("trial", "status", "folder")]
    rows = [(each.name, each.status, each.folder) for each in index.trials]
    note = "trials.csv and rounds.csv have their figures. `e2cfl report FOLDER` writes a trial's own page."
    write_page(
        page,
        "sweep.html.j2",
        title=index.name,
        counts=Counter(trial.status for trial in index.trials),
        failures=[Notice("", listing(names), error) for error, names in causes.items()],
        warnings=[Notice("", "", note) for note in (*table.warnings, *study.notes)],
        sections=[
            summary_section(table),
            Section("Learning", figures, note=BANDS),
            Section("Trials", tables=[PageTable("status", "Each trial", columns, rows, note)]),
        ],
    )


def write_paper(table: Table, folder: Path) -> list[Path]:
    exports = Exports(folder)
    names = [exports.add_file(each.name, "pdf", each.chart.pdf()) for each in charts_of(table)]
    names.append(exports.add_file("table", "tex", latex_table(table).encode()))
    exports.write()
    return [folder / name for name in names]
