"""The one order of precedence: an app's defaults, its scenario, an earlier run, and then flags or a study."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from e2cfl.errors import E2cflError, UsageError
from e2cfl.flower.app import App, read_app
from e2cfl.flower.calibration import calibrated_hosts
from e2cfl.flower.entry import app_of, resolver_of
from e2cfl.flower.environment.for_simulation import named_python
from e2cfl.flower.environment.prepared import prepared_libraries
from e2cfl.flower.environment.projects import content_digest
from e2cfl.flower.environment.resolver import Resolver
from e2cfl.flower.from_scenario import clients_of, flower_entries, only_entry, run_config_of
from e2cfl.flower.node_configs import NodeConfigs, Source, sources_of
from e2cfl.flower.releases import OLDEST_DEPLOYED, OLDEST_SIMULATED
from e2cfl.flower.secrets import remember_secrets
from e2cfl.flower.simulated_hosts import simulated_hosts, simulated_machines
from e2cfl.flower.withheld import withheld, withheld_by, withheld_in
from e2cfl.progress import Progress
from e2cfl.runs.libraries import kept_libraries, named_libraries, resolved_libraries
from e2cfl.runs.snapshot import Snapshot
from e2cfl.runs.spec import RunSpec, section_of, within
from e2cfl.scenario.flower import FlowerSection
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.problems import InvalidScenario
from e2cfl.scenario.simulation import MOST_CLIENTS, SimulateSection
from e2cfl.scenario.study import Place, Settings
from e2cfl.system.files import digest
from e2cfl.system.masking import remember_among


@dataclass(frozen=True, kw_only=True)
class Request:
    """What one command was asked for. Its runs share the snapshot and the libraries."""

    place: Place
    folder: Path
    """The app's folder, or a scenario's artifacts folder."""
    scenario: Scenario | None = None
    overrides: Settings = field(default_factory=dict)
    seed: int | None = None
    simulate: SimulateSection = field(default_factory=SimulateSection)  # type: ignore[arg-type]
    virtual_hosts: dict[str, Any] | None = None
    node_configs: list[dict[str, Any]] | None = None
    client_files: list[list[str]] | None = None
    """These three are an earlier run's, for a simulation that names no scenario."""
    typed_in: Path | None = None
    """Where the relative paths of `simulate.node_config` start, unless they are the app's."""
    locked_by: Path | None = None
    """An earlier results folder, whose locks are installed as they are."""
    progress: Progress = field(default_factory=Progress)
    _hosts: dict[str, dict[str, Any]] = field(default_factory=dict, init=False)
    _clients: dict[str, tuple[list[dict[str, Any]], list[list[str]]]] = field(
        default_factory=dict, init=False
    )

    def spec(self, overrides: Mapping[str, Any] | None = None, seed: int | None = None) -> RunSpec:
        """Resolve one run, whose own overrides and seed win over the request's."""
        return replace(
            self.draft(overrides or {}), libraries=self.libraries, seed=self.seed if seed is None else seed
        )

    def draft(self, own: Mapping[str, Any]) -> RunSpec:
        """Resolve all that needs no package index, and so find the mistakes."""
        overrides = self.overrides | dict(own)
        scenario, config = self.scenario_with(overrides), section_of(overrides, "run_config")
        for app in self.apps:
            config = app.typed(config)
        overrides |= within("run_config", config)
        remember_among(config | section_of(overrides, "env"))
        spec = RunSpec(
            place=self.place,
            files=self.files,
            libraries="",
            scenario=scenario,
            overrides=overrides,
            seed=self.seed,
            run_config=config,
        )
        return self._simulated(spec) if self.place == "simulate" else spec

    def scenario_with(self, overrides: Mapping[str, Any]) -> Scenario | None:
        return self.scenario and replace(self.scenario, env=section_of(overrides, "env") or self.scenario.env)

    @cached_property
    def apps(self) -> tuple[App, ...]:
        """That of each `flower` entry, or else the one that a simulation finds in the folder."""
        if self.place != "simulate":
            return tuple(app_of(each, self.folder) for each in self._flower)
        is_the_app = (self.folder / "pyproject.toml").exists()
        if not self._flower or (is_the_app and not (self.folder / self._flower[0].app).is_dir()):
            return (read_app(self.folder),)
        return (app_of(self._flower[0], self.folder),)

    @cached_property
    def options(self) -> SimulateSection:
        """`simulate`, with what the scenario's entry says where that is silent."""
        given, inherited = self.simulate, dict[str, Any]()
        for flower in self._flower[:1]:
            inherited = {"quorum": flower.quorum, "flwr": None if given.python else flower.flwr}
        return given.model_copy(
            update={key: value for key, value in inherited.items() if getattr(given, key) is None}
        )

    @cached_property
    def files(self) -> Snapshot:
        folder = self.apps[0].folder if self.place == "simulate" else self.folder
        # Before any run can write or show one.
        remember_secrets(self.scenario, folder, self.apps)
        return Snapshot(self.scenario, folder, self._withheld())

    @cached_property
    def resolver(self) -> Resolver:
        """That of a simulation's dependencies."""
        kept = self.locked_by and self.locked_by / "flower"
        return Resolver(self.apps[0], self.progress, self.options.flwr, self.options.uses_ray, kept=kept)

    @cached_property
    def libraries(self) -> str:
        if known := prepared_libraries(self.files.folder):
            return known
        if self.place != "simulate":
            return digest(self._libraries_on_hosts())
        if python := self.options.python:
            return digest([named_libraries(python if self.options.run_on else named_python(python))])
        return digest([resolved_libraries(self.resolver, OLDEST_SIMULATED)])

    @property
    def _flower(self) -> list[FlowerSection]:
        return (
            [each.section.flower for each in self.scenario.entries if each.section.flower]
            if self.scenario
            else []
        )

    def _simulated(self, spec: RunSpec) -> RunSpec:
        (app,), config, hosts = self.apps, dict(spec.run_config), self.virtual_hosts
        clients = spec.overrides.get("clients")
        if (scenario := spec.scenario) and self._flower:
            entry = only_entry(scenario)
            clients = clients or clients_of(scenario, entry)
            # Read once, so that an edit of a trace cannot reach a later trial.
            if (key := repr([spec.app_conf, scenario.env, clients])) not in self._hosts:
                self._hosts[key] = simulated_hosts(scenario, spec.app_conf, clients) | self._calibration
            hosts = self._hosts[key]
            config = app.typed(run_config_of(scenario, entry, spec.app_conf, clients, config))
        elif self.options.calibration:
            raise UsageError(
                "calibration", "it is for virtual time", "give a scenario that has a `flower` entry"
            )
        if not 1 <= (clients := clients or app.clients or 0) <= MOST_CLIENTS:
            hint = f"give a number from 1 to {MOST_CLIENTS:,}, or a scenario"
            raise UsageError("clients", "nothing says how many clients to simulate", hint)
        if self.options.compute_time and not hosts:
            hint = "give a scenario that has a `flower` entry"
            raise UsageError("compute_time", "stated times are for virtual time", hint)
        spec = replace(
            spec, clients=clients, run_config=app.defaults | config, options=self.options, virtual_hosts=hosts
        )
        return self._with_node_configs(spec, clients)

    @cached_property
    def _calibration(self) -> dict[str, Any]:
        assert self.scenario
        folder = self.options.calibration
        return calibrated_hosts(Path(folder), self.scenario, self.progress) if folder else {}

    @cached_property
    def _sources(self) -> list[Source]:
        """What sets the simulated clients' `node_config`."""
        folders, sources = [self.apps[0].folder, self.folder], []
        if self.scenario and self._flower:
            sources = sources_of(self.scenario, only_entry(self.scenario), folders)
        if self.simulate.node_config:
            typed_in = [self.typed_in] if self.typed_in else []
            sources.append(
                Source(node_config=self.simulate.node_config, folders=[*dict.fromkeys(folders + typed_in)])
            )
        return sources

    def _with_node_configs(self, spec: RunSpec, clients: int) -> RunSpec:
        if not self._sources:
            return replace(spec, node_configs=self.node_configs, client_files=self.client_files)
        scenario, (app,) = spec.scenario if self._flower else None, self.apps
        variables = scenario.variables_of(spec.app_conf) if scenario else {}
        if (key := repr([variables, clients])) not in self._clients:
            machines = simulated_machines(scenario, clients) if scenario else [None] * clients
            configs = NodeConfigs(self._sources, app, machines, variables)
            for note in [] if self._clients else configs.notes:
                self.progress.note(note)
            for client in configs.clients:
                remember_among(client.config)
            self._clients[key] = configs.for_simulation()
        node_configs, client_files = self._clients[key]
        return replace(spec, node_configs=node_configs, client_files=client_files)

    def _withheld(self) -> set[Path]:
        if self.place != "simulate":
            return withheld_in(self.scenario, self.folder) if self.scenario else set()
        (app,) = self.apps
        found = {app.folder / name for names in self.client_files or () for name in names}
        if self.scenario and self._flower:
            found |= withheld_by(self.scenario, only_entry(self.scenario), app, self.folder)
        if self.simulate.node_config:
            clients = self.overrides.get("clients") or app.clients or 1
            found |= withheld(self._sources[-1:], app, [None] * clients, [{}])
        return found

    def _libraries_on_hosts(self) -> list[str]:
        digests = kept_libraries(self.locked_by) if self.locked_by else []
        for entry in flower_entries(self.scenario) if self.scenario and not self.locked_by else ():
            assert entry.section.flower
            try:
                if not entry.section.flower.python:
                    digests.append(
                        resolved_libraries(resolver_of(entry, self.folder, self.progress), OLDEST_DEPLOYED)
                    )
            except E2cflError as error:
                problem = (entry.where / "flower").error("bad-app", error.message, error.hint, of_key=True)
                raise InvalidScenario([problem]) from None
        # An app outside the artifacts folder is among no run's inputs.
        return digests + [
            content_digest(app.folder) for app in self.apps if not app.folder.is_relative_to(self.folder)
        ]
