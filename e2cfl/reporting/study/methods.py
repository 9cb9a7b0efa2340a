"""A paper's two tables: methods against conditions, and the settings that each was given."""

from collections.abc import Iterator
from dataclasses import replace

from e2cfl.errors import counted, listing
from e2cfl.reporting.study.summary import FAILED_MARK, Entry, Summary, figure_entry
from e2cfl.results.comparison import Cell, Comparison, short_names
from e2cfl.results.paired_tests import LEVEL
from e2cfl.results.values import shown

_SIGNIFICANT, _AT_EDGE = "*", "§"
_FEW_SEEDS = 5


def condition_names(comparison: Comparison) -> list[str]:
    keys = short_names(comparison.condition_keys)
    return [
        ", ".join(f"{key}={value}" for key, value in zip(keys, values, strict=True) if value)
        or "defaults" * bool(keys)
        for values in comparison.columns
    ]


def methods_summary(comparison: Comparison) -> Summary:
    has_tests = any(each.p is not None for each in comparison.differences.values())
    titles, rows = ["Method"], [[Entry(method)] for method in comparison.methods]
    for name, column in zip(condition_names(comparison), comparison.columns.values(), strict=True):
        titles += [name or comparison.table.metrics[0][1]] + ["p"] * has_tests
        entries = _entries(comparison, column)
        for row, method in zip(rows, comparison.methods, strict=True):
            row.append(entries.get(method, Entry()))
            if has_tests:
                difference = comparison.differences.get(column[method]) if method in column else None
                row.append(_p_entry(difference.p_adjusted if difference else None))
    footnotes = [f"{FAILED_MARK} Some clients' replies failed."] * any(
        c.group.failed_replies for c in comparison.cells
    )
    caption = " ".join(_caption(comparison, rows, has_tests))
    return Summary(titles, rows, footnotes, caption=caption, labels=1, columns_kept_together=1 + has_tests)


def settings_summary(comparison: Comparison) -> Summary | None:
    cells, keys = comparison.cells, comparison.chosen_keys
    tunings = [each.tuning for each in cells if each.tuning]
    if not (keys or tunings or comparison.has_several_versions):
        return None
    titles = ["Method", *short_names([*comparison.condition_keys, *keys])]
    titles += ["Settings tried", "Tuning rounds"] * bool(tunings) + [
        "Version"
    ] * comparison.has_several_versions
    rows = []
    for cell in cells:
        row = [*map(Entry, cell.group.values), *(_chosen_entry(cell, key) for key in keys)]
        if tunings:
            row += [Entry(f"{cell.tuning.tried if cell.tuning else 0:,}"), Entry(f"{cell.tuning_rounds:,}")]
        rows.append(row + [Entry(", ".join(comparison.versions(cell)))] * comparison.has_several_versions)
    caption = "Each method's settings."
    if metric := next((each.metric for each in tunings if each.metric), None):
        seeds = tunings[0].seeds
        caption = (
            f"The settings that gave each method the best {metric.partition('.')[2]} "
            f"{tunings[0].score.in_words}, on seed{'s' * (len(seeds) > 1)} {listing(map(str, seeds))}."
        )
    has_edges = any(each.edges for each in tunings)
    footnotes = [f"{_AT_EDGE} At an edge of its range, so a better value may lie beyond."] * has_edges
    return Summary(titles, rows, footnotes, caption=caption, labels=1)


def _chosen_entry(cell: Cell, key: str) -> Entry:
    return Entry(
        shown(cell.chosen.get(key)), marks=_AT_EDGE if cell.tuning and key in cell.tuning.edges else ""
    )


def _entries(comparison: Comparison, column: dict[str, Cell]) -> dict[str, Entry]:
    # The same decimals throughout the table.
    every = [spread for cell in comparison.cells if (spread := comparison.spread(cell))]
    entries = {}
    for method, cell in column.items():
        if not (spread := comparison.spread(cell)):
            statuses = {*cell.group.others}
            entries[method] = Entry(
                "failed" if "failed" in statuses else "no figure" if cell.is_whole else "unfinished"
            )
            continue
        difference = comparison.differences.get(cell)
        marks = _SIGNIFICANT if difference and difference.is_significant else ""
        marks += FAILED_MARK if cell.group.failed_replies else ""
        remark = f"({spread.count} of {len(cell.trials)})" if spread.count < len(cell.trials) else ""
        entries[method] = replace(figure_entry(spread, every), text=remark, marks=marks)
    if (best := comparison.best_of(column)) is not None:
        ranked = {
            method: spread
            for method, cell in column.items()
            if comparison.is_ranked(cell) and (spread := comparison.spread(cell))
        }
        # Two figures that read the same are both the best.
        text = next(entries[method].numbers[0] for method, spread in ranked.items() if spread.mean == best)
        entries |= {m: replace(entries[m], is_best=True) for m in ranked if entries[m].numbers[0] == text}
    return entries


def _p_entry(p: float | None) -> Entry:
    if p is None:
        return Entry()
    return Entry("<0.001") if p < 0.001 else Entry(numbers=(f"{p:.3f}",))


def _caption(comparison: Comparison, rows: list[list[Entry]], has_tests: bool) -> Iterator[str]:
    counts = sorted({len(cell.trials) for cell in comparison.cells if cell.trials})
    seeds = f"{counts[0]} to {counts[-1]} seeds" if counts[1:] else counted(counts[0], "seed")
    figure = comparison.table.figure_in_words
    if counts[-1] > 1:
        yield f"The {figure}: mean ± standard deviation over {seeds}."
    else:
        yield f"The {figure}, from one seed, which cannot show how much is chance."
    yield from comparison.table.too_few_rounds
    if any(entry.is_best for row in rows for entry in row):
        yield "The best of each column is in bold."
    if comparison.table.scorer.score.best:
        yield "Choosing the round by the reported metric flatters every figure."
    if has_tests:
        tests = [each for each in comparison.differences.values() if each.p is not None]
        correction = f", adjusted for the {len(tests)} comparisons (Benjamini-Hochberg)" if tests[1:] else ""
        yield f"p is from a two-sided paired t-test against {comparison.baseline}{correction}."
        yield f"{_SIGNIFICANT} marks p < {LEVEL}."
        if (fewest := min(each.pairs for each in tests)) < counts[0]:
            yield "The test pairs only the seeds that a method shares with the baseline."
        if fewest <= _FEW_SEEDS:
            yield f"With {fewest} seeds the test is weak: a large p does not show that two methods are equal."
    if any(each.p is None and each.pairs > 1 for each in comparison.differences.values()):
        yield "A difference that is the same for every seed cannot be tested."
    if comparison.has_several_versions:
        yield "The rows come from several versions of the code."
    yield from comparison.warnings
