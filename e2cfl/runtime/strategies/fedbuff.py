"""Buffered asynchronous aggregation (Nguyen et al., 2022)."""

import math
import random
import time
from collections.abc import Callable, Iterable
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord, RecordDict
from flwr.serverapp import Grid

from .base import IncrementalFedAvg, log
from .pending import Pending
from .sums import Sum

# A client that is queued behind each worker keeps it busy while the server folds and tests.
_CLIENTS_PER_WORKER = 2


def inverse_square_root(staleness: int) -> float:
    return 1 / math.sqrt(1 + staleness)


class FedBuff(IncrementalFedAvg):
    """Clients train without waiting for each other. A round ends when `buffer_size` updates have come.

    An update is a client's model less the one that it was sent, and its staleness is the number of rounds
    that have ended since. The model moves by `server_learning_rate` times the updates' mean, in which each
    is weighted by its examples and shrunk by `staleness_weight`.
    """

    is_asynchronous = True
    """Has e2cfl count a client in the round that gets its reply."""

    def __init__(
        self,
        buffer_size: int = 10,
        *,
        concurrency: int | None = None,
        server_learning_rate: float = 1.0,
        staleness_weight: Callable[[int], float] = inverse_square_root,
        fraction_evaluate: float = 0.0,
        **options: Any,
    ) -> None:
        for name, count in {"buffer_size": buffer_size, "concurrency": concurrency}.items():
            if (count is not None or name == "buffer_size") and not (isinstance(count, int) and count >= 1):
                raise ValueError(f"FedBuff's {name} is {count!r}; it must be a whole number from 1 up")
        if not 0 < server_learning_rate < math.inf:
            raise ValueError(f"FedBuff's server_learning_rate is {server_learning_rate}; it must be above 0")
        if unused := sorted({"fraction_train", "min_train_nodes"} & set(options)):
            raise ValueError(f"FedBuff has no {unused[0]}: `concurrency` says how many clients train at once")
        defaults = {"min_available_nodes": 1, "min_evaluate_nodes": 1}
        super().__init__(fraction_evaluate=fraction_evaluate, **defaults | options)
        self.buffer_size, self.concurrency = buffer_size, concurrency
        self.server_learning_rate, self.staleness_weight = server_learning_rate, staleness_weight

    def state_dict(self) -> dict[str, Any]:
        """Keep nothing for a checkpoint: the work in flight cannot be saved, and the checkpoint says so."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore nothing."""

    def summary(self) -> None:
        log.info("\t├──> Updates in a round: %s", self.buffer_size)
        log.info("\t└──> Server's learning rate: %s", self.server_learning_rate)

    def start(
        self,
        grid: Grid,
        initial_arrays: ArrayRecord,
        num_rounds: int = 3,
        timeout: float = 3600,
        *arguments: Any,
        **keywords: Any,
    ) -> Any:
        self._clients = _Clients(grid, timeout, self.concurrency)
        try:
            self._clients.wait_for(self.min_available_nodes)
            return super().start(grid, initial_arrays, num_rounds, timeout, *arguments, **keywords)
        finally:
            del self._clients

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Return no message, since Flower's loop would wait for every reply."""
        if not hasattr(self, "_clients"):
            raise RuntimeError(
                "FedBuff must be run by its own `start`, since it takes each reply as it comes. So a wrapper "
                "such as Flower's for differential privacy would never see a reply to clip. "
                "Wrap FedAvg, or add the noise on the clients with LocalDpMod."
            )
        # A copy: messages of earlier rounds may still be queued.
        own = ConfigRecord({**config, "server-round": server_round})
        self._clients.begin_round(RecordDict({self.arrayrecord_key: arrays, self.configrecord_key: own}))
        return []

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        clients, total = self._clients, Sum(self.weighted_by_key)
        ages: list[int] = []
        errors: list[str] = []
        while len(ages) < self.buffer_size and clients.top_up():
            outcome = clients.pending.next(self.buffer_size - len(ages))
            # One that failed sits the round out, or a client that fails at once would be asked for ever.
            clients.release(outcome.sent.metadata.dst_node_id, again=outcome.reply is not None)
            if outcome.reply is None:
                errors.append(outcome.error)
                continue
            sent = outcome.sent.content
            ages.append(server_round - sent[self.configrecord_key]["server-round"])
            total.add(outcome.reply, sent[self.arrayrecord_key], self.staleness_weight(ages[-1]))
        self.count_replies(len(ages), errors)
        if not total.weight:
            return None, None
        metrics = self._metrics(total)
        metrics["staleness"] = sum(ages) / len(ages)
        return total.added_to(clients.content[self.arrayrecord_key], self.server_learning_rate), metrics


class _Clients:
    """Keeps so many clients training, drawn at random from those that are not."""

    def __init__(self, grid: Grid, timeout: float, concurrency: int | None) -> None:
        self._grid, self._timeout, self._concurrency = grid, timeout, concurrency
        self._busy: set[int] = set()
        self._idle: list[int] = []
        self.pending = Pending(grid, timeout)
        self.content = RecordDict()

    def wait_for(self, nodes: int) -> None:
        deadline = time.monotonic() + (self._timeout or math.inf)
        while (found := len(list(self._grid.get_node_ids()))) < nodes:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{found} nodes came in {self._timeout} s; min_available_nodes is {nodes}")
            # In Flower's words, by which a deployment knows that its strategy lacks nodes.
            log.info("Waiting for nodes to connect: %d connected (minimum required: %d).", found, nodes)
            time.sleep(1)

    def begin_round(self, content: RecordDict) -> None:
        self.content = content
        self._idle = [node for node in self._grid.get_node_ids() if node not in self._busy]

    def top_up(self) -> bool:
        """Send the model to idle clients. Tell whether any client now trains."""
        workers = getattr(self._grid, "concurrency", math.inf)
        wanted = self._concurrency or _CLIENTS_PER_WORKER * workers
        messages = []
        while self._idle and len(self._busy) < wanted:
            node = self._idle.pop(random.randrange(len(self._idle)))
            self._busy.add(node)
            messages.append(Message(self.content, dst_node_id=node, message_type=MessageType.TRAIN))
        self.pending.send(messages)
        return bool(self.pending)

    def release(self, node: int, again: bool) -> None:
        self._busy.remove(node)
        if again:
            self._idle.append(node)
