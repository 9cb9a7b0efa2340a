"""monitoring-data/."""

import csv
import math
from array import array
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, islice
from operator import add, mul, sub
from pathlib import Path

from e2cfl.errors import counted
from e2cfl.results import monitoring as files
from e2cfl.results.values import finite, read_model

# A pause this many times longer than the usual step is a gap, in which nothing is known.
_GAP_STEPS = 5
_BATCH_ROWS = 10_000


@dataclass
class Series:
    times: "array[float]" = field(default_factory=lambda: array("d"))
    values: "array[float]" = field(default_factory=lambda: array("d"))

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def longest_step(self) -> float:
        steps = sorted(filter(None, map(sub, self.times[1:], self.times)))
        return _GAP_STEPS * steps[(len(steps) - 1) // 2] if steps else 0

    def weights(self) -> list[float]:
        """The seconds that each value stands for: those since the one before it, or none after a gap."""
        longest = self.longest_step
        return [0, *(step if step <= longest else 0 for step in map(sub, self.times[1:], self.times))]

    def integral(self) -> float:
        return float(sum(map(mul, self.values, self.weights())))


Columns = dict[str, Series]


@dataclass(frozen=True)
class Monitoring:
    index: files.MonitoringIndex
    hosts: dict[str, Columns]
    gpus: dict[tuple[str, str], Columns]  # by host and GPU
    kwollect: dict[tuple[str, str, str], Series]  # by host, metric and labels


def read_monitoring(folder: Path, hosts: Sequence[str], notes: list[str]) -> Monitoring:
    def read(name: str, columns: Sequence[str], *keys: str) -> dict[tuple[str, ...], Columns]:
        return _read(folder, f"{files.FOLDER}/{name}", columns, keys, notes)

    index = read_model(folder, f"{files.FOLDER}/{files.INDEX}", files.MonitoringIndex, files.FORMAT, notes)
    found = Monitoring(index, {}, {}, {})
    for host in dict.fromkeys([*hosts, *index.hosts]):
        for columns in read(files.HOST_FILE.format(host=host), files.HOST_COLUMNS).values():
            found.hosts[host] = columns
        for (gpu,), columns in read(files.GPU_FILE.format(host=host), files.GPU_COLUMNS, "gpu").items():
            found.gpus[host, gpu] = columns
    kwollect = read(files.KWOLLECT_FILE, files.KWOLLECT_COLUMNS, "host", "metric", "labels")
    for (host, metric, labels), columns in kwollect.items():
        found.kwollect[host, metric, labels] = columns["value"]
    return found


def _read(
    folder: Path, name: str, columns: Sequence[str], keys: Sequence[str], notes: list[str]
) -> dict[tuple[str, ...], Columns]:
    """A series for each column of numbers, for each value of the `keys` columns."""
    measures = [column for column in columns if column not in ("time", *keys)]
    found: dict[tuple[str, ...], Columns] = defaultdict(lambda: {each: Series() for each in measures})
    skipped = 0
    try:
        with (folder / name).open(encoding="utf-8", errors="replace", newline="") as file:
            # A last line with no end was cut off, perhaps within a number.
            rows = csv.reader(line if line.endswith("\n") else "cut" for line in file)
            header = next(rows, list(columns))
            key_at = [header.index(key) for key in keys]
            while batch := list(islice(rows, _BATCH_ROWS)):
                skipped += len(batch)
                by_key = defaultdict(list)
                for row in batch:
                    if len(row) == len(header):
                        by_key[tuple(map(row.__getitem__, key_at))].append(row)
                for key, own in by_key.items():
                    skipped -= _extend(found[key], dict(zip(header, zip(*own, strict=True), strict=True)))
    except FileNotFoundError:
        pass
    except (OSError, ValueError, KeyError, csv.Error):
        notes.append(f"{name} cannot be read to its end")
    if skipped:
        notes.append(f"{name}: left out {counted(skipped, 'unreadable line')}")
    for each in found.values():
        each.update({measure: _in_order(series) for measure, series in each.items()})
    return found


def _extend(columns: Columns, cells: dict[str, tuple[str, ...]]) -> int:
    """Add rows and count those with a time. It works by column: a day of 50 hosts is 4 million rows."""
    times = _numbers(cells["time"])
    for measure, series in columns.items():
        values = _numbers(cells[measure])
        if math.isnan(sum(times) + sum(values)):
            is_known = [not math.isnan(total) for total in map(add, times, values)]
            series.times.extend(compress(times, is_known))
            series.values.extend(compress(values, is_known))
        else:
            series.times.fromlist(times)
            series.values.fromlist(values)
    return len(times) - sum(map(math.isnan, times))


def _numbers(texts: Sequence[str]) -> list[float]:
    with suppress(ValueError):
        values = list(map(float, texts))
        if not math.isnan(finite(sum(map(abs, values)))):
            return values
    return list(map(_number, texts))


def _number(text: str) -> float:
    try:
        return finite(float(text))
    except ValueError:
        return math.nan


def _in_order(series: Series) -> Series:
    if series.times.tolist() == sorted(series.times):
        return series
    times, values = zip(*sorted(zip(series.times, series.values, strict=True)), strict=True)
    return Series(array("d", times), array("d", values))
