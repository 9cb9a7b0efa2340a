"""The clock: a queue of events that takes each message down to its client, through it, and up again."""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from .costs import Costs, Load, Path, request_seconds, sending_seconds, wire_bytes


class Shared:
    """A link that several transfers use, or a machine's cores. All that use it get equal parts."""

    def __init__(self, capacity: float) -> None:
        self.capacity, self.version = capacity, 0
        # What a user that had always been there would have been served by `_time`.
        self._served = self._time = 0.0
        self._users: list[tuple[float, int, int, Exchange]] = []

    def add(self, time: float, amount: float, exchange: "Exchange") -> None:
        self._serve(time)
        heapq.heappush(self._users, (self._served + amount, exchange.client, self.version, exchange))

    def take_first(self, time: float) -> "Exchange":
        self._serve(time)
        return heapq.heappop(self._users)[-1]

    def next_end(self) -> tuple[float, "Exchange"] | None:
        if not self._users:
            return None
        goal, *_, exchange = self._users[0]
        return self._time + max(goal - self._served, 0) * len(self._users) / self.capacity, exchange

    def _serve(self, time: float) -> None:
        if self._users:
            self._served += (time - self._time) * self.capacity / len(self._users)
        self._time, self.version = time, self.version + 1


class Route(NamedTuple):
    """One direction between the server and a client."""

    path: Path
    link: Shared | None = None
    """What it shares with other clients."""


class Step(NamedTuple):
    """It takes its `seconds`, and longer if its part of what is `shared` gives it the `amount` later."""

    seconds: float
    shared: Shared | None = None
    amount: float = 0.0
    needs_server: bool = False


@dataclass(eq=False)
class Exchange:
    """A message and its reply. Each time is None until it has come."""

    client: int
    down: Load
    sent: float
    started: float | None = None
    computed: float | None = None
    arrived: float | None = None
    server_seconds: float = 0.0
    link_seconds: float = 0.0
    """These two include the waits for their turn."""
    steps: Iterator[Step] = field(default_factory=lambda: iter(()))
    unfinished_parts: int = 0


class Clients(Protocol):
    """The clock asks as late as it can, since the answers may need the real work to be done."""

    def computing_seconds(self, exchange: Exchange) -> float:
        """At a speed of 1."""

    def speed_of(self, client: int) -> float: ...
    def reply_load(self, exchange: Exchange) -> Load: ...
    def arrived(self, exchange: Exchange) -> None: ...


Action = Callable[[Exchange], None]


@dataclass
class Clock:
    clients: Clients
    routes: Sequence[tuple[Route, Route]]
    """Down and up, for each client."""
    costs: Costs
    cores: Shared | None = None
    """Those of a rehearsal, whose hosts are all one machine."""
    now: float = 0.0
    _events: list[tuple[float, int, int, Action, Exchange]] = field(default_factory=list)
    _serial: "itertools.count[int]" = field(default_factory=itertools.count)
    _queues: dict[int, deque[Exchange]] = field(default_factory=dict)
    _at_server: deque[tuple[Exchange, Step]] = field(default_factory=deque)

    def send(self, exchange: Exchange) -> None:
        """A client takes one message at a time, as a SuperNode does."""
        queue = self._queues.setdefault(exchange.client, deque())
        queue.append(exchange)
        exchange.steps = self._steps(exchange)
        if len(queue) == 1:
            self.at(self.now, self._next_step, exchange)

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
        path = self.routes[client][not is_download].path
        on_link = request_seconds(load, path, is_download) + sending_seconds(load, path)
        return self.costs.of_client(load) + self.costs.of_server(load) + on_link

    def _steps(self, exchange: Exchange) -> Iterator[Step]:
        down, up = self.routes[exchange.client]
        yield from self._through_server(exchange, exchange.down)
        yield from self._across(exchange, exchange.down, down, True)
        yield self._on_a_core(self.costs.of_client(exchange.down))
        exchange.started = self.now
        seconds = self.clients.computing_seconds(exchange)
        yield Step(seconds / self.clients.speed_of(exchange.client), self.cores, seconds)
        exchange.computed = self.now
        reply = self.clients.reply_load(exchange)
        yield self._on_a_core(self.costs.of_client(reply))
        yield from self._across(exchange, reply, up, False)
        yield from self._through_server(exchange, reply)
        self._arrive(exchange)

    def _on_a_core(self, seconds: float) -> Step:
        return Step(seconds, self.cores, seconds)

    def _through_server(self, exchange: Exchange, load: Load) -> Iterator[Step]:
        began, seconds = self.now, self.costs.of_server(load)
        yield Step(seconds, self.cores, seconds, needs_server=True)
        exchange.server_seconds += self.now - began
        self._at_server.popleft()
        if self._at_server:
            self._begin(*self._at_server[0])

    def _across(self, exchange: Exchange, load: Load, route: Route, is_download: bool) -> Iterator[Step]:
        began, requests = self.now, request_seconds(load, route.path, is_download)
        if route.link:
            yield Step(requests)
            yield Step(sending_seconds(load, route.path), route.link, wire_bytes(load))
        else:
            yield Step(requests + sending_seconds(load, route.path))
        exchange.link_seconds += self.now - began

    def _arrive(self, exchange: Exchange) -> None:
        exchange.arrived = self.now
        queue = self._queues[exchange.client]
        queue.popleft()
        if queue:
            self._next_step(queue[0])
        else:
            del self._queues[exchange.client]
        self.clients.arrived(exchange)

    def _next_step(self, exchange: Exchange) -> None:
        if not (step := next(exchange.steps, None)):
            return
        if step.needs_server:
            # The SuperLink is one Python process, and so takes messages in turn.
            self._at_server.append((exchange, step))
        if not step.needs_server or len(self._at_server) == 1:
            self._begin(exchange, step)

    def _begin(self, exchange: Exchange, step: Step) -> None:
        exchange.unfinished_parts = 2 if step.shared else 1
        self.at(self.now + step.seconds, self._end_part, exchange)
        if step.shared:
            step.shared.add(self.now, step.amount, exchange)
            self._await_next_end(step.shared)

    def _end_part(self, exchange: Exchange) -> None:
        exchange.unfinished_parts -= 1
        if not exchange.unfinished_parts:
            self._next_step(exchange)

    def _await_next_end(self, shared: Shared) -> None:
        version = shared.version

        def end(_: Exchange) -> None:
            # Another has joined since, and there is a later event.
            if shared.version == version:
                self.at(self.now, self._end_part, shared.take_first(self.now))
                self._await_next_end(shared)

        if first := shared.next_end():
            self.at(first[0], end, first[1])
