"""The process that `--detach` leaves on this machine. Once it is under way, it prints into console.log."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import e2cfl
from e2cfl.cli.display import Display
from e2cfl.cli.failures import reported
from e2cfl.detached.background import Order, Raised, Told, UnderWay
from e2cfl.detached.record import CONSOLE
from e2cfl.system import interrupts, invocation


class _Relay(Display):
    is_detached = True

    def __init__(self, caller: Connection) -> None:
        super().__init__()
        self.caller: Connection | None = caller
        self._folder: Path | None = None
        self._has_consent: bool | None = None

    def began(self, folder: Path) -> None:
        self._folder = self._folder or folder

    def asks_no_more(self) -> None:
        if self.caller and self._folder:
            with (self._folder / CONSOLE).open("a") as log:
                for stream in (sys.stdout, sys.stderr):
                    os.dup2(log.fileno(), stream.fileno())
            caller, self.caller = self.caller, None
            # If the caller is gone, the work goes on all the same.
            with suppress(OSError), caller:
                caller.send(UnderWay(self._folder))

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        self._tell("step", title)
        try:
            with super().step(title):
                yield
        finally:
            self._tell("step")

    def waiting(self, detail: str) -> None:
        self._tell("waiting", detail)
        super().waiting(detail)

    def note(self, text: str) -> None:
        self._tell("note", text)
        super().note(text)

    def warn(self, text: str) -> None:
        self._tell("warn", text)
        super().warn(text)

    def confirm(self, question: str) -> bool | None:
        """A sweep of several apps rents the same machines for each, so the first answer stands."""
        if self.caller:
            self.caller.send(Told("confirm", (question,)))
            self._has_consent = self.caller.recv()
        return self._has_consent

    def _tell(self, method: str, *arguments: Any) -> None:
        if self.caller:
            with suppress(OSError):
                self.caller.send(Told(method, arguments))


def main(descriptor: int) -> None:
    # The caller may be a notebook, which would otherwise keep this process as a zombie.
    if os.fork():
        os._exit(0)
    caller = Connection(descriptor)
    os.set_inheritable(descriptor, False)
    caller.send(os.getpid())
    order: Order = caller.recv()
    invocation.words.set(order.words)
    relay = _Relay(caller)
    with interrupts.handled(), reported():
        try:
            getattr(e2cfl, order.verb)(**order.keywords, progress=relay)
        except BaseException as error:
            if relay.caller:
                relay.caller.send(Raised.of(error))
            raise
        relay.asks_no_more()


if __name__ == "__main__":
    main(int(sys.argv[1]))
