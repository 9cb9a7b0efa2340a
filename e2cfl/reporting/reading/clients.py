"""clients.csv and devices.csv, summed up in one pass, since a long simulation has millions of rows."""

import csv
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from e2cfl.runtime.common.devices import Device
from e2cfl.runtime.common.files import FORMAT
from e2cfl.runtime.common.formats.client_table import CLIENTS, ClientRow, read_devices

PARTS = ("download", "computing", "upload")
_QUARTERS = ("slowest quarter", "second quarter", "third quarter", "fastest quarter")
_LEAST_TO_SPLIT = 8


@dataclass
class DeviceGroup:
    name: str
    clients: int = 0
    outcomes: Counter[str] = field(default_factory=Counter)
    """Of the messages that train."""
    seconds: "list[array[float]]" = field(default_factory=lambda: [array("f") for _ in PARTS])
    """The parts of those that were answered."""
    heard_from: set[int] = field(default_factory=set)
    joules: float | None = None

    def median_seconds(self) -> list[float | None]:
        return [round(median(each), 4) if each else None for each in self.seconds]


@dataclass(frozen=True)
class Clients:
    groups: list[DeviceGroup]
    last_awaited: list[ClientRow]
    """For each round, the message that the server waited for longest."""


def read_clients(folder: Path, seconds: float, notes: list[str]) -> Clients | None:
    """`folder` is a run's `flower/`, and `seconds` the length of its rounds."""
    try:
        devices = read_devices(folder)
        with (folder / CLIENTS).open(newline="", encoding="utf-8") as file:
            rows = csv.reader(file)
            if next(rows) != [*ClientRow._fields, "joules", "format"]:
                raise ValueError
            return _summed(rows, devices, seconds)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, LookupError, StopIteration, csv.Error):
        notes.append(f"{CLIENTS} is damaged or was written by a later e2cfl, and is left out")
        return None


def _summed(rows: Iterable[list[str]], devices: Sequence[Device], seconds: float) -> Clients:
    groups = _groups(devices)
    last: dict[str, tuple[tuple[float, float], list[str]]] = {}
    for device, group in zip(devices, groups, strict=True):
        group.clients += 1
        if device.busy_watts is not None or device.idle_watts is not None:
            group.joules = (group.joules or 0) + (device.idle_watts or 0) * seconds
    for row in rows:
        number, client, _, kind, outcome, sent, waited, *parts, _, _, _, version = row
        if version != str(FORMAT):
            raise ValueError
        if not client:
            continue
        device, group = devices[int(client)], groups[int(client)]
        times = [float(each or 0) for each in parts]
        if group.joules is not None:
            group.joules += ((device.busy_watts or 0) - (device.idle_watts or 0)) * times[1]
        if kind != "train":
            continue
        group.outcomes[outcome] += 1
        if outcome == "answered":
            group.heard_from.add(int(client))
            for part, each in zip(group.seconds, times, strict=True):
                part.append(each)
        # A deadline ends many waits at once.
        rank = round(float(sent) + float(waited), 2), sum(times)
        if number not in last or rank > last[number][0]:
            last[number] = rank, row
    holders = sorted(_parsed(row) for _, row in last.values())
    return Clients([*{id(each): each for each in sorted(groups, key=_place)}.values()], holders)


def _groups(devices: Sequence[Device]) -> list[DeviceGroup]:
    """Return each client's group: its kind of device, split by speed where the speeds were drawn."""
    by_kind: dict[str, list[int]] = {}
    for client, device in enumerate(devices):
        by_kind.setdefault(device.kind, []).append(client)
    found: dict[int, DeviceGroup] = {}
    for kind, clients in by_kind.items():
        is_split = len({devices[each].speed for each in clients}) >= _LEAST_TO_SPLIT
        own = [DeviceGroup(f"{kind}, {each}") for each in _QUARTERS] if is_split else [DeviceGroup(kind)]
        for rank, client in enumerate(sorted(clients, key=lambda each: devices[each].speed)):
            found[client] = own[rank * len(own) // len(clients)]
    return [found[client] for client in range(len(devices))]


def _place(group: DeviceGroup) -> tuple[str, int]:
    kind, _, quarter = group.name.partition(", ")
    return kind, _QUARTERS.index(quarter) if quarter else 0


def _parsed(row: list[str]) -> ClientRow:
    download, computing, upload = (float(each) if each else None for each in row[7:10])
    times = float(row[5]), float(row[6]), download, computing, upload
    return ClientRow(int(row[0]), int(row[1]), row[2], row[3], row[4], *times, int(row[10]), int(row[11]))
