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


@dataclass(frozen=True)
class Path:
    """One direction between the server and a host."""

    bytes_per_second: float = math.inf
    round_trip: float = 0.0
    transport: Transport = Transport()

    @classmethod
    def shaped(cls, bits_per_second: float, round_trip: float, loss: float, transport: Transport) -> "Path":
        """Return what TCP gets from a link. A rate of 0 stands for no limit."""
        rate = (bits_per_second or math.inf) / 8 * _SEGMENT_BYTES / _FRAME_BYTES * (1 - loss)
        if loss and round_trip and transport.backs_off:
            # Mathis, Semke, Mahdavi and Ott (1997).
            rate = min(rate, transport.connections * _SEGMENT_BYTES / round_trip * math.sqrt(1.5 / loss))
        return cls(rate, round_trip, transport)


@dataclass(frozen=True)
class Costs:
    """Flower's own work for a message in one direction, in seconds. benchmarks/fidelity.py fits these."""

    client: float = 0.036
    client_per_megabyte: float = 0.012
    server: float = 0.037
    server_per_megabyte: float = 0.00003

    def of_server(self, load: Load) -> float:
        return self.server + self.server_per_megabyte * load.size / 1e6

    def of_client(self, load: Load) -> float:
        return self.client + self.client_per_megabyte * load.size / 1e6


def wire_bytes(load: Load) -> int:
    return load.size + _REQUEST_BYTES * load.objects


@functools.lru_cache(4096)
def waiting_seconds(load: Load, path: Path, is_download: bool) -> float:
    """Return the time in which the link stands idle: the requests' round trips, and TCP's slow start."""
    transport = path.transport
    # Besides its objects, a download is announced, asked for and confirmed. An upload is only announced.
    trips = (1 if transport.is_batched else -(-load.objects // 2)) + (2.5 if is_download else 0.5)
    window, left = float(transport.connections * _FIRST_WINDOW_BYTES), float(load.size)
    full = path.bytes_per_second * path.round_trip if path.round_trip and transport.backs_off else 0
    while window < min(left, full):
        trips += 1 - window / full
        window, left = 2 * window, left - window
    return trips * path.round_trip
