"""pdb for processes that have no terminal. Each prompt goes to the controller, which asks the user."""

import fcntl
import os
import pdb
import sys
from pathlib import Path
from types import FrameType
from typing import IO, Any

from ..protocol import ANSWERS, DEBUGGER_VARIABLE, PROMPTS, Prompted
from .client_output import client_now

_NOT_STEPPED_INTO = ["e2cfl_runtime.*", "flwr.*", "threading", "concurrent.*"]
_ACTIVE: list["_Debugger"] = []
_is_refused = False


def install() -> None:
    """Take over `pdb.set_trace`, which `breakpoint()` calls too."""
    pdb.set_trace = _set_trace


def has_been_used() -> bool:
    """Tell whether any process of the run has stopped at a prompt, which no time limit should then count."""
    return bool(folder := _folder()) and Path(folder, "used").exists()


def post_mortem(error: BaseException) -> None:
    """Stop at the run's first error."""
    if not (folder := _folder()):
        return
    try:
        Path(folder, "post-mortem").touch(exist_ok=False)
    except FileExistsError:
        return
    debugger = _Debugger(Path(folder))
    debugger.message(f"{type(error).__name__}: {error}")
    debugger.reset()
    debugger.interaction(None, error.__traceback__)
    let_go()


def let_go() -> None:
    """End this process's session, since its client has returned."""
    while _ACTIVE:
        debugger = _ACTIVE.pop()
        debugger.terminal.let_go()
        sys.settrace(None)


def _folder() -> str:
    return os.environ.get(DEBUGGER_VARIABLE, "")


def _set_trace(*, header: str | None = None, **_: Any) -> None:
    global _is_refused
    if _is_refused:
        return
    if not (folder := _folder()):
        _is_refused = True
        sys.stderr.write(
            "warning: breakpoint() is skipped, since it stops only on the machine of e2cfl itself\n"
        )
        return
    debugger = _ACTIVE[-1] if _ACTIVE else _Debugger(Path(folder))
    if header:
        debugger.message(header)
    debugger.set_trace(sys._getframe().f_back)


class _Terminal:
    """The debugger's input and output. One process has it, from its first prompt until it goes on."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._written = folder, ""
        self._lock: IO[str] | None = None

    def write(self, text: str) -> int:
        self._written += text
        return len(text)

    def flush(self) -> None:
        """The text goes with the next prompt."""

    def readline(self) -> str:
        global _is_refused
        if not self._lock:
            self._lock = (self._folder / "lock").open("w")
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        text, self._written = self._written, ""
        with (self._folder / PROMPTS).open("wb") as prompts:
            prompts.write(Prompted(text).encoded())
        # These waits are for a person. They end with the controller, which holds the other ends.
        with (self._folder / ANSWERS).open(encoding="utf-8") as answers:
            answer = answers.readline()
        _is_refused = not answer.startswith(">")
        return "continue\n" if _is_refused else answer[1:]

    def let_go(self) -> None:
        if self._lock:
            self._lock.close()
        self._lock = None


class _Debugger(pdb.Pdb):
    def __init__(self, folder: Path) -> None:
        self.terminal = _Terminal(folder)
        stream: Any = self.terminal
        super().__init__(stdin=stream, stdout=stream, skip=_NOT_STEPPED_INTO, nosigint=True)
        _ACTIVE.append(self)

    def interaction(self, frame: FrameType | None, traceback: Any) -> None:
        client = client_now()
        self.prompt = "(Pdb, server) " if client is None else f"(Pdb, client {client}) "
        super().interaction(frame, traceback)

    def set_continue(self) -> None:
        self.terminal.let_go()
        super().set_continue()
