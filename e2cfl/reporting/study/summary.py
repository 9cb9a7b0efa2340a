"""A table's cells, which the screen, the page and LaTeX all show."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from e2cfl.reporting.content import Column, Data, PageTable, Section
from e2cfl.reporting.text import BYTES, unit_for
from e2cfl.results.table import Group, Measure, Spread, Table

FAILED_MARK, SHARED_MARK = "†", "‡"


@dataclass(frozen=True)
class Entry:
    """A cell: words, or a mean with its deviation, its marks and a remark."""

    text: str = ""
    numbers: tuple[str, ...] = ()
    marks: str = ""
    is_best: bool = False

    def __str__(self) -> str:
        if not self.numbers:
            return f"{self.text}{self.marks}"
        return f"{' ± '.join(self.numbers)}{self.marks} {self.text}".strip()


@dataclass(frozen=True)
class Summary:
    titles: list[str]
    rows: list[list[Entry]]
    footnotes: list[str]
    caption: str = ""
    labels: int = 0
    """How many first columns name a row."""
    columns_kept_together: int = 1

    def page_table(self, name: str, title: str) -> PageTable:
        best = {(r, c) for r, row in enumerate(self.rows) for c, entry in enumerate(row) if entry.is_best}
        columns, note = (
            [Column(each, each) for each in self.titles],
            " ".join([self.caption, *self.footnotes]),
        )
        return PageTable(name, title, columns, self.texts, note, best)

    @property
    def texts(self) -> list[list[str]]:
        return [[*map(str, row)] for row in self.rows]


def summary_of(table: Table) -> Summary:
    titles, columns = [*table.keys, "Runs"], []
    for measure in table.measures:
        title, unit = _heading(table, measure)
        titles.append(title)
        columns.append([_entry(table, measure, place, unit) for place in range(len(table.groups))])
    marks = {mark for column in columns for entry in column for mark in entry.marks}
    if any(group.failed_replies for group in table.groups):
        titles.append("Failed replies")
        asked = [sum(each.asked for each in group.trainings) for group in table.groups]
        counts = zip(table.groups, asked, strict=True)
        columns.append(
            [Entry(f"{g.failed_replies:,} of {n:,}" if g.failed_replies else "") for g, n in counts]
        )
    rows = [
        [*map(Entry, group.values), Entry(_runs_text(group)), *(column[place] for column in columns)]
        for place, group in enumerate(table.groups)
    ]
    footnotes = {
        FAILED_MARK: "Some clients' replies failed.",
        SHARED_MARK: "Other trials shared the machine.",
    }
    notes = [f"{mark} {text}" for mark, text in footnotes.items() if mark in marks]
    if table.metrics and table.scorer.score.last != 1:
        notes.insert(0, f"Each run gives its {table.figure_in_words}.")
    return Summary(titles, rows, notes, labels=len(table.keys))


def summary_section(table: Table) -> Section:
    exact = table.rows()
    notes = ["Each figure is the mean ± the sample standard deviation, over the runs that succeeded."]
    if table.target is not None and not table.is_target_chosen:
        notes.append("The target is the level that every run reached; `target` sets another.")
    shown = replace(summary_of(table), caption=" ".join(notes)).page_table("table", "Results")
    data = Data("summary", list(exact[0]) if exact else [], [list(row.values()) for row in exact])
    return Section("Summary", tables=[shown], data=[data])


def _heading(table: Table, measure: Measure) -> tuple[str, float]:
    """Return its title, and the size of its unit."""
    if not measure.cost:
        name = measure.key.partition(".")[2]
        has_twin = sum(each.key.partition(".")[2] == name for each in table.measures) > 1
        return measure.key if has_twin else name, 1
    goal = f"to {table.target:g}"
    if measure.cost.startswith("bytes"):
        sizes = [
            s.mean for each in table.measures if each.cost.startswith("bytes") for s in each.spreads if s
        ]
        size, unit = unit_for(max(sizes, default=0), BYTES)
        return f"{unit} {measure.cost.removeprefix('bytes_')} {goal}", size
    is_virtual = measure.cost == "seconds" and all(each.is_virtual for each in table.trainings)
    return f"{'Virtual seconds' if is_virtual else measure.cost.capitalize()} {goal}", 1


def _entry(table: Table, measure: Measure, place: int, unit: float) -> Entry:
    group, spread, count = table.groups[place], measure.spreads[place], measure.counts[place]
    if not spread:
        runs = len(group.trainings) + group.others.count("failed")
        return Entry(f"reached by {count} of {runs}" if measure.cost and group.trainings else "")
    is_shared = measure.cost == "seconds" and any(
        e.shares_machine and not e.is_virtual for e in group.trainings
    )
    marks = (FAILED_MARK if group.failed_replies else "") + (SHARED_MARK if is_shared else "")
    remark = f"({count} of {len(group.trainings)})" if count < len(group.trainings) else ""
    return replace(figure_entry(spread, [*filter(None, measure.spreads)], unit), text=remark, marks=marks)


def figure_entry(spread: Spread, neighbours: Sequence[Spread], unit: float = 1) -> Entry:
    """Write it with the same decimals as its neighbours."""
    if math.isnan(spread.mean):
        return Entry(numbers=("diverged",))
    sizes = sorted(abs(each.mean) / unit for each in neighbours if not math.isnan(each.mean))
    usual = sizes[len(sizes) // 2] or sizes[-1]
    decimals = min(max(2 - math.floor(math.log10(usual or 1)), 0), 6)

    def text(value: float) -> str:
        is_plain = abs(value) < 1e7 and not 0 < usual < 1e-4
        return f"{value:.{decimals}f}" if is_plain else f"{value:.2e}"

    numbers = [each / unit for each in (spread.mean, spread.deviation) if each is not None]
    # A mean far below the column's others must not read as 0.
    is_lost = spread.mean and not float(text(numbers[0]))
    return Entry(numbers=tuple(f"{each:.2g}" if is_lost else text(each) for each in numbers))


def _runs_text(group: Group) -> str:
    others = ", ".join(f"{count} {status}" for status, count in Counter(group.others).items())
    return f"{len(group.trainings)} ({others})" if others else str(len(group.trainings))
