"""A sweep's simulated trials, side by side on a provider's hosts."""

from copy import copy
from itertools import zip_longest

from e2cfl.backends.remote.backend import RemoteBackend
from e2cfl.backends.remote.pool import Approve, HostPool
from e2cfl.deployment.plan import Plan
from e2cfl.flower.environment.projects import digest
from e2cfl.progress import Progress
from e2cfl.runtime.common.simulation_request import SimulationOptions
from e2cfl.study.design import Design
from e2cfl.study.runner import CannotGoOn
from e2cfl.study.simulated import SimulatedRunner


class RemoteRunner(SimulatedRunner):
    def __init__(self, design: Design, progress: Progress, plan: Plan, approve: Approve) -> None:
        super().__init__(design, progress)
        # It is a path on the hosts.
        self._python, self._plan, self._approve = self._settings.python, plan, approve
        self._pool: HostPool | None = None

    def environment_digest(self) -> str:
        return digest(self._python) if self._python else super().environment_digest()

    def start(self, trials: int) -> int:
        backend = RemoteBackend(
            self._app,
            SimulationOptions(clients=1),
            self._progress,
            self._python,
            self._flwr,
            stopping=self.stopping,
            plan=self._plan,
            approve=self._approve,
            resumes_by_itself=True,
        )
        self._pool = self._stack.enter_context(backend).pool
        hosts, parallel = backend.ready, self._settings.parallel
        share, most = parallel and -(-parallel // len(hosts)), -(-trials // len(hosts))
        by_host = [
            [(host, each) for each in self._slots(host.cpus, host.gpus, share, most)] for host in hosts
        ]
        slots = [slot for row in zip_longest(*by_host) for slot in row if slot][
            : min(parallel or trials, trials)
        ]
        for host, options in slots:
            own = copy(backend)
            own.host, own.options = host, options
            self._free.put(own)
        return len(slots)

    def check_can_go_on(self) -> None:
        # The watchdog may have stopped the sweep between two trials.
        if self._pool and (cause := self._pool.explain(has_failed=False, is_cut_off=False)):
            raise CannotGoOn(cause, "run the same command to go on")
