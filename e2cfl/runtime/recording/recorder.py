"""Turns what a ServerApp sends, receives and aggregates into rounds. Any thread may call it."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..common.errors import RunError
from ..common.formats.client_metrics import append_clients
from ..protocol import FIRST_NODE, Event, Failed, Noted, Planned, Quorum, Resumed, RoundAbandoned, RoundEnded
from .failures import Failures
from .round import ClientError, Round
from .values import KINDS, kind_of, measure, plain

NOTHING_RECORDED = "the ServerApp sent no train, evaluate or query message, so no round was recorded"


Emit = Callable[[Event], None]


class Recorder:
    def __init__(
        self,
        emit: Emit,
        quorum: Quorum,
        nodes: Callable[[], Iterable[int]],
        virtual_time: Callable[[], float] | None = None,
        client_metrics: Path | None = None,
    ) -> None:
        self._virtual_time, self._client_metrics = virtual_time, client_metrics
        self._emit, self.failures = emit, Failures(quorum, nodes)
        self._lock = threading.RLock()
        self._round: Round | None = None
        self._lines: list[dict[str, Any]] = []
        self._restored: dict[str, Any] | None = None
        """A checkpoint's last line, which stays open for the app's own figures."""
        self._has_resumed = False
        self.is_muted = False
        """A resumed strategy is going through rounds that are recorded already."""
        self._is_asynchronous = False
        self.number = 0

    def configured(self, strategy: Any, kind: str, number: int) -> None:
        """Note that a strategy is about to choose its clients."""
        with self._lock:
            current = self._round
            self._is_asynchronous = getattr(strategy, "is_asynchronous", False)
            if current and current.follows_strategy and not current.is_complete and current.number == number:
                if id(strategy) not in current.stages[kind].aggregates:
                    return
            elif current and not current.follows_strategy and not self._lines and number > 0:
                current.number = 0
            self._begin(number, follows_strategy=True)

    def aggregated(self, strategy: Any, kind: str, metrics: Mapping[str, Any] | None) -> None:
        with self._lock:
            if current := self._round:
                current.stages[kind].aggregates[id(strategy)] = dict(metrics or {})
                current.extend_to_now()
                if current.follows_strategy:
                    self._judge(current, [kind])

    def planned(self, rounds: int) -> None:
        if self._virtual_time:
            self._emit(Planned(rounds))

    def strategy_ended(self) -> None:
        """Stop the round's clock. It stays open for the app's own figures."""
        with self._lock:
            if self._round and self._round.follows_strategy:
                self._round.extend_to_now()
                self._round.is_complete = True

    def evaluated_on_server(self, number: int, metrics: Mapping[str, Any] | None) -> None:
        """Note a strategy's own evaluation. That of the initial model belongs to no round."""
        with self._lock:
            if self._round and number:
                self._round.server_metrics.update(plain(dict(metrics or {})))
                self._round.extend_to_now()

    def logged(self, metrics: Mapping[str, Any]) -> None:
        with self._lock:
            current = self._round
            if self.is_muted:
                return
            if self._restored:
                self._restored["server_metrics"].update(plain(metrics))
                return
            # With no message to go by, a figure that comes again begins the next round.
            if not current or (
                not current.has_waited and not current.server_metrics.keys().isdisjoint(metrics)
            ):
                current = self._begin(self.number + 1, follows_strategy=False)
            current.server_metrics.update(plain(metrics))
            current.extend_to_now()

    def sent(self, messages: Sequence[Any], is_awaited: bool) -> None:
        if not (messages := [message for message in messages if kind_of(message) in KINDS]):
            return
        with self._lock:
            current = self._round
            if (
                not current
                or current.is_complete
                or (not current.follows_strategy and current.is_followed_by(messages))
            ):
                is_preamble = current and not self._lines and not current.stages["train"].answered
                if current and is_preamble and (kind_of(messages[0]) == "train" or not current.has_waited):
                    self.number = current.number = 0
                current = self._begin(self.number + 1, follows_strategy=False)
            if not current.follows_strategy:
                current.note_batch(messages)
            current.has_waited |= is_awaited
            sizes: dict[int, int] = {}
            for message in messages:
                if (key := id(message.content)) not in sizes:
                    sizes[key] = measure(message.content)[0]
                current.stages[kind_of(message)].bytes_down += sizes[key]
                # An asynchronous strategy's client counts in the round that gets its reply.
                if is_awaited or not self._is_asynchronous:
                    current.stages[kind_of(message)].answered[message.metadata.dst_node_id] = False

    def received(self, replies: Iterable[Any]) -> None:
        """Note replies that have content."""
        with self._lock:
            if not (current := self._round):
                return
            current.has_waited = True
            for reply in replies:
                if stage := current.stages.get(kind_of(reply)):
                    node, (size, metrics) = reply.metadata.src_node_id, measure(reply.content)
                    stage.answered[node] = True
                    stage.reports.setdefault(node, {}).update(metrics)
                    stage.bytes_up += size
            current.extend_to_now()

    def received_as_sums(self, size: int) -> None:
        """Note the bytes of trained models that workers have added up, and so left out of the replies."""
        with self._lock:
            if self._round:
                self._round.stages["train"].bytes_up += size

    def failed(self, kind: str, node: int | None, reason: str, is_error: bool = True) -> None:
        """Note a reply that did not come. A dropout or a missed deadline is no error."""
        with self._lock:
            if self._round and (stage := self._round.stages.get(kind)):
                error = ClientError(reason)
                error.client, error.round = None if node is None else node - FIRST_NODE, self._round.number
                stage.errors.insert(stage.failed if is_error else len(stage.errors), error)
                stage.failed += is_error
                if node is not None:
                    stage.answered[node] = False
                    stage.reports.pop(node, None)

    def warn(self, text: str) -> None:
        self._emit(Noted(text, is_warning=True))

    def lines_since(self, earlier: int) -> list[dict[str, Any]]:
        with self._lock:
            current = self._line_of(self._round) if self._round else None
            return [*self._lines[earlier:], *filter(None, [self._restored, current])]

    def restore(self, lines: list[dict[str, Any]], note: str) -> None:
        """Go on from a checkpoint's lines. The app may have played the first of them again."""
        with self._lock:
            self._round = None
            for line in lines[len(self._lines) :]:
                self._close()
                self._restored, self.number = line, line["round"]
            self._has_resumed = True
            if self._virtual_time and lines and "virtual_started" in lines[-1]:
                self._emit(Resumed(lines[-1]["virtual_started"] + lines[-1]["virtual_seconds"]))
            self._emit(Noted(note))

    def finish(self) -> None:
        """Record the last round of an app that has returned, and judge the run."""
        with self._lock:
            self._close()
            if failure := self.failures.final_failure(self._lines):
                self.fail(failure)
            if not self._lines:
                self.warn(NOTHING_RECORDED)
            elif self.failures.count > 1:
                self._emit(Noted(f"Clients failed {self.failures.count:,} times in all"))

    def abort(self) -> str:
        """Record the last round of an app that did not return, if it is whole. Return a client's error."""
        with self._lock:
            current, self._round = self._round, None
            errors = [error for stage in current.stages.values() for error in stage.errors] if current else []
            if current and current.is_complete:
                self._keep_clients(current)
                self._emit(RoundEnded(self._line_of(current)))
            else:
                self._abandon(current)
            return next(iter(errors), "")

    def _begin(self, number: int, follows_strategy: bool) -> Round:
        if self._round:
            self._round.extend_to_now()
        self._close()
        self._round, self.number = Round(number, follows_strategy, self._virtual_time), number
        return self._round

    def _line_of(self, current: Round) -> dict[str, Any]:
        return current.line() | ({"resumed": True} if self._has_resumed else {})

    def _close(self) -> None:
        if restored := self._restored:
            self._restored = None
            self._lines.append(restored)
            self._emit(RoundEnded(restored, is_restored=True))
        # Messages whose replies the app never looked for make no round.
        if (ended := self._round) and (ended.has_waited or ended.follows_strategy or ended.server_metrics):
            self._judge(ended, KINDS)
            self._lines.append(self._line_of(ended))
            self._has_resumed = False
            self._keep_clients(ended)
            self._emit(RoundEnded(self._lines[-1]))
            for warning in self.failures.new_causes(ended):
                self.warn(warning)
        self._round = None

    def _keep_clients(self, ended: Round) -> None:
        for kind, stage in ended.stages.items():
            examples, metrics = stage.by_metric()
            if metrics and self._client_metrics:
                append_clients(self._client_metrics, ended.number, kind, examples, metrics)

    def _judge(self, current: Round, kinds: Iterable[str]) -> None:
        for kind in kinds:
            if failure := self.failures.quorum_failure(current, kind):
                self.fail(failure)

    def _abandon(self, current: Round | None) -> None:
        if current and (failed := sum(stage.failed for stage in current.stages.values())):
            self._emit(RoundAbandoned(failed))

    def fail(self, failure: str) -> None:
        self._abandon(self._round)
        self._round = None
        # Told first, since the app may catch the exception.
        self._emit(Failed(failure))
        raise RunError(failure)
