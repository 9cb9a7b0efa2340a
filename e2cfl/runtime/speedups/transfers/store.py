"""Serves transfers from the objects that a SuperLink or a SuperNode holds."""

import os
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

from .. import local_socket
from ..patching import Call, falling_back
from . import frames

_UPLOAD_SECONDS = 20
_SPOOL_AFTER_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Spooled:
    """An object's content, in a file that has no name and goes with the last object in it."""

    file: IO[bytes]
    start: int
    size: int


def read_spooled(get: Call, /, store: Any, object_id: str) -> Any:
    found = get(store, object_id)
    return os.pread(found.file.fileno(), found.size, found.start) if isinstance(found, Spooled) else found


class Transfer:
    def __init__(self, state: Any, order: dict[str, Any], spools: bool) -> None:
        self._state, self._order, self._spools = state, order, spools
        self._spool: IO[bytes] | None = None
        self.bytes_sent = self.bytes_received = 0

    def serve(self, stream: frames.Stream) -> None:
        if "pull" in self._order:
            stream.send(self._wanted())
        else:
            stored = [self._store(name, stream.read(head + body)) for name, head, body in stream.frames()]
            stream.say(stored=all(stored))

    def _wanted(self) -> Iterator[tuple[str, bytes]]:
        for object_id in self._order["pull"]:
            if not (content := self._once_uploaded(object_id)):
                return
            self.bytes_sent += len(content)
            yield object_id, content

    def _once_uploaded(self, object_id: str) -> Any:
        """Wait for it, since a message is announced before its objects come. Until then Flower gives b""."""
        began = time.monotonic()
        while (content := self._state.get_object(self._order["run"], object_id)) == b"":
            if (waited := time.monotonic() - began) > _UPLOAD_SECONDS:
                break
            time.sleep(min(0.002 + waited / 20, 0.05))
        return content

    def _store(self, object_id: str, content: bytes) -> bool:
        if not self._state.store_object(self._order["run"], self._order["session"], object_id, content):
            return False
        self.bytes_received += len(content)
        if self._spools and self.bytes_received > _SPOOL_AFTER_BYTES:
            self._move_to_disk(object_id, content)
        return True

    def _move_to_disk(self, object_id: str, content: bytes) -> None:
        """Keep a SuperLink's memory from growing by a model for each client. On a full disk, it grows."""
        with falling_back("keeping replies on disk", OSError, KeyError, AttributeError):
            self._spool = self._spool or tempfile.TemporaryFile(buffering=0, dir=os.environ["FLWR_HOME"])  # noqa: SIM115
            start = self._spool.tell()
            if self._spool.write(content) == len(content):
                self._state.object_store.store[object_id].content = Spooled(self._spool, start, len(content))


class LocalStore:
    """Serves the apps on the same host, with no HTTP and no TLS in between."""

    def __init__(self, spools: bool) -> None:
        self._listener = local_socket.bind(frames.ADDRESS_VARIABLE, socket.SOCK_STREAM)
        self._spools = spools

    def open(self, state: Any) -> None:
        def serve(connection: socket.socket) -> None:
            stream = frames.Stream(local_socket.widened(connection))
            Transfer(state, stream.hear(), self._spools).serve(stream)

        # Only now, so that an app is refused at once if the speed-up was undone.
        self._listener.listen(socket.SOMAXCONN)
        serve_in_threads(lambda: local_socket.accept_own(self._listener), serve)


def serve_in_threads(accept: Callable[[], socket.socket], serve: Callable[[socket.socket], None]) -> None:
    def serve_one(connection: socket.socket) -> None:
        # Its other end then asks Flower's own routes, which tell it what is wrong. A connection that closes
        # or lies idle is no failure: that is how each one ends, and the other end logs those that matter.
        with falling_back("serving a transfer", Exception), suppress(OSError):
            serve(connection)

    def accept_all() -> None:
        while True:
            try:
                threading.Thread(target=serve_one, args=[accept()], daemon=True).start()
            except (OSError, RuntimeError):
                # Descriptors or threads have run out, until some connections end.
                time.sleep(0.1)

    threading.Thread(target=accept_all, daemon=True).start()
