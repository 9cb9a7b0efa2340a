"""Groups of runs that differ only in their seed, and the figures that sum each group up."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from itertools import accumulate

from e2cfl.errors import E2cflError, suggest
from e2cfl.report.conditions import Spread, spread_of
from e2cfl.report.reading.rounds import Metric, Round, Training, find_metric, metric_name
from e2cfl.results.sweep import Goal

# Student's t for a two-sided 95% interval, with 1 to 10 degrees of freedom.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)
_LOWER_IS_BETTER = re.compile(r"loss|error|(?<![a-z])(r?mse|mae|wer)(?![a-z])|perplexity", re.IGNORECASE)

Cost = Callable[[Training], list[float]]
"""Gives what a run has spent by the end of each of its rounds."""


def rounds_so_far(training: Training) -> list[float]:
    return [each.number for each in training.rounds]


def seconds_so_far(training: Training) -> list[float]:
    return [training.elapsed(each) for each in training.rounds]


def bytes_so_far(training: Training) -> list[float]:
    return list(accumulate(sum(each.traffic.values()) for each in training.rounds))


@dataclass
class Group:
    values: tuple[str, ...]
    """One for each of the comparison's keys."""
    trainings: list[Training] = field(default_factory=list)
    """Of the runs that succeeded."""
    others: list[str] = field(default_factory=list)
    """The status of each other run."""

    def last(self, metric: Metric) -> Spread | None:
        values = [value for each in self.trainings if (value := each.last(metric)) is not None]
        return spread_of(values) if values else None


@dataclass(frozen=True)
class Comparison:
    keys: Sequence[str]
    groups: Sequence[Group]
    metrics: Sequence[Metric]
    """The main one comes first."""
    minimizes: bool
    target: float | None
    is_target_chosen: bool

    def to_target(self, group: Group, cost: Cost) -> Spread | None:
        """Average the cost of first reaching the target, over the runs that reached it."""
        reached = [
            next(spent for each, spent in zip(run.rounds, cost(run), strict=True) if self._reaches(each))
            for run in group.trainings
            if any(map(self._reaches, run.rounds))
        ]
        return spread_of(reached) if reached else None

    @property
    def is_virtual(self) -> bool:
        return {each.is_virtual for group in self.groups for each in group.trainings} == {True}

    @property
    def warnings(self) -> list[str]:
        spreads = [group.last(metric) for group in self.groups for metric in self.metrics]
        deviations = [each.deviation for each in spreads if each and each.deviation is not None]
        # The mean of equal numbers can be off in its last digit.
        if deviations and all(each < 1e-14 for each in deviations):
            return ["Every seed gave the same figures, so a deviation of 0 says nothing. Is the seed used?"]
        return []

    def ranked(self) -> list[Group]:
        """Return the groups that have the main metric, the best first."""
        means = [(last.mean, group) for group in self.groups if (last := group.last(self.metrics[0]))]
        known = [pair for pair in means if not math.isnan(pair[0])]
        return [group for _, group in sorted(known, key=lambda pair: pair[0], reverse=not self.minimizes)]

    def _reaches(self, one: Round) -> bool:
        value = one.metrics.get(self.metrics[0], math.nan)
        return self.target is not None and (value <= self.target if self.minimizes else value >= self.target)


def compare(keys: Sequence[str], groups: Sequence[Group], goal: Goal) -> Comparison:
    trainings = [training for group in groups for training in group.trainings]
    metrics = metrics_in(trainings)
    if goal.metric and metrics:
        if not (main := find_metric(goal.metric, metrics)):
            hint = suggest(goal.metric, map(metric_name, metrics), "They have")
            raise E2cflError(f"the runs have no metric '{goal.metric}'", hint)
        metrics.insert(0, metrics.pop(metrics.index(main)))
    minimizes = bool(metrics and _LOWER_IS_BETTER.search(metrics[0][1]))
    minimizes = goal.direction == "minimize" if goal.direction else minimizes
    target = goal.target
    if target is None and metrics:
        target = _level_that_all_reach(trainings, metrics[0], minimizes)
    return Comparison(keys, groups, metrics, minimizes, target, goal.target is not None)


def metrics_in(trainings: Iterable[Training]) -> list[Metric]:
    """List them with the likeliest result first: an accuracy, and the server's before the clients'."""
    found = dict.fromkeys(key for training in trainings for each in training.rounds for key in each.metrics)
    sources = ("server", "evaluate", "train", "query")
    return sorted(
        found, key=lambda key: (key[1].endswith("]"), "acc" not in key[1].lower(), sources.index(key[0]))
    )


def half_interval(spread: Spread) -> float:
    """Return half the width of the mean's 95% confidence interval."""
    if spread.deviation is None:
        return 0.0
    freedom = spread.count - 1
    # Past the table, the first terms of t's expansion are right to 0.002.
    t = _T[freedom - 1] if freedom <= len(_T) else 1.96 + 2.372 / freedom + 2.823 / freedom**2
    return t * spread.deviation / math.sqrt(spread.count)


def _level_that_all_reach(trainings: Sequence[Training], metric: Metric, minimizes: bool) -> float | None:
    best, worst = (min, max) if minimizes else (max, min)
    series = [[one.metrics.get(metric, math.nan) for one in each.rounds] for each in trainings]
    peaks = [best(known) for each in series if (known := [value for value in each if not math.isnan(value)])]
    if not peaks:
        return None
    level = Decimal(repr(worst(peaks)))
    two_digits = Decimal(1).scaleb(level.adjusted() - 1)
    return float(level.quantize(two_digits, ROUND_CEILING if minimizes else ROUND_FLOOR))
