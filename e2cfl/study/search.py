"""A search with Optuna, for one combination of a study.

Optuna keeps no state of its own. A later command tells it the earlier draws again, with their results.
"""

import itertools
import json
import math
import threading
from collections import deque
from dataclasses import dataclass
from functools import partial
from typing import Any

from e2cfl.errors import E2cflError, suggest
from e2cfl.results.rounds import Metric, find_metric, metric_name, metrics_in, parse_round
from e2cfl.results.table import Group
from e2cfl.runtime.common.files import FORMAT
from e2cfl.scenario.study import Range, Settings
from e2cfl.scenario.written import yaml_value
from e2cfl.study.sweep import Sweep, Trial
from e2cfl.system.extras import import_extra
from e2cfl.system.files import digest

_RANDOM_DRAWS, _UNPRUNED_DRAWS = 10, 4
_TPE_TRIES, _ALL_TRIES = 10, 2000


@dataclass(eq=False)
class _Draw:
    asked: Any
    """Optuna's trial."""
    trials: list[Trial]
    """One for each seed. Only the first is pruned, and the others then never run."""
    unended: int = 0


@dataclass(frozen=True)
class Winner:
    settings: Settings
    value: float
    failed_replies: int


class Search:
    def __init__(self, sweep: Sweep, combination: Settings) -> None:
        assert sweep.design.study.file.search
        self._sweep, self.combination, self._search = sweep, combination, sweep.design.study.file.search
        search, self._optuna = self._search, import_extra("optuna", "search")
        self._optuna.logging.set_verbosity(self._optuna.logging.ERROR)
        pruner = self._optuna.pruners.MedianPruner(_UNPRUNED_DRAWS, search.warmup_rounds + 1)
        self._study = self._optuna.create_study(direction=search.direction, pruner=pruner)
        self._distributions = {key: self._distribution(key, each) for key, each in search.ranges.items()}
        self._rule = (
            digest([search.metric, search.direction, search.warmup_rounds]) if search.pruning else None
        )
        self._lock, self._waiting, self._draws = threading.Lock(), deque[Trial](), dict[Trial, _Draw]()
        self._drawn = self._finished = 0
        self.winner: Winner | None = None
        values = {key: _values_of(each, search.trials + 1) for key, each in self._distributions.items()}
        self._wanted = min(
            search.trials, math.prod(len(each) or search.trials + 1 for each in values.values())
        )
        is_whole = all(values.values()) and math.prod(map(len, values.values())) <= search.trials
        self._whole_space = itertools.product(*values.values()) if is_whole else None
        written = {
            key: each.model_dump() | {"choices": [*map(yaml_value, each.choices)]}
            for key, each in search.ranges.items()
        }
        self._stored = sweep.folder.index.searches.setdefault(digest([combination, written]), [])
        for drawn in self._stored:
            if self._drawn < self._wanted:
                self._begin(self._ask(drawn))

    @property
    def left(self) -> int:
        unended = sum(not trial.is_done for trial, draw in self._draws.items() if draw.unended)
        return unended + (self._wanted - self._drawn) * len(self._sweep.design.seeds)

    def next_trial(self) -> Trial | None:
        with self._lock:
            while not self._waiting and self._drawn < self._wanted and self._knows_enough():
                if asked := self._draw():
                    self._stored.append(asked.params)
                    self._sweep.folder.save()
                else:
                    self._wanted = self._drawn
        return self._waiting.popleft() if self._waiting else None

    def ended(self, trial: Trial) -> None:
        with self._lock:
            draw = self._draws[trial]
            draw.unended -= 1
            if self._rule and trial is draw.trials[0] and trial.listed.status == "succeeded":
                self._queue(draw, draw.trials[1:])
            if not draw.unended:
                self._judge(draw)

    def _knows_enough(self) -> bool:
        """TPE draws at random until it has results, so more slots must not make it draw ahead of them."""
        is_blind = self._whole_space or self._drawn < _RANDOM_DRAWS
        return bool(is_blind) or self._finished >= max(_RANDOM_DRAWS, 2 * self._drawn / 3)

    def _draw(self) -> Any:
        """Begin a setting that has not been drawn before. Return None if there is none."""
        samplers, number = self._optuna.samplers, self._drawn
        for values in self._whole_space or ():
            if self._begin(asked := self._ask(dict(zip(self._distributions, values, strict=True)))):
                return asked
        # Seeded by its number, so that a search which was cut short does not draw its first values again.
        startup = _RANDOM_DRAWS if number < _RANDOM_DRAWS else 0
        self._study.sampler = samplers.TPESampler(seed=number, constant_liar=True, n_startup_trials=startup)
        for tries in range(0 if self._whole_space else _ALL_TRIES):
            if tries == _TPE_TRIES:
                self._study.sampler = samplers.RandomSampler(seed=number)
            if self._begin(asked := self._study.ask(self._distributions)):
                return asked
        return None

    def _ask(self, drawn: dict[str, Any]) -> Any:
        choices = {
            key: self._choice(key, json.loads(drawn[key]))
            for key in drawn
            if self._search.ranges[key].choices
        }
        known = {key: each for key, each in choices.items() if each in self._distributions[key].choices}
        self._study.enqueue_trial({key: drawn[key] for key in drawn if key not in choices} | known)
        return self._study.ask(self._distributions)

    def _begin(self, asked: Any) -> bool:
        ranges, design = self._search.ranges, self._sweep.design
        drawn = {
            key: json.loads(each) if ranges[key].choices else _rounded(each)
            for key, each in asked.params.items()
        }
        settings, (first, *others) = self.combination | design.typed_settings(drawn), design.seeds
        if not (trial := self._sweep.add(settings, first, self._rule)):
            # Optuna's samplers ignore a failed trial.
            self._study.tell(asked, state=self._optuna.trial.TrialState.FAIL)
            return False
        draw = _Draw(asked, [trial, *filter(None, (self._sweep.add(settings, seed) for seed in others))])
        self._drawn, self._draws = self._drawn + 1, self._draws | dict.fromkeys(draw.trials, draw)
        trial.should_stop = partial(self._prunes, asked) if self._rule else None
        self._queue(
            draw, draw.trials[:1] if self._rule and trial.listed.status != "succeeded" else draw.trials
        )
        if not draw.unended:
            self._judge(draw)
        return True

    def _queue(self, draw: _Draw, trials: list[Trial]) -> None:
        to_run = [trial for trial in trials if not trial.is_done]
        self._waiting += to_run
        draw.unended += len(to_run)

    def _judge(self, draw: _Draw) -> None:
        states, first, group = self._optuna.trial.TrialState, draw.trials[0], Group(())
        self._finished += 1
        for trial in draw.trials:
            if first.listed.status == "pruned" and not trial.is_done:
                trial.listed.status = "pruned"
            group.add(
                trial.listed.status, trial.run.trainings[0] if trial.run and trial.run.trainings else None
            )
        metric = self._metric_of(first)
        for each in first.run.trainings[0].rounds if metric and first.run else ():
            if metric in each.metrics:
                self._report(draw.asked, each.number, each.metrics[metric])
        last = group.last(metric) if metric else None
        if not last or last.count < len(draw.trials) or math.isnan(last.mean):
            self._study.tell(
                draw.asked, state=states.PRUNED if first.listed.status == "pruned" else states.FAIL
            )
            return
        self._study.tell(draw.asked, last.mean)
        if self._study.best_trial.number == draw.asked.number:
            self.winner = Winner(first.listed.settings, last.mean, group.failed_replies)

    def _metric_of(self, trial: Trial) -> Metric | None:
        metrics, name = metrics_in(trial.run.trainings[:1] if trial.run else []), self._search.metric
        if not (metric := find_metric(name, metrics)) and trial.listed.status == "succeeded":
            hint = suggest(name, map(metric_name, metrics), "It has")
            raise E2cflError(f"search: {trial.listed.name} has no metric '{name}'", hint)
        return metric

    def _prunes(self, asked: Any, line: dict[str, Any]) -> bool:
        one = parse_round(json.dumps({"format": FORMAT, **line}))
        if not (one and (metric := find_metric(self._search.metric, one.metrics))):
            return False
        with self._lock:
            self._report(asked, one.number, one.metrics[metric])
            return bool(asked.should_prune())

    def _report(self, asked: Any, number: int, value: float) -> None:
        if number not in self._study.get_trials(deepcopy=False)[asked.number].intermediate_values:
            asked.report(value, number)

    def _choice(self, key: str, value: Any) -> str:
        """Choices are drawn as JSON, since Optuna takes only plain values."""
        return json.dumps(self._sweep.design.typed(key, value))

    def _distribution(self, key: str, given: Range) -> Any:
        kinds, design = self._optuna.distributions, self._sweep.design
        if given.choices:
            return kinds.CategoricalDistribution([*{self._choice(key, each): None for each in given.choices}])
        default = design.apps[0].defaults.get(key.removeprefix("run_config.")) if design.apps else None
        numbers = [given.low, given.high, given.step or 1]
        if not isinstance(default, float) and all(type(each) is int for each in numbers):
            return kinds.IntDistribution(given.low, given.high, given.log, given.step or 1)
        return kinds.FloatDistribution(given.low, given.high, given.log, given.step)


def _values_of(distribution: Any, most: int) -> list[Any]:
    """Return its first values, or none if it is continuous."""
    if hasattr(distribution, "choices"):
        return list(distribution.choices)
    low, step = distribution.low, distribution.step
    count = round((distribution.high - low) / step) + 1 if step else 0
    return [min(low + step * number, distribution.high) for number in range(min(count, most))]


def _rounded(value: Any) -> Any:
    return float(f"{value:.6g}") if type(value) is float else value
