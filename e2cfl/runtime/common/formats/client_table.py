"""clients.csv and devices.csv, which a simulation predicts and a deployment measures."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ..devices import Device
from ..files import FORMAT

CLIENTS, DEVICES = "clients.csv", "devices.csv"
SERVER_TIMES, CLIENT_TIMES = "times-server.jsonl", "times-client-{}.jsonl"
"""What a deployment's hosts note apart, and the controller joins into `CLIENTS`."""
SERVER_LOAD = "times-load.jsonl"
TIMES_VARIABLE = "E2CFL_CLIENT_TIMES"

_OF_A_DEVICE = ("speed", "dropout", "busy_watts", "idle_watts")


class ClientRow(NamedTuple):
    """One message. A time is None where the message did not get that far."""

    round: int
    client: int | None
    device: str
    message: str
    outcome: str
    sent_at: float
    waited_seconds: float
    download_seconds: float | None
    computing_seconds: float | None
    upload_seconds: float | None
    bytes_down: int
    bytes_up: int


class ClientTable:
    def __init__(self, writer: Any, devices: Sequence[Device]) -> None:
        self._writer, self._devices = writer, devices
        writer.writerow([*ClientRow._fields, "joules", "format"])

    def add(self, row: ClientRow) -> None:
        joules, device = None, None if row.client is None else self._devices[row.client]
        if device and (device.busy_watts is not None or device.idle_watts is not None):
            transfers = (row.download_seconds or 0) + (row.upload_seconds or 0)
            joules = (device.busy_watts or 0) * (row.computing_seconds or 0)
            joules += (device.idle_watts or 0) * transfers
        times = ["" if each is None else f"{each:.4f}" for each in (*row[5:10], joules)]
        self._writer.writerow([*row[:5], *times[:5], *row[10:], times[5], FORMAT])


@contextmanager
def writing_clients(folder: Path, devices: Sequence[Device]) -> Iterator[ClientTable]:
    with (folder / CLIENTS).open("w", newline="", encoding="utf-8") as file:
        yield ClientTable(csv.writer(file), devices)


def write_devices(folder: Path, devices: Sequence[Device]) -> None:
    with (folder / DEVICES).open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["client", "device", *_OF_A_DEVICE, "format"])
        for client, device in enumerate(devices):
            values = (getattr(device, key) for key in _OF_A_DEVICE)
            texts = ["" if each is None else f"{each:.6g}" for each in values]
            writer.writerow([client, device.kind, *texts, FORMAT])


def read_devices(folder: Path) -> list[Device]:
    with (folder / DEVICES).open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    values: list[dict[str, Any]] = [
        {key: float(row[key]) for key in _OF_A_DEVICE if row[key]} for row in rows
    ]
    return [Device(row["device"], **own) for row, own in zip(rows, values, strict=True)]
