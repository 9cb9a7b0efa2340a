"""A child process that the controller talks to in lines."""

import os
import select
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from e2cfl.system import interrupts


class Child(AbstractContextManager["Child"]):
    """A command in a process group of its own, out of reach of the terminal's Ctrl-C.

    Its lines are its output. With a `log`, its output goes there, and its lines come over the socket
    that `controller_socket` opens on its side.
    """

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str] | None = None, log: Path | None = None
    ) -> None:
        self._socket, theirs = socket.socketpair()
        self._unread, self._sends_events = b"", log is not None
        with theirs, log.open("ab") if log else theirs as output:
            self._process = subprocess.Popen(
                command,
                env={**(environment or os.environ), "E2CFL_EVENTS_FD": str(theirs.fileno())},
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=output.fileno(),
                stderr=output.fileno(),
                pass_fds=[theirs.fileno()] if log else [],
                start_new_session=True,
            )
        assert self._process.stdin
        self.input = self._process.stdin

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, line: str) -> None:
        """Write to its input. If it has died, `read_lines` finds out, with its last words."""
        with suppress(BrokenPipeError):
            self.input.write(f"{line}\n".encode())

    def read_lines(self, seconds: float = 0.2) -> list[str] | None:
        """Return the whole lines that come within that time, or None once it has ended."""
        # Asked first, or what it writes just before it ends could be missed.
        was_alive = self.is_alive
        with interrupts.allowed():
            is_readable = select.select([self._socket], [], [], seconds)[0]
        data = self._socket.recv(1 << 20) if is_readable else b""
        has_ended = not data and (is_readable or not was_alive)
        lines = (self._unread + data).splitlines(keepends=True)
        # Last words may have no line end, but half an event is of no use.
        is_partial = lines and not lines[-1].endswith(b"\n") and (self._sends_events or not has_ended)
        self._unread = lines.pop() if is_partial else b""
        texts = [line.rstrip(b"\r\n").decode(errors="replace") for line in lines]
        return None if has_ended and not texts else texts

    def close(self, patience: float = 0) -> int:
        """Kill its group unless it ends within `patience` seconds, and return its exit code."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        if self.is_alive:
            os.killpg(self._process.pid, signal.SIGKILL)
        self.input.close()
        self._socket.close()
        return self._process.wait(60)
