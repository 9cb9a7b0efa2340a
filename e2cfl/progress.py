"""How the layers below the command line tell what they are doing, without printing."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Progress:
    """Discards everything; the command line overrides it. Any thread may call it."""

    is_detached = False
    """The command goes on with no terminal, once it has begun and asks no more."""

    def began(self, folder: Path) -> None:
        """The command has its results folder."""

    def asks_no_more(self) -> None:
        """All is checked, and the user has agreed to what it may cost."""

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        """Something that takes a while."""
        yield

    def waiting(self, detail: str) -> None:
        """What the current step is waiting for now."""

    def advanced(self, done: int, total: int, expected_end: float | None) -> None:
        """How far the current step has come, and when it may end, in Unix time."""

    def note(self, text: str) -> None:
        """A line worth keeping on the screen."""

    def detail(self, text: str) -> None:
        """A line for those who asked to see everything."""

    def warn(self, text: str) -> None:
        """Something that the user should know, and that does not stop the command."""

    def task(self, title: str, outcome: str, seconds: float, failed: bool) -> None:
        """A task has ended on all its hosts."""

    def output(self, host: str, line: str) -> None:
        """A line that a task printed."""

    def result(self, path: Path) -> None:
        """A results folder or a report is complete."""

    def confirm(self, question: str) -> bool | None:
        """Ask for a yes or no. Return None if there is nobody to ask."""
        return None

    def ask(self, prompt: str) -> str | None:
        """Read a line for a debugger. Return None if there is nobody to ask."""
        return None
