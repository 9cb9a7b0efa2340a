"""A run's one figure for a metric, by a study's `score`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from e2cfl.errors import E2cflError, suggest
from e2cfl.results.direction import is_minimized
from e2cfl.results.rounds import Metric, Training, find_metric, metric_name
from e2cfl.scenario.score import Direction, Score


@dataclass(frozen=True)
class Scorer:
    score: Score
    chooses_by: Metric | None = None
    """The metric whose best round counts."""
    minimizes: bool = False

    def __call__(self, training: Training, metric: Metric) -> float | None:
        values = [each.metrics[metric] for each in training.rounds if metric in each.metrics]
        if not self.chooses_by:
            last = values[-(self.score.last or 1) :]
            return math.fsum(last) / len(last) if last else None
        key = self.chooses_by
        rounds = [each.metrics for each in training.rounds if key in each.metrics and metric in each.metrics]
        finite = [each for each in rounds if not math.isnan(each[key])]
        if not finite:
            return math.nan if rounds else None
        # Of equal rounds, both of these take the first.
        return (min if self.minimizes else max)(finite, key=lambda each: each[key])[metric]


def scorer_for(score: Score, metrics: Sequence[Metric], main: Metric, minimizes: bool | None) -> Scorer:
    if score.last:
        return Scorer(score)
    chooses_by = named_metric(score.best_by, metrics) if score.best_by else main
    if chooses_by != main or minimizes is None:
        minimizes = minimizes_by(score.direction, chooses_by)
    if minimizes is None:
        message = f"the best round needs to know which way {chooses_by[1]} is better"
        raise E2cflError(message, "give `direction`, under `score` if it is for `best_by`")
    return Scorer(score, chooses_by, minimizes)


def named_metric(name: str, metrics: Sequence[Metric]) -> Metric:
    if not (metric := find_metric(name, metrics)):
        raise E2cflError(
            f"the runs have no metric '{name}'", suggest(name, map(metric_name, metrics), "They have")
        )
    return metric


def minimizes_by(direction: Direction | None, metric: Metric) -> bool | None:
    return direction == "minimize" if direction else is_minimized(metric[1])
