"""A comparison's curves: by round, by time and by bytes, with confidence bands over the seeds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from e2cfl.report.conditions import spread_of
from e2cfl.report.drawing.figure import COLOURS, Axis
from e2cfl.report.drawing.lines import Curve, LineChart, Sample
from e2cfl.report.reading.rounds import Metric, time_name
from e2cfl.report.study.comparison import (
    Comparison,
    Cost,
    Group,
    bytes_so_far,
    half_interval,
    rounds_so_far,
    seconds_so_far,
)
from e2cfl.report.text import BYTES, TIME

MOST_CURVES, _MOST_PANELS, _MOST_METRICS = len(COLOURS), 6, 3
_AXES: dict[str, tuple[Axis, Cost]] = {
    "round": (Axis("Round", whole_numbers=True), rounds_so_far),
    "time": (Axis("Time", TIME, from_zero=True), seconds_so_far),
    "bytes": (Axis("Sent and received", BYTES, from_zero=True), bytes_so_far),
}


@dataclass(frozen=True)
class NamedChart:
    name: str
    title: str
    chart: LineChart


def charts_of(comparison: Comparison) -> Iterator[NamedChart]:
    """Yield the main metric on each axis, and the next ones by round."""
    clock = time_name(each for group in comparison.groups for each in group.trainings)
    for place, metric in enumerate(comparison.metrics[:_MOST_METRICS]):
        for word, (axis, cost) in [*_AXES.items()][: 1 if place else None]:
            axis = replace(axis, label=clock) if word == "time" else axis
            for panel, members in _panels(comparison).items():
                curves = [
                    Curve(label, _samples(group, metric, cost), style) for label, group, style in members
                ]
                if not any(sample.x for curve in curves for sample in curve.samples):
                    continue
                level = comparison.target if comparison.is_target_chosen and not place else None
                yield NamedChart(
                    "-".join(filter(None, [*metric, "by", word, panel])),
                    ", ".join(filter(None, [f"{metric[1]} ({metric[0]}) by {word}", panel])),
                    LineChart(
                        [each for each in curves if each.samples], axis, Axis(metric[1]), (), True, level
                    ),
                )


def _panels(comparison: Comparison) -> dict[str, list[tuple[str, Group, int]]]:
    """Split many groups by all keys but the first, if that makes few panels. Otherwise keep the best."""
    keys, groups = comparison.keys, [group for group in comparison.groups if group.trainings]
    firsts = list(dict.fromkeys(group.values[:1] for group in groups))
    panels: dict[str, list[tuple[str, Group, int]]] = {}
    for group in groups:
        member = _label(keys[:1], group.values[:1]), group, firsts.index(group.values[:1])
        panels.setdefault(_label(keys[1:], group.values[1:]), []).append(member)
    if len(groups) > 4 and len(panels) <= _MOST_PANELS and 1 < len(firsts) <= MOST_CURVES:
        return panels
    shown = groups if len(groups) <= MOST_CURVES else comparison.ranked()[:MOST_CURVES]
    title = "" if len(shown) == len(groups) else f"the best {len(shown)} of {len(groups)}"
    return {title: [(_label(keys, group.values), group, style) for style, group in enumerate(shown)]}


def _label(keys: Sequence[str], values: Sequence[str]) -> str:
    """Name a number by its key. A word names itself."""
    return ", ".join(
        value if value[:1].isalpha() and value not in ("true", "false") else f"{key}={value}"
        for key, value in zip(keys, values, strict=True)
        if value
    )


def _samples(group: Group, metric: Metric, cost: Cost) -> list[Sample]:
    by_round: dict[int, list[tuple[float, float]]] = {}
    for training in group.trainings:
        for each, spent in zip(training.rounds, cost(training), strict=True):
            if metric in each.metrics:
                by_round.setdefault(each.number, []).append((spent, each.metrics[metric]))
    samples = []
    for _, pairs in sorted(by_round.items()):
        x, y = (spread_of(values) for values in zip(*pairs, strict=True))
        samples.append(Sample(x.mean, y.mean, y.mean - half_interval(y), y.mean + half_interval(y)))
    return samples
