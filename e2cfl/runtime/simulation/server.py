"""Runs the ServerApp on a pool of workers, and reports how it goes to the controller."""

import gc
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NoReturn

from ..common import flower_api as flwr
from ..common.app.seeds import seed_libraries
from ..common.errors import RunError
from ..common.flower_release import has_speedup, speed_up, untested_release, version
from ..common.formats.checkpoint_file import CHECKPOINT
from ..common.formats.round_log import append_round
from ..common.host.hardware import describe_machine
from ..common.host.machine import OwnSize
from ..common.processes.fork_server import exit_quickly
from ..protocol import (
    FIRST_NODE,
    RUN_ID,
    SERVER_NODE,
    Ended,
    Event,
    Failed,
    LacksNodes,
    Progressed,
    Resumed,
    RoundEnded,
    SimulationOrder,
    Started,
)
from ..recording import session
from ..recording.checkpoint_store import CheckpointStore
from ..recording.failures import example
from . import debugger
from .controller_events import ControllerEvents
from .engine import Engine
from .gpus import leave_exclusive_ones_to_workers
from .grid import SimulatedGrid
from .growth import GrowthWatch
from .pool import Pool
from .single_process import SingleProcessPool
from .virtual.time_module import TimeModule

# While the ServerApp computes, a worker's thread waits this long for its turn. Python's own is 5 ms.
_SWITCH_SECONDS = 0.0005
_PROGRESS_SECONDS = 0.5
_EXIT_SECONDS = 120
_IDLE_WARNING_SECONDS = 10


class ServerAppRunner:
    def __init__(
        self,
        order: SimulationOrder,
        engine: Engine,
        events: ControllerEvents,
        time_module: TimeModule | None,
    ) -> None:
        self._order, self._events = order, events
        kind = SingleProcessPool if order.options.single_process else Pool
        self._pool = kind(order, engine, events, self._end_with_exception)
        self._time_module, self._virtual = time_module, None
        if time_module:
            from .virtual.grid import VirtualGrid

            self._virtual = VirtualGrid(self._pool)
        self._grid = self._virtual or SimulatedGrid(self._pool)
        self._growth, self._size = GrowthWatch(), OwnSize()
        self._answered_before = 0
        self._ending = threading.Lock()

    def run(self) -> NoReturn:
        order, pool = self._order, self._pool
        self._events.on_hangup = self._end_on_interrupt
        sys.setswitchinterval(_SWITCH_SECONDS)
        pool.add(places := pool.engine.places())
        threads = os.environ.get("OMP_NUM_THREADS", "")
        count = int(threads) if threads.isdecimal() else None
        self._events.send(Started(version(), pool.usage(), describe_machine(), count))
        leave_exclusive_ones_to_workers(order.options, places, self._events.warn)
        if not has_speedup("supernode"):
            self._events.warn(untested_release())
        threading.Thread(target=self._send_progress, daemon=True).start()
        context = flwr.Context(RUN_ID, SERVER_NODE, {}, flwr.RecordDict(), dict(order.run_config))
        checkpoints = CheckpointStore(
            Path(order.results, "flower", CHECKPOINT),
            Path(order.checkpoint) if order.checkpoint else None,
            order.options.clients,
            pool.scheduler.turns,
            pool.states,
            self._virtual.uncounted if self._virtual else nullcontext,
        )
        session.run_recorded(
            self._load,
            self._grid,
            context,
            order.options.quorum,
            self._on_event,
            checkpoints,
            self._virtual and self._virtual.now,
            debugger.post_mortem if order.options.pdb else None,
        )
        # The recorder sees only the replies that the app pulled.
        if order.options.quorum != 0 and pool.scheduler.answered and not pool.scheduler.succeeded:
            self._end(f"No client answered.{example([pool.first_error])}")
        self._end(None)

    def _load(self) -> Any:
        order, pool = self._order, self._pool
        speed_up(
            "legacy_server",
            lambda: pool.concurrency,
            lambda node, kind: pool.scheduler.expected_seconds(node - FIRST_NODE, kind),
        )
        if self._time_module:
            self._time_module.follow(self._virtual)
        seed_libraries(order.seed, "import")
        app = order.app.load(order.app.serverapp)
        gc.freeze()
        seed_libraries(order.seed, "server")
        return app

    def _on_event(self, event: Event) -> None:
        match event:
            case RoundEnded(line):
                append_round(Path(self._order.results, "metrics.jsonl"), line)
                self._events.send(event)
                self._answered_before = self._pool.scheduler.answered
                if warning := self._growth.warning_after_round(self._size() - self._pool.states.memory_bytes):
                    self._events.warn(warning)
            case Resumed(virtual_time):
                if self._virtual:
                    self._virtual.skip_to(virtual_time)
            case LacksNodes():
                if not self._virtual or self._virtual.waits_in_vain:
                    self._end(self._shortage())
            case Failed(text):
                self._end(text)
            case _:
                self._events.send(event)

    def _shortage(self) -> str:
        clients, online = self._order.options.clients, len(self._grid.get_node_ids())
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
            self._events.send(Progressed(f"round {number}, {done} of {asked} replies"))
            if not has_warned and self._grid.polling_seconds > _IDLE_WARNING_SECONDS:
                has_warned = True
                clients = self._order.options.clients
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
        self._events.send(Ended(failure, usage, self._pool.replaced, self._grid.has_told_concurrency))
        # The app's own threads and exit handlers get this long. After a failure its threads may never end.
        signal.alarm(_EXIT_SECONDS)
        if self._order.options.single_process and not failure:
            # A profiler writes its figures on the way out.
            sys.exit(0)
        exit_quickly(1 if failure else 0, wait_for_threads=not failure)
