"""The simulated backend, with the runtime's process on a host of a provider."""

import json
import secrets
import shlex
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

from e2cfl.backends.base import Attempt, CannotGoOn
from e2cfl.backends.hosts.early_end import fail_with
from e2cfl.backends.remote.installation import ReadyHost, check_ray, install
from e2cfl.backends.remote.pool import holding_hosts
from e2cfl.backends.remote.ray_nodes import ray_cluster
from e2cfl.backends.rental import Rental
from e2cfl.backends.simulated.backend import SimulatedBackend
from e2cfl.backends.simulated.events import EventFollower
from e2cfl.backends.simulated.process import SimulationProcess
from e2cfl.backends.simulated.slots import Slot, share_out, whole_machine
from e2cfl.deployment.ssh import SSH_FAILED, Ssh
from e2cfl.deployment.transfer import fetch, send
from e2cfl.errors import E2cflError, counted, listing
from e2cfl.flower.checkpoints import CheckpointFetcher
from e2cfl.flower.secrets import without_credentials
from e2cfl.providers.base import Provider
from e2cfl.results.manifest import PhaseEntry
from e2cfl.runs.resolve import Request
from e2cfl.runs.spec import RunSpec
from e2cfl.runtime.common.app.working_folder import APP_LINK
from e2cfl.runtime.common.files import FORMAT
from e2cfl.runtime.common.formats.checkpoint_file import CHECKPOINT
from e2cfl.runtime.common.formats.round_log import append_round
from e2cfl.runtime.protocol import Event, RoundEnded, SimulationOrder

_REMOVE_SECONDS = 120
_ORDER, _RESUMED, _FOLLOWER = "flower/order.json", "resume.zip", "flower/follower"


class RemoteBackend(SimulatedBackend):
    """Runs each ServerApp on a host. With the engine `ray`, that is the first, and the workers are on all."""

    def __init__(self, request: Request, rental: Rental) -> None:
        super().__init__(request)
        self._rental = rental
        self._head: str | None = None

    def check_can_go_on(self) -> None:
        # The watchdog may have stopped the sweep between two trials.
        if cause := self._pool.explain(has_failed=False, is_cut_off=False):
            raise CannotGoOn(cause, "run the same command to go on")

    def _get_ready(self, runs: int) -> list[Slot]:
        request, options, progress = self.request, self.request.options, self.progress
        if options.uses_ray and not options.python:
            check_ray(request.resolver)
        self._pool = self._stack.enter_context(holding_hosts(self._rental))
        self._ssh = Ssh(self._pool.journal)
        with self._pool.explaining():
            with (
                without_credentials(self.app, request.files.place_of(self.app.folder), progress) as source,
                progress.step("Preparing the app's environment on the hosts"),
            ):
                self.environment, ready = install(
                    self._pool.journal, request.resolver, source, options.python
                )
            if (
                lacking := [each.name for each in ready if each.host.has_gpu and not each.gpus]
            ) and options.gpus != ("none",):
                message = f"no GPU is to be seen on {listing(lacking)}, though one was asked for"
                raise E2cflError(message, "check the driver there, or train on the CPU with `--gpus none`")
            if options.uses_ray:
                with progress.step(f"Starting Ray on {counted(len(ready), 'host')}"):
                    self._head = self._stack.enter_context(ray_cluster(self._ssh, ready))
        self._hosts = {host.name: host for host in ready}
        if options.uses_ray or options.parallel == 1:
            return [whole_machine(options, ready[0].name)] * min(options.parallel or 1, runs)
        share, most = options.parallel and -(-options.parallel // len(ready)), -(-runs // len(ready))
        by_host = [
            share_out(options, host.cpus, host.gpus, share, most, host.name, host.has_exclusive_gpus)
            for host in ready
        ]
        return [slot for row in zip_longest(*by_host) for slot in row if slot][
            : min(options.parallel or runs, runs)
        ]

    def _launch(
        self, order: SimulationOrder, slot: Slot, working: Path, file: Path, stack: ExitStack
    ) -> SimulationProcess:
        host = self._hosts[str(slot.host)]
        there = replace(
            order,
            app=replace(order.app, folder=f"{host.folder}/app"),
            options=replace(order.options, address=self._head),
            results=(folder := f"{host.folder}/trial-{secrets.token_hex(6)}"),
            scratch=None,
            hashes=None,
            checkpoint=order.checkpoint and f"{folder}/{_RESUMED}",
        )
        journal = self._pool.journal
        provider = journal.provider(journal.record.provider_of(host.host), self.progress)
        return _RemoteProcess(self._ssh, host, provider, order, there, self.stopping)

    def _review(self, spec: RunSpec, attempt: Attempt, phase: PhaseEntry, follower: EventFollower) -> None:
        follower.simulation.options["run_on"] = self.request.options.run_on
        if phase.status == "succeeded":
            return
        if cause := self._pool.explain(phase.status == "failed", follower.exit_code == SSH_FAILED):
            if attempt.is_trial:
                phase.status = "interrupted"
            else:
                fail_with(cause, phase, follower.results, "simulate")


class _RemoteProcess(SimulationProcess):
    """Its rounds and checkpoints reach the results folder as they come, and its other files at its end."""

    def __init__(
        self,
        ssh: Ssh,
        host: ReadyHost,
        provider: Provider[Any],
        here: SimulationOrder,
        there: SimulationOrder,
        stopping: threading.Event,
    ) -> None:
        self._ssh, self._host, self._here, self._there = ssh, host, here, there
        self._provider = provider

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

    def events(self) -> Iterator[Event]:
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
                if isinstance(event, RoundEnded):
                    append_round(results / "metrics.jsonl", event.line)
                yield event
        finally:
            fetcher.stop()
        leaving = [*files, f"flower/outputs/{APP_LINK}"]
        on_host = partial(self._ssh.script_command, name)
        if self.close() != SSH_FAILED:
            fetch(on_host, name, folder, results, leaving)
            # It goes with the hosts in any case.
            with suppress(E2cflError):
                self._ssh.run(name, f"rm -rf {shlex.quote(folder)}", _REMOVE_SECONDS)
        else:
            # The lost connection is the failure to tell, but a new one may get through.
            with suppress(E2cflError):
                fetch(self._provider.shell_beside_hosts() or on_host, name, folder, results, leaving)

    def close(self) -> int:
        """Return the exit code as a process here would have it."""
        code = super().close()
        return 128 - code if 128 < code < SSH_FAILED else code
