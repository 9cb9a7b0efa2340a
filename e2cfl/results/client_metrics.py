"""Reading flower/client-metrics.csv."""

import csv
import io
import math
import mmap
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from e2cfl.results.rounds import Metric, read_rounds
from e2cfl.runtime.common.formats.client_metrics import CLIENT_METRICS, COLUMNS, keep_earlier_rounds


def client_rows(place: Path) -> list[dict[str, Any]]:
    kinds: tuple[Callable[[str], Any], ...] = (int, str, int, _number, _name, _number)
    with (
        suppress(FileNotFoundError),
        (place / "flower" / CLIENT_METRICS).open(encoding="utf-8", newline="") as file,
    ):
        rows = [row for row in csv.reader(file) if len(row) == len(COLUMNS)][1:]
        return [
            {key: kind(text) for key, kind, text in zip(COLUMNS, kinds, row, strict=False)} for row in rows
        ]
    return []


def values_in_round(place: Path, number: int, metric: Metric) -> list[float]:
    """Return each client's value, without reading the earlier rounds."""
    with (
        suppress(OSError, ValueError, csv.Error),
        (place / "flower" / CLIENT_METRICS).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        if (start := content.find(f"\n{number},{metric[0]},".encode())) < 0:
            return []
        rows = csv.reader(io.StringIO(content[start + 1 :].decode(errors="replace"), newline=""))
        wanted = [str(number), *metric]
        own = [row for row in rows if len(row) == len(COLUMNS) and [*row[:2], _name(row[4])] == wanted]
        return [value for row in own if _number(row[3]) != 0 and math.isfinite(value := _number(row[5]))]
    return []


def _number(text: str) -> float:
    return float(text or "nan")


def _name(text: str) -> str:
    return text.removeprefix("'")


def carry_over_clients(earlier: Path, folder: Path) -> None:
    """Give a resumed run the rows of the rounds that it did not play itself."""
    for old in (
        file for depth in range(2) for file in earlier.glob("*/" * depth + f"flower/{CLIENT_METRICS}")
    ):
        file = folder / old.relative_to(earlier)
        if rounds := read_rounds(file.parent.with_name("metrics.jsonl"), folder, []):
            resumed = [later.number for last, later in pairwise(rounds) if later.paused != last.paused]
            keep_earlier_rounds(old, file, resumed[-1] if resumed else rounds[-1].number + 1)
