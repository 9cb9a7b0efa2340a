"""A study, checked against its app and its scenario: the settings that it asks for, with their true types."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from e2cfl.errors import E2cflError, suggest
from e2cfl.flower.app import App
from e2cfl.results.sweep import Goal
from e2cfl.runs.inputs import holds_inputs
from e2cfl.runs.resolve import Request
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.simulation import MOST_CLIENTS
from e2cfl.scenario.study import Settings, WrittenStudy
from e2cfl.scenario.text import text_of
from e2cfl.scenario.written import Written, yaml_value
from e2cfl.system.files import walk_files
from e2cfl.system.masking import secrets_in

_SEED = "run_config.seed"


@dataclass(frozen=True)
class Design:
    study: WrittenStudy
    request: Request

    @property
    def apps(self) -> tuple[App, ...]:
        return self.request.apps

    @property
    def scenario(self) -> Scenario | None:
        return self.request.scenario

    @property
    def goal(self) -> Goal:
        file, search = self.study.file, self.study.file.search
        metric = file.metric or (search.metric if search else None)
        direction = file.direction or (search.direction if search and metric == search.metric else None)
        return Goal(metric=metric, direction=direction, target=file.target)

    def typed(self, key: str, value: Any) -> Any:
        """Return the value as the trial gets it. Raise `UnknownKey` or `E2cflError` if it cannot."""
        section, _, name = key.partition(".")
        if section == "run_config" and name:
            if not self.apps:
                raise UnknownKey(
                    f"'{key}' reaches no app", "the scenario has no `flower` entry: use `env.` keys"
                )
            if (
                isinstance(value, Written)
                and value.may_be_half
                and type(self.apps[0].defaults.get(name)) is float
            ):
                hint = "write numbers like 0.5, and put a space after each comma between values"
                raise E2cflError("these commas may part values, or belong to numbers", hint)
            try:
                return [app.typed({name: value})[name] for app in self.apps][-1]
            except E2cflError as error:
                is_known = all(name in app.defaults for app in self.apps)
                raise (E2cflError if is_known else UnknownKey)(error.message, error.hint) from None
        if key == "clients":
            value = int(value) if str(value).isdecimal() else yaml_value(value)
            if type(value) not in (int, float) or value % 1 or not 1 <= value <= MOST_CLIENTS:
                raise E2cflError(
                    f"{value!r} is no number of clients", f"write one from 1 to {MOST_CLIENTS:,}"
                )
            return int(value)
        if key != "app_conf" and not (section == "env" and name):
            known = [f"run_config.{each}" for app in self.apps for each in app.defaults]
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

    def typed_settings(self, settings: Settings) -> Settings:
        return {key: self.typed(key, value) for key, value in settings.items()}

    @cached_property
    def combinations(self) -> list[Settings]:
        grid, excluded = self.study.grid(), [*map(self.typed_settings, self.study.file.exclude)]
        kept = [
            each for each in map(self.typed_settings, grid) if not any(matches(each, one) for one in excluded)
        ]
        every = [*kept, *map(self.typed_settings, self.study.file.include)]
        return list({json.dumps(each, sort_keys=True): each for each in every}.values())

    @property
    def seeds(self) -> list[int]:
        return list(dict.fromkeys(self.study.file.seeds))

    @cached_property
    def keys(self) -> list[str]:
        search = self.study.file.search
        return list(
            {key: None for each in [*self.combinations, search.ranges if search else {}] for key in each}
        )

    @cached_property
    def seeds_the_app(self) -> bool:
        """Tell whether the app's own `seed` setting follows `seeds`, which would otherwise change nothing."""
        file = self.study.file
        is_free = "seeds" in file.model_fields_set and _SEED not in (*file.fixed, *self.keys)
        return is_free and bool(self.apps) and all(type(app.defaults.get("seed")) is int for app in self.apps)

    def overrides(self, settings: Settings, seed: int) -> Settings:
        own = {_SEED: seed} if self.seeds_the_app else {}
        overrides = own | self.typed_settings(self.study.file.fixed) | settings
        for key, value in overrides.items():
            if isinstance(value, str) and secrets_in(key, value):
                hint = "remove it, and name its variable under `secrets` in the app's [tool.e2cfl]"
                raise E2cflError(f"{key} holds a secret, and a study's settings go into its tables", hint)
        return overrides

    @property
    def size(self) -> int:
        """The most trials that it can have."""
        search = self.study.file.search
        return len(self.combinations) * len(self.seeds) * (search.trials if search else 1)

    def examples(self) -> Iterator[Settings]:
        """Yield each combination's overrides, with either end of what a search may draw."""
        search = self.study.file.search
        ranges = search.ranges if search else {}
        ends = [
            {key: (each.choices or (each.low, each.high))[n] for key, each in ranges.items()} for n in (0, -1)
        ]
        for settings in self.combinations:
            for end in ends[: 1 + bool(ranges)]:
                yield self.overrides(settings | self.typed_settings(end), self.seeds[0])

    def shared_overrides(self) -> tuple[Settings, tuple[str, ...]]:
        """Return a value for each key that every trial sets, which tasks can count on, and the app_confs."""
        examples = list(self.examples())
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
        roots = dict.fromkeys([self.scenario.folder, self.request.folder])
        # A task may fill in any file as a template.
        files = [file for root in roots for file in walk_files(root, holds_inputs) if file != self.study.path]
        return sorted(
            {key for file in files if file.stat().st_size < 10**6 for key in pattern.findall(text_of(file))}
        )


class UnknownKey(E2cflError):
    pass


def matches(settings: Settings, part: Settings) -> bool:
    return all(key in settings and settings[key] == value for key, value in part.items())


def _variable(value: Any) -> Any:
    """Type it as workflow_env.yaml would, since nothing tells how tasks use it. Refuse what that spoils."""
    if isinstance(value, Written) and re.fullmatch(r"-?0\d+", value):
        raise E2cflError(f"{value} may be text or a number", "put it in quotes, or leave out the first zeros")
    return yaml_value(value)
