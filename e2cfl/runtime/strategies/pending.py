"""Messages that await a reply, on a simulated or a deployed Grid."""

import ctypes
import time
from collections import OrderedDict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from flwr.app import ArrayRecord, Message
from flwr.serverapp import Grid

_POLL_SECONDS = 0.1
# A deployed Grid downloads every reply that it is asked for and has, so it is asked for few at a time.
_IDS_PER_PULL, _LARGE_MODEL_BYTES = 4, 16 * 2**20


@dataclass(frozen=True)
class Settled:
    sent: Message
    reply: Message | None
    """None if the client failed."""
    error: str = ""


class Pending:
    def __init__(self, grid: Grid, timeout: float | None) -> None:
        self._grid = grid
        self._timeout = float("inf") if timeout is None else timeout
        # Oldest first, so that the first has the nearest deadline.
        self._awaited: OrderedDict[str, tuple[float, Message]] = OrderedDict()
        self._settled: deque[Settled] = deque()
        self._unasked: list[str] = []
        self._ids_per_pull = _IDS_PER_PULL

    def __len__(self) -> int:
        return len(self._awaited) + len(self._settled)

    def send(self, messages: list[Message]) -> None:
        if not messages:
            return
        models = (each for each in messages[0].content.values() if isinstance(each, ArrayRecord))
        if sum(len(array.data) for model in models for array in model.values()) > _LARGE_MODEL_BYTES:
            self._ids_per_pull = 1
        deadline = time.monotonic() + self._timeout
        if getattr(self._grid, "times_each_message", False):
            deadline = float("inf")
            for message in messages:
                message.metadata.ttl = self._timeout
        # Flower gives None for a message that it refused, and nothing if it refused them all.
        ids = list(self._grid.push_messages(messages)) or [None] * len(messages)
        for message_id, message in zip(ids, messages, strict=True):
            if message_id:
                self._awaited[message_id] = deadline, message
            else:
                self._fail(message, "could not be sent its message")

    def next(self, wanted: int | None = None) -> Settled:
        """Wait for a reply or for a message's deadline. Something must be pending.

        No more than `wanted` replies are fetched, since each counts in the round that fetches it.
        """
        if self._ids_per_pull == 1:
            _return_free_memory()
        while not self._settled:
            deadline, _ = next(iter(self._awaited.values()))
            left = deadline - time.monotonic()
            # Looked for even when it is late: the server may have been the slow one.
            self._collect(min(max(left, 0.0), 60.0), wanted or len(self._awaited))
            if left <= 0 and not self._settled:
                self._expire()
        return self._settled.popleft()

    def _collect(self, seconds: float, wanted: int) -> None:
        if hasattr(self._grid, "wait_for_replies"):
            ready = self._grid.wait_for_replies(self._awaited.keys(), seconds)
            self._settle(self._grid.pull_messages(ready[:wanted]))
            return
        # A sweep goes on where it stopped, so that nobody is asked twice before all have been.
        is_whole = not self._unasked or not seconds
        if is_whole:
            self._unasked = list(reversed(self._awaited))
        while self._unasked and not self._settled:
            ids = [self._unasked.pop() for _ in range(min(self._ids_per_pull, wanted, len(self._unasked)))]
            self._settle(self._grid.pull_messages(ids))
        if is_whole and not self._settled:
            time.sleep(min(_POLL_SECONDS, seconds))

    def _settle(self, replies: Iterable[Any]) -> None:
        for reply in replies:
            _, sent = self._awaited.pop(reply.metadata.reply_to_message_id)
            failed = reply.has_error()
            self._settled.append(
                Settled(sent, None, str(reply.error.reason)) if failed else Settled(sent, reply)
            )

    def _expire(self) -> None:
        now = time.monotonic()
        while self._awaited and next(iter(self._awaited.values()))[0] <= now:
            message_id, (_, message) = self._awaited.popitem(last=False)
            self._fail(message, f"did not reply within {self._timeout:g} s")
            if hasattr(self._grid, "give_up_on"):
                self._grid.give_up_on(message_id, self._settled[-1].error)

    def _fail(self, message: Message, complaint: str) -> None:
        self._settled.append(Settled(message, None, f"node {message.metadata.dst_node_id} {complaint}"))


def _return_free_memory() -> None:
    """The gaps that earlier replies left in the heap would add up to about a model. Only glibc has this."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
