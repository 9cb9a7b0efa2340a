"""The simulated backend: a process of the runtime for each run, in an environment that they share."""

import queue
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

from e2cfl.backends.base import Attempt, Backend, Outcome, record_inputs, record_spec, review_inputs
from e2cfl.backends.simulated.debugging import SCRIPT, debugger_pipes, write_script
from e2cfl.backends.simulated.events import EventFollower
from e2cfl.backends.simulated.process import SimulationProcess, spawn_here
from e2cfl.backends.simulated.slots import Slot, slots_here
from e2cfl.errors import E2cflError
from e2cfl.flower.checkpoints import checkpoint_in
from e2cfl.flower.environment.for_simulation import AppEnvironment, made_environment, named_python
from e2cfl.flower.secrets import secrets_of, without_credentials
from e2cfl.progress import Progress
from e2cfl.results.client_metrics import carry_over_clients
from e2cfl.results.folder import Results
from e2cfl.results.manifest import PhaseEntry
from e2cfl.runs.dependence import inputs_of
from e2cfl.runs.resolve import Request
from e2cfl.runs.snapshot import Snapshot
from e2cfl.runs.spec import RunSpec
from e2cfl.runtime.common import files
from e2cfl.runtime.common.app.code import SNAPSHOT_ROOT
from e2cfl.runtime.common.app.contents import RESERVED_NAMES
from e2cfl.runtime.common.app.working_folder import offer_files, withdraw_files
from e2cfl.runtime.protocol import DEBUGGER_VARIABLE, SimulationOptions, SimulationOrder, parse
from e2cfl.system import interrupts
from e2cfl.system.cache import cache_folder
from e2cfl.system.files import private_folder


class SimulatedBackend(Backend):
    def __init__(self, request: Request) -> None:
        super().__init__(request.progress)
        self.request, (self.app,) = request, request.apps
        if sys.platform != "linux" and not request.options.run_on:
            hint = "name a scenario of Linux hosts with --run-on, or in a study `simulate: {run_on: FOLDER}`"
            raise E2cflError("a simulation needs Linux, and this machine does not run it", hint)
        self._free: queue.SimpleQueue[Slot] = queue.SimpleQueue()
        self._for_nodes: str | None = None
        self._sent_app: Path | None = None

    def start(self, runs: int) -> None:
        slots = self._get_ready(runs)
        self.slots = len(slots)
        for slot in slots:
            self._free.put(slot)

    def run(self, spec: RunSpec, attempt: Attempt, progress: Progress) -> Outcome:
        with interrupts.deferred(), ExitStack() as stack:
            slot = self._free.get_nowait()
            stack.callback(self._free.put, slot)
            results = Results.begin(attempt.folder, self.app.folder, spec.scenario, attempt.repeat)
            record_spec(results, spec, attempt, "simulated")
            order = self._order(spec, attempt, slot, stack)
            follower = EventFollower(results, order, progress, attempt)
            options, simulation = self.request.options, follower.simulation
            simulation.options |= {"python": options.python and self.environment.python, "flwr": options.flwr}
            simulation.shares_machine = self.slots > 1
            with (
                results.phase("simulate") as phase,
                progress.step(f"Simulating {self.app.folder.name}"),
                _working_folder(attempt.folder, Path(order.app.folder), spec.files) as working,
            ):
                file, config = working.parent / "order.json", results.secrets.mask_values(order.run_config)
                own = order.node_configs and [
                    results.secrets.mask_values(each) for each in order.node_configs
                ]
                files.write(file, _as_json(shown := replace(order, run_config=config, node_configs=own)))
                if shown != order:
                    private = stack.enter_context(tempfile.TemporaryDirectory(prefix="e2cfl-order-"))
                    files.write(file := Path(private, file.name), _as_json(order))
                if self.environment.planned:
                    self.environment.planned.keep(working.parent)
                record_inputs(results, spec)
                if options.single_process:
                    write_script(
                        working.with_name(SCRIPT), self.environment.python, self.environment.variables
                    )
                    progress.note(
                        f"For an IDE or a profiler: {self.environment.python} {working.with_name(SCRIPT)}"
                    )
                follower.follow(self._launch(order, slot, working, file, stack))
            self._review(spec, attempt, phase, follower)
            if attempt.resumes:
                carry_over_clients(attempt.resumes, attempt.folder)
            review_inputs(results, spec, attempt)
            for warning in results.mask_secrets():
                progress.warn(warning)
            results.finish()
        return Outcome(results, (phase,))

    def _get_ready(self, runs: int) -> list[Slot]:
        options = self.request.options
        if options.address:
            copy = self.request.files.place_of(self.app.folder)
            self._sent_app = self._stack.enter_context(without_credentials(self.app, copy, self.progress))
        if options.python:
            self.environment = AppEnvironment(named_python(options.python), None, self.app.code())
        else:
            self._for_nodes = self._stack.enter_context(_ray_folder()) if options.address else None
            self.environment = made_environment(self.request.resolver, self._for_nodes)
        return slots_here(options, runs)

    def _order(self, spec: RunSpec, attempt: Attempt, slot: Slot, stack: ExitStack) -> SimulationOrder:
        assert spec.options
        options, checkpoint = self.request.options, attempt.resumes and checkpoint_in(attempt.resumes)
        chosen: dict[str, object] = {
            "clients": spec.clients,
            "engine": "ray" if options.uses_ray else "local",
        }
        chosen |= {"workers": slot.workers, "gpus": slot.gpus}
        return SimulationOrder(
            app=replace(
                self.environment.code, folder=str(self._sent_app or spec.files.place_of(self.app.folder))
            ),
            preload=self.app.preload,
            run_config=dict(spec.run_config),
            seed=spec.seed,
            options=parse(SimulationOptions, dict(options) | dict(spec.options) | chosen),
            results=str(attempt.folder),
            scratch=stack.enter_context(_ray_folder()) if options.uses_ray and not options.address else None,
            installation=self._for_nodes,
            checkpoint=str(checkpoint) if checkpoint else None,
            scenario=spec.virtual_hosts,
            node_configs=spec.node_configs,
            client_files=spec.client_files,
            hashes=str(private_folder(cache_folder()) / "client-data-1.json") if spec.node_configs else None,
        )

    def _launch(
        self, order: SimulationOrder, slot: Slot, working: Path, file: Path, stack: ExitStack
    ) -> SimulationProcess:
        variables = self.environment.variables | {SNAPSHOT_ROOT: str(self.request.files.root or "")}
        debugger = stack.enter_context(debugger_pipes())
        variables[DEBUGGER_VARIABLE] = str(debugger.folder)
        return SimulationProcess(
            spawn_here(variables | secrets_of(self.app), self.environment.python, order.seed, file, working),
            self.stopping,
            debugger,
        )

    def _review(self, spec: RunSpec, attempt: Attempt, phase: PhaseEntry, follower: EventFollower) -> None:
        """Add to an ended run what only the place where it ran can tell."""
        manifest = follower.results.manifest
        # Ray reads every file to send it, and a resumed run need not read again what its first rounds did.
        if not manifest.inputs or self.request.options.uses_ray or attempt.resumes or not spec.files.root:
            return
        read = spec.files.files_read()
        # If not even the code was seen to be read, then this disk does not note reads.
        if any(file.is_relative_to(source) for file in read for source in self.app.sources):
            manifest.inputs, manifest.saw_reads = inputs_of(spec.files, spec.settings, read), True


def _as_json(order: SimulationOrder) -> dict[str, object]:
    """`asdict` would copy each client's settings and device."""
    return vars(order) | {"app": asdict(order.app), "options": asdict(order.options)}


def _ray_folder() -> tempfile.TemporaryDirectory[str]:
    """Make a folder here, since the runtime can be ended before it has cleaned up."""
    return tempfile.TemporaryDirectory(prefix="e2cfl-ray-", ignore_cleanup_errors=True)


@contextmanager
def _working_folder(results: Path, app: Path, snapshot: Snapshot) -> Iterator[Path]:
    """Make it as on a deployment's hosts. What the app writes there is a result."""
    working = results / "flower" / "outputs"
    private = {Path(each.entry.path) for each in snapshot.inputs if each.is_private}
    offer_files(app, working, private=private)
    try:
        yield working
    finally:
        for path in withdraw_files(working):
            snapshot.note_read(snapshot.folder / path)
        for file in list(working.iterdir()):
            if file.name not in RESERVED_NAMES:
                shutil.move(file, results / file.name)
        with suppress(OSError):
            working.rmdir()
