"""The simulated backend, with the runtime's process on a host of a provider."""

import json
import secrets
import shlex
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from e2cfl.backends.hosts.early_end import fail_with
from e2cfl.backends.remote.installation import ReadyHost, check_resolves, install
from e2cfl.backends.remote.pool import Approve, HostPool, holding_hosts
from e2cfl.backends.remote.ray_nodes import ray_cluster
from e2cfl.backends.remote.transfer import fetch, send
from e2cfl.backends.simulated.backend import SimulatedBackend
from e2cfl.backends.simulated.process import SimulationProcess
from e2cfl.deployment.plan import Plan
from e2cfl.deployment.ssh import SSH_FAILED, Ssh
from e2cfl.errors import E2cflError, counted
from e2cfl.flower.checkpoints import CheckpointFetcher
from e2cfl.flower.environment.resolver import Resolver
from e2cfl.results.folder import Results
from e2cfl.results.manifest import PhaseEntry
from e2cfl.runtime.common.app_files import APP_LINK
from e2cfl.runtime.common.checkpoint_file import CHECKPOINT
from e2cfl.runtime.common.files import FORMAT
from e2cfl.runtime.common.round_log import append_round
from e2cfl.runtime.common.simulation_request import SimulationRequest

_REMOVE_SECONDS = 120
_ORDER, _RESUMED, _FOLLOWER = "flower/order.json", "resume.zip", "flower/follower"


@dataclass(kw_only=True)
class RemoteBackend(SimulatedBackend):
    """Runs each trial's ServerApp on `host`. With the engine `ray`, its workers are on all the hosts."""

    plan: Plan
    approve: Approve
    resumes_by_itself: bool = False
    """As a sweep does, for a trial that was interrupted. So one that loses its hosts counts as that."""
    pool: HostPool = field(init=False)
    ready: list[ReadyHost] = field(init=False)
    host: ReadyHost = field(init=False)

    def __enter__(self) -> Self:
        with_ray, progress = self.options.engine == "ray", self.progress
        resolver = Resolver(self.app, progress, self.flwr, with_ray)
        if not self.python:
            check_resolves(resolver)
        with ExitStack() as stack:
            self.pool = stack.enter_context(holding_hosts(self.plan, self.approve, progress))
            self._ssh, self._head, self._for_nodes = Ssh(self.pool.journal), None, None
            with self.pool.explaining():
                with progress.step("Preparing the app's environment on the hosts"):
                    self.environment, self.ready = install(self.pool.journal, resolver, self.python)
                if with_ray:
                    with progress.step(f"Starting Ray on {counted(len(self.ready), 'host')}"):
                        self._head = stack.enter_context(ray_cluster(self._ssh, self.ready))
            self.host, self._stack = self.ready[0], stack.pop_all()
        return self

    def start(self, request: SimulationRequest, working: Path) -> SimulationProcess:
        there = replace(
            request,
            app=replace(request.app, folder=f"{self.host.folder}/app"),
            options=replace(request.options, address=self._head),
            results=(folder := f"{self.host.folder}/trial-{secrets.token_hex(6)}"),
            scratch=None,
            checkpoint=request.checkpoint and f"{folder}/{_RESUMED}",
        )
        return _RemoteProcess(self._ssh, self.host, request, there, self.stopping)

    def explain(self, phase: PhaseEntry, results: Results, process: SimulationProcess) -> None:
        assert results.manifest.simulation
        results.manifest.simulation.options["run_on"] = str(self.plan.scenario.folder)
        if phase.status == "succeeded":
            return
        if cause := self.pool.explain(phase.status == "failed", process.close() == SSH_FAILED):
            if self.resumes_by_itself:
                phase.status = "interrupted"
            else:
                fail_with(cause, phase, results, "simulate")


class _RemoteProcess(SimulationProcess):
    """Its rounds and checkpoints reach the results folder as they come, and its other files at its end."""

    def __init__(
        self,
        ssh: Ssh,
        host: ReadyHost,
        here: SimulationRequest,
        there: SimulationRequest,
        stopping: threading.Event,
    ) -> None:
        self._ssh, self._host, self._here, self._there = ssh, host, here, there

        def spawn(reports: socket.socket) -> "subprocess.Popen[bytes]":
            # It waits for a line, so that what can fail is done within the trial's phase.
            script = f"read line && {{ {host.script('run', there.results)}; }}"
            return subprocess.Popen(
                ssh.script_command(host.name, script),
                stdin=reports.fileno(),
                stdout=reports.fileno(),
                stderr=subprocess.PIPE,
                start_new_session=True,
            )

        super().__init__(spawn, stopping)

    def events(self) -> Iterator[dict[str, Any]]:
        results, name, folder = Path(self._here.results), self._host.name, self._there.results
        order = json.dumps({"format": FORMAT, **asdict(self._there)})
        files: dict[str, Path | bytes] = {_ORDER: order.encode(), _FOLLOWER: b"ours"}
        if self._here.checkpoint:
            files[_RESUMED] = Path(self._here.checkpoint)
        send(self._ssh, name, folder, files)
        self._reports.sendall(b"\n")
        fetcher = CheckpointFetcher(
            self._ssh, name, f"{folder}/flower", "ours", results / "flower" / CHECKPOINT
        )
        try:
            for event in super().events():
                if event["event"] == "round":
                    append_round(results / "metrics.jsonl", event["line"])
                yield event
        finally:
            fetcher.stop()
        if self.close() != SSH_FAILED:
            fetch(self._ssh, name, folder, results, [*files, f"flower/outputs/{APP_LINK}"])
            # It goes with the hosts in any case.
            with suppress(E2cflError):
                self._ssh.run(name, f"rm -rf {shlex.quote(folder)}", _REMOVE_SECONDS)

    def close(self) -> int:
        """Return the exit code as a process here would have it."""
        code = super().close()
        return 128 - code if 128 < code < SSH_FAILED else code
