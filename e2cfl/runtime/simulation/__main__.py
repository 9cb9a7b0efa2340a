"""python -m e2cfl_runtime.simulation ORDER_FILE DESCRIPTOR_OF_THE_CONTROLLERS_SOCKET"""

import gc
import os
import sys
from importlib import import_module
from pathlib import Path

from ..common.app.code import keep_bytecode_out_of
from ..common.errors import RunError
from ..common.flower_release import forget_working_folder
from ..common.processes import process_tree
from ..protocol import DataChecked, Ended, SimulationOrder
from . import client_output, debugger, local
from .controller_events import ControllerEvents
from .engine import Engine
from .loading import load_flower
from .own_data import checked_data
from .virtual.time_module import TimeModule


def main(order_file: str, descriptor: str) -> None:
    forget_working_folder()
    order = SimulationOrder.read(Path(order_file))
    if not order.options.single_process:
        process_tree.continue_supervised()
    events = ControllerEvents(int(descriptor))
    client_output.install()
    debugger.install()
    try:
        keep_bytecode_out_of(Path(order.app.folder))
        time_module = TimeModule(order.app.folder) if order.scenario else None
        if order.node_configs:
            events.send(DataChecked(checked_data(order)))
        engine = _engine(order, events)
        os.set_inheritable(int(descriptor), False)
        from .server import ServerAppRunner

        ServerAppRunner(order, engine, events, time_module).run()
    except RunError as error:
        events.send(Ended(str(error)))
        sys.exit(1)


def _engine(order: SimulationOrder, events: ControllerEvents) -> Engine:
    is_local = order.options.engine == "local"
    if is_local:
        local.limit_threads(order.options)
    # Imports make many objects and no garbage.
    gc.disable()
    load_flower()
    gc.freeze()
    gc.enable()
    if order.options.single_process:
        from .single_process import NoEngine

        return NoEngine()
    if is_local:
        return local.LocalEngine(order, events.warn)
    engine: Engine = import_module(".on_ray.engine", __package__).RayEngine(order, events.warn)
    return engine


if __name__ == "__main__":
    main(*sys.argv[1:])
