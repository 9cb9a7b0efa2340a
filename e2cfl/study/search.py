"""A search with Optuna, for one combination of a study.

Optuna keeps no state of its own. A later command tells it the earlier draws again, with their results.
"""

import itertools
import json
import math
from functools import partial
from typing import Any

from e2cfl.errors import E2cflError
from e2cfl.results.rounds import Round, likeliest_first, metrics_in, parse_round
from e2cfl.runtime.common.files import FORMAT
from e2cfl.scenario.study import METHOD, Range
from e2cfl.scenario.written import yaml_value
from e2cfl.study.tuning import Draw, Tuner
from e2cfl.system.extras import import_extra
from e2cfl.system.files import digest

_RANDOM_DRAWS, _UNPRUNED_DRAWS = 10, 4
_TPE_TRIES, _ALL_TRIES = 10, 2000


class Search(Tuner):
    """Optuna always minimizes here, since only a run's metrics may tell which way is better."""

    def prepare(self) -> None:
        search, self._optuna = self.search, import_extra("optuna", "search")
        assert search.trials
        self._optuna.logging.set_verbosity(self._optuna.logging.ERROR)
        pruner = self._optuna.pruners.MedianPruner(_UNPRUNED_DRAWS, search.warmup_rounds + 1)
        self._study = self._optuna.create_study(direction="minimize", pruner=pruner)
        self._distributions = {key: self._distribution(key, each) for key, each in self.ranges.items()}
        self.pruning = digest([*self.design.tuning_metric, search.warmup_rounds]) if search.pruning else None
        self._asked: list[Any] = []
        """Optuna's trial for each draw."""
        values = {key: _values_of(each, search.trials + 1) for key, each in self._distributions.items()}
        self.wanted = min(
            search.trials, math.prod(len(each) or search.trials + 1 for each in values.values())
        )
        is_whole = all(values.values()) and math.prod(map(len, values.values())) <= search.trials
        self._whole_space = itertools.product(*values.values()) if is_whole else None
        written = {
            key: each.model_dump() | {"choices": [*map(yaml_value, each.choices)]}
            for key, each in self.ranges.items()
        }
        self._key, self._taken = digest([self.combination, written]), 0
        with self.sweep.folder.drawing(self._key) as stored:
            self._take_up(stored)

    def draw_more(self) -> None:
        if not self._is_due():
            return
        with self.sweep.folder.drawing(self._key) as stored:
            self._take_up(stored)
            while self._is_due():
                if asked := self._draw():
                    stored.append(asked.params)
                    self._taken += 1
                else:
                    self.wanted = self.drawn

    def _is_due(self) -> bool:
        return self.is_idle and self.drawn < self.wanted and self._knows_enough()

    def _take_up(self, stored: list[dict[str, Any]]) -> None:
        """Begin what an earlier command, or another job, has drawn."""
        for drawn in stored[self._taken :]:
            self._taken += 1
            if self.drawn < self.wanted:
                self._begin(self._ask(drawn))

    def began(self, draw: Draw) -> None:
        if self.pruning:
            draw.trials[0].should_stop = partial(self._prunes, self._asked[draw.number])

    def judged(self, draw: Draw) -> None:
        states, first, asked = self._optuna.trial.TrialState, draw.trials[0], self._asked[draw.number]
        for each in first.run.trainings[0].rounds if first.run and first.run.trainings else ():
            self._report(asked, each)
        if draw.value is None:
            self._study.tell(asked, state=states.PRUNED if first.listed.status == "pruned" else states.FAIL)
        else:
            _, minimizes = self.metric_among(metrics_in(draw.trainings))
            self._study.tell(asked, draw.value if minimizes else -draw.value)

    def _knows_enough(self) -> bool:
        """TPE draws at random until it has results, so more slots must not make it draw ahead of them."""
        is_blind = self._whole_space or self.drawn < _RANDOM_DRAWS
        return bool(is_blind) or self.finished >= max(_RANDOM_DRAWS, 2 * self.drawn / 3)

    def _draw(self) -> Any:
        """Begin a setting that has not been drawn before. Return None if there is none."""
        samplers, number = self._optuna.samplers, self.drawn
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
            key: self._choice(key, json.loads(drawn[key])) for key in drawn if self.ranges[key].choices
        }
        known = {key: each for key, each in choices.items() if each in self._distributions[key].choices}
        self._study.enqueue_trial({key: drawn[key] for key in drawn if key not in choices} | known)
        return self._study.ask(self._distributions)

    def _begin(self, asked: Any) -> bool:
        drawn = {
            key: json.loads(each) if self.ranges[key].choices else _rounded(each)
            for key, each in asked.params.items()
        }
        self._asked.append(asked)
        if not self.begin(drawn):
            # Optuna's samplers ignore a failed trial.
            self._study.tell(self._asked.pop(), state=self._optuna.trial.TrialState.FAIL)
            return False
        return True

    def _prunes(self, asked: Any, line: dict[str, Any]) -> bool:
        one = parse_round(json.dumps({"format": FORMAT, **line}))
        with self.lock:
            return bool(one and self._report(asked, one) and asked.should_prune())

    def _report(self, asked: Any, one: Round) -> bool:
        """Tell whether the round has the metric."""
        try:
            metric, minimizes = self.metric_among(likeliest_first(one.metrics))
        except (E2cflError, IndexError):
            return False
        if one.number not in self._study.get_trials(deepcopy=False)[asked.number].intermediate_values:
            asked.report(one.metrics[metric] if minimizes else -one.metrics[metric], one.number)
        return True

    def _choice(self, key: str, value: Any) -> str:
        """Choices are drawn as JSON, since Optuna takes only plain values."""
        return json.dumps(self.design.typed(key, value, self.combination.get(METHOD)))

    def _distribution(self, key: str, given: Range) -> Any:
        kinds, apps = self._optuna.distributions, self.design.request_of(self.combination.get(METHOD)).apps
        if given.choices:
            return kinds.CategoricalDistribution([*{self._choice(key, each): None for each in given.choices}])
        default = apps[0].defaults.get(key.removeprefix("run_config.")) if apps else None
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
