"""Progress on standard error: a live line on a terminal, plain lines anywhere else."""

import logging
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from pathlib import Path

import click
from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from e2cfl.progress import Progress
from e2cfl.system.invocation import switch
from e2cfl.system.masking import masked
from e2cfl.text import time_left

_HEARTBEAT_SECONDS, _BAR_WIDTH = 30, 20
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
        self._done = self._total = 0
        self._expected_end: float | None = None
        self._live: Live | None = None
        self._is_asking = False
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
        self._total = 0
        live = Live(
            console=self._console, get_renderable=self._live_line, transient=True, redirect_stdout=False
        )
        self._live = live if interactive else None
        if not interactive:
            threading.Thread(target=self._beat, args=[done], daemon=True).start()
        try:
            with live if interactive else nullcontext():
                yield
        finally:
            done.set()

    def waiting(self, detail: str) -> None:
        self._detail = detail

    def advanced(self, done: int, total: int, expected_end: float | None) -> None:
        self._done, self._total, self._expected_end = done, total, expected_end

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

    def ask(self, prompt: str) -> str | None:
        if not sys.stdin.isatty():
            return None
        # With this module, `input` has a history and line editing.
        import_module("readline")
        *lines, last = self._printable(prompt).split("\n")
        if self._live:
            self._live.stop()
        self._is_asking = True
        try:
            for line in lines:
                self._print(line)
            sys.stderr.write("" if sys.stdout.isatty() else last)
            sys.stderr.flush()
            return input(last if sys.stdout.isatty() else "")
        finally:
            self._is_asking = False
            if self._live:
                self._live.start()

    def _state(self) -> str:
        elapsed = f"{self._title}, {time.monotonic() - self._step_start:.0f} s"
        if self._total:
            filled = _BAR_WIDTH * self._done // self._total
            bar = f"{'━' * filled}{'·' * (_BAR_WIDTH - filled)} " if self._console.is_interactive else ""
            left = f", {time_left(self._expected_end)} left" if self._expected_end else ""
            elapsed = f"{bar}{self._done:,} of {self._total:,} trials{left}"
        return f"{elapsed}: {self._detail}" if self._detail else elapsed

    def _live_line(self) -> Spinner:
        self._spinner.update(text=Text(self._printable(self._state()), no_wrap=True, overflow="ellipsis"))
        return self._spinner

    def _beat(self, done: threading.Event) -> None:
        shown = ""
        while not done.wait(1):
            silence = time.monotonic() - self._last_line
            if self._is_asking:
                continue
            if silence > _HEARTBEAT_SECONDS or (silence > 5 and self._detail != shown and not self._total):
                shown = self._detail
                self._print(f"  … {self._state()}")

    def _print(self, text: str, style: str = "") -> None:
        self._last_line = time.monotonic()
        self._console.print(Text(self._printable(text), style=style), soft_wrap=True)

    def _printable(self, text: str) -> str:
        return masked(_TERMINAL_CODES.sub("", text))
