"""The provider blocks of a scenario, read into providers, with their mistakes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from e2cfl.errors import near_miss, suggest
from e2cfl.providers.base import Context, Provider
from e2cfl.providers.registry import UNSUPPORTED, installed, provider_class
from e2cfl.scenario.document import Where
from e2cfl.scenario.error_recovery import validate_with_recovery
from e2cfl.scenario.layers import Environment, Service
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.machines import DEFAULT_PROVIDER, Machine, named_provider, provider_blocks
from e2cfl.scenario.problems import Problem
from e2cfl.scenario.section import UNLIMITED, format_walltime, unknown_key
from e2cfl.scenario.spelling import did_you_mean, misspelt_key

WALLTIME_HINT = "set `walltime` under `environment`, such as 02:00:00, or `walltime: unlimited`"


def _meant_provider(written: str, names: list[str]) -> str | None:
    """Guess the provider by its start too, as `scaleway` is no near miss of `scalewayinstances`."""
    longer = (name for name in names if len(written) >= 5 and name.startswith(written))
    return next(longer, None) or near_miss(written, names, cutoff=0.65)


class ProviderBlocks:
    def __init__(self, scenario: Scenario, rehearsal: bool) -> None:
        self.problems: list[Problem] = []
        self.lost = {*scenario.lost}
        self._scenario = scenario
        self._rehearsal = rehearsal
        self._environment = scenario.roots["layers_services"] / "environment"
        self._written = provider_blocks(scenario.layers)
        self._keys: dict[str, str] = {}
        """For each provider, the key of its block, which may be misspelt."""
        for key, block in self._written.items():
            self._identify(key, block)
        services = {machine.where.path: machine for machine in scenario.machines}
        repaired = {path: self._repaired(machine) for path, machine in services.items()}
        self.machines = tuple(
            replace(machine, **changes) if (changes := repaired[machine.where.path]) else machine
            for machine in scenario.machines
        )

    def in_use(self) -> list[str]:
        is_local = self._rehearsal or any(machine.provider == DEFAULT_PROVIDER for machine in self.machines)
        return [
            name
            for name in dict.fromkeys([DEFAULT_PROVIDER] * is_local + [*self._keys])
            if name in installed()
        ]

    def provider(
        self, name: str, overrides: Mapping[str, Any], context: Context
    ) -> tuple[Provider[Any], dict[str, Any]] | None:
        """Return the provider and its settings as plain data, or None if too little of them is right."""
        kind, key = provider_class(name), self._keys.get(name, name)
        block = self._written.get(key)
        environment = self._scenario.layers.environment
        shared = environment.model_dump(
            include=environment.model_fields_set & {*kind.settings_model.model_fields}
        )
        if "walltime" in shared:
            shared["walltime"] = format_walltime(environment.walltime) if environment.walltime else UNLIMITED
        if isinstance(block, dict | None):
            written = {key: value for key, value in (block or {}).items() if value is not None}
            block = shared | written | dict(overrides)
        result = validate_with_recovery(kind.settings_model, block, self._where(key))
        self.problems += result.problems
        self.lost |= result.lost
        if result.value is None:
            return None
        provider = kind(result.value, context)
        found = list(provider.problems(self.machines, result.where))
        if not result.value.walltime and any(each.provider == name for each in self.machines):
            if kind.bills and not result.value.is_unlimited:
                message = f"with no walltime {name} would bill without end, so `deploy` refuses to rent"
                found.append(result.where.warning("no-deadline", message, WALLTIME_HINT, True))
            elif kind.queues and result.value.is_unlimited:
                message = f"a job on {name} cannot be unlimited, so it gets the default of an hour"
                found.append(
                    result.where.warning("no-deadline", message, f"set `walltime` under `{name}`", True)
                )
        self.problems += [problem for problem in found if not self._follows_from_a_loss(problem)]
        return provider, result.data

    def _where(self, key: str) -> Where:
        return self._environment if key == named_provider(self._scenario.layers) else self._environment / key

    def _follows_from_a_loss(self, problem: Problem) -> bool:
        """Recognise the likes of "has no cluster", once a wrong `cluster` has been left out."""
        if self._scenario.lost & {"layers", "services", "roles"} and problem.code.startswith("no-such-"):
            return True
        return not self.lost.isdisjoint(re.findall(r"\w+", f"{problem.message} {problem.hint}"))

    def _identify(self, key: str, block: Any) -> None:
        where, providers = self._where(key), [*installed(), *UNSUPPORTED]
        report = where.warning if self._rehearsal else where.error
        meant = key if key in providers else _meant_provider(key, providers)
        if key in UNSUPPORTED:
            hint = "only `deploy --local` can run this scenario"
            self.problems.append(report("unsupported", f"e2cfl does not support '{key}' yet", hint, True))
        elif key not in providers and (meant or not isinstance(block, dict)):
            self.problems.append(self._stray_key(where, meant))
            self.lost.add(key)
            if not meant or meant in self._written or not isinstance(block, dict | None):
                return
        elif key not in providers:
            hint = f"install its package. {suggest(key, installed(), 'Providers')}"
            self.problems.append(
                report("no-such-provider", f"no provider named '{key}' is installed", hint, True)
            )
        self._keys[meant or key] = key

    def _stray_key(self, where: Where, meant: str | None) -> Problem:
        key = str(where.path[-1])
        for name in self._written.keys() & installed().keys():
            if key in provider_class(name).settings_model.model_fields:
                return where.error(
                    "unknown-key", f"'{key}' is not read here", f"move it under '{name}'", True
                )
        if meant:
            return where.unknown_key(f"did you mean '{meant}'?")
        return unknown_key(where, [*Environment.model_fields, *installed()])

    def _repaired(self, machine: Machine) -> dict[str, Any]:
        """The changes that let the service's provider look at it."""
        name = next((name for name, key in self._keys.items() if key == machine.provider), machine.provider)
        if name not in (*self._keys, *self._written, DEFAULT_PROVIDER):
            if "environment" not in self._scenario.lost:
                message, hint = (
                    f"'{name}' has no block under 'environment'",
                    suggest(name, self._keys, "Blocks"),
                )
                self.problems.append((machine.where / "environment").error("no-such-provider", message, hint))
            name = _meant_provider(name, [*self._keys]) or ""
        options = dict(machine.options)
        if name in installed() and "environment" not in self._scenario.lost:
            model = provider_class(name).service_model
            self.problems += self._unread_keys(machine, name)
            own = {key: value for key, value in options.items() if key in model.model_fields}
            if own:
                result = validate_with_recovery(model, own, machine.where)
                self.problems += result.problems
                self.lost |= result.lost
                options = {key: value for key, value in options.items() if key not in result.lost}
        is_intact = name == machine.provider and len(options) == len(machine.options)
        return {} if is_intact else {"provider": name, "options": options}

    def _unread_keys(self, machine: Machine, provider: str) -> Iterator[Problem]:
        own = [*Service.model_fields, *provider_class(provider).service_model.model_fields]
        for key in machine.options.keys() - own:
            where = machine.where / key
            if self._scenario.selection.plugin_mentions(machine.service, key):
                continue
            if key in Service.other_keys:
                message = f"'{key}' has no effect on {provider} hosts"
                yield where.warning("unused-key", message, "check the service's `environment`", True)
            elif misspelt_key(key, own[len(Service.model_fields) :]):
                yield unknown_key(where, own)
            else:
                message = f"e2cfl does not know '{key}'; only a plugin would read it"
                hint = did_you_mean(key, own) or "remove it, or move it under 'env'"
                yield where.warning("unused-key", message, hint.strip(), True)
