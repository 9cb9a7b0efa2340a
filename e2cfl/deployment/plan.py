"""A scenario's machines, shared out among its providers. Needs no network and no credentials."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from e2cfl.deployment.blocks import ProviderBlocks
from e2cfl.deployment.state import state_root
from e2cfl.progress import Progress
from e2cfl.providers.base import Context, Provider
from e2cfl.providers.capabilities import Capabilities
from e2cfl.providers.registry import installed, provider_class
from e2cfl.scenario.load import Scenario, is_scenario, load_scenario
from e2cfl.scenario.machines import DEFAULT_PROVIDER, Machine
from e2cfl.scenario.problems import Problem, raise_on_errors


@dataclass(frozen=True)
class ProviderPlan:
    """What one provider is asked for."""

    name: str
    provider: Provider[Any]
    settings: dict[str, Any]
    machines: tuple[Machine, ...]

    def asked(self) -> dict[str, dict[str, Any]]:
        """Return, for each host, all that would make it another machine if it changed."""
        return {
            machine.name: self.provider.options(machine).model_dump(mode="json", exclude_unset=True)
            | ({"servers": machine.server} if machine.server else {})
            for machine in self.machines
        }


@dataclass(frozen=True)
class Plan:
    scenario: Scenario
    rehearsal: bool
    parts: tuple[ProviderPlan, ...]
    """The parts in the order of creation: what is queued for comes first, what is paid for last."""
    problems: tuple[Problem, ...]
    providers: Mapping[str, Provider[Any]] = field(default_factory=dict)
    """The providers that the scenario names, even in a rehearsal."""
    lost: frozenset[str] = frozenset()
    """The keys whose wrong values were left out."""

    def capabilities(self, machine: Machine, as_run: bool = False) -> Capabilities:
        """Ask the machine's own provider or, `as_run`, the one that stands in for it in a rehearsal."""
        provider = self.providers.get(DEFAULT_PROVIDER if as_run and self.rehearsal else machine.provider)
        return provider.capabilities if provider else Capabilities()


def provider_context(name: str, scenario_dir: Path, progress: Progress) -> Context:
    return Context(scenario_dir, state_root() / "providers" / name, progress)


def provider_from(
    name: str, settings: Mapping[str, Any], scenario_dir: Path, progress: Progress
) -> Provider[Any]:
    """Make a provider from settings that have been checked before, such as the journal's."""
    kind = provider_class(name)
    return kind(kind.settings_model.model_validate(settings), provider_context(name, scenario_dir, progress))


def providers_at_hand(scenario_dir: Path | None, progress: Progress) -> dict[str, Provider[Any]]:
    """Make every installed provider that needs no settings, or has them in this scenario."""
    providers = {}
    for name in sorted(installed()):
        with suppress(ValidationError):
            providers[name] = provider_from(name, {}, scenario_dir or Path.cwd(), progress)
    if scenario_dir and is_scenario(scenario_dir):
        providers |= {
            part.name: part.provider for part in make_plan(load_scenario(scenario_dir), progress).parts
        }
    return providers


def make_plan(scenario: Scenario, progress: Progress, rehearsal: bool = False) -> Plan:
    plan = draft_plan(scenario, lambda name: provider_context(name, scenario.folder, progress), rehearsal)
    raise_on_errors(plan.problems)
    return plan


def draft_plan(
    scenario: Scenario,
    context_for: Callable[[str], Context],
    rehearsal: bool = False,
    local_settings: Mapping[str, Any] | None = None,
) -> Plan:
    """Plan all that can be planned, and keep the errors in the plan."""
    blocks = ProviderBlocks(scenario, rehearsal)
    parts = {}
    for name in blocks.in_use():
        overrides = local_settings if name == DEFAULT_PROVIDER else None
        if made := blocks.provider(name, overrides or {}, context_for(name)):
            parts[name] = ProviderPlan(
                name, *made, tuple(each for each in blocks.machines if each.provider == name)
            )
    providers = {name: part.provider for name, part in parts.items()}
    if rehearsal and DEFAULT_PROVIDER in parts:
        local_machines = tuple(
            replace(machine, provider="local", server=None) for machine in scenario.machines
        )
        parts = {"local": replace(parts["local"], machines=local_machines)}
    used = [part for part in parts.values() if part.machines]
    used.sort(key=lambda part: (part.provider.bills, not part.provider.queues))
    problems = tuple(sorted({*scenario.problems, *blocks.problems}))
    return Plan(scenario, rehearsal, tuple(used), problems, providers, frozenset(blocks.lost))
