"""What one message costs in Flower and on a link. docs/devices.md gives the reasons."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

# Flower moves a message as objects, and cuts arrays into chunks.
_CHUNK_BYTES = 5 * 2**20
_REQUEST_BYTES = 600
# An Ethernet frame, and what is left of it after the headers of IPv6 and TCP.
_FRAME_BYTES, _SEGMENT_BYTES = 1514, 1428
_FIRST_WINDOW_BYTES = 10 * _SEGMENT_BYTES


class Load(NamedTuple):
    """A message, as far as its cost goes."""

    size: int
    objects: int


def objects_of_array(size: int) -> int:
    return 1 + max(-(-size // _CHUNK_BYTES), 1)


@dataclass(frozen=True)
class Transport:
    is_batched: bool = True
    """A message's objects go in one exchange. Otherwise each has a order, on one of two connections."""
    backs_off: bool = True
    """TCP slows down after a loss and after a pause, as all but BBR do."""

    @property
    def connections(self) -> int:
        return 1 if self.is_batched else 2


def payload_rate(bits_per_second: float, loss: float = 0.0) -> float:
    """Return the bytes a second that a link carries for TCP. A rate of 0 stands for no limit."""
    return (bits_per_second or math.inf) / 8 * _SEGMENT_BYTES / _FRAME_BYTES * (1 - loss)


@dataclass(frozen=True)
class Path:
    """One direction between the server and a client, for a transfer that has it to itself."""

    bytes_per_second: float = math.inf
    round_trip: float = 0.0
    transport: Transport = Transport()

    @classmethod
    def shaped(cls, bits_per_second: float, round_trip: float, loss: float, transport: Transport) -> "Path":
        rate = payload_rate(bits_per_second, loss)
        if loss and round_trip and transport.backs_off:
            # Mathis, Semke, Mahdavi and Ott (1997).
            rate = min(rate, transport.connections * _SEGMENT_BYTES / round_trip * math.sqrt(1.5 / loss))
        return cls(rate, round_trip, transport)


@dataclass(frozen=True)
class Costs:
    """Flower's own work for a message in one direction, in seconds."""

    client: float
    client_per_megabyte: float
    server: float
    server_per_megabyte: float

    def of_server(self, load: Load) -> float:
        return self.server + self.server_per_megabyte * load.size / 1e6

    def of_client(self, load: Load) -> float:
        return self.client + self.client_per_megabyte * load.size / 1e6


def wire_bytes(load: Load) -> int:
    return load.size + _REQUEST_BYTES * load.objects


def request_seconds(load: Load, path: Path, is_download: bool) -> float:
    """Return the time of the requests' round trips, in which the link stands idle."""
    # Besides its objects, a download is announced, asked for and confirmed. An upload is only announced.
    trips = (1 if path.transport.is_batched else -(-load.objects // 2)) + (2.5 if is_download else 0.5)
    return trips * path.round_trip


@functools.lru_cache(4096)
def sending_seconds(load: Load, path: Path) -> float:
    """Return the time on the link, with TCP's slow start."""
    transport, idle_trips = path.transport, 0.0
    window, left = float(transport.connections * _FIRST_WINDOW_BYTES), float(load.size)
    full = path.bytes_per_second * path.round_trip if path.round_trip and transport.backs_off else 0
    while window < min(left, full):
        idle_trips += 1 - window / full
        window, left = 2 * window, left - window
    return idle_trips * path.round_trip + wire_bytes(load) / path.bytes_per_second
