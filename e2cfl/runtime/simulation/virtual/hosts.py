"""A scenario's hosts, scaled to the number of clients."""

import functools
from typing import Any

from ...common.devices import Device, copied_hosts, draw_devices
from .clock import Route, Shared
from .costs import Path, Transport, payload_rate


def scaled_hosts(
    scenario: dict[str, Any], clients: int, seed: int | None, is_batched: bool
) -> tuple[list[Device], list[tuple[Route, Route]]]:
    """Return each client's device and routes. A copy of a host has links of its own, but for shared ones."""
    per_host, transport = scenario["clients_per_host"], Transport(is_batched, scenario["tcp"] != "bbr")
    hosts = [scenario["hosts"][place] for place in copied_hosts(len(scenario["hosts"]), per_host, clients)]
    devices = draw_devices(
        scenario["kinds"], [hosts[each // per_host]["kind"] for each in range(clients)], seed
    )
    links: dict[object, Shared] = {}
    path_of = functools.lru_cache(1024)(functools.partial(Path.shaped, transport=transport))

    def route(client: int, direction: str) -> Route:
        host = hosts[client // per_host]
        shape, round_trip = host[direction], (host["down"]["delay_ms"] + host["up"]["delay_ms"]) / 1000
        rate, loss = shape["bits_per_second"], shape["loss_percent"] / 100
        least = min(filter(None, [rate, devices[client].bits_per_second]), default=0)
        name = shape.get("shared") or (rate and per_host > 1 and (client // per_host, direction))
        if name and name not in links:
            links[name] = Shared(payload_rate(rate, loss))
        return Route(path_of(least, round_trip, loss), links.get(name))

    return devices, [(route(client, "down"), route(client, "up")) for client in range(clients)]
