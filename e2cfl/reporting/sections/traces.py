"""Samples from many hosts to a few curves over the run's time."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from e2cfl.reporting.content import Figure
from e2cfl.reporting.drawing.figure import COLOURS, Axis
from e2cfl.reporting.drawing.lines import MOST_POINTS, Curve, LineChart, Sample, Span
from e2cfl.reporting.reading.run import DetailedRun
from e2cfl.reporting.reading.samples import Series
from e2cfl.reporting.sections.network import service_of
from e2cfl.reporting.sections.timing import SINCE_START
from e2cfl.reporting.text import duration


@dataclass(frozen=True)
class Trace:
    host: str
    label: str
    series: Series


# From the finest grouping to the coarsest.
_GROUPINGS: Sequence[Callable[[Trace], str]] = (
    lambda trace: trace.label,
    lambda trace: service_of(trace.host),
    lambda trace: trace.host.partition(".")[0],
    lambda trace: "all",
)


def trace_figure(
    run: DetailedRun, name: str, title: str, axis: Axis, traces: Sequence[Trace], factor: float = 1
) -> Iterator[Figure]:
    """Yield the figure, or nothing if there is no sample."""
    sampled = [trace for trace in traces if trace.series]
    if not sampled:
        return
    key = next(key for key in _GROUPINGS if len({*map(key, traces)}) <= len(COLOURS))
    start = min(trace.series.times[0] for trace in sampled)
    length = max(trace.series.times[-1] for trace in sampled) - start
    window = max(1, math.ceil(length / (MOST_POINTS - 1)))
    edges = [start + window * (index - 0.5) for index in range(int(length / window + 0.5) + 2)]
    curves = []
    for style, label in enumerate(dict.fromkeys(map(key, traces))):
        if members := [trace.series for trace in sampled if key(trace) == label]:
            samples = _samples(members, edges, run.origin, factor)
            curves.append(
                Curve(f"{label} ({len(members)})" if len(members) > 1 else label, [*samples], style)
            )
    notes = ["Mean and range of each group."] * (len(curves) < len(sampled))
    notes += [f"Averaged over {duration(window)}."] * (window > 1)
    yield Figure(name, title, LineChart(curves, SINCE_START, axis, _launches(run)).svg(), " ".join(notes))


def _samples(
    members: Sequence[Series], edges: Sequence[float], origin: float, factor: float
) -> Iterator[Sample]:
    longest_step = max(series.longest_step for series in members)
    cuts = [[bisect_left(series.times, edge) for edge in edges] for series in members]
    latest = math.inf
    for index in range(len(edges) - 1):
        parts = (
            series.values[cut[index] : cut[index + 1]] for series, cut in zip(members, cuts, strict=True)
        )
        means = [factor * sum(part) / len(part) for part in parts if part]
        time = (edges[index] + edges[index + 1]) / 2 - origin
        if means:
            latest = time
            yield Sample(time, sum(means) / len(means), min(means), max(means))
        elif time - latest > longest_step:
            latest = math.inf
            yield Sample(time, math.nan, math.nan, math.nan)


def _launches(run: DetailedRun) -> list[Span]:
    return [
        Span(phase.app_conf or "launch", start, start + phase.seconds)
        for phase in run.manifest.phases
        if phase.name == "launch" and phase.seconds
        for start in [phase.started.timestamp() - run.origin]
    ]
