"""JSON lines to the controller. When it hangs up, or dies, the simulation ends."""

import _thread
import contextlib
import os
import socket
import threading
from collections.abc import Callable

from ..protocol import Event, Noted


class ControllerEvents:
    def __init__(self, descriptor: int) -> None:
        self._connection = socket.socket(fileno=descriptor)
        self._lock = threading.Lock()
        self.on_hangup: Callable[[], None] = lambda: os._exit(1)
        os.register_at_fork(after_in_child=self._connection.close)
        # Not a `threading.Thread`: one of those means that a library has made this process unfit to fork.
        _thread.start_new_thread(self._await_hangup, ())

    def warn(self, text: str) -> None:
        self.send(Noted(text, is_warning=True))

    def send(self, event: Event) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._connection.sendall(event.encoded())

    def _await_hangup(self) -> None:
        with contextlib.suppress(OSError):
            self._connection.recv(1)
        self.on_hangup()


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"
