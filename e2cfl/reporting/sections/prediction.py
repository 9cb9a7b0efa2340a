"""A scenario's simulation beside its deployment."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from e2cfl.errors import listing
from e2cfl.reporting.content import Cell, Column, Figure, PageTable, Section
from e2cfl.reporting.drawing.figure import Axis
from e2cfl.reporting.drawing.lines import Curve, LineChart, Sample
from e2cfl.reporting.reading.clients import PARTS
from e2cfl.reporting.reading.run import DetailedRun
from e2cfl.reporting.text import TIME, duration
from e2cfl.results.rounds import Training

_MOST_PAIRS = 6
_COLUMNS = [
    Column("predicted_seconds", "Predicted", duration),
    Column("measured_seconds", "Measured", duration),
    Column("error_percent", "Error", "{:+.1f}%".format),
]
Side = tuple[DetailedRun, Training]


def prediction(runs: Sequence[DetailedRun]) -> Section:
    section = Section("Predicted and measured")
    for predicted, measured in list(_pairs(runs))[:_MOST_PAIRS]:
        name = " ".join(filter(None, [f"{predicted[0].name} and {measured[0].name}", measured[1].app_conf]))
        theirs = {each.number: each.seconds for each in measured[1].rounds}
        rounds = [(each.number, each.length, theirs.get(each.number, 0)) for each in predicted[1].rounds]
        if not (rounds := [each for each in rounds if each[2]]):
            continue
        curves = [
            Curve(label, [Sample(each[0], *[each[side]] * 3) for each in rounds], side - 1)
            for side, label in ((1, "predicted"), (2, "measured"))
        ]
        axes = Axis("Round", whole_numbers=True), Axis("Length of a round", TIME, from_zero=True)
        error = median(abs(ours / real - 1) for _, ours, real in rounds)
        note = f"The median error is {error:.1%}. A deployment's first round also starts each ClientApp."
        if unlike := _differences(predicted, measured):
            note += f" The two runs differ in {listing(unlike)}."
        svg = LineChart(curves, *axes, marked=True).svg()
        section.figures.append(Figure("predicted-rounds", f"Rounds of {name}", svg, note))
        rows = [(number, *_compared(ours, real)) for number, ours, real in rounds]
        section.tables.append(
            PageTable("predicted-rounds", f"Rounds of {name}", [Column("round", "Round"), *_COLUMNS], rows)
        )
        columns = [Column("device", "Device"), Column("part", "Part"), *_COLUMNS]
        section.tables.append(
            PageTable(
                "predicted-parts", f"The median message of {name}", columns, [*_parts(predicted, measured)]
            )
        )
    return section


def _pairs(runs: Sequence[DetailedRun]) -> Iterator[tuple[Side, Side]]:
    sides = [(run, training) for run in runs for training in run.trainings]
    for predicted in (side for side in sides if side[1].is_virtual):
        for measured in (side for side in sides if not side[0].manifest.simulation):
            is_same_scenario = not _marks(predicted[0]).isdisjoint(_marks(measured[0]))
            if is_same_scenario and predicted[0].app_conf_of(predicted[1]) == measured[1].app_conf:
                yield predicted, measured


def _marks(run: DetailedRun) -> set[object]:
    """A scenario is known by its folder's name, or by its files where it was copied."""
    return {Path(run.manifest.scenario_dir).name, frozenset(_files(run).items()) or run.name}


def _files(run: DetailedRun) -> dict[str, str | None]:
    inputs = [each for each in run.manifest.inputs if each.root == "scenario"]
    return {each.path: each.sha256 for each in inputs if each.path.endswith((".yaml", ".yml"))}


def _differences(predicted: Side, measured: Side) -> list[str]:
    simulation, federation = predicted[0].manifest.simulation, measured[0].federation_of(measured[1])
    if not (simulation and federation):
        return []
    ours, theirs = (
        _files(run)
        | config
        | {"clients": clients, "seed": next((each.seed for each in run.manifest.trials), 0) or 0}
        for run, config, clients in (
            (predicted[0], simulation.run_config, simulation.clients),
            (measured[0], federation.whole_run_config, len(federation.nodes)),
        )
    )
    return [key for key in ours if ours[key] != theirs.get(key, ours[key])]


def _parts(predicted: Side, measured: Side) -> Iterator[Sequence[Cell]]:
    ours, theirs = (run.clients_of(training) for run, training in (predicted, measured))
    real = {group.name: group.median_seconds() for group in theirs.groups} if theirs else {}
    for group in ours.groups if ours else ():
        for part, one, other in zip(PARTS, group.median_seconds(), real.get(group.name, ()), strict=False):
            if one is not None and other:
                yield group.name, part, *_compared(one, other)


def _compared(predicted: float, measured: float) -> tuple[float, float, float]:
    return predicted, measured, 100 * (predicted / measured - 1)
