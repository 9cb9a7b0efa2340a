"""The runtime's process: what it prints, and what it reports in JSON lines."""

import math
import os
import selectors
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from e2cfl.backends.simulated.debugging import Debugger
from e2cfl.runtime.common.app.seeds import hash_seed
from e2cfl.runtime.protocol import Event, Printed
from e2cfl.system import interrupts

_STOP_SECONDS = 20
_CHUNK_BYTES = 1 << 16

Spawn = Callable[[socket.socket], "subprocess.Popen[bytes]"]
"""Starts a process that reports on the socket, and prints into one pipe."""


def spawn_here(variables: dict[str, str], python: str, seed: int | None, order: Path, cwd: Path) -> Spawn:
    return lambda reports: subprocess.Popen(
        [python, "-m", "e2cfl_runtime.simulation", order, str(reports.fileno())],
        cwd=cwd,
        env=variables | hash_seed(seed),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=[reports.fileno()],
        start_new_session=True,
    )


class SimulationProcess:
    def __init__(self, spawn: Spawn, stopping: threading.Event, debugger: Debugger | None = None) -> None:
        self._reports, theirs = socket.socketpair()
        with theirs:
            self._process = spawn(theirs)
        self.was_interrupted, self._stopping = False, stopping
        self._deadline, self.debugger = math.inf, debugger

    def interrupt(self) -> None:
        """Ask it to end. Asked a second time, stop waiting for it."""
        self._deadline = time.monotonic() + (0 if self.was_interrupted else _STOP_SECONDS)
        self.was_interrupted = True
        with suppress(OSError):
            self._reports.shutdown(socket.SHUT_WR)

    def events(self) -> Iterator[Event]:
        """Yield its events until it ends. Ctrl-C asks it to end."""
        output = self._process.stdout or self._process.stderr
        assert output
        with selectors.DefaultSelector() as selector:
            for stream in (output, self._reports):
                selector.register(stream, selectors.EVENT_READ, bytearray())
            if self.debugger:
                selector.register(self.debugger.prompts, selectors.EVENT_READ, bytearray())
            while len(selector.get_map()) > bool(self.debugger) and time.monotonic() < self._deadline:
                if self._stopping.is_set() and not self.was_interrupted:
                    self.interrupt()
                try:
                    with interrupts.allowed():
                        ready = selector.select(0.2)
                except KeyboardInterrupt:
                    self.interrupt()
                    continue
                # What was printed before a prompt is shown before it.
                for key, _ in sorted(ready, key=lambda each: each[0].fileobj is not output):
                    chunk = os.read(key.fd, _CHUNK_BYTES)
                    if not chunk:
                        selector.unregister(key.fileobj)
                    if key.fileobj is not output:
                        # Over SSH, a login script may print words of its own.
                        lines = _whole_lines(key.data, chunk)
                        yield from (Event.decoded(line) for line in lines if line.startswith('{"event"'))
                    elif lines := _whole_lines(key.data, chunk or b"\n" * bool(key.data)):
                        yield Printed(lines)
                    if not chunk and key.fileobj is self._reports:
                        # The app's own threads and exit handlers get this long.
                        self._deadline = min(self._deadline, time.monotonic() + _STOP_SECONDS)

    def close(self) -> int:
        """Return its exit code. No process of it is left."""
        self._reports.close()
        with self._process:
            try:
                return self._process.wait(2)
            except subprocess.TimeoutExpired:
                self._process.kill()
                return self._process.wait(_STOP_SECONDS)


def _whole_lines(pending: bytearray, chunk: bytes) -> list[str]:
    pending += chunk
    end = pending.rfind(b"\n") + 1
    lines = pending[:end].decode(errors="replace").split("\n")[:-1]
    del pending[:end]
    return lines
