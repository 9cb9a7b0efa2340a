"""One place in the pool: a thread that feeds its worker, and replaces it when it crashes, hangs or grows."""

import contextlib
import math
import socket
import threading
import time
from collections import deque
from typing import Protocol

from ..common import flower_api as flwr
from ..common.message_codec import PackedMessage
from ..protocol import SimulationOrder
from ..recording.client_states import States
from . import debugger
from .channel import Channel
from .engine import Engine, ExitCause, Place, Worker
from .scheduler import Delivery, Scheduler
from .worker import BATCH_LEASE_SECONDS, SOCKET_BYTES, Batch, WorkerReply

# Replies wake the thread at once. This is only how often it looks at its deadlines.
_TICK_SECONDS = 2.5 * BATCH_LEASE_SECONDS
_LOAD_SECONDS = 600
_TRANSFER_SECONDS = 600
_EXIT_SECONDS = 3
_LARGEST_BATCH = 256
_LONGEST_SLEEP_SECONDS = 0.01
# A client of a group holds its weights, gradients, momentum and reply, and some of them twice.
_MESSAGES_OF_MEMORY = 16


class _Abandoned(Exception):
    """Nobody waits for this worker any longer. Its arguments are the error reply's code and cause."""


def _missed(deadline_seconds: float) -> _Abandoned:
    return _Abandoned(flwr.UNANSWERED, f"it took over the ServerApp's {deadline_seconds:g} s")


class SlotOwner(Protocol):
    """What a slot needs from its pool."""

    order: SimulationOrder
    engine: Engine
    scheduler: Scheduler
    states: States
    concurrency: int
    is_closing: bool

    def add(self, places: list[Place]) -> None: ...
    def make_room(self, slot: "Slot", delivery: Delivery) -> bool: ...
    def finish(self, delivery: Delivery, reply: PackedMessage, seconds: float) -> None: ...
    def log_error(self, delivery: Delivery, reason: str | None) -> None: ...
    def warn_of_growth(self, size: int, limit: int) -> None: ...
    def tell_of_groups(self, text: str) -> None: ...


class Slot:
    _channel: Channel

    def __init__(self, pool: SlotOwner, place: Place, is_measured: bool) -> None:
        self.place, self._pool, self._is_measured = place, pool, is_measured
        self.in_use = threading.Event()
        self.in_use.set()
        self.messages, self.busy_seconds = 0, 0.0
        self.busy_since: float | None = None
        self._worker: Worker | None = None
        self._is_loaded = False
        self._group_sizes: dict[str, int] = {}
        """What the worker has asked for, for each kind of message."""
        self._largest_group = _LARGEST_BATCH

    def run(self) -> None:
        pool = self._pool
        try:
            while self.in_use.wait() and not pool.is_closing:
                if not self._worker:
                    self._start()
                most = 1 if pool.order.options.fresh_workers else _LARGEST_BATCH
                taken, is_group = pool.scheduler.take(pool.concurrency, most, self._group_size)
                if batch := deque(taken):
                    del taken
                    self._run_batch(batch, is_group)
                    pool.scheduler.give_back(batch)
        finally:
            self._stop(gently=self._is_loaded)

    def _group_size(self, delivery: Delivery) -> int:
        if (wanted := self._group_sizes.get(delivery.kind, 1)) == 1:
            return 1
        fitting = self.place.spare_bytes // (_MESSAGES_OF_MEMORY * delivery.message.array_bytes() or 1)
        return min(wanted, fitting, self._largest_group)

    def _run_batch(self, batch: deque[Delivery], is_group: bool) -> None:
        """Run the batch, and leave in `batch` the deliveries that another worker must do."""
        pool, began = self._pool, time.monotonic()
        try:
            if not self._is_loaded:
                self._wait(batch, max(_LOAD_SECONDS, pool.order.options.client_timeout), math.inf)
                self._is_loaded = bool(self._channel.receive())
            elif self._channel.is_readable(0):
                # It died while it was idle, which is no client's fault.
                self._stop(gently=False)
                return
            items = [
                (delivery.partition, delivery.turn, delivery.message, pool.states.get(delivery.partition))
                for delivery in batch
            ]
            is_summed = len(batch) > 1 and not batch[0].is_apart
            sent = Batch(items, is_group, batch[0].summed_by if is_summed else None)
            is_answered_at_once = sent.is_answered_at_once
            self._channel.send_changes(sent)
            del items, sent
            if is_answered_at_once:
                self._receive_at_once(batch, is_group)
                return
            while batch:
                began = self.busy_since = time.monotonic()
                self._wait(batch, pool.order.options.client_timeout, batch[0].deadline_seconds)
                outcome = WorkerReply(**self._channel.receive())
                if outcome.seconds > batch[0].deadline_seconds and not debugger.has_been_used():
                    raise _missed(batch[0].deadline_seconds)
                size = self._accept(batch, outcome)
                if outcome.ends_batch:
                    return
                self._let_replies_gather(len(batch), size, outcome.seconds)
            # It has gone on to a delivery that was taken back.
            self._stop(gently=False)
        except _Abandoned as reason:
            self._stop(gently=False)
            self._fail(batch.popleft(), reason.args[0], reason.args[1], began)
        except (EOFError, ConnectionError, TimeoutError):
            exit_cause = self._stop(gently=False)
            if exit_cause.out_of_memory:
                tries_again = pool.make_room(self, batch[0])
            else:
                # An earlier client, or something outside, may be to blame. A new worker tells.
                tries_again, batch[0].has_lost_a_worker = not batch[0].has_lost_a_worker, True
                pool.log_error(batch[0], f"its worker {exit_cause.cause}")
            if not tries_again:
                self._fail(batch.popleft(), flwr.CRASHED, f"its worker {exit_cause.cause}", began)

    def _receive_at_once(self, batch: deque[Delivery], is_group: bool) -> None:
        """Accept all of the answer or none. Sent again one by one, a failure falls on the right client."""
        self.busy_since, timeout = time.monotonic(), self._pool.order.options.client_timeout
        deadline_seconds = min(delivery.deadline_seconds for delivery in batch)
        try:
            self._wait(deque([batch[0]]), timeout, deadline_seconds)
            fields, partial_sum = self._channel.receive()
        except (_Abandoned, EOFError, ConnectionError, TimeoutError):
            self._set_apart(batch, is_group and self._stop(gently=False).out_of_memory)
            return
        outcomes = [WorkerReply(**each) for each in fields]
        is_full = any(outcome.out_of_memory for outcome in outcomes)
        is_late = max(outcome.seconds for outcome in outcomes) > deadline_seconds
        if is_full or any(each.broke_cuda for each in outcomes) or (is_late and not debugger.has_been_used()):
            self._set_apart(batch, is_group and is_full)
            return
        for outcome in outcomes:
            if outcome.is_summed:
                batch[0].partial_sum = partial_sum
            self._accept(batch, outcome)

    def _set_apart(self, batch: deque[Delivery], is_too_large: bool) -> None:
        self._stop(gently=False)
        self.busy_since = None
        if is_too_large:
            self._largest_group = len(batch) // 2
            self._pool.tell_of_groups("A group of clients ran out of memory, so groups are now smaller")
        for delivery in batch:
            delivery.is_apart = True

    def _let_replies_gather(self, left: int, size: int, seconds: float) -> None:
        """Sleep while replies come, up to the last: waking for each takes CPU time from the workers."""
        count = min(left - 1, SOCKET_BYTES // (size + 2048))
        if count > 1 and not self._channel.is_readable(0):
            time.sleep(min(0.7 * count * seconds, _LONGEST_SLEEP_SECONDS))

    def _wait(self, batch: deque[Delivery], timeout: float, deadline_seconds: float) -> None:
        end = time.monotonic() + min(timeout, deadline_seconds)
        while not self._channel.is_readable(_TICK_SECONDS):
            # The others must not wait behind a client that is slow, or stuck.
            self._pool.scheduler.give_back([batch.pop() for _ in range(len(batch) - 1)])
            if debugger.has_been_used():
                end = math.inf
            if time.monotonic() > end and deadline_seconds < timeout:
                raise _missed(deadline_seconds)
            if time.monotonic() > end or self._pool.is_closing:
                raise _Abandoned(flwr.CRASHED, f"it was stopped after {timeout:g} s (--client-timeout)")

    def _accept(self, batch: deque[Delivery], outcome: WorkerReply) -> int:
        """Return the bytes that came."""
        pool, delivery = self._pool, batch[0]
        self._count(outcome.seconds)
        delivery.computing_seconds = outcome.computing_seconds
        if outcome.out_of_memory or outcome.broke_cuda:
            pool.scheduler.kept_apart.add(delivery.partition)
        if outcome.out_of_memory:
            # Its memory is free before the next try.
            self._stop(gently=False)
            if pool.make_room(self, delivery):
                return 0
        if outcome.group_size:
            self._group_sizes[delivery.kind] = outcome.group_size
        if outcome.group_refusal:
            pool.tell_of_groups(f"Clients train one by one, since {outcome.group_refusal}")
        if outcome.state is not None:
            pool.states.put(delivery.partition, outcome.state)
        if outcome.error:
            pool.log_error(delivery, outcome.error[1])
        elif self._worker and not self._is_measured and delivery.kind.startswith("train"):
            self._is_measured = True
            pool.add(pool.engine.more_places(self.place, self._worker))
        pool.finish(batch.popleft(), delivery.message.reply(outcome.records, outcome.error), outcome.seconds)
        if outcome.outgrew:
            pool.warn_of_growth(*outcome.outgrew)
        if outcome.outgrew or outcome.broke_cuda or pool.order.options.fresh_workers:
            self._stop(gently=not outcome.broke_cuda)
        return delivery.reply_bytes + len(outcome.state or b"")

    def _fail(self, delivery: Delivery, code: int, cause: str, began: float) -> None:
        if self._pool.is_closing:
            return
        reason, seconds = f"Client {delivery.partition} gave no reply: {cause}", time.monotonic() - began
        self._count(seconds)
        self._pool.scheduler.kept_apart.add(delivery.partition)
        self._pool.log_error(delivery, reason)
        self._pool.finish(delivery, delivery.message.error_reply(code, reason), seconds)

    def _count(self, seconds: float) -> None:
        self.messages, self.busy_seconds, self.busy_since = (
            self.messages + 1,
            self.busy_seconds + seconds,
            None,
        )

    def _start(self) -> None:
        self._worker, self._is_loaded = self._pool.engine.start(self.place), False
        self._worker.connection.settimeout(_TRANSFER_SECONDS)
        self._channel, self._group_sizes = Channel(self._worker.connection), {}

    def _stop(self, gently: bool) -> ExitCause:
        """Stop the worker. Stopped gently, an idle one gets to flush the files that its app left open."""
        worker, self._worker = self._worker, None
        if not worker:
            return ExitCause("has gone")
        with worker.connection:
            if gently:
                with contextlib.suppress(OSError):
                    worker.connection.shutdown(socket.SHUT_WR)
                self._channel.is_readable(_EXIT_SECONDS)
            return worker.stop()
