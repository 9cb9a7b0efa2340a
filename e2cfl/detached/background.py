"""A function of the API in a process of its own. Until it is under way, it speaks through its caller."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from e2cfl.errors import E2cflError, RunFailed
from e2cfl.progress import Progress
from e2cfl.system import interrupts, invocation

ENTRY = "e2cfl.cli.in_background"
_LOOK_SECONDS = 0.2


@dataclass(frozen=True)
class Order:
    verb: str
    keywords: dict[str, Any]
    words: tuple[str, ...]


@dataclass(frozen=True)
class Told:
    """A call of a method of `Progress`. A `step` is told as it begins, and with no argument as it ends."""

    method: str
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class UnderWay:
    folder: Path


@dataclass(frozen=True)
class Raised:
    """An exception, in parts, since those with arguments of their own cannot be pickled."""

    kind: type[BaseException]
    arguments: tuple[Any, ...]
    fields: dict[str, Any]

    @classmethod
    def of(cls, error: BaseException) -> "Raised":
        if isinstance(error, KeyboardInterrupt):
            return cls(KeyboardInterrupt, (), {})
        if isinstance(error, E2cflError) and not isinstance(error, RunFailed):
            return cls(type(error), error.args, vars(error))
        return cls.of(E2cflError(str(error)))

    def exception(self) -> BaseException:
        error = self.kind.__new__(self.kind)
        error.args = self.arguments
        vars(error).update(self.fields)
        return error


def start_in_background(verb: str, keywords: dict[str, Any], progress: Progress) -> Path:
    """Return its results folder, once it has checked and asked everything."""
    ours, theirs = socket.socketpair()
    with tempfile.TemporaryFile("w+", errors="replace") as printed, Connection(ours.detach()) as connection:
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", ENTRY, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=printed,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        connection.send(Order(verb, keywords, invocation.words.get()))
        try:
            with interrupts.deferred():
                return _relay(connection, progress)
        except (EOFError, OSError):
            printed.seek(0)
            raise E2cflError(f"the background process ended: {printed.read()[-1500:]}") from None
        finally:
            # It was only the parent of the process that goes on, or it has failed.
            process.wait(60)


def _relay(connection: Connection, progress: Progress) -> Path:
    steps: list[ExitStack] = []
    pid = connection.recv()
    try:
        while True:
            try:
                with interrupts.allowed():
                    if not connection.poll(_LOOK_SECONDS):
                        continue
            except KeyboardInterrupt:
                _interrupt(pid)
                continue
            match message := connection.recv():
                case UnderWay():
                    return message.folder
                case Raised():
                    raise message.exception()
                case Told("step", ()):
                    steps.pop().close()
                case Told("step", (title,)):
                    steps.append(ExitStack())
                    steps[-1].enter_context(progress.step(title))
                case Told("confirm", (question,)):
                    connection.send(_confirmed(progress, question))
                case Told():
                    getattr(progress, message.method)(*message.arguments)
    finally:
        for step in reversed(steps):
            step.close()


def _confirmed(progress: Progress, question: str) -> bool | None:
    try:
        with interrupts.allowed():
            return progress.confirm(question)
    except (KeyboardInterrupt, RuntimeError):
        return False


def _interrupt(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGINT)
