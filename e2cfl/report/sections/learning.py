"""Learning curves and the length of rounds, over all the runs."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from e2cfl.report.conditions import Condition, Spread, spread_of
from e2cfl.report.content import Cell, Column, Data, Figure, Section, Table
from e2cfl.report.drawing.figure import COLOURS, Axis
from e2cfl.report.drawing.lanes import Bar, bar_chart
from e2cfl.report.drawing.lines import MOST_POINTS, Curve, LineChart, Sample
from e2cfl.report.reading.rounds import Metric, Round, Training, time_name
from e2cfl.report.reading.values import known
from e2cfl.report.text import TIME, number

MOST_METRICS = 8
_SOURCES = {
    "server": "on the server",
    "evaluate": "in the clients' evaluation",
    "train": "in training",
    "query": "in queries",
}
_ROUND = Axis("Round", whole_numbers=True)
_LENGTH = Axis("Length of a round", TIME, from_zero=True)

Step = tuple[int, float, Spread]
"""A round's number, the mean time at which it ended, and a value over the repeats."""


def learning(conditions: Sequence[Condition]) -> Section:
    if not conditions:
        return Section("Learning")
    rounds = [
        each for condition in conditions for _, training in condition.repeats for each in training.rounds
    ]
    present = dict.fromkeys(
        key for each in rounds for key, value in each.metrics.items() if known(value) is not None
    )
    metrics = sorted(present, key=lambda key: (key[1].endswith("]"), [*_SOURCES].index(key[0]), key[1]))
    drawn = metrics[:MOST_METRICS]
    section = Section("Learning", note=_note(conditions, len(metrics) - len(drawn)))
    means: list[Sequence[Cell]] = []
    client_means = {key for each in rounds for key in each.client_means}
    clock = time_name(training for each in conditions for _, training in each.repeats)
    elapsed = Axis(f"{clock} since the first round began", TIME, from_zero=True)
    for source, name in drawn:
        mark = " (the clients' mean)" * ((source, name) in client_means)
        steps = [_steps(each, partial(_metric, (source, name))) for each in conditions]
        for word, axis in (("round", _ROUND), ("time", elapsed)):
            svg = LineChart(_curves(conditions, steps, axis), axis, Axis(name), marked=True).svg()
            title = f"{name} {_SOURCES[source]}{mark}, by {word if axis is _ROUND else clock.lower()}"
            section.figures.append(Figure(f"{source}-{name}-by-{word}", title, svg))
        means += _mean_rows(conditions, steps, source, name)
    steps = [_steps(each, lambda one: one.length) for each in conditions]
    svg = LineChart(_curves(conditions, steps, _ROUND), _ROUND, _LENGTH, marked=True).svg()
    section.figures.append(Figure("round-seconds", "Length of each round", svg))
    means += _mean_rows(conditions, steps, "round", "seconds")
    if len(conditions) > 1:
        section.figures.append(_typical_rounds(conditions))
    section.tables.append(_summary(conditions, drawn[:4]))
    keys = ("condition", "round", "elapsed_seconds", "source", "metric")
    section.data.append(Data("rounds", ("run", *keys, "value"), _round_rows(conditions)))
    section.data.append(Data("curves", (*keys, "repeats", "mean", "deviation"), means))
    return section


def _note(conditions: Sequence[Condition], left_out: int) -> str:
    trainings = [training for each in conditions for _, training in each.repeats]
    notes = {
        "Lines are means over the repeats; bands, whiskers and ± are one standard deviation.": len(trainings)
        > len(conditions),
        f"Neighbouring rounds are averaged, down to {MOST_POINTS} points.": any(
            len(each.rounds) > MOST_POINTS for each in trainings
        ),
        "A gap in a line is a value that was not a finite number.": any(
            math.isnan(value) for each in trainings for one in each.rounds for value in one.metrics.values()
        ),
        "A simulated scenario's times are virtual: those that its devices and links would take.": any(
            each.is_virtual for each in trainings
        ),
        f"{left_out} more metrics are in rounds.csv.": left_out > 0,
    }
    return " ".join(note for note, applies in notes.items() if applies)


def _metric(key: Metric, one: Round) -> float | None:
    return one.metrics.get(key)


def _steps(condition: Condition, value_of: Callable[[Round], float | None]) -> list[Step]:
    """Each round is averaged over the repeats that reached it."""
    by_number: dict[int, list[tuple[float, float]]] = {}
    for _, training in condition.repeats:
        for each in training.rounds:
            if (value := value_of(each)) is not None:
                by_number.setdefault(each.number, []).append((training.elapsed(each), value))
    return [
        (round_number, sum(time for time, _ in pairs) / len(pairs), spread_of(value for _, value in pairs))
        for round_number, pairs in sorted(by_number.items())
    ]


def _curves(conditions: Sequence[Condition], steps: Sequence[list[Step]], axis: Axis) -> list[Curve]:
    def sample(round_number: int, time: float, value: Spread) -> Sample:
        x, margin = round_number if axis is _ROUND else time, value.deviation or 0
        return Sample(x, value.mean, value.mean - margin, value.mean + margin)

    return [
        Curve(_label(condition, conditions), [sample(*step) for step in own], style)
        for style, (condition, own) in enumerate(zip(conditions, steps, strict=True))
        if own
    ]


def _label(condition: Condition, conditions: Sequence[Condition]) -> str:
    return condition.label or ("no app_conf" if len(conditions) > 1 else "")


def _median_round(training: Training) -> float:
    lengths = sorted(each.length for each in training.rounds)
    return (lengths[len(lengths) // 2] + lengths[(len(lengths) - 1) // 2]) / 2


def _typical_rounds(conditions: Sequence[Condition]) -> Figure:
    bars = []
    for style, each in enumerate(conditions):
        length = spread_of(_median_round(training) for _, training in each.repeats)
        text = number(length.mean) + (f" ± {length.deviation:.2g}" if length.deviation else "") + " s"
        colour = COLOURS[style % len(COLOURS)]
        bars.append(Bar(_label(each, conditions), length.mean, text, colour, length.deviation or 0))
    svg = bar_chart(bars, Axis("Median round", ((1, "s"),), from_zero=True))
    return Figure("median-round", "Median round", svg)


def _summary(conditions: Sequence[Condition], metrics: Sequence[Metric]) -> Table:
    columns = [Column("condition", "Condition"), Column("repeats", "Repeats"), Column("rounds", "Rounds")]
    measures = [("median_round_seconds", "Median round (s)"), ("all_rounds_seconds", "All rounds (s)")]
    measures += [(f"last_{source}_{name}", f"Last {name} ({source})") for source, name in metrics]
    for key, title in measures:
        columns += [Column(key, title), Column(f"{key}_deviation", "±", "{:.2g}".format)]
    rows = []
    for condition in conditions:
        trainings = [training for _, training in condition.repeats]
        rounds = spread_of(len(each.rounds) for each in trainings).mean
        row: list[Cell] = [_label(condition, conditions), len(trainings), rounds]
        samples = [[*map(_median_round, trainings)], [each.elapsed(each.rounds[-1]) for each in trainings]]
        samples += [[last for each in trainings if (last := each.last(key)) is not None] for key in metrics]
        for values in samples:
            spread = spread_of(values or [math.nan])
            row += [None, None] if math.isnan(spread.mean) else [spread.mean, spread.deviation]
        rows.append(row)
    return Table("training", "Training", columns, rows)


def _mean_rows(
    conditions: Sequence[Condition], steps: Sequence[list[Step]], source: str, name: str
) -> Iterator[Sequence[Cell]]:
    for condition, own in zip(conditions, steps, strict=True):
        for round_number, time, value in own:
            yield condition.label, round_number, time, source, name, value.count, value.mean, value.deviation


def _round_rows(conditions: Sequence[Condition]) -> Iterator[Sequence[Cell]]:
    for condition in conditions:
        for run, training in condition.repeats:
            for each in training.rounds:
                own = {"seconds": each.seconds, "asked": each.asked, "answered": each.answered} | each.traffic
                own |= {"virtual_seconds": each.length} if training.is_virtual else {}
                values = {("round", name): value for name, value in own.items()} | each.metrics
                for (source, name), value in values.items():
                    yield run.name, condition.label, each.number, training.elapsed(each), source, name, value
