"""The Grid of a simulation in virtual time."""

import math
import threading
from collections.abc import Collection, Iterable, Iterator
from concurrent import futures
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ...common import flower_api as flwr
from ...common.compute_time import ComputeTime, parse_compute_time
from ...common.devices import OnlineClients, drops_out
from ...common.flower_release import has_speedup, series
from ...common.formats.client_table import write_devices, writing_clients
from ...common.formats.round_parts import write_parts
from ...common.host.own_time import OwnTime
from ...protocol import FIRST_NODE, SimulationOrder
from ...recording import session
from ..grid import SimulatedGrid, searchable
from ..pool import Pool
from ..scheduler import Delivery
from .costs import Costs, Load
from .federation import Message, VirtualFederation, load_of
from .hosts import scaled_hosts

LONGEST_IDLE_SECONDS = 24 * 3600
# A loop that polls and never sleeps must see time pass too.
_FREE_POLLS, _POLL_SECONDS = 100, 0.01
_BATCHED_SINCE = (1, 42)


class VirtualGrid(SimulatedGrid):
    times_each_message = False
    sums_on_workers = False
    """Only the clock can tell which replies came in time, and it needs them first."""

    def __init__(self, pool: Pool) -> None:
        super().__init__(pool)
        order, self._stack = pool.order, ExitStack()
        assert order.scenario
        is_batched = has_speedup("supernode") and series() >= _BATCHED_SINCE
        devices, routes = scaled_hosts(order.scenario, order.options.clients, order.seed, is_batched)
        write_devices(folder := Path(order.results, "flower"), devices)
        table = self._stack.enter_context(writing_clients(folder, devices))
        stated, calibration = _stated_times(order), order.scenario.get("calibration", {})
        costs, cores = Costs(**order.scenario["costs"]), calibration.get("cores")
        self._federation = VirtualFederation(
            devices, routes, costs, cores, stated, self._scheduler, table, pool.warn
        )
        self._stack.callback(write_parts, folder, self._federation.parts)
        self._server_app_seconds = calibration.get("server_app_seconds", 0.0)
        self._clock, self._online = self._federation.clock, OnlineClients(devices)
        self._partitions: list[int] = []
        self._node_ids = list(self._nodes)
        # With nothing to tell the clients apart, their order would be that of the measuring's noise.
        self._is_uniform = not order.scenario["is_uneven"]
        self._lock = threading.RLock()
        self._own_time = None if stated else OwnTime()
        self._resumed_at: float | None = None
        self._beside: list[Message] = []
        self._free_at: dict[int, float] = {}
        self._idle_polls, self._sent_at = 0, 0.0
        if any(device.availability for device in devices):
            _wait_virtually_for_legacy_clients(self)

    @property
    def concurrency(self) -> int:
        raise AttributeError("all clients work at once, however many workers there are")

    @property
    def waits_in_vain(self) -> bool:
        """A strategy that lacks nodes now will lack them for good."""
        is_everyone = len(self._node_ids) == len(self._nodes)
        return is_everyone or self._clock.now - self._sent_at > LONGEST_IDLE_SECONDS

    def now(self) -> float:
        with self._lock:
            self._catch_up()
            self._resume()
            return self._clock.now

    @contextmanager
    def uncounted(self) -> Iterator[None]:
        """Stop the clock for work that is e2cfl's, and no part of the experiment."""
        self.now()
        own_time, self._own_time = self._own_time, None
        try:
            yield
        finally:
            self._own_time = own_time
            self._resume()

    def skip_to(self, time: float) -> None:
        self.sleep(max(time - self.now(), 0))
        self._sent_at = self._clock.now

    def sleep(self, seconds: float) -> None:
        if seconds < 0:
            raise ValueError("sleep length must be non-negative")
        with self._lock:
            self._catch_up()
            self._clock.run(self._clock.now + seconds)
            self._idle_polls *= not seconds
            self._resume()

    def get_node_ids(self) -> list[int]:
        # A legacy server's own thread asks too, at no fixed moment.
        if _is_main_thread():
            with self._lock:
                self._catch_up()
                self._count_idle_poll()
                if (partitions := self._online.at(self._clock.now)) is not self._partitions:
                    self._partitions, self._node_ids = partitions, [FIRST_NODE + each for each in partitions]
                self._resume()
        if len(self._node_ids) == len(self._nodes):
            return super().get_node_ids()
        return list(self._node_ids)

    def push_messages(self, messages: Iterable[Any]) -> list[str]:
        deliveries = self._deliveries(messages)
        with self._lock:
            self._catch_up()
            self._send(deliveries)
            self._resume()
        return [delivery.message_id for delivery in deliveries]

    def wait_for_replies(self, message_ids: Iterable[str], timeout: float | None = None) -> list[str]:
        ids = searchable(message_ids)
        with self._lock:
            self._catch_up()
            until = self._clock.now + (math.inf if timeout is None else timeout)
            self._clock.run(until, lambda: not ids or self._ready(ids))
            self._idle_polls *= not timeout
            self._resume()
            return self._ready(ids)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Any]:
        ids = searchable(message_ids)
        with self._lock:
            self._catch_up()
            if not self._ready(ids):
                self._count_idle_poll()
            replies = [self._federation.inbox.pop(each).unpack() for each in self._ready(ids)]
            self._resume()
        return replies

    def give_up_on(self, message_id: str) -> None:
        with self._lock:
            self._federation.give_up_on(message_id)

    def send_and_receive(self, messages: Iterable[Any], *, timeout: float | None = None) -> list[Any]:
        """Return the replies that come in time, the earliest first."""
        deliveries, timeout = self._deliveries(messages), math.inf if timeout is None else timeout
        if len(deliveries) == 1 and not _is_main_thread():
            return self._send_beside_others(deliveries[0], timeout)
        with self._lock:
            self._catch_up()
            sent, deadline = self._send(deliveries), self._clock.now + timeout
            # All at once, as waking for each reply would take CPU time from the workers.
            futures.wait(
                [each.reply for each, own in zip(deliveries, sent, strict=True) if not own.is_dropped]
            )
            ids = dict.fromkeys(delivery.message_id for delivery in deliveries)
            del deliveries

            def has_all() -> bool:
                while sent and sent[-1].outcome:
                    sent.pop()
                return not sent

            self._clock.run(deadline, has_all)
            inbox = self._federation.inbox
            came = [each for each in ids if each in inbox] if self._is_uniform else self._ready(ids)
            replies = [inbox.pop(each).unpack() for each in came]
            for message in sent:
                self._federation.give_up_on(message.message_id)
            self._resume()
        return replies

    def close(self) -> None:
        # The thread that holds the lock may be waiting for a worker that is gone.
        if self._lock.acquire(timeout=1):
            self._federation.close()
        self._stack.close()

    def _send(self, deliveries: list[Delivery]) -> list[Message]:
        devices, seed, dropped = self._federation.devices, self._pool.order.seed, set()

        def is_run(delivery: Delivery) -> bool:
            if drops_out(devices[delivery.partition].dropout, seed, delivery.partition, delivery.turn):
                dropped.add(delivery)
            return delivery not in dropped

        known: dict[int, Load] = {}
        # First, since the scheduler forgets a message's records when a worker is done with them.
        for records in (delivery.message.records for delivery in deliveries):
            if id(records) not in known:
                known[id(records)] = load_of(records)
        loads = [known[id(delivery.message.records)] for delivery in deliveries]
        self._scheduler.submit(deliveries, is_run)
        number = session.current.number if session.current else 0
        if number != self._federation.round:
            self._federation.round = number
            if self._server_app_seconds:
                self._clock.run(self._clock.now + self._server_app_seconds)
        if deliveries:
            self._idle_polls, self._sent_at = 0, self._clock.now
        return [
            self._federation.send(delivery, load, delivery in dropped)
            for delivery, load in zip(deliveries, loads, strict=True)
        ]

    def _send_beside_others(self, delivery: Delivery, timeout: float) -> list[Any]:
        """Serve one of a legacy server's threads, whose messages all leave at the same virtual moment.

        It must have its answer before the others are known, so whether the reply is in time is judged as if
        it had the link to itself. The clock catches up when the main thread goes on.
        """
        federation, clock = self._federation, self._clock
        with self._lock:
            (message,) = self._send([delivery])
            self._beside.append(message)
        reply = None if message.is_dropped else delivery.reply.result()
        with self._lock:
            client, notice = message.client, federation.devices[message.client].notice_seconds
            end = max(message.sent, self._free_at.get(client, 0)) + clock.alone(message.down, client, True)
            end += (
                federation.computing_seconds(message) / federation.speed_of(client) if message.delivery else 0
            )
            end = self._free_at[client] = end + clock.alone(load_of(reply and reply.records), client, False)
            outcome, heard = (
                ("failed" if reply.error else "answered", end) if reply else ("dropped", end + notice)
            )
            if message.offline_at <= end:
                outcome, heard = "offline", message.offline_at + notice
            is_answered = outcome in ("answered", "failed")
            if heard > (deadline := message.sent + min(timeout, delivery.time_to_live)):
                outcome, heard, is_answered = "late" if is_answered else outcome, deadline, False
            federation.decide(message, outcome, deadline if is_answered else heard, is_answered)
            return [(reply if reply and is_answered else federation.error_reply(message, outcome)).unpack()]

    def _catch_up(self) -> None:
        """Let the time pass that the ServerApp has computed, or has waited for its threads."""
        if not _is_main_thread():
            return
        beside, self._beside = self._beside, []
        for message in beside:
            self._clock.run(math.inf, lambda message=message: message.outcome)  # type: ignore[misc]
            self._federation.inbox.pop(message.message_id, None)
        if self._own_time and self._resumed_at is not None and not beside:
            self._clock.run(self._clock.now + max(self._own_time() - self._resumed_at, 0))

    def _resume(self) -> None:
        if self._own_time and _is_main_thread():
            self._resumed_at = self._own_time()

    def _count_idle_poll(self) -> None:
        self._idle_polls += 1
        if self._idle_polls > _FREE_POLLS:
            self._clock.run(self._clock.now + _POLL_SECONDS)

    def _ready(self, message_ids: Collection[str]) -> list[str]:
        return [each for each in self._federation.inbox if each in message_ids]


def _stated_times(order: SimulationOrder) -> dict[str, dict[str, ComputeTime]] | None:
    assert order.scenario
    if text := order.options.compute_time:
        return dict.fromkeys(order.scenario["kinds"], parse_compute_time(text))
    if calibration := order.scenario.get("calibration"):
        return {
            device: {kind: ComputeTime(*each) for kind, each in times.items()}
            for device, times in calibration["computing"].items()
        }
    return None


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _wait_virtually_for_legacy_clients(grid: VirtualGrid) -> None:
    with suppress(ImportError):
        manager_class = flwr.public("SimpleClientManager")
        original = manager_class.wait_for

        def wait_for(manager: Any, num_clients: int, timeout: float = 86400) -> bool:
            # `watch_for_shortage` calls it for a second at a time.
            if len(grid.get_node_ids()) < num_clients:
                grid.sleep(timeout)
                return False
            # Recent releases bring the list up to date when it is read.
            manager.all()
            return bool(original(manager, num_clients, timeout))

        manager_class.wait_for = wait_for
