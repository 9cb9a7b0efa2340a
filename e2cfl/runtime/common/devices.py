"""Each client's device, drawn from its service's settings. A seed gives the same on every backend."""

import hashlib
import heapq
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from .formats.packed_traces import Periods, unpack

Period = tuple[float, float]
_NORMAL = NormalDist()
_SHORTEST_PERIOD_SECONDS = 0.1
_SLOWEST = 1e-6


def chance(seed: int | None, *purpose: object) -> float:
    """Return a number between 0 and 1 that depends on nothing else."""
    digest = hashlib.blake2b(repr((seed or 0, *purpose)).encode(), digest_size=6).digest()
    return (int.from_bytes(digest, "big") + 0.5) / 2**48


def drops_out(dropout: float, seed: int | None, partition: int, turn: int) -> bool:
    """Tell whether a client leaves a message unanswered. `turn` counts the messages that it had before."""
    return dropout > 0 and chance(seed, "dropout", partition, turn) < dropout


def draw(distribution: Mapping[str, Any], seed: int | None, *purpose: object) -> float:
    values = distribution.get("choice")
    share = 0.0 if values and len(values) == 1 else chance(seed, *purpose)
    if values:
        value = values[int(share * len(values))]
    elif ends := distribution.get("uniform"):
        value = ends[0] + share * (ends[1] - ends[0])
    elif shape := distribution.get("lognormal"):
        value = shape["median"] * math.exp(shape["sigma"] * _NORMAL.inv_cdf(share))
    else:
        value = -distribution["exponential"] * math.log(share)
    return float(min(max(value, distribution.get("min", 0)), distribution.get("max", math.inf)))


class Availability:
    """When a client is online. The times that it is asked about must not go back."""

    def __init__(self, periods: Iterator[Period]) -> None:
        self._periods = periods
        self._start = self._end = -math.inf

    def at(self, time: float) -> tuple[bool, float]:
        """Tell whether it is online, and until when that holds."""
        while self._end <= time:
            self._start, self._end = next(self._periods)
        return (True, self._end) if self._start <= time else (False, self._start)


@dataclass(frozen=True)
class Device:
    kind: str
    speed: float = 1.0
    dropout: float = 0.0
    notice_seconds: float = 0.0
    busy_watts: float | None = None
    idle_watts: float | None = None
    availability: Availability | None = None
    bits_per_second: float = 0.0
    """Of a link of its own, in both directions."""

    def goes_offline(self, time: float) -> float:
        """Return the first moment, from this one on, at which it is offline."""
        is_online, until = self.availability.at(time) if self.availability else (True, math.inf)
        return until if is_online else time


class OnlineClients:
    def __init__(self, devices: Sequence[Device]) -> None:
        self._is_online = bytearray([True]) * len(devices)
        self._partitions = list(range(len(devices)))
        self._changes = [
            (-math.inf, partition, each.availability)
            for partition, each in enumerate(devices)
            if each.availability
        ]

    def at(self, time: float) -> list[int]:
        """Return the same list until it changes."""
        changes = self._changes
        if changes and changes[0][0] <= time:
            while changes[0][0] <= time:
                _, partition, availability = changes[0]
                self._is_online[partition], until = availability.at(time)
                heapq.heapreplace(changes, (until, partition, availability))
            self._partitions = list(itertools.compress(itertools.count(), self._is_online))
        return self._partitions


def copied_hosts(hosts: int, per_host: int, clients: int) -> list[int]:
    """Scale a scenario. Even steps through its hosts keep each service's share, to within one host."""
    copies = -(-clients // per_host)
    return [(2 * copy + 1) * hosts // (2 * copies) for copy in range(copies)]


def draw_devices(kinds: Mapping[str, Any], clients: Sequence[str], seed: int | None) -> list[Device]:
    """`clients` has the kind of each partition."""
    devices, earlier = [], Counter[str]()
    availabilities = {kind: (settings or {}).get("availability", {}) for kind, settings in kinds.items()}
    traces = {kind: unpack(each["packed"]) for kind, each in availabilities.items() if "packed" in each}
    for partition, kind in enumerate(clients):
        settings, turn = kinds[kind] or {}, earlier[kind]
        drawn: dict[str, Any] = {
            key: draw(settings[key], seed, key, partition)
            for key in ("speed", "dropout", "busy_watts", "idle_watts")
            if key in settings
        }
        if capacities := settings.get("capacity"):
            drawn["speed"], drawn["bits_per_second"] = capacities[turn % len(capacities)]
        drawn["speed"] = max(drawn.get("speed", 1.0), _SLOWEST)
        if kind in traces:
            drawn["availability"] = Availability(_repeated(traces[kind][turn % len(traces[kind])]))
        elif availabilities[kind]:
            drawn["availability"] = Availability(_alternating(availabilities[kind], seed, partition))
        earlier[kind] += 1
        devices.append(Device(kind, notice_seconds=settings.get("notice_seconds", 0.0), **drawn))
    return devices


def _alternating(given: Mapping[str, Any], seed: int | None, partition: int) -> Iterator[Period]:
    """Begin at a random point of the first cycle, or all clients would come and go together."""
    start = 0.0
    for number in itertools.count():
        online, offline = (
            max(draw(given[key], seed, key, partition, number), _SHORTEST_PERIOD_SECONDS)
            for key in ("online", "offline")
        )
        if not number:
            start = -chance(seed, "phase", partition) * (online + offline)
        yield start, start + online
        start += online + offline


def _repeated(periods: Periods) -> Iterator[Period]:
    """Play a trace again and again, joining the periods that touch."""
    starts, ends, length = periods
    if not starts:
        yield math.inf, math.inf
    first, last = starts[0], ends[0]
    for number in itertools.count():
        for place in range(len(starts)):
            if starts[place] + number * length > last + 1e-9:
                yield first, last
                first = starts[place] + number * length
            last = max(last, ends[place] + number * length)
            if last - first > length * 1.5:
                yield first, math.inf
