"""The check of the simulated clients' own data."""

from pathlib import Path
from typing import Any

from ..common.client_data import Hashes, absolute_paths_in
from ..protocol import SimulationOrder


def checked_data(order: SimulationOrder) -> list[dict[str, Any]]:
    hashes, found = Hashes(Path(order.hashes or Path(order.results).with_name("hashes.json"))), []
    for client, config in enumerate(order.node_configs or ()):
        for name in [*(order.client_files[client] if order.client_files else ()), *absolute_paths_in(config)]:
            path = Path(order.app.folder, Path(name).expanduser())
            # On a cluster it may be on the workers' hosts alone.
            if path.exists() or not order.options.address:
                found.append(hashes.describe(client, name, path.resolve(), "the machine that simulates"))
    hashes.save()
    return found
