"""Follows a ServerApp's log and events, and passes them on to the run's log."""

import time
from pathlib import Path

from ..common.files import say
from ..common.formats.round_log import DETAIL, append_round, plain_line, summary_of
from ..protocol import Event, Failed, LacksNodes, Noted, RoundAbandoned, RoundEnded
from .home import Side

LOADING = f"{DETAIL} e2cfl loads the app"

# A strategy that lacks nodes says so every second.
_WAITING_GAP_SECONDS = 30


def tell(notes: Path, note: Noted | RoundAbandoned) -> None:
    """Print it, and keep it in the file for the manifest."""
    if isinstance(note, Noted):
        say(f"warning: {note.text}" if note.is_warning else note.text)
    with notes.open("ab") as file:
        file.write(note.encoded())


class Tail:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._offset = 0

    def new_lines(self) -> list[str]:
        if not self._file.exists():
            return []
        with self._file.open("rb") as stream:
            stream.seek(self._offset)
            whole, ending, _ = stream.read().rpartition(b"\n")
        self._offset += len(whole) + len(ending)
        return whole.decode(errors="replace").split("\n") if ending else []


class LogFollower:
    def __init__(self, side: Side) -> None:
        self.log = side.folder / "serverapp.log"
        self.failure = ""
        self._has_loaded = False
        self._notes = side.notes
        self._metrics = side.folder / "metrics.jsonl"
        self._lines, self._events = Tail(self.log), Tail(side.events)
        self._waiting: tuple[float, float] | None = None
        """When the strategy first and last said that it lacks nodes."""

    @property
    def waiting_seconds(self) -> float:
        return self._waiting[1] - self._waiting[0] if self._waiting else 0.0

    def catch_up(self) -> None:
        now = time.monotonic()
        if self._waiting and now > self._waiting[1] + _WAITING_GAP_SECONDS:
            self._waiting = None
        # Read first, so that the event of a failure comes before Flower's own report of it.
        lines = self._lines.new_lines()
        for event in map(Event.decoded, self._events.new_lines()):
            match event:
                case RoundEnded():
                    self._waiting = None
                    append_round(self._metrics, event.line)
                    if not event.is_restored:
                        say(summary_of(event.line))
                case LacksNodes():
                    self._waiting = (self._waiting or [now])[0], now
                case Noted() | RoundAbandoned():
                    tell(self._notes, event)
                case Failed():
                    self.failure = self.failure or event.text
        for line in map(plain_line, lines):
            self._has_loaded |= line == LOADING
            # What comes before the app and after its failure is Flower's own.
            is_shown = self._has_loaded and not self.failure
            say(line if is_shown or line.startswith(DETAIL) else f"{DETAIL} {line}")
