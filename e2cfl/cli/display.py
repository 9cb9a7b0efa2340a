"""Progress on standard error: a live line on a terminal, plain lines anywhere else."""

import logging
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import click
from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from e2cfl.progress import Progress
from e2cfl.system.invocation import switch
from e2cfl.system.masking import masked

_HEARTBEAT_SECONDS = 30
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class _Console(Console):
    def _check_buffer(self) -> None:
        # The terminal may be gone, and that must not stop a finalize or a teardown.
        with suppress(OSError):
            super()._check_buffer()


class _MaskingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return masked(super().format(record))


class Display(Progress):
    def __init__(self) -> None:
        self._console = _Console(stderr=True, highlight=False)
        self._spinner = Spinner("dots")
        self._title = self._detail = ""
        self._step_start = self._last_line = time.monotonic()
        self._shows_tasks = not switch("mute_ansible")
        self._is_verbose = switch("verbose")
        if switch("debug"):
            handler = logging.StreamHandler()
            handler.setFormatter(_MaskingFormatter(logging.BASIC_FORMAT))
            logging.basicConfig(level=logging.INFO, handlers=[handler])
            logging.getLogger("enoslib").setLevel(logging.ERROR if switch("mute_enoslib") else logging.INFO)
        else:
            logging.getLogger().addHandler(logging.NullHandler())

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        self._title, self._detail, self._step_start = title, "", time.monotonic()
        self._print(title, "bold")
        done = threading.Event()
        interactive = self._console.is_interactive
        live = Live(
            console=self._console, get_renderable=self._live_line, transient=True, redirect_stdout=False
        )
        if not interactive:
            threading.Thread(target=self._beat, args=[done], daemon=True).start()
        try:
            with live if interactive else nullcontext():
                yield
        finally:
            done.set()

    def waiting(self, detail: str) -> None:
        self._detail = detail

    def note(self, text: str) -> None:
        self._print(text)

    def detail(self, text: str) -> None:
        if self._is_verbose:
            self._print(f"    {text}", "dim")

    def warn(self, text: str) -> None:
        self._print(f"warning: {text}", "yellow")

    def task(self, title: str, outcome: str, seconds: float, failed: bool) -> None:
        if self._shows_tasks or failed:
            self._print(
                f"  {'✗' if failed else '✓'} {title} ({seconds:.1f} s) {outcome}", "red" if failed else ""
            )

    def output(self, host: str, line: str) -> None:
        if self._shows_tasks:
            self._print(f"    {host} | {line}", "dim")

    def result(self, path: Path) -> None:
        with suppress(OSError):
            click.echo(path)

    def confirm(self, question: str) -> bool | None:
        return click.confirm(question, err=True) if sys.stdin.isatty() else None

    def _state(self) -> str:
        elapsed = f"{self._title}, {time.monotonic() - self._step_start:.0f} s"
        return f"{elapsed}: {self._detail}" if self._detail else elapsed

    def _live_line(self) -> Spinner:
        self._spinner.update(text=Text(self._printable(self._state()), no_wrap=True, overflow="ellipsis"))
        return self._spinner

    def _beat(self, done: threading.Event) -> None:
        shown = ""
        while not done.wait(1):
            silence = time.monotonic() - self._last_line
            if silence > _HEARTBEAT_SECONDS or (silence > 5 and self._detail != shown):
                shown = self._detail
                self._print(f"  … {self._state()}")

    def _print(self, text: str, style: str = "") -> None:
        self._last_line = time.monotonic()
        self._console.print(Text(self._printable(text), style=style), soft_wrap=True)

    def _printable(self, text: str) -> str:
        return masked(_TERMINAL_CODES.sub("", text))
