"""The devices' part on the server: who is online, which replies are lost, and when each came."""

import json
import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..common import flower_api as flwr
from ..common.devices import Device, OnlineClients
from ..recording.values import WEIGHTS, kind_of, measure
from .device_mod import DROPPED

_POLL_SECONDS = 0.1


@dataclass(eq=False)
class _Sent:
    message: Any
    device: Device
    row: dict[str, Any]
    offline_at: float
    error_at: float
    """When the server learns that the reply is lost."""
    is_lost: bool = False


class DeviceGrid:
    """Without devices it only takes notes, and Flower waits for replies in its own way."""

    def __init__(
        self, grid: Any, devices: dict[int, Device], emulates: bool, times: Path, round_now: Callable[[], int]
    ) -> None:
        """`devices` is by node."""
        self._grid, self._devices, self._emulates, self._round_now = grid, devices, emulates, round_now
        self._times, self._began, self._lock = times, time.time(), threading.RLock()
        self._nodes, self._online = list(devices), OnlineClients(list(devices.values()))
        self._awaited: dict[str, _Sent] = {}
        self.hides_nodes = False
        self.await_reply: Callable[[float], None] = time.sleep
        """A warm ServerApp's returns as soon as one has come."""

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_grid"), name)

    def get_node_ids(self) -> list[int]:
        nodes = list(self._grid.get_node_ids())
        if not (self._emulates and self._devices):
            return nodes
        with self._lock:
            online = {self._nodes[place] for place in self._online.at(time.time() - self._began)}
        self.hides_nodes = len(online) < len(self._nodes)
        return [node for node in nodes if node in online]

    def push_messages(self, messages: Iterable[Any]) -> list[str]:
        messages = list(messages)
        records = self._sent(messages)
        ids = list(self._grid.push_messages(messages))
        with self._lock:
            self._awaited |= {each: sent for each, sent in zip(ids, records, strict=False) if each}
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Any]:
        with self._lock:
            known = {each: self._awaited.get(each) for each in message_ids}
        asked = [each for each, sent in known.items() if not (sent and sent.is_lost)]
        replies = []
        for reply in self._grid.pull_messages(asked) if asked else ():
            message_id = getattr(reply.metadata, flwr.REPLY_TO)
            if not (sent := known.get(message_id)):
                replies.append(reply)
            elif not self._is_lost(sent, reply):
                replies.append(reply)
                self._heard(self._forget(message_id), reply)
        for message_id, sent in known.items():
            if sent and time.time() >= sent.error_at and self._forget(message_id):
                outcome = "offline" if sent.offline_at <= sent.error_at else "dropped"
                reason = "the device went offline" if outcome == "offline" else DROPPED
                replies.append(_error_reply(sent.message, message_id, reason))
                self._note(sent, outcome)
        return replies

    def send_and_receive(self, messages: Iterable[Any], *, timeout: float | None = None) -> list[Any]:
        messages = list(messages)
        if not self._emulates:
            return self._by_flower(messages, timeout)
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        awaited, replies = dict.fromkeys(filter(None, self.push_messages(messages))), list[Any]()
        while awaited:
            for reply in self.pull_messages(awaited):
                replies.append(reply)
                del awaited[getattr(reply.metadata, flwr.REPLY_TO)]
            if not awaited or (left := deadline - time.monotonic()) <= 0:
                break
            pause = self.await_reply if self._expects_any(awaited) else time.sleep
            pause(min(_POLL_SECONDS, left))
        for message_id in awaited:
            self.give_up_on(message_id)
        return replies

    def give_up_on(self, message_id: str) -> None:
        if sent := self._forget(message_id):
            is_offline = sent.offline_at <= time.time()
            self._note(sent, "offline" if is_offline else "dropped" if sent.is_lost else "late")

    def _by_flower(self, messages: list[Any], timeout: float | None) -> list[Any]:
        records = self._sent(messages)
        replies = list(self._grid.send_and_receive(messages, timeout=timeout))
        by_node: dict[int, list[Any]] = {}
        for reply in replies:
            by_node.setdefault(reply.metadata.src_node_id, []).append(reply)
        # An error may come from the SuperLink, so its sender does not name the client.
        has_all = len(replies) == len(messages)
        for sent in records:
            if own := by_node.get(sent.row["node"]):
                self._heard(sent, own.pop(0))
            else:
                self._note(sent, "failed" if has_all else "late")
        return replies

    def _sent(self, messages: Sequence[Any]) -> list[_Sent]:
        sizes = {id(each.content): each.content for each in messages}
        sizes = {key: measure(content)[0] for key, content in sizes.items()}
        records = []
        with self._lock:
            now = time.time()
            for message in messages:
                node = message.metadata.dst_node_id
                device = self._devices.get(node) or Device("")
                row = {"node": node, "created": message.metadata.created_at, "sent": now}
                row |= {"sent_at": now - self._began, "round": self._round_now(), "message": kind_of(message)}
                row["bytes_down"] = sizes[id(message.content)]
                offline_at = self._began + device.goes_offline(now - self._began)
                records.append(_Sent(message, device, row, offline_at, offline_at + device.notice_seconds))
            self._write([each.row for each in records])
        return records

    def _is_lost(self, sent: _Sent, reply: Any) -> bool:
        now = time.time()
        if sent.offline_at > now and reply.has_error() and reply.error.reason == DROPPED:
            sent.is_lost, sent.offline_at, sent.error_at = True, math.inf, now + sent.device.notice_seconds
        sent.is_lost |= sent.offline_at <= now
        return sent.is_lost

    def _expects_any(self, message_ids: Iterable[str]) -> bool:
        with self._lock:
            return any(sent and not sent.is_lost for sent in map(self._awaited.get, message_ids))

    def _forget(self, message_id: str) -> _Sent | None:
        with self._lock:
            return self._awaited.pop(message_id, None)

    def _heard(self, sent: _Sent | None, reply: Any) -> None:
        if sent and reply.has_error():
            self._note(sent, "failed")
        elif sent:
            size, metrics = measure(reply.content)
            counts = [metrics[name] for name in WEIGHTS if isinstance(metrics.get(name), int | float)]
            self._note(sent, "answered", size, next(iter(counts), None))

    def _note(self, sent: _Sent, outcome: str, bytes_up: int = 0, examples: float | None = None) -> None:
        self._write(
            [
                sent.row
                | {"heard": time.time(), "outcome": outcome, "bytes_up": bytes_up, "examples": examples}
            ]
        )

    def _write(self, rows: list[dict[str, Any]]) -> None:
        with self._times.open("ab", buffering=0) as file:
            file.write("".join(f"{json.dumps(row)}\n" for row in rows).encode())


def _error_reply(message: Any, message_id: str, reason: str) -> Any:
    asked = message.metadata
    fields = {"src_node_id": asked.dst_node_id, "dst_node_id": asked.src_node_id, flwr.REPLY_TO: message_id}
    return flwr.relabelled(message, flwr.Error(flwr.UNANSWERED, reason), **fields)
