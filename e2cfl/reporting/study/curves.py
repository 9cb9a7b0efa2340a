"""A table's curves: by round, by time and by bytes, in bands over the seeds."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from e2cfl.reporting.drawing.figure import COLOURS, Axis
from e2cfl.reporting.drawing.lines import Curve, LineChart, Sample
from e2cfl.reporting.study.methods import condition_names
from e2cfl.reporting.study.summary import FAILED_MARK
from e2cfl.reporting.text import BYTES, TIME
from e2cfl.results.client_metrics import values_in_round
from e2cfl.results.comparison import Comparison
from e2cfl.results.rounds import Metric, Round, is_detail, time_name
from e2cfl.results.table import Cost, Group, Table, rounds_so_far, seconds_so_far, training_bytes

MOST_CURVES, _MOST_METHODS, _MOST_PANELS, _MOST_METRICS = len(COLOURS), 16, 24, 3
_MOST_STEPS = 100
BANDS = "Lines are means over the repeats. Bands, whiskers and ± are one sample standard deviation."
AXES: dict[str, tuple[Axis, Cost]] = {
    "round": (Axis("Round", whole_numbers=True), rounds_so_far),
    "time": (Axis("Time", TIME, from_zero=True), seconds_so_far),
    "bytes": (Axis("Training's traffic, both ways", BYTES, from_zero=True), training_bytes("down", "up")),
}
CLIENT_AXIS = Axis("Clients at or below (%)", from_zero=True)
Panels = dict[str, list[tuple[str, Group, int]]]
"""For each panel's title, the label, the runs and the style of each line."""


@dataclass(frozen=True)
class NamedChart:
    name: str
    title: str
    chart: LineChart
    is_main: bool = False
    """It shows the main metric by round."""


def curve_of(
    label: str, group: Group, value_of: Callable[[Round], float | None], cost: Cost, style: int
) -> Curve:
    samples = [
        Sample(spent, value.mean, value.mean - (value.deviation or 0), value.mean + (value.deviation or 0))
        for spent, value in group.curve(value_of, cost).values()
    ]
    mark = FAILED_MARK if group.failed_replies else ""
    return Curve((label + mark).strip(), samples, style)


def charts_of(table: Table, comparison: Comparison | None = None) -> Iterator[NamedChart]:
    """Yield the main metric on each axis, and the next ones by round."""
    metrics = [*table.metrics[:1], *(each for each in table.metrics[1:] if not is_detail(each))]
    panels = _panels(table, comparison)
    for place, metric in enumerate(metrics[:_MOST_METRICS]):

        def value_of(one: Round, metric: Metric = metric) -> float | None:
            return one.metrics.get(metric)

        for word, (axis, cost) in [*AXES.items()][: 1 if place else None]:
            axis = replace(axis, label=time_name(table.trainings)) if word == "time" else axis
            for panel, members in panels.items():
                curves = [curve_of(label, group, value_of, cost, style) for label, group, style in members]
                spent = [sample.x for curve in curves for sample in curve.samples]
                if not any(spent) or any(map(math.isnan, spent)):
                    continue
                level = table.target if table.is_target_chosen and not place else None
                yield NamedChart(
                    "-".join(filter(None, [*metric, "by", word, panel])),
                    ", ".join(filter(None, [f"{metric[1]} ({metric[0]}) by {word}", panel])),
                    LineChart(
                        [each for each in curves if each.samples],
                        axis,
                        Axis(metric[1]),
                        (),
                        True,
                        level,
                        panel,
                    ),
                    is_main=(place, word) == (0, "round"),
                )
    yield from _client_charts(table, panels)


def _client_charts(table: Table, panels: Panels) -> Iterator[NamedChart]:
    """Show how the clients' own figures were spread in their last round, over all the seeds."""
    if not (metric := of_each_client(table.metrics)):
        return
    for panel, members in panels.items():
        curves = [distribution_of(label, group, metric, style) for label, group, style in members]
        if curves := [each for each in curves if each.samples]:
            yield NamedChart(
                "-".join(filter(None, [*metric, "of-clients", panel])),
                ", ".join(filter(None, [f"Each client's last {metric[1]} ({metric[0]})", panel])),
                LineChart(curves, CLIENT_AXIS, Axis(metric[1]), marked=True, title=panel),
            )


def of_each_client(metrics: Sequence[Metric]) -> Metric | None:
    """Choose among the metrics that clients report: the main one's source, or else the likeliest."""
    own = [
        (source, name.removesuffix("_spread"))
        for source, name in metrics
        if is_detail((source, name)) and name.endswith("_spread")
    ]
    return min(own, key=lambda each: not metrics[0][1].startswith(each[1]), default=None)


def distribution_of(label: str, group: Group, metric: Metric, style: int) -> Curve:
    values: list[float] = []
    for training in group.trainings:
        numbers = [
            each.number for each in training.rounds if (metric[0], f"{metric[1]}_spread") in each.metrics
        ]
        values += values_in_round(training.folder, numbers[-1], metric) if numbers else []
    values.sort()
    steps = min(len(values), _MOST_STEPS)
    places = [round(step * (len(values) - 1) / (steps - 1)) for step in range(steps)] if steps > 1 else []
    samples = [Sample(100 * (n + 1) / len(values), values[n], values[n], values[n]) for n in places]
    return Curve(label + FAILED_MARK * bool(group.failed_replies), samples, style)


def _panels(table: Table, comparison: Comparison | None) -> Panels:
    """Give each condition a panel with all the methods. With no methods, the first key makes the lines."""
    if (
        comparison
        and 1 < len(comparison.methods) <= _MOST_METHODS
        and len(comparison.columns) <= _MOST_PANELS
    ):
        return {
            name: [(method, cell.group, comparison.methods.index(method)) for method, cell in column.items()]
            for name, column in zip(condition_names(comparison), comparison.columns.values(), strict=True)
        }
    keys, groups = table.keys, [group for group in table.groups if group.trainings]
    firsts = list(dict.fromkeys(group.values[:1] for group in groups))
    panels: Panels = {}
    for group in groups:
        member = _label(keys[:1], group.values[:1]), group, firsts.index(group.values[:1])
        panels.setdefault(_label(keys[1:], group.values[1:]), []).append(member)
    if len(groups) > 4 and len(panels) <= 6 and 1 < len(firsts) <= MOST_CURVES:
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
