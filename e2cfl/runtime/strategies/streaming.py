"""FedAvg in the memory of one model."""

from collections.abc import Iterable, Iterator
from typing import Any

from flwr.app import ArrayRecord, Message, MessageType, MetricRecord
from flwr.serverapp import Grid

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
        pending = Pending(self._grid, timeout)
        pending.send(messages)
        return self._replies(pending)

    def _replies(self, pending: Pending) -> Iterator[Message]:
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
