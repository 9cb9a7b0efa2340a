"""The devices of a deployed run, as the launcher's settings carry them to the server and the clients."""

from pathlib import Path
from typing import Any

from ..common.devices import Device, draw_devices
from ..common.files import read
from ..common.formats.client_table import SERVER_TIMES, write_devices
from ..protocol import ServerOrder
from .home import Home


def plan_devices(home: Home, order: ServerOrder) -> dict[str, Any]:
    """Write devices.csv, and return the settings. A client needs only its own speed and dropout."""
    settings = {
        "kinds": [order.kinds.get(host, "") for host, _ in order.nodes],
        "devices_file": order.devices and str(home.devices),
        "times": str(home.server.logs / SERVER_TIMES),
    }
    devices = devices_of(settings | {"seed": order.seed})
    write_devices(home.server.logs, devices)
    return settings | {"devices": order.devices and [(each.speed, each.dropout) for each in devices]}


def devices_of(settings: dict[str, Any]) -> list[Device]:
    clients, file = settings.get("kinds", []), settings.get("devices_file")
    kinds = read(Path(file))["kinds"] if file else dict.fromkeys(clients)
    return draw_devices(kinds, clients, settings.get("seed"))
