"""The Grid that a ServerApp gets."""

import itertools
import math
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from concurrent import futures
from types import SimpleNamespace
from typing import Any, get_type_hints

from ..common import flower_api as flwr
from ..common import message_codec
from ..common.message_codec import PackedMessage
from ..common.partial_sum import SummedReply
from ..protocol import FIRST_NODE, RUN_ID, SERVER_NODE
from .pool import Pool
from .scheduler import Delivery

_LONGEST_POLL_GAP_SECONDS = 6


class SimulatedGrid(flwr.Grid):
    times_each_message = True
    """A message's time to live runs only once a worker has it, and the Grid itself ends the wait."""
    sums_on_workers = True

    def __init__(self, pool: Pool) -> None:
        self._pool, self._scheduler, self._run = pool, pool.scheduler, _empty_run()
        self._nodes = range(FIRST_NODE, FIRST_NODE + pool.order.options.clients)
        self._serial = itertools.count(1)
        self._polls: tuple[float, float] | None = None
        self.has_told_concurrency = False

    @property
    def polling_seconds(self) -> float:
        """How long the ServerApp has asked for the nodes again and again, and sent nothing."""
        return self._polls[1] - self._polls[0] if self._polls else 0.0

    @property
    def concurrency(self) -> int:
        """The number of workers, which can change in a run."""
        self.has_told_concurrency = True
        return self._pool.concurrency

    @property
    def run(self) -> Any:
        return self._run

    def set_run(self, run: Any) -> None:
        """Ignore it, as a simulation is one run."""

    def get_node_ids(self) -> list[int]:
        if threading.current_thread() is threading.main_thread():
            now = time.monotonic()
            first, last = self._polls or (now, now)
            is_idle = (
                now - last < _LONGEST_POLL_GAP_SECONDS and self._scheduler.asked == self._scheduler.answered
            )
            self._polls = first if is_idle else now, now
        return list(self._nodes)

    def create_message(
        self, content: Any, message_type: str, dst_node_id: int, group_id: str, ttl: float | None = None
    ) -> Any:
        fields = {
            "message_type": message_type,
            "group_id": group_id,
            "ttl": ttl or flwr.public("DEFAULT_TTL"),
        }
        return message_codec.new_message(
            content, run_id=RUN_ID, src_node_id=SERVER_NODE, dst_node_id=dst_node_id, **fields
        )

    def push_messages(self, messages: Iterable[Any]) -> list[str]:
        return [delivery.message_id for delivery in self._submit(messages)]

    def wait_for_replies(self, message_ids: Iterable[str], timeout: float | None = None) -> list[str]:
        """Return those that have a reply to pull, as soon as one has, or after `timeout` seconds."""
        seconds = timeout and min(timeout, threading.TIMEOUT_MAX)
        return self._scheduler.wait_for_any(searchable(message_ids), seconds)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Any]:
        return [each.reply.result().unpack() for each in self._scheduler.claim(searchable(message_ids))]

    def send_and_receive(self, messages: Iterable[Any], *, timeout: float | None = None) -> list[Any]:
        """Return the replies in the order of the messages, so that no sum depends on the workers' speed."""
        deliveries = self._submit(messages, timeout)
        # Each ends within --client-timeout of its start.
        futures.wait([delivery.reply for delivery in deliveries])
        self._scheduler.claim({delivery.message_id for delivery in deliveries})
        return [delivery.reply.result().unpack() for delivery in deliveries]

    def send_and_sum(
        self, messages: Iterable[Any], weighted_by_key: str, timeout: float | None
    ) -> Iterator[list[SummedReply]]:
        """Yield the replies as they come. The workers add up the models of those that they run in a row."""
        awaited = {each.message_id for each in self._submit(messages, timeout, weighted_by_key)}
        while awaited:
            # Each ends within --client-timeout of its start.
            self._scheduler.wait_for_any(awaited, None)
            yield [self._summed(each, awaited) for each in self._scheduler.claim(awaited)]

    def close(self) -> None:
        """Finish what it writes. Any thread may call."""

    def _summed(self, delivery: Delivery, awaited: set[str]) -> SummedReply:
        awaited.remove(delivery.message_id)
        return SummedReply(delivery.reply.result().unpack(), delivery.partial_sum)

    def _submit(
        self, messages: Iterable[Any], timeout: float | None = None, summed_by: str | None = None
    ) -> list[Delivery]:
        deliveries = self._deliveries(messages)
        for delivery in deliveries:
            # A legacy server gives its `round_timeout` as the messages' time to live.
            delivery.deadline_seconds = min(delivery.time_to_live, math.inf if timeout is None else timeout)
            delivery.summed_by = summed_by
        self._scheduler.submit(deliveries)
        return deliveries

    def _deliveries(self, messages: Iterable[Any]) -> list[Delivery]:
        deliveries, self._polls = [], None
        packed: dict[int, message_codec.Records] = {}
        # The list keeps each content alive, and so its id unique.
        held = list(messages)
        for message in held:
            metadata, content = message.metadata, message.content
            node = int(metadata.dst_node_id)
            if node not in self._nodes:
                raise ValueError(f"There is no node {node}: take node ids from grid.get_node_ids()")
            if id(content) not in packed:
                packed[id(content)] = message_codec.pack(content)
            message_id = str(next(self._serial))
            fields = message_codec.metadata_of(
                message, message_id=message_id, run_id=RUN_ID, src_node_id=SERVER_NODE
            )
            ttl = min(metadata.ttl, threading.TIMEOUT_MAX)
            deliveries.append(
                Delivery(
                    message_id,
                    node - FIRST_NODE,
                    metadata.message_type,
                    ttl,
                    PackedMessage(fields, packed[id(content)]),
                )
            )
        return deliveries


# A later release may declare more methods, which an app of today does not call.
SimulatedGrid.__abstractmethods__ = frozenset()


def _empty_run() -> Any:
    """Return what `Grid.run` gives. Flower exports its type only through that property's annotation."""
    try:
        return get_type_hints(flwr.Grid.run.fget)["return"].create_empty(RUN_ID)
    except (AttributeError, KeyError, NameError, TypeError):
        return SimpleNamespace(run_id=RUN_ID, fab_id="", fab_version="", fab_hash="", override_config={})


def searchable(message_ids: Iterable[str]) -> Collection[str]:
    return message_ids if isinstance(message_ids, Set | Mapping) else dict.fromkeys(message_ids)
