"""A table's curves: by round, by time and by bytes, in bands over the seeds."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from e2cfl.reporting.drawing.figure import COLOURS, Axis
from e2cfl.reporting.drawing.lines import Curve, LineChart, Sample
from e2cfl.reporting.study.summary import FAILED_MARK
from e2cfl.reporting.text import BYTES, TIME
from e2cfl.results.rounds import Metric, Round, time_name
from e2cfl.results.table import Cost, Group, Table, rounds_so_far, seconds_so_far, training_bytes

MOST_CURVES, _MOST_PANELS, _MOST_METRICS = len(COLOURS), 6, 3
BANDS = "Lines are means over the repeats. Bands, whiskers and ± are one sample standard deviation."
AXES: dict[str, tuple[Axis, Cost]] = {
    "round": (Axis("Round", whole_numbers=True), rounds_so_far),
    "time": (Axis("Time", TIME, from_zero=True), seconds_so_far),
    "bytes": (Axis("Training's traffic, both ways", BYTES, from_zero=True), training_bytes("down", "up")),
}


@dataclass(frozen=True)
class NamedChart:
    name: str
    title: str
    chart: LineChart


def curve_of(
    label: str, group: Group, value_of: Callable[[Round], float | None], cost: Cost, style: int
) -> Curve:
    samples = [
        Sample(spent, value.mean, value.mean - (value.deviation or 0), value.mean + (value.deviation or 0))
        for spent, value in group.curve(value_of, cost).values()
    ]
    mark = FAILED_MARK if group.failed_replies else ""
    return Curve((label + mark).strip(), samples, style)


def charts_of(table: Table) -> Iterator[NamedChart]:
    """Yield the main metric on each axis, and the next ones by round."""
    for place, metric in enumerate(table.metrics[:_MOST_METRICS]):

        def value_of(one: Round, metric: Metric = metric) -> float | None:
            return one.metrics.get(metric)

        for word, (axis, cost) in [*AXES.items()][: 1 if place else None]:
            axis = replace(axis, label=time_name(table.trainings)) if word == "time" else axis
            for panel, members in _panels(table).items():
                curves = [curve_of(label, group, value_of, cost, style) for label, group, style in members]
                spent = [sample.x for curve in curves for sample in curve.samples]
                if not any(spent) or any(map(math.isnan, spent)):
                    continue
                level = table.target if table.is_target_chosen and not place else None
                yield NamedChart(
                    "-".join(filter(None, [*metric, "by", word, panel])),
                    ", ".join(filter(None, [f"{metric[1]} ({metric[0]}) by {word}", panel])),
                    LineChart(
                        [each for each in curves if each.samples], axis, Axis(metric[1]), (), True, level
                    ),
                )


def _panels(table: Table) -> dict[str, list[tuple[str, Group, int]]]:
    """Split many groups by all keys but the first, if that makes few panels. Otherwise keep the best."""
    keys, groups = table.keys, [group for group in table.groups if group.trainings]
    firsts = list(dict.fromkeys(group.values[:1] for group in groups))
    panels: dict[str, list[tuple[str, Group, int]]] = {}
    for group in groups:
        member = _label(keys[:1], group.values[:1]), group, firsts.index(group.values[:1])
        panels.setdefault(_label(keys[1:], group.values[1:]), []).append(member)
    if len(groups) > 4 and len(panels) <= _MOST_PANELS and 1 < len(firsts) <= MOST_CURVES:
        return panels
    shown = (
        groups
        if len(groups) <= MOST_CURVES
        else [each for each in table.ranked() if each.trainings][:MOST_CURVES]
    )
    title = (
        ""
        if len(shown) == len(groups)
        else f"the {'first' if table.minimizes is None else 'best'} {len(shown)} of {len(groups)}"
    )
    return {title: [(_label(keys, group.values), group, style) for style, group in enumerate(shown)]}


def _label(keys: Sequence[str], values: Sequence[str]) -> str:
    """Name a number by its key. A word names itself."""
    return ", ".join(
        value if value[:1].isalpha() and value not in ("true", "false") else f"{key}={value}"
        for key, value in zip(keys, values, strict=True)
        if value
    )
