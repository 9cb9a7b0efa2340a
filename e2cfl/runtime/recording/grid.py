"""A Grid that passes every call on to the real one, and records it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from ..common import flower_api
from .recorder import Recorder
from .values import kind_of


class RecordingGrid:
    """It is no subclass, so that methods which a later Flower adds reach the real Grid too."""

    def __init__(self, grid: Any, recorder: Recorder) -> None:
        self._grid, self._recorder = grid, recorder
        self._pending: dict[str, tuple[str, int]] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_grid"), name)

    def send_and_receive(self, messages: Iterable[Any], *arguments: Any, **keywords: Any) -> list[Any]:
        messages = list(messages)
        self._recorder.sent(messages, is_awaited=True)
        replies = list(self._grid.send_and_receive(messages, *arguments, **keywords))
        good = [reply for reply in replies if not reply.has_error()]
        if messages:
            self._recorder.received(good)
        if len(good) < len(messages):
            # An error may come from the SuperLink, so its sender does not name the client.
            missing = Counter((kind_of(each), each.metadata.dst_node_id) for each in messages)
            missing -= Counter((kind_of(each), each.metadata.src_node_id) for each in good)
            errors = (reply.error for reply in replies if reply.has_error())
            for kind, node in missing.elements():
                self._failed(kind, node, next(errors, None))
        return replies

    def push_messages(self, messages: Iterable[Any]) -> list[str]:
        messages = list(messages)
        self._recorder.sent(messages, is_awaited=False)
        ids = list(self._grid.push_messages(messages))
        # Flower gives None for a message that it refused, and nothing if it refused them all.
        for message_id, message in zip(ids or [None] * len(messages), messages, strict=False):
            if message_id:
                self._pending[message_id] = kind_of(message), message.metadata.dst_node_id
            else:
                self._recorder.failed(
                    kind_of(message), message.metadata.dst_node_id, "its message was refused"
                )
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Any]:
        replies = list(self._grid.pull_messages(message_ids))
        self._recorder.received(reply for reply in replies if not reply.has_error())
        for reply in replies:
            asked = self._pending.pop(getattr(reply.metadata, flower_api.REPLY_TO), None)
            if asked and reply.has_error():
                self._failed(*asked, reply.error)
        return replies

    def send_and_sum(
        self, messages: list[Any], weighted_by_key: str, timeout: float | None
    ) -> Iterator[list[Any]]:
        """Record what a Grid with `sums_on_workers` yields as if each reply had come whole."""
        self._recorder.sent(messages, is_awaited=True)
        for replies in self._grid.send_and_sum(messages, weighted_by_key, timeout):
            self._note_summed(replies)
            yield replies
            # Else the models would stay in memory beside the next.
            del replies

    def give_up_on(self, message_id: str, reason: str) -> None:
        """Count a pushed message as failed. e2cfl's strategies call it at a client's deadline."""
        if asked := self._pending.pop(message_id, None):
            self._recorder.failed(*asked, reason, is_error=False)
        if hasattr(self._grid, "give_up_on"):
            self._grid.give_up_on(message_id)

    def _note_summed(self, replies: list[Any]) -> None:
        self._recorder.received(reply for reply, _ in replies if not reply.has_error())
        summed_bytes = 0
        for reply, partial_sum in replies:
            if reply.has_error():
                self._failed(kind_of(reply), reply.metadata.src_node_id, reply.error)
            elif partial_sum:
                summed_bytes += partial_sum.reply_bytes
        self._recorder.received_as_sums(summed_bytes)

    def _failed(self, kind: str, node: int, error: Any) -> None:
        if error is None:
            self._recorder.failed(kind, node, "no reply came within the ServerApp's timeout", is_error=False)
        else:
            is_missed = error.code in (flower_api.EXPIRED, flower_api.UNANSWERED)
            self._recorder.failed(kind, node, str(error.reason), is_error=not is_missed)


flower_api.Grid.register(RecordingGrid)
