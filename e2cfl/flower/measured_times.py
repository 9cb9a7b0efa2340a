"""Joins the times that a federation's server and clients noted into clients.csv and calibration.json."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from e2cfl.flower.calibration import Measured, calibration_of
from e2cfl.results.calibration import CALIBRATION, Calibration
from e2cfl.runtime.common.formats.client_table import (
    CLIENT_TIMES,
    DEVICES,
    SERVER_LOAD,
    SERVER_TIMES,
    ClientRow,
    read_devices,
    writing_clients,
)

Notes = dict[str, Any]


def write_client_table(folder: Path, is_rehearsal: bool = False) -> Calibration | None:
    """Replace the notes in a results folder's `flower/` by the table and the calibration."""
    if not ((folder / SERVER_TIMES).exists() and (folder / DEVICES).exists()):
        return None
    parts = sorted(folder.glob(CLIENT_TIMES.format("*")))
    of_clients: dict[tuple[int, float], list[Notes]] = {}
    partitions: dict[int, int] = {}
    for part in parts:
        latest: Notes = {}
        for line in _lines(part):
            if "uploaded" in line:
                latest.setdefault("uploaded", line["uploaded"])
            else:
                of_clients.setdefault((line["node"], line["created"]), []).append(latest := line)
                partitions[line["node"]] = line["client"]
    # A message is noted when it is sent, and again when its outcome is known.
    messages = {(each["node"], each["created"], each["sent"]): each for each in _lines(folder / SERVER_TIMES)}
    end = max((float(each.get("heard") or each["sent"]) for each in messages.values()), default=0)
    devices, answered = read_devices(folder), []
    with writing_clients(folder, devices) as table:
        for (node, created, _), server in messages.items():
            client = partitions.get(node)
            own = of_clients[node, created].pop(0) if of_clients.get((node, created)) else {}
            table.add(row := _row(server, own, client, "" if client is None else devices[client].kind, end))
            answered += [Measured(row, server.get("examples"), own)] if "own_seconds" in own else []
    totals = list(_lines(folder / SERVER_LOAD)) if (folder / SERVER_LOAD).exists() else []
    if calibration := calibration_of(answered, totals, is_rehearsal):
        (folder / CALIBRATION).write_text(calibration.model_dump_json(indent=1) + "\n")
    for part in (*parts, folder / SERVER_TIMES, folder / SERVER_LOAD):
        part.unlink(missing_ok=True)
    return calibration


def _row(server: Notes, own: Notes, client: int | None, device: str, end: float) -> ClientRow:
    outcome, waited = server.get("outcome", "unfinished"), server.get("heard", end) - server["sent"]
    download: float | None = None
    computing: float | None = None
    upload: float | None = None
    if own:
        # Only this one compares two hosts' clocks.
        download = max(own["started"] - server["sent"], 0.0)
        if outcome != "dropped":
            computing = own["computed"] - own["started"]
            upload = own["uploaded"] - own["computed"] if "uploaded" in own else None
        if computing is not None and outcome in ("answered", "failed"):
            upload = max(waited - download - computing, 0.0) if upload is None else upload
            download = min(download, max(waited - computing - upload, 0.0))
            waited = min(waited, download + computing + upload)
    times = server["sent_at"], waited, download, computing, upload
    sizes = server["bytes_down"], server.get("bytes_up", 0)
    return ClientRow(server["round"], client, device, server["message"], outcome, *times, *sizes)


def _lines(file: Path) -> Iterator[Notes]:
    for line in file.read_bytes().splitlines():
        # A process that was killed may leave half a line.
        with suppress(ValueError):
            yield json.loads(line)
