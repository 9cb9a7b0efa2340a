"""The engine that runs workers on this machine."""

import contextlib
import os
import signal
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..common.app.code import app_traceback
from ..common.app.seeds import seed_libraries
from ..common.errors import RunError
from ..common.host import machine
from ..common.host.gpus import BUS_ORDER, EXCLUSIVE, are_exclusive, check_frameworks, counted, showing
from ..common.processes import fork_server, preloading
from ..protocol import SimulationOptions, SimulationOrder
from . import gpus
from .engine import ExitCause, Place, Worker
from .loading import load_flower

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "TF_NUM_INTRAOP_THREADS")
_SHARED_GPU = {
    **BUS_ORDER,
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}


def limit_threads(options: SimulationOptions) -> None:
    """Set the variables that libraries read once, so call it before any is imported."""
    for name in _THREAD_VARIABLES:
        os.environ.setdefault(name, str(_threads(options)))
    names = gpus.chosen(options.gpus)
    if names:
        os.environ.update(_SHARED_GPU | os.environ)
        gpus.at_start()
    if options.gpus is not None:
        os.environ.update(showing(names))


class LocalEngine:
    def __init__(self, order: SimulationOrder, warn: Callable[[str], object]) -> None:
        load_flower()
        from .worker import serve

        self._options = order.options
        self._gpus = _gpu_of_each_worker(order.options)
        search_path = list(sys.path)
        # Once, for the ServerApp and every worker.
        preloading.preload_or_restart(preloading.named_by(order.app))
        if gpu := self._gpus[0]:
            for warning in check_frameworks(
                Path(order.app.folder), gpu, "train on the CPU with `--gpus none`"
            ):
                warn(warning)
        torch_threads = _preload(order)

        def work(place: Place, connection: socket.socket, report_imports: Callable[[], None]) -> None:
            if place.gpu is not None:
                os.environ.update(showing([place.gpu]))
            _set_torch_threads(torch_threads)
            serve(order, place, connection, report_imports)

        self._forks = fork_server.ForkServer.forked(search_path, work)
        _set_torch_threads(torch_threads)

    def places(self) -> list[Place]:
        host, threads = socket.gethostname(), _threads(self._options)
        return [Place(host, gpu, threads, machine.free_bytes() // len(self._gpus)) for gpu in self._gpus]

    def start(self, place: Place, connection: socket.socket | None = None) -> "LocalWorker":
        """Start a worker, which talks on `connection` if there is one."""
        self._forks.preload_reported_imports()
        if connection:
            return LocalWorker(connection, self._forks.start(place, connection), self)
        ours, theirs = socket.socketpair()
        with theirs:
            return LocalWorker(ours, self._forks.start(place, theirs), self)

    def more_places(self, place: Place, worker: Worker) -> list[Place]:
        if not (place.gpu and _is_sized_by_memory(self._options) and isinstance(worker, LocalWorker)):
            return []
        if are_exclusive([place.gpu]):
            return []
        # An app that leaves its GPU alone is bound by the cores.
        count = gpus.workers_that_fit(place.gpu) or machine.cpus() // len(self._gpus)
        with contextlib.suppress(OSError):
            # Half is left for growth and for the ServerApp.
            count = min(count, place.spare_bytes // (2 * machine.private_bytes(worker.process) or 1))
        count = max(min(count, -(-self._options.clients // len(self._gpus))), 1)
        return [replace(place, spare_bytes=place.spare_bytes // count)] * (count - 1)

    def stop(self, process: int) -> int:
        return self._forks.stop(process)

    def close(self) -> None:
        self._forks.close()


@dataclass
class LocalWorker:
    connection: socket.socket
    process: int
    engine: LocalEngine
    earlier_kills: int = field(default_factory=machine.out_of_memory_kills)

    def stop(self) -> ExitCause:
        code = self.engine.stop(self.process)
        if code == -signal.SIGKILL and machine.out_of_memory_kills() > self.earlier_kills:
            return ExitCause("was killed by the kernel, for lack of memory", out_of_memory=True)
        if code < 0:
            return ExitCause(f"was ended by signal {-code} ({signal.strsignal(-code)})")
        return ExitCause(f"exited with code {code}")


def _is_sized_by_memory(options: SimulationOptions) -> bool:
    return not options.workers and not isinstance(options.workers_per_gpu, int)


def _gpu_of_each_worker(options: SimulationOptions) -> list[str | None]:
    names = gpus.chosen(options.gpus)
    if not names and options.workers_per_gpu:
        raise RunError("--workers-per-gpu: there is no GPU here. Use --workers.")
    if not names:
        return [None] * min(options.workers or machine.cpus(), options.clients)
    per_gpu = options.workers_per_gpu if isinstance(options.workers_per_gpu, int) else 1
    count = min(options.workers or per_gpu * len(names), options.clients)
    if count > len(names) and are_exclusive(names):
        raise RunError(f"{count} workers cannot share {counted(names)}: {EXCLUSIVE}. Ask for fewer workers.")
    return [names[index % len(names)] for index in range(count)]


def _threads(options: SimulationOptions) -> int:
    if options.threads:
        return options.threads
    placed = _gpu_of_each_worker(options)
    return 1 if placed[0] and _is_sized_by_memory(options) else max(machine.cpus() // len(placed), 1)


def _preload(order: SimulationOrder) -> int | None:
    """Call the app's function, and return PyTorch's thread count.

    That is left at 1, since OpenMP's threads would not survive a fork.
    """
    if not order.preload:
        return None
    # With this, a module that asks PyTorch whether there is a GPU does not start CUDA.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    try:
        seed_libraries(order.seed, "import")
        function = order.app.load(order.preload)
        threads = sys.modules["torch"].get_num_threads() if "torch" in sys.modules else None
        _set_torch_threads(threads and 1)
        seed_libraries(order.seed, "preload")
        function(dict(order.run_config))
    except Exception as error:
        raise RunError(f"The preload function {order.preload} failed:\n{app_traceback(error)}") from None
    if preloading.cuda_has_started():
        raise RunError(f"{order.preload} starts CUDA, which forks cannot share. Keep its data on the CPU.")
    return threads


def _set_torch_threads(count: int | None) -> None:
    if count:
        sys.modules["torch"].set_num_threads(count)
