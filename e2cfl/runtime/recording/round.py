"""One round as it is recorded, and its line of metrics.jsonl."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..protocol import FIRST_NODE
from .values import KINDS, WEIGHTS, kind_of, plain, round_label, spreads_of, weighted_means

_MOST_ERRORS = 3


class ClientError(str):
    """Why a reply is missing."""

    client: int | None
    round: int


@dataclass
class Stage:
    """A round's training, evaluation or query."""

    answered: dict[int, bool] = field(default_factory=dict)
    """For each client that was asked, whether its latest message was answered."""
    reports: dict[int, dict[str, Any]] = field(default_factory=dict)
    aggregates: dict[int, dict[str, Any]] = field(default_factory=dict)
    """By the strategy that gave them."""
    errors: list[str] = field(default_factory=list)
    """Why each missing reply is missing. The first `failed` of them are real errors."""
    failed: int = 0
    bytes_down: int = 0
    bytes_up: int = 0

    def by_metric(self) -> tuple[dict[int, Any], dict[str, dict[int, float]]]:
        """Return each client's number of examples, and its other numbers by their names."""
        examples: dict[int, Any] = {}
        metrics: dict[str, dict[int, float]] = defaultdict(dict)
        for node in sorted(self.reports):
            for name, value in self.reports[node].items():
                if name in WEIGHTS:
                    examples[node - FIRST_NODE] = value
                elif isinstance(value, int | float):
                    metrics[name][node - FIRST_NODE] = value
        return examples, metrics

    def summary(self) -> dict[str, Any]:
        # Where several strategies each saw some clients, no aggregate is that of them all.
        own = next(iter(self.aggregates.values())) if len(self.aggregates) == 1 else {}
        means = {} if own.keys() - {"loss"} else weighted_means(self.reports.values())
        counts = {"asked": len(self.answered), "answered": sum(self.answered.values())}
        counts |= {"failed": self.failed, "bytes_down": self.bytes_down, "bytes_up": self.bytes_up}
        marked = sorted(means.keys() - own.keys())
        summary = counts | {"metrics": plain(means | own)} | ({"mean_of_clients": marked} if marked else {})
        spreads = spreads_of(*self.by_metric())
        return summary | ({"clients": plain(spreads)} if spreads else {})


class Round:
    def __init__(self, number: int, follows_strategy: bool, virtual_time: Callable[[], float] | None) -> None:
        self.number, self.follows_strategy = number, follows_strategy
        self.stages = {kind: Stage() for kind in KINDS}
        self.server_metrics: dict[str, Any] = {}
        self.has_waited = self.is_complete = False
        self._started, self._began = time.time(), time.monotonic()
        self._virtual_time, self._virtual_started = virtual_time, virtual_time() if virtual_time else 0.0
        self._seconds = self._virtual_seconds = 0.0
        self._label = ""
        self._sent: dict[str, tuple[str, set[int]]] = {}
        self._last_batch: set[int] = set()

    def extend_to_now(self) -> None:
        if not self.is_complete:
            self._seconds = time.monotonic() - self._began
            if self._virtual_time:
                self._virtual_seconds = self._virtual_time() - self._virtual_started

    def is_followed_by(self, messages: Sequence[Any]) -> bool:
        """Tell whether these messages begin the next round, in a loop that the app wrote itself."""
        if not self._sent:
            return bool(self.server_metrics)
        first, nodes = messages[0], {message.metadata.dst_node_id for message in messages}
        label, (earlier_label, earlier_nodes) = (
            round_label(first),
            self._sent.get(first.metadata.message_type, ("", set())),
        )
        if label and earlier_label:
            return label != earlier_label
        if label == self._label != "" or (label.isdecimal() and self._label.isdecimal()):
            return label != self._label
        if not earlier_nodes:
            return kind_of(first) == "train" and bool(self.stages["evaluate"].answered)
        answered = self.stages[kind_of(first)].answered
        is_retry = nodes <= self._last_batch and any(answered.values()) and not any(map(answered.get, nodes))
        return self.has_waited and not is_retry and (len(nodes) > 1 or nodes <= earlier_nodes)

    def note_batch(self, messages: Sequence[Any]) -> None:
        self._label = round_label(messages[0])
        self._last_batch = {message.metadata.dst_node_id for message in messages}
        self._sent.setdefault(messages[0].metadata.message_type, (self._label, set()))[1].update(
            self._last_batch
        )

    def line(self) -> dict[str, Any]:
        stages = {
            kind: stage.summary() for kind, stage in self.stages.items() if kind != "query" or stage.answered
        }
        virtual = {"virtual_started": self._virtual_started, "virtual_seconds": self._virtual_seconds}
        return {
            "round": self.number,
            "started": self._started,
            "seconds": round(self._seconds, 4),
            **{key: round(value, 6) for key, value in virtual.items() if self._virtual_time},
            **stages,
            "server_metrics": self.server_metrics,
            "bytes_down": sum(stage.bytes_down for stage in self.stages.values()),
            "bytes_up": sum(stage.bytes_up for stage in self.stages.values()),
            "errors": [str(error) for stage in self.stages.values() for error in stage.errors][:_MOST_ERRORS],
        }
