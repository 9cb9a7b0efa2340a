"""A Grid on which a federation looks like a simulation: the same node ids, in the same order.

Flower draws each node's id anew for every SuperLink. The app sees ids that follow the partition instead, so
a seed chooses the same clients, and a table by node id holds when the run is resumed. For checkpoints,
messages also carry the clients' states, in a record that `client_turn` handles and the app never sees.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ..common import flower_api as flwr
from ..protocol import FIRST_NODE
from ..recording.client_states import States
from .client_turn import OWN_RECORD, digest_of, own_record

_GREETING_SECONDS = 120


class PartitionGrid:
    def __init__(
        self, grid: Any, nodes: list[int], states: States, on_first_state: Callable[[int], None]
    ) -> None:
        """`nodes` has Flower's id of each partition. Nodes that have no keys to know them by are asked."""
        self._grid, self._states, self._on_first_state = grid, states, on_first_state
        self._nodes = dict(enumerate(nodes))
        self._partitions: dict[int, int | None] = {node: partition for partition, node in enumerate(nodes)}
        self._digests: dict[int, bytes] = {}
        self._lock, self._has_had_state = threading.Lock(), False
        self.turns: Counter[int] = Counter()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_grid"), name)

    def get_node_ids(self) -> list[int]:
        nodes = list(self._grid.get_node_ids())
        with self._lock:
            if unknown := [node for node in nodes if node not in self._partitions]:
                self._ask_partitions(unknown)
        return sorted({FIRST_NODE + each for each in map(self._partitions.get, nodes) if each is not None})

    def push_messages(self, messages: Iterable[Any]) -> Any:
        with self._addressed(messages := list(messages)):
            return list(self._grid.push_messages(messages))

    def pull_messages(self, message_ids: Iterable[str]) -> list[Any]:
        return [self._received(reply) for reply in self._grid.pull_messages(message_ids)]

    def send_and_receive(self, messages: Iterable[Any], *, timeout: float | None = None) -> list[Any]:
        """Return the replies in the order of the messages, so that no sum depends on the hosts' speed."""
        if not (messages := list(messages)):
            return []
        with self._addressed(messages):
            replies = [
                self._received(each) for each in self._grid.send_and_receive(messages, timeout=timeout)
            ]
        ranks = {message.metadata.dst_node_id: rank for rank, message in enumerate(messages)}
        return sorted(replies, key=lambda reply: ranks.get(reply.metadata.src_node_id, len(ranks)))

    def _ask_partitions(self, nodes: list[int]) -> None:
        content = {OWN_RECORD: own_record(asks_partition=True)}
        messages = [flwr.Message(flwr.RecordDict(content), node, "query") for node in nodes]
        self._partitions |= dict.fromkeys(nodes)
        for reply in self._grid.send_and_receive(messages, timeout=_GREETING_SECONDS):
            if not reply.has_error():
                node, partition = reply.metadata.src_node_id, reply.content[OWN_RECORD]["partition"]
                self._partitions[node], self._nodes[partition] = partition, node

    @contextmanager
    def _addressed(self, messages: list[Any]) -> Iterator[None]:
        """Change the messages while Flower has them. They are the app's, which may look at them later."""
        before = [(message.metadata.dst_node_id, message.content) for message in messages]
        if any(node - FIRST_NODE not in self._nodes for node, _ in before):
            self.get_node_ids()
        try:
            for message, (node, content) in zip(messages, before, strict=True):
                if (partition := node - FIRST_NODE) not in self._nodes:
                    raise ValueError(f"There is no node {node}: take node ids from grid.get_node_ids()")
                message.metadata.dst_node_id = self._nodes[partition]
                if self._states.are_saved:
                    message.content = flwr.RecordDict({**content, OWN_RECORD: self._record_for(partition)})
                self.turns[partition] += 1
            yield
        finally:
            for message, (node, content) in zip(messages, before, strict=True):
                message.metadata.dst_node_id, message.content = node, content

    def _record_for(self, partition: int) -> Any:
        if partition in self._states.restored:
            state = self._states.get(partition)
            self._digests[partition] = digest_of(state)
            return own_record(turn=self.turns[partition], digest=self._digests[partition], restored=state)
        return own_record(turn=self.turns[partition], digest=self._digests.get(partition, b""))

    def _received(self, reply: Any) -> Any:
        if (partition := self._partitions.get(reply.metadata.src_node_id)) is None:
            # An error of the SuperLink's own.
            return reply
        if not reply.has_error() and OWN_RECORD in reply.content:
            self._states.restored.discard(partition)
            if (state := reply.content.pop(OWN_RECORD).get("state")) is not None:
                self._states.put(partition, state)
                self._digests[partition] = digest_of(state)
                if not self._has_had_state:
                    self._has_had_state = True
                    self._on_first_state(len(state))
        return flwr.relabelled(reply, src_node_id=FIRST_NODE + partition)
