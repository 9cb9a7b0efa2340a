"""A study, checked against its app and its scenario: the settings that it asks for, with their true types."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from e2cfl.errors import E2cflError, suggest
from e2cfl.results.sweep import Goal
from e2cfl.runs.inputs import holds_inputs
from e2cfl.runs.resolve import Request
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.score import Direction
from e2cfl.scenario.simulation import MOST_CLIENTS
from e2cfl.scenario.study import (
    METHOD,
    NO_METHOD,
    NO_SEARCH,
    Method,
    Range,
    SearchSection,
    Settings,
    WrittenStudy,
)
from e2cfl.scenario.text import text_of
from e2cfl.scenario.written import Written, yaml_value
from e2cfl.system.files import walk_files
from e2cfl.system.masking import secrets_in

_SEED = "run_config.seed"


@dataclass(frozen=True)
class Design:
    study: WrittenStudy
    requests: dict[Path, Request]
    """By the folder of each app that it runs."""

    @property
    def request(self) -> Request:
        """One of them, for what they have in common."""
        return next(iter(self.requests.values()))

    def request_of(self, method: str | None) -> Request:
        return self.requests.get(self.study.app_of(method), self.request)

    def method_of(self, settings: Settings) -> Method:
        return self.study.file.methods.get(settings.get(METHOD, ""), NO_METHOD)

    @property
    def scenario(self) -> Scenario | None:
        return self.request.scenario

    @property
    def goal(self) -> Goal:
        file, search = self.study.file, self.search
        metric, score = file.metric or search.metric, file.score
        direction = file.direction or (
            search.direction if metric == search.metric or not search.metric else None
        )
        if score and score.best_by and score.best_by == search.metric and not score.direction:
            score = score.model_copy(update={"direction": search.direction})
        return Goal(
            metric=metric, direction=direction, target=file.target, score=score, baseline=file.baseline
        )

    @property
    def search(self) -> SearchSection:
        return self.study.file.search or NO_SEARCH

    @property
    def tuning_metric(self) -> tuple[str | None, Direction | None]:
        search, goal = self.search, self.goal
        if search.metric in (None, goal.metric):
            return goal.metric, search.direction or goal.direction
        return search.metric, search.direction

    @property
    def tuning_seeds(self) -> list[int]:
        return list(dict.fromkeys(self.search.seeds or self.seeds))

    def ranges_of(self, combination: Settings) -> dict[str, Range]:
        return self.study.ranges_of(combination.get(METHOD))

    def typed(self, key: str, value: Any, method: str | None) -> Any:
        """Return the value as that method's trials get it, or raise `UnknownKey` or `E2cflError`."""
        (section, _, name), apps = key.partition("."), self.request_of(method).apps
        if key == METHOD and (methods := self.study.file.methods):
            if str(value) not in methods:
                raise E2cflError(f"there is no method '{value}'", suggest(str(value), methods, "Methods"))
            return str(value)
        if section == "run_config" and name:
            if not apps:
                raise UnknownKey(
                    f"'{key}' reaches no app", "the scenario has no `flower` entry: use `env.` keys"
                )
            if isinstance(value, Written) and value.may_be_half and type(apps[0].defaults.get(name)) is float:
                hint = "write numbers like 0.5, and put a space after each comma between values"
                raise E2cflError("these commas may part values, or belong to numbers", hint)
            try:
                return [app.typed({name: value})[name] for app in apps][-1]
            except E2cflError as error:
                is_known = all(name in app.defaults for app in apps)
                raise (E2cflError if is_known else UnknownKey)(error.message, error.hint) from None
        if key == "clients":
            value = int(value) if str(value).isdecimal() else yaml_value(value)
            if type(value) not in (int, float) or value % 1 or not 1 <= value <= MOST_CLIENTS:
                raise E2cflError(
                    f"{value!r} is no number of clients", f"write one from 1 to {MOST_CLIENTS:,}"
                )
            return int(value)
        if key != "app_conf" and not (section == "env" and name):
            known = [f"run_config.{each}" for app in apps for each in app.defaults]
            guess = f"did you mean 'run_config.{key}'? " if f"run_config.{key}" in known else ""
            raise UnknownKey(
                f"unknown key '{key}'", f"{guess}Keys here: run_config.KEY, env.KEY, app_conf, clients"
            )
        if not self.scenario:
            raise UnknownKey(f"'{key}' is for a scenario, and the study names none", "add `scenario`")
        if key == "app_conf":
            return self._app_conf(str(value), self.scenario)
        if name not in self._env_keys:
            message = f"no file of the scenario reads {self.scenario.env_prefix}{name}"
            raise UnknownKey(message, suggest(name, self._env_keys, "They read"))
        return _variable(value)

    def typed_settings(self, settings: Settings, method: str | None = None) -> Settings:
        method = settings.get(METHOD, method)
        return {key: self.typed(key, value, method) for key, value in settings.items()}

    @cached_property
    def whole_grid(self) -> list[Settings]:
        return [self.typed_settings(each) for each in self._for_each_method(self.study.grid())]

    @cached_property
    def combinations(self) -> list[Settings]:
        file, order = self.study.file, [*self.study.file.methods, None]
        kept = [each for each in self.whole_grid if not any(self.matches(each, one) for one in file.exclude)]
        every = [*kept, *map(self.typed_settings, self._for_each_method(file.include))]
        distinct = {json.dumps(each, sort_keys=True): each for each in every}
        return sorted(distinct.values(), key=lambda each: order.index(each.get(METHOD)))

    def matches(self, settings: Settings, part: Settings) -> bool:
        method = settings.get(METHOD)
        if str(part.get(METHOD, method)) != str(method) or part.keys() - settings.keys():
            return False
        return all(settings[key] == value for key, value in self.typed_settings(part, method).items())

    def _for_each_method(self, combinations: Sequence[Settings]) -> Iterator[Settings]:
        for each in combinations:
            names = [each[METHOD]] if METHOD in each else self.study.file.methods
            yield from [{METHOD: name} | each for name in names] or [each]

    @property
    def seeds(self) -> list[int]:
        return list(dict.fromkeys(self.study.file.seeds))

    @cached_property
    def keys(self) -> list[str]:
        tables = [*self.combinations, *map(self.ranges_of, self.combinations)]
        return list({key: None for each in tables for key in each})

    def seeds_the_app(self, settings: Settings) -> bool:
        """Tell whether the app's own `seed` setting follows `seeds`, which would otherwise change nothing."""
        file, apps = self.study.file, self.request_of(settings.get(METHOD)).apps
        has_seeds = "seeds" in file.model_fields_set or bool(self.search.seeds)
        is_free = _SEED not in (*file.fixed, *self.keys, *self.method_of(settings).fixed)
        return (
            has_seeds
            and is_free
            and bool(apps)
            and all(type(app.defaults.get("seed")) is int for app in apps)
        )

    def overrides(self, settings: Settings, seed: int) -> Settings:
        overrides: Settings = {_SEED: seed} if self.seeds_the_app(settings) else {}
        overrides |= self.typed_settings(
            self.study.file.fixed | self.method_of(settings).fixed, settings.get(METHOD)
        )
        overrides |= {key: value for key, value in settings.items() if key != METHOD}
        for key, value in overrides.items():
            if isinstance(value, str) and secrets_in(key, value):
                hint = "remove it, and name its variable under `secrets` in the app's [tool.e2cfl]"
                raise E2cflError(f"{key} holds a secret, and a study's settings go into its tables", hint)
        return overrides

    def examples(self, request: Request) -> Iterator[tuple[Settings, Settings]]:
        """Yield each of that app's combinations and its overrides, with either end of what may be drawn."""
        for settings in self.combinations:
            ranges = self.ranges_of(settings)
            for end in (
                (0, -1)[: 1 + bool(ranges)] if self.request_of(settings.get(METHOD)) is request else ()
            ):
                drawn = {key: (each.choices or (each.low, each.high))[end] for key, each in ranges.items()}
                yield settings, self.overrides(self.typed_settings(settings | drawn), self.seeds[0])

    def shared_overrides(self, request: Request) -> tuple[Settings, tuple[str, ...]]:
        """Return a value for each key that every trial sets, which tasks can count on, and the app_confs."""
        examples = [overrides for _, overrides in self.examples(request)] or [{}]
        shared = {key: value for key, value in examples[0].items() if all(key in each for each in examples)}
        return shared, tuple(dict.fromkeys(each["app_conf"] for each in examples if "app_conf" in shared))

    def _app_conf(self, name: str, scenario: Scenario) -> str:
        if not re.fullmatch(r"\w[\w.-]{0,62}", name) or (
            scenario.app_confs and name not in scenario.app_confs
        ):
            raise E2cflError(
                f"workflow_env.yaml has no app_conf '{name}'", suggest(name, scenario.app_confs, "It has")
            )
        return name

    @cached_property
    def _env_keys(self) -> list[str]:
        assert self.scenario
        pattern = re.compile(rf"\b{self.scenario.env_prefix}(\w+)")
        roots = dict.fromkeys([self.scenario.folder, *self.requests])
        # A task may fill in any file as a template.
        files = [file for root in roots for file in walk_files(root, holds_inputs) if file != self.study.path]
        return sorted(
            {key for file in files if file.stat().st_size < 10**6 for key in pattern.findall(text_of(file))}
        )


class UnknownKey(E2cflError):
    pass


def _variable(value: Any) -> Any:
    """Type it as workflow_env.yaml would, since nothing tells how tasks use it. Refuse what that spoils."""
    if isinstance(value, Written) and re.fullmatch(r"-?0\d+", value):
        raise E2cflError(f"{value} may be text or a number", "put it in quotes, or leave out the first zeros")
    return yaml_value(value)
