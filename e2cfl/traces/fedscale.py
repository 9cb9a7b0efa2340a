"""FedScale's two pickles: when each device is online, and how fast it computes and communicates."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

Row = tuple[object, ...]
# FedScale counts a period's last moment as online, and our periods end before theirs.
_LAST_MOMENT = 0.001


def availability_rows(devices: Mapping[Any, Any]) -> Iterator[Row]:
    for name, device in devices.items():
        if not 0 < (period := float(device["finish_time"])) < math.inf:
            raise ValueError(f"device {name} repeats after {period} s")
        pairs = zip(device["active"], device["inactive"], strict=False)
        periods = [(max(start, 0), min(round(end + _LAST_MOMENT, 6), period)) for start, end in pairs]
        rows = [(name, start, end, period) for start, end in periods if start < end]
        yield from rows or [(name, "", "", period)]


def capacity_rows(devices: Mapping[Any, Any]) -> Iterator[Row]:
    """A speed of 1 takes a millisecond for an example."""
    for name, device in devices.items():
        milliseconds, kilobits = float(device["computation"]), float(device["communication"])
        if not (0 < milliseconds < math.inf and 0 < kilobits < math.inf):
            raise ValueError(f"device {name} has a computation or a communication that is not above 0")
        yield name, 1 / milliseconds, kilobits
