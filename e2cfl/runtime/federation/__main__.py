"""`python -m e2cfl_runtime.federation FOLDER COMMAND`. Some commands read their order, as JSON."""

import json
import os
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from .. import protocol
from ..common.errors import RunError
from ..common.files import read
from ..common.installing.orders import InstallOrder
from .home import Home

# Each is a module and its function. A host runs several in a row, so each imports only its own.
_WITH_ORDER: dict[str, tuple[str, Callable[..., object]]] = {
    "check-gpu": ("placement.check_gpu", InstallOrder),
    "survey": ("supernode_supervisor.survey", protocol.SurveyOrder),
    "check-data": ("own_data.check", protocol.DataOrder),
    "start-server": ("server.start", protocol.ServerOrder),
    "start-clients": ("supernode_supervisor.start", protocol.ClientsOrder),
    "collect": ("finalize.collect", protocol.CollectOrder),
}
_PLAIN = {
    "await-server": "server.await_ready",
    "join": "supernode_supervisor.join",
    "supervise-run": "run_supervisor.supervise",
    "supervise-nodes": "supernode_supervisor.supervise",
    "follow": "server.follow",
    "close": "server.close",
    "stop": "finalize.stop",
}


def _bypass_proxies(server: str) -> None:
    """A site's proxy serves the app's downloads, and would swallow Flower's own connections."""
    own, given = ["localhost", "127.0.0.1", "::1", server], dict(os.environ)
    for name in ("no_proxy", "NO_PROXY", *(["no_grpc_proxy"] if "no_grpc_proxy" in given else [])):
        before = given.get(name) or given.get(name.swapcase())
        os.environ[name] = "*" if before == "*" else ",".join(filter(None, [before, *own]))


def main(folder: str, command: str) -> None:
    name, kind = _WITH_ORDER.get(command) or (_PLAIN[command], None)
    module, function = name.split(".")
    order = [kind(**json.load(sys.stdin))] if kind else []
    home = Home(Path(folder))
    if order and isinstance(order[0], protocol.FederationOrder):
        os.environ.update(read(home.secrets).get("variables", {}))
        _bypass_proxies(order[0].address)
    try:
        getattr(import_module(f".{module}", __package__), function)(home, *order)
    except RunError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
