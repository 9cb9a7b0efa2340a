"""FedAvg in the memory of one model."""

from collections.abc import Iterable, Iterator
from typing import Any

from flwr.app import ArrayRecord, Message, MessageType, MetricRecord
from flwr.serverapp import Grid

from ..common.partial_sum import SummedReply
from ..recording.grid import RecordingGrid
from .base import IncrementalFedAvg
from .pending import Pending
from .sums import Sum


class StreamingFedAvg(IncrementalFedAvg):
    """Flower's FedAvg, with its options. It adds each reply to a sum as it comes, while others still train.

    `aggregate_train` is given an iterator of the replies that have content, which can be read once.
    """

    def start(self, grid: Grid, *arguments: Any, **keywords: Any) -> Any:
        return super().start(_StreamingGrid(grid, self), *arguments, **keywords)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        total = Sum(self.weighted_by_key)
        if isinstance(replies, _Replies) and replies.can_be_summed:
            replies.add_to(total, self.weighted_by_key)
        else:
            for reply in replies:
                if reply.has_content():
                    total.add(reply)
                # Else it would stay in memory beside the next.
                del reply
        return (total.mean(), self._metrics(total)) if total.weight else (None, None)


class _StreamingGrid:
    """The Grid that Flower's loop of rounds sees: it does not wait for all who train."""

    def __init__(self, grid: Grid, strategy: IncrementalFedAvg) -> None:
        self._grid, self._strategy = grid, strategy

    def __getattr__(self, name: str) -> Any:
        return getattr(self._grid, name)

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> Any:
        messages = list(messages)
        if not messages or messages[0].metadata.message_type.partition(".")[0] != MessageType.TRAIN:
            return self._grid.send_and_receive(messages, timeout=timeout)
        return _Replies(self._grid, self._strategy, messages, timeout)


class _Replies(Iterator[Message]):
    """Sends the messages when it is first read. Only then is it known whether anyone looks at each model."""

    def __init__(
        self, grid: Grid, strategy: IncrementalFedAvg, messages: list[Message], timeout: float | None
    ) -> None:
        self._grid, self._strategy, self._messages, self._timeout = grid, strategy, messages, timeout
        self._whole: Iterator[Message] | None = None

    @property
    def can_be_summed(self) -> bool:
        # An app's own wrapper of the Grid may want to see the models too.
        is_ours = isinstance(self._grid, RecordingGrid) and getattr(self._grid, "sums_on_workers", False)
        return is_ours and self._whole is None

    def __next__(self) -> Message:
        self._whole = self._whole or self._one_by_one()
        return next(self._whole)

    def add_to(self, total: Sum, weighted_by_key: str) -> None:
        self._whole = iter(())
        errors: list[str] = []
        for replies in self._grid.send_and_sum(self._messages, weighted_by_key, self._timeout):
            while replies:
                _add(replies.pop(0), total, errors)
        self._strategy.count_replies(len(self._messages) - len(errors), errors)

    def _one_by_one(self) -> Iterator[Message]:
        pending = Pending(self._grid, self._timeout)
        pending.send(self._messages)
        self._messages = []
        answered, errors = 0, []
        while pending:
            outcome = pending.next()
            if outcome.reply is None:
                errors.append(outcome.error)
            else:
                answered += 1
                yield outcome.reply
            del outcome
        self._strategy.count_replies(answered, errors)


def _add(summed: SummedReply, total: Sum, errors: list[str]) -> None:
    reply, partial_sum = summed
    if reply.has_error():
        errors.append(str(reply.error.reason))
    elif partial_sum:
        total.add_summed(reply, partial_sum)
    else:
        total.add(reply)
