"""Runs the clients in the ServerApp's own process and thread, for a debugger or a profiler."""

import socket
import threading
import time
from collections.abc import Sequence
from typing import Any

from ..common.app.seeds import generator_states, restore_generators
from .engine import Place
from .pool import Pool
from .worker import Clients, WorkerReply


class NoEngine:
    def places(self) -> list[Place]:
        return []

    def start(self, place: Place) -> Any:
        raise AssertionError("a single process starts no worker")

    def more_places(self, place: Place, worker: Any) -> list[Place]:
        return []

    def close(self) -> None:
        """It holds nothing."""


class SingleProcessPool(Pool):
    def add(self, places: Sequence[Place]) -> None:
        self.concurrency, self.scheduler.after_submit = 1, self._run_all
        self._clients: Clients | None = None
        self._turn, self._messages, self._busy_seconds = threading.Lock(), 0, 0.0

    def usage(self) -> list[dict[str, Any]]:
        first, last = self._span or (0.0, 0.0)
        worker = {"worker": 0, "host": socket.gethostname(), "gpu": None, "messages": self._messages}
        return [worker | {"busy_seconds": round(self._busy_seconds, 4), "seconds": round(last - first, 4)}]

    def _run_all(self) -> None:
        with self._turn:
            # The clients draw from the same generators, and must leave the server's numbers as they were.
            generators = generator_states()
            self._clients = self._clients or Clients(self.order)
            while self.scheduler.has_work:
                (delivery,), _ = self.scheduler.take(1, 1)
                began, state = time.monotonic(), self.states.get(delivery.partition)
                outcome = WorkerReply(
                    **self._clients.run(delivery.partition, delivery.turn, delivery.message, state)
                )
                delivery.computing_seconds = seconds = time.monotonic() - began
                self._messages, self._busy_seconds = self._messages + 1, self._busy_seconds + seconds
                if outcome.state is not None:
                    self.states.put(delivery.partition, outcome.state)
                if outcome.error:
                    self.log_error(delivery, outcome.error[1])
                self.finish(delivery, delivery.message.reply(outcome.records, outcome.error), seconds)
            restore_generators(generators)
