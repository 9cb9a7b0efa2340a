"""A sweep's trials in simulation, side by side on the cores, the GPUs or a Ray cluster."""

import queue
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import replace

from e2cfl.backends.base import Trial, TrialResult, section_of
from e2cfl.backends.simulated.backend import SimulatedBackend, hosts_of
from e2cfl.errors import E2cflError
from e2cfl.flower.environment.for_simulation import named_environment
from e2cfl.flower.environment.resolver import Resolver
from e2cfl.flower.from_scenario import clients_of, flower_entries, run_config_of
from e2cfl.progress import Progress
from e2cfl.runtime.common import gpus, machine
from e2cfl.runtime.common.errors import RunError
from e2cfl.runtime.common.simulation_request import SimulationOptions
from e2cfl.scenario.study import Settings
from e2cfl.study.design import Design
from e2cfl.study.fingerprints import lock_digest, python_digest


def simulated_overrides(design: Design, overrides: Settings) -> Settings:
    """Add the clients and the run config that the scenario gives."""
    app, scenario = design.apps[0], design.scenario_with(overrides)
    clients = overrides.get("clients") or design.study.file.clients
    config = section_of(overrides, "run_config")
    for entry in flower_entries(scenario) if scenario else ():
        assert scenario
        clients = clients or clients_of(scenario, entry)
        config = app.typed(run_config_of(scenario, entry, overrides.get("app_conf"), clients, config))
    if not (clients := clients or app.clients):
        raise E2cflError("nothing says how many clients to simulate", "add `clients: 100`, or a `scenario`")
    return overrides | {"clients": clients} | {f"run_config.{key}": each for key, each in config.items()}


class SimulatedRunner:
    def __init__(self, design: Design, progress: Progress) -> None:
        self._design, self._progress, self._stack = design, progress, ExitStack()
        self._app, self._settings = design.apps[0], design.study.file.simulate
        entries = flower_entries(design.scenario) if design.scenario else []
        flower, self._python = entries[0].section.flower if entries else None, design.study.python
        self._flwr = None if self._python else self._settings.flwr or (flower.flwr if flower else None)
        usual = flower.quorum if flower else 1
        self._quorum = usual if self._settings.quorum is None else self._settings.quorum
        self._free: queue.SimpleQueue[SimulatedBackend] = queue.SimpleQueue()
        self.app_dir, self.stopping = self._app.folder, threading.Event()

    def environment_digest(self) -> str:
        if self._python:
            return python_digest(named_environment(self._app, self._python).python)
        return lock_digest(Resolver(self._app, self._progress, self._flwr, bool(self._settings.address)))

    def overrides(self, settings: Settings) -> Settings:
        return simulated_overrides(self._design, settings)

    def effect(self, overrides: Settings) -> object:
        defaults = {f"run_config.{key}": value for key, value in self._app.defaults.items()}
        hosts = hosts_of(self._design.scenario_with(overrides), overrides.get("app_conf"))
        return defaults | overrides, self._quorum, *([hosts, self._settings.compute_time] if hosts else [])

    def start(self, trials: int) -> int:
        slots = self._slots(machine.cpus(), self._gpus_here(), self._settings.parallel, trials)
        backend = SimulatedBackend(
            self._app, slots[0], self._progress, self._python, self._flwr, stopping=self.stopping
        )
        self._stack.enter_context(backend)
        for options in slots:
            own = copy(backend)
            own.options = options
            self._free.put(own)
        return len(slots)

    def _slots(
        self, cpus: int, present: Sequence[str], parallel: int | None, trials: int
    ) -> list[SimulationOptions]:
        """Share a machine out among the trials that run on it at once."""
        settings, asked = self._settings, list(self._settings.gpus)
        names = list(present) if asked == ["all"] else [] if asked == ["none"] else asked
        usual = 1 if settings.address else len(names) or max(cpus // (settings.workers or 1), 1)
        slots = min(parallel or usual, trials)
        options = SimulationOptions(
            clients=1,
            quorum=self._quorum,
            engine="ray" if settings.address else "local",
            address=settings.address,
            workers=settings.workers or (None if names or settings.address else max(cpus // slots, 1)),
            gpus=None if settings.address and asked == ["all"] else [],
            client_seconds=settings.client_timeout,
            # With a fixed count, a trial's rounding does not depend on how many run beside it.
            threads=1,
            compute_time=settings.compute_time,
        )
        return [
            replace(options, gpus=names[slot::slots] or [names[slot % len(names)]]) if names else options
            for slot in range(slots)
        ]

    def check_can_go_on(self) -> None:
        """A simulation has no limit."""

    def run(self, trial: Trial, progress: Progress) -> TrialResult:
        backend = self._free.get_nowait()
        try:
            return backend.run(trial, progress)
        finally:
            self._free.put(backend)

    def close(self) -> None:
        self._stack.close()

    def _gpus_here(self) -> list[str]:
        if self._settings.gpus != ("all",) or self._settings.address:
            return []
        try:
            return gpus.usable()
        except RunError as error:
            raise E2cflError(str(error), "repair the driver, or set `gpus: none` under `simulate`") from None
