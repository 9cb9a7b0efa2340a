"""The clock: a queue of events that takes each message down to its client, through it, and up again."""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from .costs import Costs, Load, Path, waiting_seconds, wire_bytes


class Link:
    """One direction of a host's link. The transfers that are on it get equal shares."""

    def __init__(self, path: Path, is_shared: bool) -> None:
        self.path, self.is_shared = path, is_shared and path.bytes_per_second < math.inf
        self.version = 0
        # What a transfer that had always been on the link would have moved by `_time`.
        self._served = self._time = 0.0
        self._transfers: list[tuple[float, int, Exchange]] = []

    def add(self, time: float, size: float, exchange: "Exchange") -> None:
        self._serve(time)
        heapq.heappush(self._transfers, (self._served + size, exchange.client, exchange))

    def take_first(self, time: float) -> "Exchange":
        self._serve(time)
        return heapq.heappop(self._transfers)[2]

    def next_end(self) -> tuple[float, "Exchange"] | None:
        if not self._transfers:
            return None
        goal, _, exchange = self._transfers[0]
        rate = self.path.bytes_per_second / len(self._transfers)
        return self._time + max(goal - self._served, 0) / rate, exchange

    def _serve(self, time: float) -> None:
        if self._transfers:
            self._served += (time - self._time) * self.path.bytes_per_second / len(self._transfers)
        self._time, self.version = time, self.version + 1


@dataclass(eq=False)
class Exchange:
    """A message and its reply. Each time is None until it has come."""

    client: int
    down: Load
    sent: float
    started: float | None = None
    computed: float | None = None
    arrived: float | None = None


class Clients(Protocol):
    """The clock asks as late as it can, since the answers may need the real work to be done."""

    def computing_seconds(self, exchange: Exchange) -> float: ...
    def reply_load(self, exchange: Exchange) -> Load: ...
    def arrived(self, exchange: Exchange) -> None: ...


Action = Callable[[Exchange], None]


@dataclass
class Clock:
    clients: Clients
    links: Sequence[tuple[Link, Link]]
    """Down and up, for each client."""
    costs: Costs
    now: float = 0.0
    _events: list[tuple[float, int, int, Action, Exchange]] = field(default_factory=list)
    _serial: "itertools.count[int]" = field(default_factory=itertools.count)
    _queues: dict[int, deque[Exchange]] = field(default_factory=dict)
    _server_free: float = 0.0

    def send(self, exchange: Exchange) -> None:
        """A client takes one message at a time, as a SuperNode does."""
        queue = self._queues.setdefault(exchange.client, deque())
        queue.append(exchange)
        if len(queue) == 1:
            self.at(self.now, self._download, exchange)

    def at(self, time: float, action: Action, exchange: Exchange) -> None:
        # Ties go by client, since threads may send in any order.
        heapq.heappush(self._events, (time, exchange.client, next(self._serial), action, exchange))

    def run(self, until: float, is_done: Callable[[], object] | None = None) -> None:
        """Go on to that time, or to the first moment at which `is_done`."""
        events = self._events
        while not (is_done and is_done()):
            if not events or events[0][0] > until:
                self.now = max(self.now, until if until < math.inf else 0)
                return
            self.now, _, _, action, exchange = heapq.heappop(events)
            action(exchange)

    def alone(self, load: Load, client: int, is_download: bool) -> float:
        """Return a transfer's seconds, if it had the link and the server to itself."""
        path = self.links[client][not is_download].path
        on_link = waiting_seconds(load, path, is_download) + wire_bytes(load) / path.bytes_per_second
        return self.costs.of_client(load) + self.costs.of_server(load) + on_link

    def _download(self, exchange: Exchange) -> None:
        self._transfer(exchange, exchange.down, True, self._compute)

    def _compute(self, exchange: Exchange) -> None:
        exchange.started = self.now
        self.at(self.now + self.clients.computing_seconds(exchange), self._upload, exchange)

    def _upload(self, exchange: Exchange) -> None:
        exchange.computed = self.now
        self._transfer(exchange, self.clients.reply_load(exchange), False, self._arrive)

    def _arrive(self, exchange: Exchange) -> None:
        exchange.arrived = self.now
        queue = self._queues[exchange.client]
        queue.popleft()
        if queue:
            self._download(queue[0])
        else:
            del self._queues[exchange.client]
        self.clients.arrived(exchange)

    def _transfer(self, exchange: Exchange, load: Load, is_download: bool, then: Action) -> None:
        """The SuperLink takes messages in turn, before each crosses its link."""
        link, own = self.links[exchange.client][not is_download], self.costs.of_client(load)
        self._server_free = max(self._server_free, self.now) + self.costs.of_server(load)
        begins, size = (
            self._server_free + own + waiting_seconds(load, link.path, is_download),
            wire_bytes(load),
        )
        if not link.is_shared:
            self.at(begins + size / link.path.bytes_per_second, then, exchange)
            return

        def join(_: Exchange) -> None:
            link.add(self.now, size, exchange)
            self._await_next_end(link, then)

        self.at(begins, join, exchange)

    def _await_next_end(self, link: Link, then: Action) -> None:
        version = link.version

        def end(_: Exchange) -> None:
            # Another transfer has joined since, and there is a later event.
            if link.version == version:
                ended = link.take_first(self.now)
                self.at(self.now, then, ended)
                self._await_next_end(link, then)

        if first := link.next_end():
            self.at(first[0], end, first[1])
