"""A Grid that lists nodes and replies in a simulation's order, so that a seed chooses the same clients."""

from collections import Counter
from collections.abc import Iterable
from typing import Any


class OrderedGrid:
    def __init__(self, grid: Any, nodes: list[int], sorts_replies: bool = True) -> None:
        """`nodes` has the id of each partition. It is empty if the nodes have no keys to know them by."""
        self._grid, self._partitions = grid, {node: partition for partition, node in enumerate(nodes)}
        self._sorts_replies = sorts_replies
        self.turns: Counter[int] = Counter()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_grid"), name)

    def get_node_ids(self) -> list[int]:
        return sorted(self._grid.get_node_ids(), key=lambda node: (self._partitions.get(node, 0), node))

    def push_messages(self, messages: Iterable[Any]) -> Any:
        return self._grid.push_messages(self._counted(messages))

    def send_and_receive(self, messages: Iterable[Any], *arguments: Any, **keywords: Any) -> list[Any]:
        if not (messages := self._counted(messages)):
            return []
        ranks = {message.metadata.dst_node_id: rank for rank, message in enumerate(messages)}
        replies = self._grid.send_and_receive(messages, *arguments, **keywords)
        if not self._sorts_replies:
            return list(replies)
        return sorted(replies, key=lambda reply: ranks.get(reply.metadata.src_node_id, len(ranks)))

    def _counted(self, messages: Iterable[Any]) -> list[Any]:
        messages = list(messages)
        nodes = (message.metadata.dst_node_id for message in messages)
        self.turns.update(self._partitions[node] for node in nodes if node in self._partitions)
        return messages
