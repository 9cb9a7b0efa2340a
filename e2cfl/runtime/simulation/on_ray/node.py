"""One node of a Ray cluster, as the pool sees it."""

import contextlib
import pickle
import socket
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...common.errors import RunError
from ...protocol import SimulationOrder
from ..channel import Channel
from ..engine import ExitCause, Place
from . import cluster, task
from .connection import OneTimeListener

# The app's `preload` runs in that time.
_READY_SECONDS = 3600
_ANSWER_SECONDS = 1200
_CONNECT_SECONDS = 60
_CHUNK_BYTES = 2**24


class RemoteNode:
    def __init__(
        self,
        ray: Any,
        node: cluster.Node,
        order: SimulationOrder,
        files: Any,
        variables: dict[str, str],
    ) -> None:
        self.name, self._ray, self._lock = node.name, ray, threading.Lock()
        self._listener = OneTimeListener(ray.util.get_node_ip_address())
        self._connection: socket.socket | None = None
        # A node may have GPUs that Ray was not given.
        gpus = order.options.gpus if node.gpus else order.options.gpus or []
        share = replace(order, options=replace(order.options, workers=node.workers, gpus=gpus))
        pickled = pickle.dumps((share, self._listener.endpoint))
        host_workers = cluster.on(ray, node)(task.host_workers)
        self.task = host_workers.remote(files, pickled, variables, order.scratch)

    def wait_for_places(self) -> list[Place]:
        with contextlib.closing(self._listener):
            self._connection = self._accept(self._listener, _READY_SECONDS)
        self._connection.settimeout(_ANSWER_SECONDS)
        self._channel = Channel(self._connection)
        return [replace(place, host=self.name) for place in self.ask()]

    def start(self, place: Place) -> "RemoteWorker":
        with contextlib.closing(OneTimeListener(self._listener.endpoint.host)) as listener:
            process = self.ask("start", place, listener.endpoint)
            return RemoteWorker(self._accept(listener, _CONNECT_SECONDS), process, self)

    def ask(self, *call: object) -> Any:
        """Call a method of the node's agent. With no call, receive its greeting."""
        try:
            with self._lock:
                if call:
                    self._channel.send(call)
                answer = self._channel.receive()
        except (EOFError, OSError):
            raise RunError(f"The node {self.name} is lost. See Ray's logs there.") from None
        if isinstance(answer, RunError):
            raise RunError(f"On {self.name}: {answer}")
        return answer

    def fetch_written_files(self) -> None:
        """Put them in the working folder, where a local client's go. Each node's own are kept on a clash."""
        for name in self.ask("written_files"):
            file = Path(name)
            if file.exists():
                file = file.with_stem(f"{file.stem}-{self.name}")
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("wb") as copy:
                while chunk := self.ask("read", name, copy.tell(), _CHUNK_BYTES):
                    copy.write(chunk)

    def disconnect(self) -> None:
        self._listener.close()
        if self._connection:
            with self._connection, contextlib.suppress(OSError):
                self._connection.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener: OneTimeListener, seconds: float) -> socket.socket:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if connection := listener.accept(0.2):
                return connection
            if self._ray.wait([self.task], timeout=0)[0]:
                raise RunError(f"The workers cannot start on {self.name}: {self._cause_of_end()}")
        raise RunError(f"The node {self.name} has not called {listener.endpoint.host} within {seconds} s.")

    def _cause_of_end(self) -> str:
        try:
            return str(self._ray.get(self.task))
        except self._ray.exceptions.RayError as error:
            return str(error)


@dataclass
class RemoteWorker:
    connection: socket.socket
    process: int
    host: RemoteNode

    def stop(self) -> ExitCause:
        exit_cause: ExitCause = self.host.ask("stop", self.process)
        return exit_cause
