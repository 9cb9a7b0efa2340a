"""Telling which trace a file holds, and writing it as CSV."""

import csv
import json
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from e2cfl.errors import E2cflError
from e2cfl.scenario.problems import short_path
from e2cfl.scenario.traces import AVAILABILITY, CAPACITY, MOST_BYTES, PERIOD, RATE
from e2cfl.traces import fedscale, flash
from e2cfl.traces.plain_pickle import read_pickle

_HINT = "give FedScale's client_behave_trace or client_device_capacity, or FLASH's state_traces.json"
_UNREADABLE = (
    pickle.UnpicklingError,
    EOFError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    MemoryError,
)


@dataclass(frozen=True)
class Converted:
    is_capacity: bool
    devices: int
    left_out: int


def convert(source: Path, target: Path) -> Converted:
    if source.stat().st_size > MOST_BYTES:
        raise E2cflError(f"{short_path(source)} is over {MOST_BYTES:,} bytes", _HINT)
    if target.exists():
        raise E2cflError(f"{short_path(target)} exists already", "remove it, or name another file")
    if not target.parent.is_dir():
        raise E2cflError(f"there is no folder {short_path(target.parent)}", "make it, or name another file")
    partial, names = target.with_name(f"{target.name}.partial"), set()
    try:
        columns, rows, count = _read(source)
        with partial.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(columns)
            for name, *numbers in rows:
                names.add(name)
                # A spreadsheet would take some names for formulas.
                text = f"'{name}" if str(name).startswith(("=", "+", "-", "@")) else name
                writer.writerow(
                    [text, *(f"{each:.15g}" if isinstance(each, float) else each for each in numbers)]
                )
        if not names:
            raise ValueError("it has no device that can be used")
        partial.replace(target)
    except _UNREADABLE as error:
        cause = f"a device has no {error}" if isinstance(error, KeyError) else str(error) or "it is cut short"
        raise E2cflError(f"cannot convert {short_path(source)}: {cause}", _HINT) from None
    finally:
        partial.unlink(missing_ok=True)
    return Converted(RATE in columns, len(names), count - len(names))


def _read(source: Path) -> tuple[tuple[str, ...], Iterator[tuple[object, ...]], int]:
    with source.open("rb") as stream:
        is_json = stream.read(64).lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b"[")
    content = json.loads(source.read_bytes()) if is_json else read_pickle(source)
    devices = dict(enumerate(content)) if isinstance(content, list) else content
    first: Any = next(iter(devices.values()), {})
    if "messages" in first:
        return (*AVAILABILITY, PERIOD), flash.availability_rows(devices.values()), len(devices)
    if "computation" in first:
        return (*CAPACITY, RATE), fedscale.capacity_rows(devices), len(devices)
    return (*AVAILABILITY, PERIOD), fedscale.availability_rows(devices), len(devices)
