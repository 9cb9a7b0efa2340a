"""A simulation with no controller: the one process that an IDE or a profiler starts."""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from ..common.app.code import keep_bytecode_out_of
from ..common.app.working_folder import offer_files
from ..common.formats.round_log import summary_of
from ..protocol import Ended, Event, Noted, Printed, RoundEnded, SimulationOrder
from . import client_output
from .controller_events import ControllerEvents
from .loading import load_flower
from .virtual.time_module import TimeModule


class _PrintedEvents(ControllerEvents):
    def __init__(self) -> None:
        """There is no connection."""

    def send(self, event: Event) -> None:
        match event:
            case RoundEnded():
                sys.stderr.write(f"{summary_of(event.line)}\n")
            case Noted(text) | Ended(str(text)):
                sys.stderr.write(f"{text}\n")
            case Printed(lines):
                sys.stderr.writelines(f"{line}\n" for line in lines)


def main(order_file: Path) -> None:
    """Run that order with the app as it is now. What it writes is thrown away."""
    order, before = SimulationOrder.read(order_file), Path.cwd()
    client_output.install()
    keep_bytecode_out_of(Path(order.app.folder))
    time_module = TimeModule(order.app.folder) if order.scenario else None
    load_flower()
    from .server import ServerAppRunner
    from .single_process import NoEngine

    with tempfile.TemporaryDirectory(prefix="e2cfl-debug-") as results:
        offer_files(Path(order.app.folder), working := Path(results, "flower", "outputs"))
        os.chdir(working)
        try:
            ServerAppRunner(replace(order, results=results), NoEngine(), _PrintedEvents(), time_module).run()
        finally:
            os.chdir(before)
