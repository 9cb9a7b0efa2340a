"""FLASH's logs of phones. It takes one to be online while it is locked, charging and on Wi-Fi."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

# The moment at which FLASH's clock starts.
_ZERO = datetime(2020, 1, 2)
_CHANGES = {
    "screen_lock": ("locked", True),
    "screen_unlock": ("locked", False),
    "battery_charged_on": ("charging", True),
    "battery_charged_off": ("charging", False),
    "wifi": ("wifi", True),
    **dict.fromkeys(["unknown", "2g", "3g", "4g", "5g"], ("wifi", False)),
}


def availability_rows(devices: Iterable[dict[str, Any]]) -> Iterator[tuple[object, ...]]:
    """Leave out the devices that FLASH does: those whose log cannot be read, or that are never online."""
    for device in devices:
        with suppress(ValueError):
            yield from _rows(
                device["guid"], [line for line in device["messages"].split("\n") if line.strip()]
            )


def _rows(name: str, lines: list[str]) -> list[tuple[object, ...]]:
    state = {"locked": False, "charging": False, "wifi": False}
    times, periods, since = [], [], None
    for line in lines:
        stamp, word = (part.strip() for part in line.strip().split("\t"))
        times.append(now := int((datetime.fromisoformat(stamp) - _ZERO).total_seconds()))
        state.update([_CHANGES[word.lower()]] if word.lower() in _CHANGES else [])
        if since is None and all(state.values()):
            since = now
        elif since is not None and not all(state.values()):
            periods.append((since, now))
            since = None
    if not periods or (length := times[-1] - times[0]) <= 0:
        return []
    rows: list[tuple[object, ...]] = []
    for start, end in periods:
        # It counts whole seconds, and a period's last one too.
        start, end = max(start, times[0]), min(end + 1, times[-1])
        first, last = start % length, start % length + end - start
        parts = [(first, min(last, length)), (0, last - length)]
        rows += [(name, begins, ends, length) for begins, ends in parts if begins < ends]
    return rows
