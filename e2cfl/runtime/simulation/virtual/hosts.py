"""A scenario's hosts, scaled to the number of clients."""

from typing import Any

from ...common.devices import Device, draw_devices
from .clock import Link
from .costs import Path, Transport


def scaled_hosts(
    scenario: dict[str, Any], clients: int, seed: int | None, is_batched: bool
) -> tuple[list[Device], list[tuple[Link, Link]]]:
    """Return each client's device and links. A copy of a host has links of its own."""
    hosts, per_host = scenario["hosts"], scenario["clients_per_host"]
    copies = -(-clients // per_host)
    paths = [_paths(Transport(is_batched, scenario["backs_off"]), host["down"], host["up"]) for host in hosts]
    kinds, links = list[str](), list[tuple[Link, Link]]()
    for copy in range(copies):
        # Even steps through the hosts keep each service's share, to within one host.
        place, count = (2 * copy + 1) * len(hosts) // (2 * copies), min(per_host, clients - len(kinds))
        kinds += [hosts[place]["kind"]] * count
        links += [(Link(paths[place][0], count > 1), Link(paths[place][1], count > 1))] * count
    return draw_devices(scenario["kinds"], kinds, seed), links


def _paths(transport: Transport, *shapes: dict[str, float]) -> list[Path]:
    round_trip = sum(shape["delay_ms"] for shape in shapes) / 1000
    return [
        Path.shaped(each["bits_per_second"], round_trip, each["loss_percent"] / 100, transport)
        for each in shapes
    ]
