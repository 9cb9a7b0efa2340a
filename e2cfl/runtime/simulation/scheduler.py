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
from ..common.partial_sum import PartialSum
from .groups.gain import SMALLEST_GROUP

_BATCH_SECONDS = 0.02
# A batch that is summed has one answer, whose cost its clients share.
_SUMMED_BATCH_SECONDS = 0.06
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
    summed_by: str | None = None
    """The metric that weights its model, if a worker may add that to others."""
    partial_sum: PartialSum | None = None
    """The sum that holds its model, which the reply then lacks."""
    is_apart: bool = False
    """It joins no group and no sum, since it may be what spoiled one."""


class Scheduler:
    def __init__(self, client_timeout: float) -> None:
        self._client_timeout = client_timeout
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
        self.kept_apart: set[int] = set()
        """Clients that have crashed, hung or filled the memory, and would spoil a group or a sum again."""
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
                delivery.is_apart = delivery.partition in self.kept_apart
                if is_run and not is_run(delivery):
                    continue
                self.asked += 1
                queue = self._queues.setdefault(delivery.partition, deque())
                queue.append(delivery)
                if len(queue) == 1:
                    self._offer(delivery)
        self.after_submit()

    def take(
        self, workers: int, most: int, group_size: Callable[[Delivery], int] = lambda _delivery: 1
    ) -> tuple[list[Delivery], bool]:
        """Wait for work, and return it and whether it is a group. There is none once it is closed."""
        with self._lock:
            self._has_work.wait_for(
                lambda: self._is_closed or (self._runnable and not self._is_ahead(workers))
            )
            if self._is_closed:
                return [], False
            first = self._runnable[0][1]
            # A group or a sum has only as long as one of its clients.
            longest = min(first.deadline_seconds, self._client_timeout) / 2
            if not first.is_apart and (size := group_size(first)) >= SMALLEST_GROUP:
                # One group for each worker, as the larger it is the less each client costs.
                share = sum(self._likely_seconds(queue[0]) for queue in self._queues.values()) / workers
                group = self._pop(size, min(share, longest), may_exceed=True)
                return group, len(group) >= SMALLEST_GROUP
            # Quick clients go in batches, which shrink as the queue does.
            size = min(len(self._runnable) // (2 * workers) + 1, most)
            seconds = _BATCH_SECONDS if first.summed_by is None else _SUMMED_BATCH_SECONDS
            return self._pop(size, min(seconds, longest), may_exceed=False), False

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

    def _pop(self, size: int, seconds: float, may_exceed: bool) -> list[Delivery]:
        """Take the next deliveries that are alike and fit in the time. The last one `may_exceed` it."""
        batch = [heapq.heappop(self._runnable)[1]]
        seconds -= self._likely_seconds(batch[0])
        while self._runnable and len(batch) < size and seconds > 0:
            delivery = self._runnable[0][1]
            seconds -= self._likely_seconds(delivery)
            if not _are_alike(batch[0], delivery) or (seconds < 0 and not may_exceed):
                break
            batch.append(heapq.heappop(self._runnable)[1])
        return batch

    def _likely_seconds(self, delivery: Delivery) -> float:
        usual = self._latest_seconds.get(delivery.kind, math.inf)
        return self._seconds.get((delivery.partition, delivery.kind), usual)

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


def _are_alike(one: Delivery, other: Delivery) -> bool:
    # A sum belongs to one call of `submit`.
    is_same_sum = one.summed_by == other.summed_by and (one.summed_by is None or one.rank[0] == other.rank[0])
    return is_same_sum and one.kind == other.kind and one.is_apart == other.is_apart
