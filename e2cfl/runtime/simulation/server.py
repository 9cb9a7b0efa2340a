"""Runs the ServerApp on a pool of workers, and reports how it goes to the controller."""

import gc
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from ..common import flower_api as flwr
from ..common.checkpoint_file import CHECKPOINT
from ..common.errors import RunError
from ..common.flower_release import has_speedup, speed_up, version
from ..common.fork_server import exit_quickly
from ..common.hardware import describe_machine
from ..common.machine import OwnSize
from ..common.round_log import append_round
from ..common.seeds import seed_libraries
from ..common.simulation_request import FIRST_NODE, RUN_ID, SERVER_NODE, SimulationRequest
from ..recording import session
from ..recording.checkpoint_store import CheckpointStore
from ..recording.failures import example
from .controller_events import ControllerEvents
from .engine import Engine
from .grid import SimulatedGrid
from .growth import GrowthWatch
from .pool import Pool
from .virtual.time_module import TimeModule

# While the ServerApp computes, a worker's thread waits this long for its turn. Python's own is 5 ms.
_SWITCH_SECONDS = 0.0005
_PROGRESS_SECONDS = 0.5
_EXIT_SECONDS = 120
_IDLE_WARNING_SECONDS = 10


class ServerAppRunner:
    def __init__(
        self,
        request: SimulationRequest,
        engine: Engine,
        events: ControllerEvents,
        time_module: TimeModule | None,
    ) -> None:
        self._request, self._events = request, events
        self._pool = Pool(request, engine, events, self._end_with_exception)
        self._time_module, self._virtual = time_module, None
        if time_module:
            from .virtual.grid import VirtualGrid

            self._virtual = VirtualGrid(self._pool)
        self._grid = self._virtual or SimulatedGrid(self._pool)
        self._growth, self._size = GrowthWatch(), OwnSize()
        self._answered_before = 0
        self._ending = threading.Lock()

    def run(self) -> NoReturn:
        request, pool = self._request, self._pool
        self._events.on_hangup = self._end_on_interrupt
        sys.setswitchinterval(_SWITCH_SECONDS)
        pool.add(pool.engine.places())
        threads = os.environ.get("OMP_NUM_THREADS", "")
        machine = describe_machine()
        self._events.send("started", flower=version(), workers=pool.usage(), machine=machine, threads=threads)
        if self._virtual and not has_speedup("supernode"):
            self._events.warn(
                f"Flower {version()} has no warm rounds, so deployed rounds will take seconds longer"
            )
        threading.Thread(target=self._send_progress, daemon=True).start()
        context = flwr.Context(RUN_ID, SERVER_NODE, {}, flwr.RecordDict(), dict(request.run_config))
        checkpoints = CheckpointStore(
            Path(request.results, "flower", CHECKPOINT),
            Path(request.checkpoint) if request.checkpoint else None,
            request.options.clients,
            pool.scheduler.turns,
            pool.states,
        )
        session.run_recorded(
            self._load,
            self._grid,
            context,
            request.options.quorum,
            self._on_event,
            checkpoints,
            self._virtual and self._virtual.now,
        )
        # The recorder sees only the replies that the app pulled.
        if request.options.quorum and pool.scheduler.answered and not pool.scheduler.succeeded:
            self._end(f"No client answered.{example([pool.first_error])}")
        self._end(None)

    def _load(self) -> Any:
        request, pool = self._request, self._pool
        speed_up(
            "legacy_server",
            lambda: pool.concurrency,
            lambda node, kind: pool.scheduler.expected_seconds(node - FIRST_NODE, kind),
        )
        _register_clients_before_sampling(self._grid)
        if self._time_module:
            self._time_module.follow(self._virtual)
        seed_libraries(request.seed, "import")
        app = request.app.load(request.app.serverapp)
        gc.freeze()
        seed_libraries(request.seed, "server")
        return app

    def _on_event(self, event: str, /, **fields: Any) -> None:
        metrics = Path(self._request.results, "metrics.jsonl")
        if event == "restored":
            append_round(metrics, fields)
            self._events.send("round", line=fields, text="")
        elif event == "round":
            self._events.send("round", line=fields, text=append_round(metrics, fields))
            self._answered_before = self._pool.scheduler.answered
            if warning := self._growth.warning_after_round(self._size() - self._pool.states.memory_bytes):
                self._events.warn(warning)
        elif event == "resumed":
            if self._virtual:
                self._virtual.skip_to(fields["virtual_time"])
        elif event == "waiting":
            if not self._virtual or self._virtual.waits_in_vain:
                self._end(self._shortage())
        elif event == "failed":
            self._end(fields["text"])
        else:
            self._events.send(event, **fields)

    def _shortage(self) -> str:
        clients, online = self._request.options.clients, len(self._grid.get_node_ids())
        if online < clients:
            return (
                f"The strategy has waited a virtual day for more clients; {online} of {clients} are online.\n"
                "Lower the strategy's minimum, or raise the devices' `availability`."
            )
        return (
            f"The strategy waits for more than the {clients} clients that there are.\n"
            "Raise --clients, or lower the strategy's minimum."
        )

    def _send_progress(self) -> None:
        scheduler, has_warned = self._pool.scheduler, False
        while True:
            time.sleep(_PROGRESS_SECONDS)
            done, asked = scheduler.answered - self._answered_before, scheduler.asked - self._answered_before
            number = session.current.number if session.current else 0
            self._events.send("progress", text=f"round {number}, {done} of {asked} replies")
            if not has_warned and self._grid.polling_seconds > _IDLE_WARNING_SECONDS:
                has_warned = True
                clients = self._request.options.clients
                self._events.warn(
                    f"The ServerApp seems to wait for more nodes than the {clients} of --clients"
                )

    def _end_on_interrupt(self) -> None:
        if session.current:
            session.current.abort()
        self._end("The simulation was interrupted")

    def _end_with_exception(self) -> None:
        error = sys.exc_info()[1]
        is_expected = isinstance(error, RunError | OSError)
        self._end(
            f"The pool failed: {error}" if is_expected else f"A bug in e2cfl:\n{traceback.format_exc()}"
        )

    def _end(self, failure: str | None) -> NoReturn:
        """End the process, from any thread. It does not raise, since the app could catch that and go on."""
        # A second caller stays here until the first has ended the process.
        self._ending.acquire()
        usage = self._pool.usage()
        self._grid.close()
        self._pool.close()
        self._events.send("ended", failure=failure, workers=usage, replaced=self._pool.replaced)
        # The app's own threads and exit handlers get this long. After a failure its threads may never end.
        signal.alarm(_EXIT_SECONDS)
        exit_quickly(1 if failure else 0, wait_for_threads=not failure)


def _register_clients_before_sampling(grid: SimulatedGrid) -> None:
    """Keep a legacy strategy from counting clients while an older Flower's thread is still adding them."""
    with suppress(ImportError):
        manager_class = flwr.public("SimpleClientManager")
        original = manager_class.num_available

        def num_available(manager: Any) -> int:
            manager_class.num_available = original
            clients = len(grid.get_node_ids())
            manager.wait_for(clients, timeout=5 + clients // 10_000)
            return int(original(manager))

        manager_class.num_available = num_available
