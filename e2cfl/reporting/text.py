"""Numbers and users' text, as a reader sees them."""

import re
from collections.abc import Sequence

Units = Sequence[tuple[float, str]]
"""Each size from which a unit is used, with its name."""

BYTES: Units = ((1, "B"), (1e3, "kB"), (1e6, "MB"), (1e9, "GB"), (1e12, "TB"))
BYTE_RATE: Units = tuple((size, f"{name}/s") for size, name in BYTES)
BIT_RATE: Units = ((1, "bit/s"), (1e3, "kbit/s"), (1e6, "Mbit/s"), (1e9, "Gbit/s"))
TIME: Units = ((1, "s"), (60, "min"), (3600, "h"))

# Terminal colours, and the characters that XML or UTF-8 cannot hold.
_UNWRITABLE = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def writable(text: str) -> str:
    return _UNWRITABLE.sub("", text)


def number(value: float) -> str:
    """Write three significant digits, or all those before the point."""
    return f"{value:.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def unit_for(value: float, units: Units) -> tuple[float, str]:
    return max((unit for unit in units if unit[0] <= value), default=units[0])


def amount(value: float, units: Units) -> str:
    size, name = unit_for(value, units)
    return f"{number(value / size)} {name}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{number(round(seconds, 3))} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest:02} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} min"
