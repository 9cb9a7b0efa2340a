"""The engine that runs workers on the nodes of a Ray cluster.

Ray finds the nodes, holds their CPUs and GPUs, and carries the app and what it prints. The workers are
those of the local engine, and each talks straight to the pool.
"""

import contextlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...common.app.contents import files_in
from ...common.app.seeds import hash_seed
from ...common.errors import RunError
from ...protocol import SimulationOrder
from ..engine import Place, Worker
from . import cluster, task
from .node import RemoteNode, RemoteWorker

MOST_APP_BYTES = 10**9
_CLOSE_SECONDS = 10


class RayEngine:
    def __init__(self, order: SimulationOrder, warn: Callable[[str], object]) -> None:
        self._warn = warn
        folders = {"app": Path(order.app.folder), "e2cfl_runtime": Path(__file__).resolve().parents[2]}
        files = read_files(
            folders | ({"installation": Path(order.installation)} if order.installation else {})
        )
        variables = hash_seed(order.seed)
        variables |= {name: os.environ[name] for name in order.app.secrets if name in os.environ}
        self._hosts: dict[str, RemoteNode] = {}
        with contextlib.ExitStack() as undo:
            if order.options.address:
                ray = cluster.join(order.options.address)
            else:
                assert order.scratch
                # The controller removes it too, but may have been killed.
                undo.callback(shutil.rmtree, order.scratch, ignore_errors=True)
                ray = cluster.start(Path(order.scratch))
            undo.callback(ray.shutdown)
            undo.callback(self._stop_agents, ray)
            nodes = cluster.chosen(ray.nodes(), order.options)
            cluster.wait_until_free(ray, nodes)
            ray.cloudpickle.register_pickle_by_value(task)
            stored = ray.put(files)
            for node in nodes:
                self._hosts[node.name] = RemoteNode(ray, node, order, stored, variables)
            self._places = [place for host in self._hosts.values() for place in host.wait_for_places()]
            self._undo = undo.pop_all()

    def places(self) -> list[Place]:
        return self._places

    def start(self, place: Place) -> Worker:
        return self._hosts[place.host].start(place)

    def more_places(self, place: Place, worker: Worker) -> list[Place]:
        assert isinstance(worker, RemoteWorker)
        return list(worker.host.ask("more_places", place, worker.process))

    def close(self) -> None:
        with self._undo:
            for host in self._hosts.values():
                try:
                    host.fetch_written_files()
                except (RunError, OSError) as error:
                    self._warn(f"the files that the clients wrote on {host.name} are lost: {error}")

    def _stop_agents(self, ray: Any) -> None:
        """Let the tasks end by themselves, so that they remove their files."""
        for host in self._hosts.values():
            host.disconnect()
        if tasks := [host.task for host in self._hosts.values()]:
            ray.wait(tasks, num_returns=len(tasks), timeout=_CLOSE_SECONDS)


def read_files(folders: dict[str, Path]) -> task.Files:
    found: dict[str, Path] = {}
    size = 0
    try:
        for name, folder in folders.items():
            for file in files_in(folder):
                found[f"{name}/{file.relative_to(folder)}"] = file
                if (size := size + file.stat().st_size) > MOST_APP_BYTES:
                    raise RunError(
                        f"{folder} holds more than {MOST_APP_BYTES / 1e9:g} GB, too much for Ray to send. "
                        "Put its data on the nodes, and name that path in the run config."
                    )
        return {name: (file.read_bytes(), file.stat().st_mode & 0o777) for name, file in found.items()}
    except OSError as error:
        raise RunError(f"Cannot send the app to the nodes: {error}") from None
