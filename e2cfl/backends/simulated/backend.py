"""The simulated backend: a process of the runtime for each trial, in an environment that they share."""

import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from e2cfl import interrupts
from e2cfl.backends.base import Backend, Trial, TrialResult
from e2cfl.backends.simulated.process import SimulationProcess, spawn_here
from e2cfl.errors import E2cflError
from e2cfl.flower.app import App
from e2cfl.flower.checkpoints import checkpoint_in
from e2cfl.flower.environment.for_simulation import AppEnvironment, made_environment, named_environment
from e2cfl.progress import Progress
from e2cfl.runtime.common.app_files import APP_LINK, RESERVED_NAMES, link_to_app
from e2cfl.runtime.common.simulation_request import SimulationOptions, SimulationRequest

if TYPE_CHECKING:
    from e2cfl.results.folder import Results
    from e2cfl.results.manifest import PhaseEntry
    from e2cfl.scenario.load import Scenario


@dataclass
class SimulatedBackend(Backend):
    app: App
    options: SimulationOptions
    progress: Progress
    python: str | None = None
    flwr: str | None = None
    locked_by: Path | None = None
    """An earlier results folder, whose lock is installed as it is."""
    hosts: dict[str, Any] | None = None
    """An earlier run's devices and links, for a trial that has no scenario."""
    environment: AppEnvironment = field(init=False)
    stopping: threading.Event = field(default_factory=threading.Event)
    """Once it is set, the trials that run in other threads are interrupted."""

    def __enter__(self) -> Self:
        """Make the environment, before there is a results folder."""
        with ExitStack() as stack:
            is_installed_on_nodes = self.options.address and not self.python
            self._for_nodes = stack.enter_context(_ray_folder()) if is_installed_on_nodes else None
            if self.python:
                self.environment = named_environment(self.app, self.python)
            else:
                with_ray, for_nodes = self.options.engine == "ray", self._for_nodes
                self.environment = made_environment(
                    self.app, self.flwr, with_ray, for_nodes, self.progress, self.locked_by
                )
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def run(self, trial: Trial, progress: Progress) -> TrialResult:
        app, environment, started = self.app, self.environment, datetime.now(UTC)
        options = replace(self.options, clients=trial.overrides.get("clients", self.options.clients))
        run_config = app.defaults | app.typed(trial.overrides_of("run_config"))
        checkpoint = trial.resumes and checkpoint_in(trial.resumes)
        with interrupts.deferred(), ExitStack() as stack:
            starts_ray = options.engine == "ray" and not options.address
            request = SimulationRequest(
                environment.code,
                app.preload,
                run_config,
                trial.seed,
                options,
                str(trial.folder),
                stack.enter_context(_ray_folder()) if starts_ray else None,
                self._for_nodes,
                str(checkpoint) if checkpoint else None,
                hosts_of(trial.scenario, trial.app_conf) or self.hosts,
            )
            working = stack.enter_context(_working_folder(trial.folder, app.folder))
            if environment.planned:
                from e2cfl.flower.environment.kept import keep_lock

                keep_lock(environment.planned, working.parent)
            request.write(working.parent / "order.json")
            process = self.start(request, working)
            stack.callback(process.close)
            # These imports take as long as the runtime's own, so they run beside them.
            from e2cfl.backends.simulated.events import EventFollower
            from e2cfl.results.folder import Results

            results = Results.begin(trial.folder, trial.app_dir, trial.scenario, trial.repeat)
            results.manifest.started = started
            results.add_trial(trial.conditions("simulated"))
            follower = EventFollower(results, request, progress, trial, process)
            follower.simulation.options |= {"python": self.python and environment.python, "flwr": self.flwr}
            with results.phase("simulate") as phase, progress.step(f"Simulating {app.folder.name}"):
                results.record_inputs(trial.scenario)
                follower.follow(process.events())
                _judge(process, follower.has_ended, follower.failure, follower.last_output)
        self.explain(phase, results, process)
        phase.started, phase.seconds = started, round((datetime.now(UTC) - started).total_seconds(), 3)
        for warning in results.mask_secrets():
            progress.warn(warning)
        results.finish()
        return TrialResult(results, (phase,))

    def start(self, request: SimulationRequest, working: Path) -> SimulationProcess:
        spawn = spawn_here(self.environment.variables, self.environment.python, request, working)
        return SimulationProcess(spawn, self.stopping)

    def explain(self, phase: "PhaseEntry", results: "Results", process: SimulationProcess) -> None:
        """Add to an ended trial what only the place where it ran can tell."""


def hosts_of(scenario: "Scenario | None", app_conf: str | None) -> dict[str, Any] | None:
    if not scenario:
        return None
    # A plain simulation starts before these slow imports.
    from e2cfl.flower.from_scenario import flower_entries
    from e2cfl.flower.simulated_hosts import simulated_hosts

    return simulated_hosts(scenario, app_conf) if flower_entries(scenario) else None


def _judge(process: SimulationProcess, has_ended: bool, failure: str | None, last_output: str) -> None:
    if process.was_interrupted:
        raise KeyboardInterrupt
    if failure:
        raise E2cflError(failure.rstrip())
    if not has_ended:
        code = process.close()
        how = (
            f"was ended by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
        )
        hint = "The kernel does that when memory runs out." if code == -signal.SIGKILL else ""
        raise E2cflError(f"The ServerApp's process {how}.\n{last_output}".rstrip(), hint)


def _ray_folder() -> tempfile.TemporaryDirectory[str]:
    """Make a folder here, since the runtime can be ended before it has cleaned up."""
    return tempfile.TemporaryDirectory(prefix="e2cfl-ray-", ignore_cleanup_errors=True)


@contextmanager
def _working_folder(results: Path, app: Path) -> Iterator[Path]:
    """Make it as on a deployment's hosts: empty but for a link to the app. What lands there is a result."""
    working = results / "flower" / "outputs"
    link_to_app(working, app)
    try:
        yield working
    finally:
        if (working / APP_LINK).is_symlink():
            (working / APP_LINK).unlink()
        for file in list(working.iterdir()):
            if file.name not in RESERVED_NAMES:
                shutil.move(file, results / file.name)
        with suppress(OSError):
            working.rmdir()
