"""Choosing one combination's settings: try some, and run the winner with the study's seeds."""

import itertools
import math
import threading
from collections import deque
from dataclasses import dataclass
from typing import Any

from e2cfl.errors import E2cflError
from e2cfl.results.rounds import Metric, Training, metric_name, metrics_in
from e2cfl.results.scoring import minimizes_by, named_metric, scorer_for
from e2cfl.results.sweep import Tuning
from e2cfl.results.table import spread_of
from e2cfl.scenario.score import LAST_ROUND
from e2cfl.scenario.study import METHOD, Settings
from e2cfl.study.sweep import Sweep, Trial

_EDGE_SHARE = 0.05


@dataclass(eq=False)
class Draw:
    number: int
    settings: Settings
    trials: list[Trial]
    """One for each seed. Only the first is pruned, and the others then never run."""
    unended: int = 0
    value: float | None = None

    @property
    def trainings(self) -> list[Training]:
        runs = [each.run for each in self.trials if each.listed.status == "succeeded"]
        return [run.trainings[0] for run in runs if run and run.trainings]


class Tuner:
    """Tries every setting of its lists. `Search` draws them instead."""

    pruning: str | None = None

    def __init__(self, sweep: Sweep, combination: Settings) -> None:
        self.sweep, self.combination, self.design = sweep, combination, sweep.design
        self.ranges, self.search = self.design.ranges_of(combination), self.design.search
        self.lock, self._waiting, self._draws = threading.RLock(), deque[Trial](), dict[Trial, Draw]()
        self.drawn = self.finished = self.wanted = 0
        self.winner: Draw | None = None
        self._held_back: set[Trial] = set()
        self._is_decided = False
        score = self.design.goal.score or LAST_ROUND
        self._record = Tuning(combination=combination, seeds=self.design.tuning_seeds, score=score)
        sweep.folder.index.tunings.append(self._record)
        self.prepare()
        self._decide_if_due()

    def prepare(self) -> None:
        for values in itertools.product(*(each.choices for each in self.ranges.values())):
            self.wanted += bool(self.begin(dict(zip(self.ranges, values, strict=True))))

    def draw_more(self) -> None:
        """Begin further settings, if that is due."""

    def began(self, draw: Draw) -> None:
        """Its trials are about to be queued."""

    def judged(self, draw: Draw) -> None:
        """Its trials have ended, and it has its `value` if it can win."""

    @property
    def is_idle(self) -> bool:
        return not self._waiting

    @property
    def left(self) -> int:
        if self._is_decided:
            return len(self._waiting)
        seeds, final = len(self._record.seeds), len(set(self.design.seeds) - set(self._record.seeds))
        held_back = sum(not each.is_done for each in self._held_back)
        return len(self._waiting) + held_back + (self.wanted - self.drawn) * seeds + final

    def next_trial(self) -> Trial | None:
        with self.lock:
            self.draw_more()
            self._decide_if_due()
        return self._waiting.popleft() if self._waiting else None

    def ended(self, trial: Trial) -> None:
        with self.lock:
            # A setting that was cut short has not lost, so no winner may be chosen without it.
            if not (draw := self._draws.get(trial)) or trial.listed.status == "interrupted":
                return
            draw.unended -= 1
            if held_back := self._held_back.intersection(draw.trials):
                self._held_back -= held_back
                self._queue(draw, draw.trials[1:] if trial.listed.status == "succeeded" else [])
            if not draw.unended:
                self._judge(draw)
                self._decide_if_due()

    def begin(self, drawn: Settings) -> Draw | None:
        """Return None if an earlier draw comes to the same run."""
        settings, (first, *others) = self.design.typed_settings(self.combination | drawn), self._record.seeds
        if not (trial := self.sweep.add(settings, first, "tuning", self.pruning)):
            return None
        trials = [trial, *filter(None, (self.sweep.add(settings, seed, "tuning") for seed in others))]
        draw = Draw(self.drawn, settings, trials)
        self.drawn += 1
        self._draws |= dict.fromkeys(trials, draw)
        self.began(draw)
        if self.pruning and trial.listed.status != "succeeded":
            self._held_back.update([] if trial.is_done else trials[1:])
            trials = trials[:1]
        self._queue(draw, trials)
        if not draw.unended:
            self._judge(draw)
        return draw

    def metric_among(self, metrics: list[Metric]) -> tuple[Metric, bool]:
        """Return the metric to tune by, and whether lower is better."""
        name, direction = self.design.tuning_metric
        metric = named_metric(name, metrics) if name else metrics[0]
        if (minimizes := minimizes_by(direction, metric)) is None:
            raise E2cflError(
                f"nothing says which way {metric[1]} is better", "give `direction` under `search`"
            )
        return metric, minimizes

    def _queue(self, draw: Draw, trials: list[Trial]) -> None:
        to_run = [trial for trial in trials if not trial.is_done]
        self._waiting += to_run
        draw.unended += len(to_run)

    def _judge(self, draw: Draw) -> None:
        self.finished += 1
        self._record.tried = self.finished
        for trial in draw.trials:
            if draw.trials[0].listed.status == "pruned" and not trial.is_done:
                trial.listed.status = "pruned"
        if metrics := metrics_in(draw.trainings):
            try:
                metric, minimizes = self.metric_among(metrics)
                scorer = scorer_for(self._record.score, metrics, metric, minimizes)
            except E2cflError as error:
                raise E2cflError(
                    f"search, in {draw.trials[0].listed.name}: {error.message}", error.hint
                ) from None
            self._record.metric = metric_name(metric)
            values = [value for each in draw.trainings if (value := scorer(each, metric)) is not None]
            if len(values) == len(draw.trials) and not math.isnan(mean := spread_of(values).mean):
                draw.value = mean
                # Of equals the first wins, whichever ended first.
                self.winner = min(
                    filter(None, [self.winner, draw]),
                    key=lambda each: ((each.value or 0) * (1 if minimizes else -1), each.number),
                )
        self.judged(draw)

    def _decide_if_due(self) -> None:
        if self._is_decided or self.finished < self.wanted:
            return
        self._is_decided = True
        if not (winner := self.winner):
            return
        chosen = {key: winner.settings[key] for key in self.ranges}
        self._record.chosen, self._record.value = chosen, winner.value
        self._record.edges = [key for key, value in chosen.items() if self._is_at_edge(key, value)]
        tried = {each.listed.seed: each for each in winner.trials}
        for seed in self.design.seeds:
            if seed in tried:
                tried[seed].listed.stage = "final"
            elif (trial := self.sweep.add(winner.settings, seed)) and not trial.is_done:
                self._waiting.append(trial)

    def _is_at_edge(self, key: str, value: Any) -> bool:
        given, method = self.ranges[key], self.combination.get(METHOD)
        if type(value) not in (int, float):
            return False
        if given.choices:
            typed = [self.design.typed(key, each, method) for each in given.choices]
            numbers = {each for each in typed if type(each) in (int, float)}
            return len(numbers) > 1 and value in (min(numbers), max(numbers))
        assert given.low is not None and given.high is not None
        low, high, place = [math.log(each) if given.log else each for each in (given.low, given.high, value)]
        return bool(min(place - low, high - place) <= _EDGE_SHARE * (high - low))
