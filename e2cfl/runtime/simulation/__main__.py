"""python -m e2cfl_runtime.simulation REQUEST_FILE DESCRIPTOR_OF_THE_CONTROLLERS_SOCKET"""

import gc
import os
import sys
from importlib import import_module
from pathlib import Path

from ..common import process_tree
from ..common.app_code import keep_bytecode_out_of
from ..common.errors import RunError
from ..common.flower_release import forget_working_folder
from ..common.simulation_request import SimulationRequest
from . import local
from .controller_events import ControllerEvents
from .engine import Engine
from .loading import load_flower
from .virtual.time_module import TimeModule


def main(request_file: str, descriptor: str) -> None:
    forget_working_folder()
    process_tree.continue_supervised()
    events = ControllerEvents(int(descriptor))
    try:
        request = SimulationRequest.read(Path(request_file))
        keep_bytecode_out_of(Path(request.app.folder))
        time_module = TimeModule(request.app.folder) if request.scenario else None
        engine = _engine(request, events)
        os.set_inheritable(int(descriptor), False)
        from .server import ServerAppRunner

        ServerAppRunner(request, engine, events, time_module).run()
    except RunError as error:
        events.send("ended", failure=str(error))
        sys.exit(1)


def _engine(request: SimulationRequest, events: ControllerEvents) -> Engine:
    is_local = request.options.engine == "local"
    if is_local:
        local.limit_threads(request.options)
    # Imports make many objects and no garbage.
    gc.disable()
    load_flower()
    gc.freeze()
    gc.enable()
    if is_local:
        return local.LocalEngine(request, events.warn)
    engine: Engine = import_module(".ray_engine", __package__).RayEngine(request)
    return engine


if __name__ == "__main__":
    main(*sys.argv[1:])
