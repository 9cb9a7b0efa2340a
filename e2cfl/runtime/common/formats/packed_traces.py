"""Devices' periods online as one short text, for an order. 100,000 devices have millions of them."""

import base64
import hashlib
import zlib
from array import array
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class Periods(NamedTuple):
    starts: Sequence[float]
    ends: Sequence[float]
    length: float
    """They repeat after this."""


def pack(traces: Iterable[Periods]) -> dict[str, Any]:
    """`sha256` stands for the content, since two builds of zlib may pack it differently."""
    packer, sha256, parts = zlib.compressobj(1), hashlib.sha256(), []
    for starts, ends, length in traces:
        numbers = array("d", [length, len(starts)]) + array("d", starts) + array("d", ends)
        sha256.update(numbers)
        parts.append(packer.compress(numbers))
    return {
        "sha256": sha256.hexdigest(),
        "packed": base64.b64encode(b"".join([*parts, packer.flush()])).decode(),
    }


def unpack(packed: str) -> list[Periods]:
    numbers: Any = memoryview(zlib.decompress(base64.b64decode(packed))).cast("d")
    traces, place = [], 0
    while place < len(numbers):
        length, count, first = numbers[place], int(numbers[place + 1]), place + 2
        place = first + 2 * count
        traces.append(Periods(numbers[first : first + count], numbers[first + count : place], length))
    return traces
