"""Each client's device, drawn from its service's settings. A seed gives the same on every backend."""

import hashlib
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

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

    def goes_offline(self, time: float) -> float:
        """Return the first moment, from this one on, at which it is offline."""
        is_online, until = self.availability.at(time) if self.availability else (True, math.inf)
        return until if is_online else time


class OnlineClients:
    def __init__(self, devices: Sequence[Device]) -> None:
        self._devices = devices
        self._partitions: list[int] = []
        self._until = -math.inf

    def at(self, time: float) -> list[int]:
        if time >= self._until:
            always = True, math.inf
            states = [each.availability.at(time) if each.availability else always for each in self._devices]
            self._partitions = [partition for partition, (is_online, _) in enumerate(states) if is_online]
            self._until = min(until for _, until in states)
        return self._partitions


def draw_devices(kinds: Mapping[str, Any], clients: Sequence[str], seed: int | None) -> list[Device]:
    """`clients` has the kind of each partition."""
    devices, earlier = [], Counter[str]()
    lengths = {kind: _trace_length(settings) for kind, settings in kinds.items()}
    for partition, kind in enumerate(clients):
        settings = kinds[kind] or {}
        drawn: dict[str, Any] = {
            key: draw(settings[key], seed, key, partition)
            for key in ("speed", "dropout", "busy_watts", "idle_watts")
            if key in settings
        }
        drawn["speed"] = max(drawn.get("speed", 1.0), _SLOWEST)
        if given := settings.get("availability"):
            traces = given.get("traces")
            drawn["availability"] = Availability(
                _repeated(traces[earlier[kind] % len(traces)], lengths[kind])
                if traces
                else _alternating(given, seed, partition)
            )
        earlier[kind] += 1
        devices.append(Device(kind, notice_seconds=settings.get("notice_seconds", 0.0), **drawn))
    return devices


def _trace_length(settings: Mapping[str, Any] | None) -> float:
    traces = (settings or {}).get("availability", {}).get("traces", ())
    return max((end for periods in traces for _, end in periods), default=0.0)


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


def _repeated(periods: Sequence[Period], length: float) -> Iterator[Period]:
    """Play a trace again and again, joining the periods that touch."""
    first, last = periods[0]
    for number in itertools.count():
        for start, end in periods:
            if start + number * length > last + 1e-9:
                yield first, last
                first = start + number * length
            last = max(last, end + number * length)
            if last - first > length * 1.5:
                yield first, math.inf
