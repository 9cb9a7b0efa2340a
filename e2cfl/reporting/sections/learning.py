"""Learning curves and the length of rounds, over all the runs."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import median

from e2cfl.reporting.content import Cell, Column, Data, Figure, PageTable, Section
from e2cfl.reporting.drawing.figure import COLOURS, Axis
from e2cfl.reporting.drawing.lanes import Bar, bar_chart
from e2cfl.reporting.drawing.lines import MOST_POINTS, LineChart
from e2cfl.reporting.study.curves import AXES, BANDS, CLIENT_AXIS, curve_of, distribution_of, of_each_client
from e2cfl.reporting.study.summary import summary_section
from e2cfl.reporting.text import TIME, number
from e2cfl.results.rounds import Metric, Round, Training, is_detail, likeliest_first, time_name
from e2cfl.results.table import Group, Table, rounds_so_far, seconds_so_far
from e2cfl.results.values import known
from e2cfl.runs.repeats import Condition

MOST_METRICS = 8
_SOURCES = {
    "server": "on the server",
    "evaluate": "in the clients' evaluation",
    "train": "in training",
    "query": "in queries",
}
_ROUND = AXES["round"][0]
_LENGTH = Axis("Length of a round", TIME, from_zero=True)


def learning(conditions: Sequence[Condition], table: Table) -> Section:
    if not (groups := list(_groups(conditions))):
        return Section("Learning")
    trainings = [training for group in groups for training in group.trainings]
    rounds = [each for training in trainings for each in training.rounds]
    present = dict.fromkeys(
        key for each in rounds for key, value in each.metrics.items() if known(value) is not None
    )
    metrics = sorted(present, key=lambda key: (is_detail(key), [*_SOURCES].index(key[0]), key[1]))
    drawn = [each for each in metrics if each[1].endswith("]") or not is_detail(each)][:MOST_METRICS]
    clock = time_name(trainings)
    section = Section("Learning", note=_note(groups, trainings, len(metrics) - len(drawn)))
    client_means, means = {key for each in rounds for key in each.client_means}, list[Sequence[Cell]]()
    elapsed = Axis(f"{clock} since the first round began", TIME, from_zero=True)

    def chart(value_of: Callable[[Round], float | None], x_axis: Axis, y_axis: Axis) -> str:
        cost = rounds_so_far if x_axis is _ROUND else seconds_so_far
        curves = [
            curve_of(group.values[0], group, value_of, cost, style) for style, group in enumerate(groups)
        ]
        return LineChart([each for each in curves if each.samples], x_axis, y_axis, marked=True).svg()

    for source, name in [*drawn, ("round", "seconds")]:

        def value_of(one: Round, metric: Metric = (source, name)) -> float | None:
            return one.length if metric[0] == "round" else one.metrics.get(metric)

        for group in groups:
            for count, (time, value) in group.curve(value_of, seconds_so_far).items():
                means.append(
                    (*group.values, count, time, source, name, value.count, value.mean, value.deviation)
                )
        if source == "round":
            section.figures.append(
                Figure("round-seconds", "Length of each round", chart(value_of, _ROUND, _LENGTH))
            )
            continue
        title = f"{name} {_SOURCES[source]}" + (
            " (the clients' mean)" if (source, name) in client_means else ""
        )
        for word, axis, by in (("round", _ROUND, "round"), ("time", elapsed, clock.lower())):
            section.figures.append(
                Figure(f"{source}-{name}-by-{word}", f"{title}, by {by}", chart(value_of, axis, Axis(name)))
            )
    if own := of_each_client(likeliest_first(metrics)):
        curves = [distribution_of(group.values[0], group, own, style) for style, group in enumerate(groups)]
        if any(each.samples for each in curves):
            svg = LineChart(
                [each for each in curves if each.samples], CLIENT_AXIS, Axis(own[1]), marked=True
            ).svg()
            section.figures.append(
                Figure(
                    f"{own[0]}-{own[1]}-of-clients", f"Each client's last {own[1]} {_SOURCES[own[0]]}", svg
                )
            )
    if len(groups) > 1:
        section.figures.append(_typical_rounds(groups, clock))
    section.tables.append(_lengths(groups, drawn[:4], clock))
    keys = ("condition", "round", "elapsed_seconds", "source", "metric")
    section.data.append(Data("rounds", ("run", *keys, "value"), _round_rows(conditions)))
    section.data.append(Data("curves", (*keys, "repeats", "mean", "deviation"), means))
    if len(table.trainings) > 1:
        summary = summary_section(table)
        section = replace(section, tables=summary.tables + section.tables, data=section.data + summary.data)
    return section


def _groups(conditions: Sequence[Condition]) -> Iterator[Group]:
    """The rounds of runs that did not succeed are drawn too, but never averaged with those that did."""
    for condition in conditions:
        label = condition.label or ("no app_conf" if len(conditions) > 1 else "")
        by_status: dict[str, list[Training]] = {}
        for run, training in condition.repeats:
            if training:
                by_status.setdefault(run.status, []).append(training)
        for status, trainings in by_status.items():
            yield Group((label if status == "succeeded" else f"{label} ({status})".strip(),), trainings)


def _note(groups: Sequence[Group], trainings: Sequence[Training], left_out: int) -> str:
    notes = {
        BANDS: len(trainings) > len(groups),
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


def _median_round(training: Training) -> float:
    return median(each.length for each in training.rounds)


def _typical_rounds(groups: Sequence[Group], clock: str) -> Figure:
    bars = []
    for style, group in enumerate(groups):
        length = group.spread(_median_round)
        assert length
        text = number(length.mean) + (f" ± {length.deviation:.2g}" if length.deviation else "") + " s"
        bars.append(
            Bar(group.values[0], length.mean, text, COLOURS[style % len(COLOURS)], length.deviation or 0)
        )
    svg = bar_chart(bars, Axis(f"Median round ({clock.lower()})", ((1, "s"),), from_zero=True))
    return Figure("median-round", "Median round", svg)


def _lengths(groups: Sequence[Group], metrics: Sequence[Metric], clock: str) -> PageTable:
    columns = [Column("condition", "Condition"), Column("repeats", "Repeats"), Column("rounds", "Rounds")]
    measures = [("median_round_seconds", "Median round (s)"), ("all_rounds_seconds", "All rounds (s)")]
    measures += [(f"last_{source}_{name}", f"Last {name} ({source})") for source, name in metrics]
    for key, title in measures:
        columns += [Column(key, title), Column(f"{key}_deviation", "±", "{:.2g}".format)]
    rows = []
    for group in groups:
        rounds = group.spread(lambda each: len(each.rounds))
        row: list[Cell] = [*group.values, len(group.trainings), rounds.mean if rounds else None]
        times = [group.spread(_median_round), group.spread(lambda each: seconds_so_far(each)[-1])]
        for spread in [*times, *map(group.last, metrics)]:
            row += (
                [spread.mean, spread.deviation] if spread and known(spread.mean) is not None else [None, None]
            )
        rows.append([*row, group.failed_replies or None])
    return PageTable(
        "training",
        "Training",
        [*columns, Column("failed_clients", "Failed replies")],
        rows,
        f"Seconds are of {clock.lower()}." if clock != "Time" else "",
    )


def _round_rows(conditions: Sequence[Condition]) -> Iterator[Sequence[Cell]]:
    for condition in conditions:
        for run, training in condition.repeats:
            for each in training.rounds if training else ():
                assert training
                for (source, name), value in each.figures.items():
                    yield run.name, condition.label, each.number, training.elapsed(each), source, name, value
