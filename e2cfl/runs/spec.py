"""All that decides a run's figures, and nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from e2cfl.runs.snapshot import Snapshot
from e2cfl.runtime.common.client_data import absolute_paths_in
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.simulation import RunOptions
from e2cfl.scenario.study import Place, Settings
from e2cfl.system.files import digest
from e2cfl.system.relocation import without_relocation


def section_of(settings: Mapping[str, Any], section: str) -> dict[str, Any]:
    """Return the values for `run_config` or `env`, by their keys within it."""
    prefix = f"{section}."
    return {key.removeprefix(prefix): value for key, value in settings.items() if key.startswith(prefix)}


def within(section: str, values: Mapping[str, Any]) -> Settings:
    return {f"{section}.{key}": value for key, value in values.items()}


@dataclass(frozen=True, kw_only=True)
class RunSpec:
    place: Place
    files: Snapshot
    libraries: str
    """A digest of what is installed for the app."""
    scenario: Scenario | None
    overrides: Settings
    """As they were asked for. A simulation depends only on what they make of the fields below."""
    seed: int | None
    run_config: Mapping[str, Any]
    """Whole, with the defaults. On hosts only the overrides, since Ansible fills in the entry's at launch."""
    clients: int | None = None
    options: RunOptions | None = None
    virtual_hosts: dict[str, Any] | None = None
    """The devices and links of a simulation in virtual time."""
    node_configs: list[dict[str, Any]] | None = None
    """Each simulated client's, unless they have only the usual keys."""
    client_files: list[list[str]] | None = None
    """Each one's own files and folders, within the app."""

    @property
    def app_conf(self) -> str | None:
        return self.overrides.get("app_conf")

    @cached_property
    def settings(self) -> Settings:
        """All but the files, which `dependence` compares: only a run can tell which of them matter."""
        return settings_of(
            self.place,
            self.seed,
            self.libraries,
            simulated_settings(self.clients, self.run_config, self.options, self.virtual_hosts)
            | self._of_clients
            if self.options
            else self.overrides | within("variables", self.scenario.variables if self.scenario else {}),
        )

    @property
    def _of_clients(self) -> Settings:
        return {"node_configs": digest(without_relocation(self.node_configs))} if self.node_configs else {}

    @property
    def outside_paths(self) -> list[str]:
        """The clients' data that is on this machine, and that is no input."""
        if self.place != "simulate":
            return sorted(
                str(each) for each in self.files.withheld.paths if not each.is_relative_to(self.files.folder)
            )
        return list(
            dict.fromkeys(path for each in self.node_configs or () for path in absolute_paths_in(each))
        )

    @property
    def identity(self) -> str:
        return digest(self.settings)


def settings_of(place: Place, seed: int | None, libraries: str, others: Settings) -> Settings:
    return {"place": place, "seed": seed, **others, "libraries": libraries}


def simulated_settings(
    clients: int | None,
    run_config: Mapping[str, Any],
    options: RunOptions,
    virtual_hosts: dict[str, Any] | None,
) -> Settings:
    # Without defaults, so that an option which a later release adds changes no identity.
    chosen = options.model_dump(include=set(RunOptions.model_fields), exclude_defaults=True)
    hosts = {"virtual_hosts": _digest_of(virtual_hosts)} if virtual_hosts else {}
    return {"clients": clients, **within("run_config", run_config), **chosen, **hosts}


def _digest_of(hosts: dict[str, Any]) -> str:
    """A packed trace has its own hash."""
    kinds = {
        name: kind and kind | {"availability": kind.get("availability", {}) | {"packed": None}}
        for name, kind in hosts["kinds"].items()
    }
    return digest(hosts | {"kinds": kinds})
