"""Which message a free worker gets next, and who is woken by its reply. Any thread may call."""

import heapq
import itertools
import math
import threading
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from ..common.message_codec import PackedMessage

_BATCH_SECONDS = 0.02
_BACKLOG_BYTES = 32 * 2**20


@dataclass(eq=False)
class Delivery:
    message_id: str
    partition: int
    kind: str
    time_to_live: float
    message: PackedMessage
    turn: int = 0
    """How many messages its client was sent before."""
    rank: tuple[int, float, int] = (0, 0.0, 0)
    reply: "Future[PackedMessage]" = field(default_factory=Future)
    deadline_seconds: float = math.inf
    """Counted from when a worker starts on it: a real client would not have waited for one."""
    has_lost_a_worker: bool = False
    reply_bytes: int = 0
    computing_seconds: float = 0.0
    """Measured only for virtual time."""


class Scheduler:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._has_work, self._has_replies = threading.Condition(self._lock), threading.Condition(self._lock)
        self._runnable: list[tuple[tuple[int, float, int], Delivery]] = []
        # A client takes one message at a time. The first of its queue is runnable, or with a worker.
        self._queues: dict[int, deque[Delivery]] = {}
        self.turns: Counter[int] = Counter()
        self._seconds: dict[tuple[int, str], float] = {}
        self._latest_seconds: dict[str, float] = {}
        self._unclaimed: dict[str, Delivery] = {}
        self._unclaimed_bytes = 0
        # The ServerApp takes replies as they come, and is busy with some now.
        self._is_streaming = False
        self._serial = itertools.count()
        self._is_closed = False
        self.asked = self.answered = self.succeeded = 0
        self.after_submit: Callable[[], None] = lambda: None

    @property
    def has_work(self) -> bool:
        return bool(self._runnable)

    def expected_seconds(self, partition: int, kind: str) -> float:
        return self._seconds.get((partition, kind), math.inf)

    def submit(
        self, deliveries: Sequence[Delivery], is_run: Callable[[Delivery], bool] | None = None
    ) -> None:
        """Earlier calls go first. Within a call the slow clients do, so that none is left for the end.

        A delivery that `is_run` refuses only takes its turn.
        """
        with self._lock:
            self._stop_streaming()
            call = next(self._serial)
            for delivery in deliveries:
                delivery.rank = (
                    call,
                    -self.expected_seconds(delivery.partition, delivery.kind),
                    next(self._serial),
                )
                delivery.turn = self.turns[delivery.partition]
                self.turns[delivery.partition] += 1
                if is_run and not is_run(delivery):
                    continue
                self.asked += 1
                queue = self._queues.setdefault(delivery.partition, deque())
                queue.append(delivery)
                if len(queue) == 1:
                    self._offer(delivery)
        self.after_submit()

    def take(self, workers: int, most: int) -> list[Delivery]:
        """Waits for work; empty once closed. Quick clients go in batches, which shrink as the queue does."""
        with self._lock:
            self._has_work.wait_for(
                lambda: self._is_closed or (self._runnable and not self._is_ahead(workers))
            )
            batch: list[Delivery] = []
            size, seconds = min(len(self._runnable) // (2 * workers) + 1, most), 0.0
            while self._runnable and len(batch) < size and not self._is_closed:
                delivery = self._runnable[0][1]
                usual = self._latest_seconds.get(delivery.kind, math.inf)
                seconds += self._seconds.get((delivery.partition, delivery.kind), usual)
                if batch and seconds > _BATCH_SECONDS:
                    break
                batch.append(heapq.heappop(self._runnable)[1])
            return batch

    def give_back(self, deliveries: Iterable[Delivery]) -> None:
        with self._lock:
            for delivery in deliveries:
                self._offer(delivery)

    def finish(self, delivery: Delivery, reply: PackedMessage, seconds: float) -> None:
        with self._lock:
            self._seconds[delivery.partition, delivery.kind] = self._latest_seconds[delivery.kind] = seconds
            self.answered += 1
            self.succeeded += reply.error is None
            self._unclaimed[delivery.message_id] = delivery
            delivery.reply_bytes = reply.array_bytes()
            self._unclaimed_bytes += delivery.reply_bytes
            delivery.reply.set_result(reply)
            self._has_replies.notify_all()
            self._release(delivery)

    def wait_for_any(self, message_ids: Collection[str], seconds: float | None) -> list[str]:
        with self._lock:
            if message_ids and not self._ready(message_ids):
                self._stop_streaming()
                self._has_replies.wait_for(lambda: self._ready(message_ids), seconds)
            self._is_streaming = True
            return self._ready(message_ids)

    def claim(self, message_ids: Collection[str]) -> list[Delivery]:
        """The deliveries that have a reply, which are then forgotten."""
        with self._lock:
            claimed = [self._unclaimed.pop(each) for each in self._ready(message_ids)]
            if not claimed:
                self._stop_streaming()
            elif self._unclaimed_bytes > _BACKLOG_BYTES:
                self._has_work.notify_all()
            self._unclaimed_bytes -= sum(each.reply_bytes for each in claimed)
            return claimed

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._has_work.notify_all()

    def _is_ahead(self, workers: int) -> bool:
        """Workers that outrun a streaming strategy would pile up the models that it means not to hold."""
        return (
            self._is_streaming and self._unclaimed_bytes > _BACKLOG_BYTES and len(self._unclaimed) >= workers
        )

    def _stop_streaming(self) -> None:
        if self._is_streaming and self._unclaimed_bytes > _BACKLOG_BYTES:
            self._has_work.notify_all()
        self._is_streaming = False

    def _ready(self, message_ids: Collection[str]) -> list[str]:
        if len(message_ids) < len(self._unclaimed):
            return [each for each in message_ids if each in self._unclaimed]
        return [each for each in self._unclaimed if each in message_ids]

    def _offer(self, delivery: Delivery) -> None:
        heapq.heappush(self._runnable, (delivery.rank, delivery))
        self._has_work.notify()

    def _release(self, delivery: Delivery) -> None:
        # The model is no longer needed, and the reply may wait long to be claimed.
        delivery.message = PackedMessage(delivery.message.metadata, [])
        queue = self._queues[delivery.partition]
        queue.popleft()
        if queue:
            self._offer(queue[0])
        else:
            del self._queues[delivery.partition]
