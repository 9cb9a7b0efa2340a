"""What becomes of each message in virtual time: its reply, or the reason why the server has none."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from ...common import flower_api as flwr
from ...common.compute_time import ComputeTime
from ...common.devices import Device
from ...common.formats.client_table import ClientRow, ClientTable
from ...common.formats.round_parts import Parts
from ...common.message_codec import PackedMessage, Records
from ...recording.values import WEIGHTS, value_bytes
from ..scheduler import Delivery, Scheduler
from .clock import Clock, Exchange, Route, Shared
from .costs import Costs, Load, objects_of_array

_ERROR = Load(0, 1)
# Flower's default. A timer for each message would keep them all in memory for that long.
_USUAL_TIME_TO_LIVE = 43200
_REASONS = {
    "dropped": "the device dropped out",
    "offline": "the device went offline",
    "late": "its time to live ran out",
}


@dataclass(eq=False)
class Message(Exchange):
    message_id: str = ""
    kind: str = ""
    round: int = 0
    delivery: Delivery | None = None
    """None once the reply is on its way."""
    asked: PackedMessage | None = None
    is_dropped: bool = False
    offline_at: float = math.inf
    reply: PackedMessage | None = None
    up: Load = _ERROR
    outcome: str = ""
    """Empty while the server waits."""
    waited: float = 0.0
    decided: str = ""
    """The outcome, where the server was told it beforehand."""


class VirtualFederation:
    """One thread may call at a time."""

    def __init__(
        self,
        devices: list[Device],
        routes: list[tuple[Route, Route]],
        costs: Costs,
        cores: int | None,
        stated: dict[str, dict[str, ComputeTime]] | None,
        scheduler: Scheduler,
        table: ClientTable,
        warn: Callable[[str], object],
    ) -> None:
        """`stated` is by kind of device, and then by kind of message."""
        self.clock = Clock(self, routes, costs, Shared(cores) if cores else None)
        self.round = 0
        self._warn, self._timed_here = warn, set[str]()
        self.parts: dict[tuple[int, str], Parts] = {}
        self.devices, self._stated, self._scheduler, self._table = devices, stated, scheduler, table
        self.inbox: dict[str, PackedMessage] = {}
        """The replies that have come and are not pulled, the earliest first."""
        self.awaited: dict[str, Message] = {}
        self._unwritten: dict[Message, None] = {}

    def send(self, delivery: Delivery, load: Load, is_dropped: bool) -> Message:
        clock, device = self.clock, self.devices[delivery.partition]
        message = Message(delivery.partition, load, clock.now, message_id=delivery.message_id)
        message.kind, message.round = delivery.kind.partition(".")[0], self.round
        message.delivery, message.is_dropped = delivery, is_dropped
        message.asked = PackedMessage(delivery.message.metadata, [])
        self.awaited[message.message_id], self._unwritten[message] = message, None
        clock.send(message)
        message.offline_at = device.goes_offline(clock.now)
        if message.offline_at < math.inf:
            clock.at(message.offline_at + device.notice_seconds, self._error("offline"), message)
        if delivery.time_to_live != _USUAL_TIME_TO_LIVE:
            clock.at(clock.now + delivery.time_to_live, self._error("late"), message)
        return message

    def give_up_on(self, message_id: str) -> None:
        self.inbox.pop(message_id, None)
        if message := self.awaited.get(message_id):
            is_offline = message.offline_at <= self.clock.now
            self.settle(message, "offline" if is_offline else "dropped" if message.is_dropped else "late")

    def decide(self, message: Message, outcome: str, time: float, has_reply: bool) -> None:
        """Fix its outcome now. The wait ends at that time, or with the reply if that comes sooner."""
        message.decided, message.offline_at = outcome, math.inf if has_reply else -math.inf
        self.clock.at(max(time, self.clock.now), self._error("late"), message)

    def settle(self, message: Message, outcome: str) -> None:
        """End the server's wait for it. A client that is still at work goes on."""
        del self.awaited[message.message_id]
        message.outcome, message.waited = message.decided or outcome, self.clock.now - message.sent
        if outcome != "unfinished":
            self.parts[self.round, message.kind] = _parts_of(message)
        if message.arrived is not None:
            self._write(message)

    def error_reply(self, message: Message, outcome: str) -> PackedMessage:
        assert message.asked
        return message.asked.error_reply(flwr.UNANSWERED, _REASONS[outcome])

    def close(self) -> None:
        for message in list(self.awaited.values()):
            self.settle(message, "unfinished")
        for message in list(self._unwritten):
            self._write(message)

    def computing_seconds(self, exchange: Exchange) -> float:
        message = cast(Message, exchange)
        if message.is_dropped:
            return 0.0
        assert message.delivery
        stated = self._stated[self.devices[message.client].kind] if self._stated else {}
        if message.kind not in stated:
            if self._stated and message.kind not in self._timed_here:
                self._timed_here.add(message.kind)
                self._warn(
                    f"the calibration has no `{message.kind}` message, so those are timed on this machine"
                )
            message.delivery.reply.result()
            seconds = message.delivery.computing_seconds
        else:
            seconds, is_per_example = stated[message.kind]
            seconds *= _examples(message.delivery.reply.result()) if is_per_example else 1
        return seconds

    def speed_of(self, client: int) -> float:
        return self.devices[client].speed

    def reply_load(self, exchange: Exchange) -> Load:
        message = cast(Message, exchange)
        if message.delivery and not message.is_dropped:
            message.reply = message.delivery.reply.result()
            self._scheduler.claim((message.message_id,))
            message.up = load_of(message.reply.records)
        message.delivery = None
        return message.up

    def arrived(self, exchange: Exchange) -> None:
        message, now = cast(Message, exchange), self.clock.now
        reply, message.reply = message.reply, None
        if message.outcome:
            self._write(message)
        elif message.offline_at > now and reply:
            self.inbox[message.message_id] = reply
            self.settle(message, "failed" if reply.error else "answered")
        elif message.offline_at > now:
            message.offline_at = math.inf
            self.clock.at(now + self.devices[message.client].notice_seconds, self._error("dropped"), message)

    def _error(self, outcome: str) -> Callable[[Exchange], None]:
        def tell_server(exchange: Exchange) -> None:
            message = cast(Message, exchange)
            if not message.outcome and (outcome != "offline" or message.offline_at < math.inf):
                self.inbox[message.message_id] = self.error_reply(message, outcome)
                self.settle(message, outcome)

        return tell_server

    def _write(self, message: Message) -> None:
        del self._unwritten[message]
        download = None if message.started is None else message.started - message.sent
        computing = upload = None
        if message.started is not None and message.computed is not None and not message.is_dropped:
            computing = message.computed - message.started
            upload = None if message.arrived is None else message.arrived - message.computed
        names = (
            message.round,
            message.client,
            self.devices[message.client].kind,
            message.kind,
            message.outcome,
        )
        times = message.sent, message.waited, download, computing, upload
        sizes = message.down.size, message.up.size * (message.outcome == "answered")
        self._table.add(ClientRow(*names, *times, *sizes))


def _parts_of(message: Message) -> Parts:
    if message.outcome not in ("answered", "failed"):
        return Parts(0, 0, 0, message.waited)
    own = max(message.waited - message.server_seconds - message.link_seconds, 0)
    return Parts(message.server_seconds, message.link_seconds, own, 0)


def load_of(records: Records | None) -> Load:
    if records is None:
        return _ERROR
    # The message, its content and each record are objects too.
    size, objects = 0, 2 + len(records)
    for _, kind, values in records:
        if kind == "array":
            sizes = [len(fields[-1]) for fields in values.values()]
            size, objects = size + sum(sizes), objects + sum(map(objects_of_array, sizes))
        else:
            size += sum(map(value_bytes, values.values()))
    return Load(size, objects)


def _examples(reply: PackedMessage) -> float:
    found: list[Any] = [
        values[name]
        for _, kind, values in reply.records or ()
        if kind == "metric"
        for name in WEIGHTS
        if name in values
    ]
    return float(found[0]) if found and isinstance(found[0], int | float) and 0 < found[0] < math.inf else 0.0
