"""`python -m e2cfl_runtime.federation FOLDER COMMAND`. Some commands read their order, as JSON."""

import json
import sys
from importlib import import_module
from pathlib import Path

from ..common.errors import RunError
from .home import Home

# Each is a module and its function. A host runs several in a row, so each imports only its own.
_WITH_ORDER = {
    "check-gpu": "placement.check_gpu",
    "survey": "supernode_supervisor.survey",
    "start-server": "server.start",
    "start-clients": "supernode_supervisor.start",
    "collect": "finalize.collect",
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


def main(folder: str, command: str) -> None:
    module, function = (_WITH_ORDER | _PLAIN)[command].split(".")
    order = [json.load(sys.stdin)] if command in _WITH_ORDER else []
    try:
        getattr(import_module(f".{module}", __package__), function)(Home(Path(folder)), *order)
    except RunError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
