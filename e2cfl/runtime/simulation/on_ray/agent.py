"""python -m e2cfl_runtime.simulation.on_ray.agent FOLDER: a node's local engine, which the pool calls."""

import contextlib
import os
import pickle
import sys
from dataclasses import replace
from pathlib import Path

from ...common.app.working_folder import offer_files, withdraw_files
from ...common.errors import RunError
from ...common.flower_release import forget_working_folder
from ...common.processes import process_tree
from ...protocol import SimulationOrder
from .. import local
from ..channel import Channel
from ..engine import ExitCause, Place
from .connection import Endpoint


class _Agent:
    """The object whose methods the pool calls. A worker is known by its process id."""

    def __init__(self, order: SimulationOrder) -> None:
        local.limit_threads(order.options)
        self._engine = local.LocalEngine(order, lambda text: sys.stderr.write(f"warning: {text}\n"))
        self.places = self._engine.places()
        self._workers: dict[int, local.LocalWorker] = {}

    def start(self, place: Place, endpoint: Endpoint) -> int:
        with endpoint.connect() as connection:
            worker = self._engine.start(place, connection)
        self._workers[worker.process] = worker
        return worker.process

    def more_places(self, place: Place, process: int) -> list[Place]:
        return self._engine.more_places(place, self._workers[process])

    def stop(self, process: int) -> ExitCause:
        return self._workers.pop(process).stop()

    def written_files(self) -> list[str]:
        """Name the files that the clients have left in their working folder."""
        withdraw_files(Path())
        return [str(Path(parent, name)) for parent, _, names in os.walk(".") for name in sorted(names)]

    def read(self, name: str, offset: int, size: int) -> bytes:
        try:
            with Path(name).open("rb") as file:
                return os.pread(file.fileno(), size, offset)
        except OSError as error:
            raise RunError(str(error)) from None


def main(folder: Path) -> None:
    forget_working_folder()
    process_tree.continue_supervised()
    order, endpoint = pickle.loads((folder / "order").read_bytes())
    offer_files(folder / "app", Path.cwd())
    try:
        agent = _Agent(replace(order, app=replace(order.app, folder=str(folder / "app"))))
        # Only now, so that no fork holds the connection open.
        connection = endpoint.connect()
    except RunError as error:
        (folder / "failure").write_text(str(error))
        return
    with connection, contextlib.suppress(EOFError, OSError):
        _serve(agent, Channel(connection))


def _serve(agent: _Agent, channel: Channel) -> None:
    channel.send(agent.places)
    while True:
        method, *arguments = channel.receive()
        try:
            answer = getattr(agent, method)(*arguments)
        except RunError as error:
            answer = error
        channel.send(answer)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
