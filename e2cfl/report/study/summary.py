"""A comparison's table: each group's last metrics, and what it spent to reach the target."""

import math
from collections import Counter
from dataclasses import dataclass

from e2cfl.report.conditions import Spread
from e2cfl.report.content import Cell, Column, Table
from e2cfl.report.reading.rounds import metric_name
from e2cfl.report.study.comparison import Comparison, Group, bytes_so_far, rounds_so_far, seconds_so_far
from e2cfl.report.text import BYTES, unit_for

_MOST_METRICS = 2


@dataclass(frozen=True)
class Measure:
    key: str
    title: str
    spreads: list[Spread | None]
    """One for each group."""
    unit: float = 1

    def texts(self, group: int) -> tuple[str, str]:
        """Write the mean and the deviation with the same decimals throughout the column."""
        if not (spread := self.spreads[group]):
            return "", ""
        if math.isnan(spread.mean):
            return "diverged", ""
        sizes = sorted(abs(each.mean) / self.unit for each in self.spreads if each and each.mean == each.mean)
        usual = sizes[len(sizes) // 2]
        decimals = min(max(2 - math.floor(math.log10(usual or 1)), 0), 6)

        def text(value: float) -> str:
            return f"{value:.{decimals}f}" if abs(value) < 1e7 and not 0 < usual < 1e-4 else f"{value:.2e}"

        return text(spread.mean / self.unit), "" if spread.deviation is None else text(
            spread.deviation / self.unit
        )


def measures_of(comparison: Comparison) -> list[Measure]:
    groups, metrics = comparison.groups, comparison.metrics[:_MOST_METRICS]
    has_twins = len({name for _, name in metrics}) < len(metrics)
    measures = [
        Measure(
            metric_name(each), metric_name(each) if has_twins else each[1], [g.last(each) for g in groups]
        )
        for each in metrics
    ]
    if comparison.target is None:
        return measures
    rounds, seconds, traffic = (
        [comparison.to_target(group, cost) for group in groups]
        for cost in (rounds_so_far, seconds_so_far, bytes_so_far)
    )
    size, unit = unit_for(max((each.mean for each in traffic if each), default=0), BYTES)
    goal = f"to {comparison.target:g}"
    return [
        *measures,
        Measure("rounds_to_target", f"Rounds {goal}", rounds),
        Measure(
            "seconds_to_target",
            f"{'Virtual seconds' if comparison.is_virtual else 'Seconds'} {goal}",
            seconds,
        ),
        *[Measure("bytes_to_target", f"{unit} {goal}", traffic, size)] * any(e and e.mean for e in traffic),
    ]


def runs_text(group: Group) -> str:
    others = ", ".join(f"{count} {status}" for status, count in Counter(group.others).items())
    return f"{len(group.trainings)} ({others})" if others else str(len(group.trainings))


def shortfall(measure: Measure, group: Group, place: int) -> str:
    """Say how many runs count, where some lack the figure."""
    count = spread.count if (spread := measure.spreads[place]) else 0
    return f"({count} of {len(group.trainings)})" if count < len(group.trainings) else ""


def shown_table(comparison: Comparison) -> Table:
    measures = measures_of(comparison)
    titles = [*comparison.keys, "Runs", *(measure.title for measure in measures)]
    rows = []
    for place, group in enumerate(comparison.groups):
        cells = [f"{' ± '.join(filter(None, m.texts(place)))} {shortfall(m, group, place)}" for m in measures]
        rows.append([*group.values, runs_text(group), *map(str.strip, cells)])
    note = "Each figure is the mean ± the sample standard deviation, over the runs that succeeded."
    if comparison.target is not None and not comparison.is_target_chosen:
        note += " The target is the level that every run reached; `target` sets another."
    return Table("table", "Results", [Column(title, title) for title in titles], rows, note)


def exact_rows(comparison: Comparison) -> tuple[list[str], list[list[Cell]]]:
    measures = measures_of(comparison)
    keys = [f"{measure.key}_{part}" for measure in measures for part in ("mean", "deviation", "runs")]
    rows = []
    for place, group in enumerate(comparison.groups):
        row: list[Cell] = [*group.values, len(group.trainings), group.others.count("failed")]
        for spread in (measure.spreads[place] for measure in measures):
            row += [spread.mean, spread.deviation, spread.count] if spread else [None, None, 0]
        rows.append(row)
    return [*comparison.keys, "succeeded", "failed", *keys], rows
