"""What a simulation takes from a scenario's `flower` entry: its clients and its run config."""

from collections.abc import Mapping
from typing import Any

from e2cfl.runtime.common.app.run_config import flattened
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.problems import InvalidScenario
from e2cfl.scenario.templating import TemplateFailed, Unset, fill, is_template
from e2cfl.scenario.workflow import Entry


def flower_entries(scenario: Scenario) -> list[Entry]:
    return [entry for entry in scenario.entries if entry.section.flower]


def only_entry(scenario: Scenario) -> Entry:
    entries = flower_entries(scenario)
    if not entries:
        message, hint = "there is no `flower` entry to simulate", "add one: e2cfl cannot simulate plain tasks"
        raise InvalidScenario([scenario.roots["workflow"].error("missing-key", message, hint)])
    if len(entries) > 1:
        message, hint = (
            "a simulation runs one `flower` entry, and this is a second",
            "simulate a copy without it",
        )
        raise InvalidScenario([(entries[1].where / "flower").error("bad-value", message, hint, of_key=True)])
    return entries[0]


def clients_per_host(entry: Entry) -> int:
    """Count them as a rehearsal would, on a host with no GPU."""
    assert entry.section.flower
    return entry.section.flower.clients_per_host or entry.section.flower.clients_per_gpu or 1


def clients_of(scenario: Scenario, entry: Entry) -> int:
    assert entry.section.flower
    return len(scenario.selection.machines(entry.section.flower.clients)) * clients_per_host(entry)


def run_config_of(
    scenario: Scenario, entry: Entry, app_conf: str | None, clients: int, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the entry's settings with their templates filled in, under the overrides."""
    assert entry.section.flower
    variables = {"flower_clients": clients, "current_repeat": 1, **scenario.variables_of(app_conf)}
    for name, value in entry.section.vars.items():
        try:
            variables.setdefault(name, fill(value, variables) if is_template(value) else value)
        except TemplateFailed:
            # Tasks may use it with what only Ansible has. If a setting does, that is reported.
            continue
    values = flattened(entry.section.flower.run_config) | dict(overrides)
    for key, value in values.items():
        try:
            values[key] = fill(value, variables) if key not in overrides and is_template(value) else value
        except TemplateFailed as error:
            lacks = "facts and hosts' variables" if isinstance(error, Unset) else "Ansible's filters"
            hint = f"a simulation has no {lacks}: set '{key}' with --run-config, or under a study's `fixed`"
            where = entry.where / "flower" / "run_config" / key
            raise InvalidScenario([where.error("bad-value", str(error), hint)]) from None
    return values
