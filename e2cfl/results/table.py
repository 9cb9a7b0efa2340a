"""Every mean, band and ranking over repeats, wherever it is shown."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from functools import cached_property
from itertools import accumulate
from typing import Any

from e2cfl.errors import E2cflError, counted
from e2cfl.results.calibration import was_short_of_cpu
from e2cfl.results.rounds import Metric, Round, Training, is_detail, metric_name, metrics_in
from e2cfl.results.scoring import Scorer, minimizes_by, named_metric, scorer_for
from e2cfl.results.sweep import Goal
from e2cfl.runtime.common.formats.round_parts import ROUND_PARTS
from e2cfl.scenario.score import LAST_ROUND

_METRICS_SHOWN = 2

Cost = Callable[[Training], list[float]]
"""Gives what a run has spent by the end of each of its rounds, or NaN if that is unknown."""


def rounds_so_far(training: Training) -> list[float]:
    return [each.number for each in training.rounds]


def seconds_so_far(training: Training) -> list[float]:
    return [training.elapsed(each) for each in training.rounds]


def training_bytes(*directions: str) -> Cost:
    def spent(one: Round) -> float:
        return sum(one.traffic.get(f"train_bytes_{each}", math.nan) for each in directions)

    return lambda training: list(accumulate(map(spent, training.rounds)))


@dataclass(frozen=True)
class Spread:
    count: int
    mean: float
    deviation: float | None
    """The sample standard deviation, from two values on."""


def spread_of(values: Iterable[float]) -> Spread:
    """Average the values. NaN spreads to the mean: a repeat that diverged must not drop out of sight."""
    every = list(values)
    mean = math.fsum(every) / len(every)
    squares = math.fsum((value - mean) ** 2 for value in every)
    return Spread(len(every), mean, math.sqrt(squares / (len(every) - 1)) if len(every) > 1 else None)


@dataclass
class Group:
    """Runs that differ in their seed alone."""

    values: tuple[str, ...]
    """One for each of the table's keys."""
    trainings: list[Training] = field(default_factory=list)
    """Of the runs that succeeded."""
    others: list[str] = field(default_factory=list)
    """The status of each other run."""

    def add(self, status: str, training: Training | None) -> None:
        if status == "succeeded" and training:
            self.trainings.append(training)
        else:
            self.others.append("without rounds" if status == "succeeded" else status)

    @property
    def failed_replies(self) -> int:
        return sum(each.failed for each in self.trainings)

    def spread(self, value_of: Callable[[Training], float | None]) -> Spread | None:
        values = [value for each in self.trainings if (value := value_of(each)) is not None]
        return spread_of(values) if values else None

    def last(self, metric: Metric) -> Spread | None:
        return self.spread(lambda training: training.last(metric))

    def curve(self, value_of: Callable[[Round], float | None], cost: Cost) -> dict[int, tuple[float, Spread]]:
        """Return each round's mean cost and its value, over the runs that reached it."""
        by_round: dict[int, list[tuple[float, float]]] = {}
        for training in self.trainings:
            for each, spent in zip(training.rounds, cost(training), strict=True):
                if (value := value_of(each)) is not None:
                    by_round.setdefault(each.number, []).append((spent, value))
        return {
            number: (spread_of(spent for spent, _ in pairs).mean, spread_of(value for _, value in pairs))
            for number, pairs in sorted(by_round.items())
        }


@dataclass(frozen=True)
class Measure:
    """A column of figures."""

    key: str
    spreads: list[Spread | None]
    counts: list[int]
    """For each group, how many runs have the figure."""
    cost: str = ""
    """What it counts up to the target, if it is no metric."""


@dataclass(frozen=True, kw_only=True)
class Table:
    keys: Sequence[str]
    groups: Sequence[Group]
    metrics: Sequence[Metric]
    """The main one comes first."""
    minimizes: bool | None
    """None if neither the study nor the metric's name tells."""
    target: float | None
    is_target_chosen: bool
    scorer: Scorer

    def score_of(self, training: Training) -> float | None:
        return self.scorer(training, self.metrics[0]) if self.metrics else None

    def figure(self, group: Group, metric: Metric | None = None) -> Spread | None:
        return group.spread(lambda training: self.scorer(training, metric or self.metrics[0]))

    @property
    def figure_in_words(self) -> str:
        return f"{self.metrics[0][1]} {self.scorer.score.in_words}" if self.metrics else ""

    @property
    def trainings(self) -> list[Training]:
        return [training for group in self.groups for training in group.trainings]

    @cached_property
    def measures(self) -> list[Measure]:
        measures = []
        for metric in [each for each in self.metrics if each == self.metrics[0] or not is_detail(each)][
            :_METRICS_SHOWN
        ]:
            spreads = [self.figure(group, metric) for group in self.groups]
            measures.append(
                Measure(metric_name(metric), spreads, [each.count if each else 0 for each in spreads])
            )
        costs: dict[str, Cost] = {"rounds": rounds_so_far, "seconds": seconds_so_far}
        costs |= {"bytes_down": training_bytes("down"), "bytes_up": training_bytes("up")}
        for name, cost in costs.items() if self.target is not None else ():
            is_unknown = any(math.isnan(cost(each)[-1]) for each in self.trainings)
            measures += [] if is_unknown else [self._to_target(name, cost)]
        return measures

    def rows(self) -> list[dict[str, Any]]:
        rows = []
        for place, group in enumerate(self.groups):
            row: dict[str, Any] = dict(zip(self.keys, group.values, strict=True))
            row |= {"succeeded": len(group.trainings), "failed": group.others.count("failed")}
            for measure in self.measures:
                spread = measure.spreads[place]
                row[f"{measure.key}_mean"] = spread.mean if spread else None
                row[f"{measure.key}_deviation"] = spread.deviation if spread else None
                row[f"{measure.key}_runs"] = measure.counts[place]
            row["failed_clients"] = group.failed_replies
            rows.append(row | {"shared_machine": any(each.shares_machine for each in group.trainings)})
        return rows

    @property
    def warnings(self) -> list[str]:
        warnings = []
        spreads = [group.last(metric) for group in self.groups for metric in self.metrics]
        deviations = [each.deviation for each in spreads if each and each.deviation is not None]
        # The mean of equal numbers can be off in its last digit.
        if deviations and all(each < 1e-14 for each in deviations):
            warnings.append(
                "Every seed gave the same figures, so a deviation of 0 says nothing. Is the seed used?"
            )
        warnings += self.too_few_rounds
        if self.metrics and self.minimizes is None:
            warnings.append(
                f"No target is set for {self.metrics[0][1]}, since no `direction` says which way is better."
            )
        return warnings + self._time_warnings()

    @property
    def too_few_rounds(self) -> list[str]:
        if self.metrics and (wanted := self.scorer.score.last):
            counts = [sum(self.metrics[0] in one.metrics for one in each.rounds) for each in self.trainings]
            if (fewest := min(filter(None, counts))) < wanted:
                return [f"Some runs have only {counted(fewest, 'round')} to average, and not {wanted}."]
        return []

    def _time_warnings(self) -> list[str]:
        warnings, virtual = [], [each for each in self.trainings if each.is_virtual]
        # Release 0.1 did not write that file.
        earlier = sum(not (each.folder / "flower" / ROUND_PARTS).exists() for each in virtual)
        if 0 < earlier < len(virtual):
            warnings.append(
                f"{earlier} of these runs have the virtual times of release 0.1, whose server was slower, "
                "so they cannot be compared with the others. Run the study in a new folder."
            )
        if crowded := sum(was_short_of_cpu(each.folder) for each in self.trainings):
            warnings.append(
                f"The times of {counted(crowded, 'rehearsal')} measure a machine that was short of CPU."
            )
        return warnings

    def ranked(self) -> list[Group]:
        """Return the best group first, and those that lack some of their runs after all the others."""

        def rank(group: Group) -> tuple[bool, bool, float]:
            last = self.figure(group)
            if not last or math.isnan(last.mean):
                return True, True, 0
            is_partial = last.count < len(group.trainings) + len(group.others)
            return False, is_partial, last.mean if self.minimizes else -last.mean

        return list(self.groups) if self.minimizes is None else sorted(self.groups, key=rank)

    def _to_target(self, name: str, cost: Cost) -> Measure:
        def spent(training: Training) -> float | None:
            pairs = zip(training.rounds, cost(training), strict=True)
            return next((amount for each, amount in pairs if self._reaches(each)), None)

        spreads, counts = [], []
        for group in self.groups:
            spread = group.spread(spent)
            counts.append(spread.count if spread else 0)
            # A mean over the lucky runs alone would outrank an honest one.
            spreads.append(
                spread if counts[-1] == len(group.trainings) + group.others.count("failed") else None
            )
        return Measure(f"{name}_to_target", spreads, counts, name)

    def _reaches(self, one: Round) -> bool:
        assert self.target is not None
        value = one.metrics.get(self.metrics[0], math.nan)
        # So that 0.7 + 0.1 reaches 0.8.
        is_level = math.isclose(value, self.target, rel_tol=1e-12)
        return is_level or (value < self.target if self.minimizes else value > self.target)


def table(keys: Sequence[str], groups: Sequence[Group], goal: Goal) -> Table:
    trainings = [training for group in groups for training in group.trainings]
    metrics, minimizes, target = metrics_in(trainings), None, None
    if goal.metric and metrics:
        metrics.insert(0, metrics.pop(metrics.index(named_metric(goal.metric, metrics))))
    scorer = Scorer(goal.score or LAST_ROUND)
    if metrics:
        minimizes = minimizes_by(goal.direction, metrics[0])
        scorer = scorer_for(scorer.score, metrics, metrics[0], minimizes)
        if minimizes is None and goal.target is not None:
            message = f"a target needs to know which way {metrics[0][1]} is better"
            raise E2cflError(message, "give `direction`: maximize or minimize")
        if minimizes is not None:
            target = (
                _level_that_all_reach(trainings, metrics[0], minimizes)
                if goal.target is None
                else goal.target
            )
    is_chosen = goal.target is not None
    return Table(
        keys=keys,
        groups=groups,
        metrics=metrics,
        minimizes=minimizes,
        target=target,
        is_target_chosen=is_chosen,
        scorer=scorer,
    )


def _level_that_all_reach(trainings: Sequence[Training], metric: Metric, minimizes: bool) -> float | None:
    best, worst = (min, max) if minimizes else (max, min)
    series = [[one.metrics.get(metric, math.nan) for one in each.rounds] for each in trainings]
    peaks = [best(known) for each in series if (known := [value for value in each if not math.isnan(value)])]
    if not peaks:
        return None
    level = Decimal(f"{worst(peaks):.13g}")
    two_digits = Decimal(1).scaleb(level.adjusted() - 1)
    return float(level.quantize(two_digits, ROUND_CEILING if minimizes else ROUND_FLOOR))
