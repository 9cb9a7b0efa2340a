"""All that decides a run's figures, and nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from e2cfl.runs.snapshot import Snapshot
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.simulation import RunOptions
from e2cfl.scenario.study import Place, Settings
from e2cfl.system.files import digest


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

    @property
    def app_conf(self) -> str | None:
        return self.overrides.get("app_conf")

    @property
    def settings(self) -> Settings:
        """All but the files, which `dependence` compares: only a run can tell which of them matter."""
        return settings_of(
            self.place,
            self.seed,
            self.libraries,
            simulated_settings(self.clients, self.run_config, self.options, self.virtual_hosts)
            if self.options
            else self.overrides | within("variables", self.scenario.variables if self.scenario else {}),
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
    hosts = {"virtual_hosts": digest(virtual_hosts)} if virtual_hosts else {}
    return {"clients": clients, **within("run_config", run_config), **chosen, **hosts}
