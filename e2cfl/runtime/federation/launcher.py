"""The small app that Flower is given in place of the user's. It loads the user's from the host's own copy.

Flower ships only some of an app's files, and refuses some apps that it could run. Loading the app as a
simulation does gives both the same files, settings and records.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ..common import files
from ..common import flower_api as flwr
from ..common.app.code import AppCode, app_traceback
from ..common.app.seeds import seed_libraries, separate_flowers_jitter
from ..common.devices import drops_out
from ..common.errors import RunError
from ..common.flower_release import speed_up
from ..common.formats.checkpoint_file import CHECKPOINT
from ..common.formats.client_table import SERVER_LOAD
from ..common.formats.round_log import mark_flowers_details
from ..protocol import FIRST_NODE, Event, LacksNodes, Noted
from .client_turn import take_turn
from .device_mod import device_mod
from .device_plan import devices_of
from .home import BUNDLE_VARIABLE, NODE_CONFIGS_VARIABLE
from .log_follower import LOADING


def server_app(settings: dict[str, Any]) -> Any:
    app = flwr.public("ServerApp")()
    # The launcher's module calls this in a ClientApp's process too.
    if settings.get("seed") is not None:
        separate_flowers_jitter()

    def emit(event: Event) -> None:
        with Path(settings["events"]).open("ab", buffering=0) as file:
            file.write(event.encoded())

    def main(grid: Any, context: Any) -> None:
        from ..recording import session
        from ..recording.checkpoint_store import CheckpointStore
        from ..recording.client_states import States
        from .device_grid import DeviceGrid
        from .partition_grid import PartitionGrid
        from .server_load import MeteredGrid

        code, seed, folder = _code(settings), settings.get("seed"), Path(settings["events"]).parent
        ready = files.read(folder / "ready.json")
        states, emulates = States(folder), bool(settings.get("devices"))

        def tell_of_states(size: int) -> None:
            text = f"For checkpoints, a reply carries its client's changed Context.state ({size:,} bytes). "
            emit(Noted(text + "The rounds' seconds include that, and their bytes do not"))

        partitions = PartitionGrid(grid, ready.get("node_ids", []), states, tell_of_states)

        def round_now() -> int:
            return session.current.number if session.current else 0

        load_file = (
            Path(settings["times"]).with_name(SERVER_LOAD) if "times" in settings else Path(os.devnull)
        )
        devices = DeviceGrid(
            partitions,
            dict(enumerate(devices_of(settings), FIRST_NODE)),
            emulates,
            Path(settings.get("times", os.devnull)),
            round_now,
        )
        # Outside the devices, whose waits are not the app's work.
        metered = MeteredGrid(devices, load_file, round_now)
        earlier = Path(ready["checkpoint"]) if ready.get("checkpoint") else None
        store = CheckpointStore(
            folder / CHECKPOINT, earlier, ready.get("clients", 0), partitions.turns, states
        )

        def load() -> Any:
            seed_libraries(seed, "import")
            loaded = code.load(code.serverapp)
            seed_libraries(seed, "server")
            return loaded

        def tell(event: Event) -> None:
            # Devices that are offline will come back.
            if not (isinstance(event, LacksNodes) and devices.hides_nodes):
                emit(event)

        mark_flowers_details()
        files.say(LOADING)
        if settings["warm"] and (await_reply := speed_up("serverapp")):
            devices.await_reply = await_reply
        with _configured(context, settings):
            session.run_recorded(load, metered, context, settings["quorum"], tell, store)
        metered.close()

    app.main()(main)
    return app


def client_app(settings: dict[str, Any]) -> Any:
    class Launcher(flwr.public("ClientApp")):  # type: ignore[misc]
        def __call__(self, message: Any, context: Any) -> Any:
            try:
                code, seed = _code(settings), settings.get("seed")
                partition, devices = context.node_config["partition-id"], settings.get("devices")
                speed, dropout = devices[partition] if devices else (1, 0)

                def run(own: Any, turn: int) -> Any:
                    seed_libraries(seed, "import")
                    loaded = code.load(code.clientapp)
                    seed_libraries(seed, partition, turn)
                    mod = device_mod(speed, drops_out(dropout, seed, partition, turn))
                    with _configured(context, settings):
                        reply = mod(own, context, partial(_with_own_node_config, loaded))
                    if not isinstance(reply, flwr.Message):
                        raise TypeError(f"the ClientApp returned {type(reply).__name__}, and not a Message")
                    return reply

                return take_turn(message, context, run)
            except (Exception, SystemExit) as error:
                # Flower's own error reply would leave the traceback out.
                reason = app_traceback(error)
                sys.stderr.write(reason)
                number = flwr.NOT_LOADED if isinstance(error, RunError) else flwr.RAISED
                return flwr.Message(flwr.Error(number, reason), reply_to=message)

    return Launcher()


def _with_own_node_config(app: Any, message: Any, context: Any) -> Any:
    """It is read from a file, since every user of a host can see a SuperNode's arguments."""
    usual = context.node_config
    if file := os.environ.get(NODE_CONFIGS_VARIABLE):
        context.node_config = files.read(Path(file))["clients"][str(usual["partition-id"])]["config"]
    try:
        return app(message, context)
    finally:
        context.node_config = usual


def _code(settings: dict[str, Any]) -> AppCode:
    return AppCode.read(Path(settings.get("app_file") or Path(os.environ[BUNDLE_VARIABLE], "app.json")))


@contextmanager
def _configured(context: Any, settings: dict[str, Any]) -> Iterator[None]:
    # Flower sends the context back, and cannot send every value that TOML has.
    own, context.run_config = context.run_config, dict(settings["run_config"])
    try:
        yield
    finally:
        context.run_config = own
