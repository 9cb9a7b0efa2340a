"""Making Flower ready for a simulation."""

import functools
import logging
import os
import sys
from contextlib import suppress
from importlib import import_module
from types import SimpleNamespace

from ..common.errors import RunError
from ..common.flower_release import OFFLINE, series, speed_up, version
from ..common.formats.round_log import mark_flowers_details
from ..protocol import RUN_ID, SERVER_NODE

_OLDEST = (1, 13)


@functools.cache
def load_flower() -> None:
    """Import it, for this process and its forks."""
    if series() < _OLDEST:
        raise RunError(f"{sys.executable} has Flower {version()}, and simulation needs 1.13 or later")
    os.environ.update(OFFLINE | os.environ)
    # NumPy loads `random` on first use, which would be too late to seed it.
    for module in ("flwr", "flwr.serverapp.strategy", "numpy.random"):
        with suppress(ModuleNotFoundError):
            import_module(module)
    mark_flowers_details()
    speed_up("task_identity", RUN_ID, SERVER_NODE)
    _enable_messages()
    speed_up("records")
    import_module("..common.message_codec", __package__).use_speedup()


def _enable_messages() -> None:
    """Begin a run, since recent releases make messages only within one. A legacy ServerApp does that."""
    from ..common import flower_api as flwr

    try:
        flwr.Message(flwr.RecordDict(), 1, "train")
    except RuntimeError:
        parameters = flwr.public("ndarrays_to_parameters")([import_module("numpy").zeros(1)])
        strategy = import_module("flwr.server.strategy").FedAvg(initial_parameters=parameters)
        components = flwr.public("ServerAppComponents")(
            strategy=strategy, config=flwr.public("ServerConfig")(0)
        )
        no_nodes = SimpleNamespace(run=SimpleNamespace(run_id=RUN_ID), get_node_ids=list)
        logging.disable()
        flwr.public("ServerApp")(server_fn=lambda _: components)(no_nodes, None)
        logging.disable(logging.NOTSET)
    except (TypeError, ValueError, AttributeError):
        # An older release, whose messages come from `Grid.create_message`.
        return
