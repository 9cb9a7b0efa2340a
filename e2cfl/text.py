"""Tables, money and times, written the same way by every command."""

import shlex
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from e2cfl.scenario.problems import short_path


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Lay out a table with no empty column. It is never wrapped, so that it can be searched and pasted."""
    columns = [
        [title, *(str(row[index] or "-") for row in rows)]
        for index, title in enumerate(header)
        if any(row[index] for row in rows)
    ]
    padded = []
    for column in columns:
        width = max(map(_width, column))
        padded.append([cell + " " * (width - _width(cell)) for cell in column])
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*padded, strict=True))


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def money(euros: float | None) -> str:
    if euros is None:
        return "unknown"
    if 0 < euros < 0.001:
        return "under 0.001 EUR"
    return f"{euros:.3f} EUR" if 0 < euros < 0.1 else f"{euros:.2f} EUR"


def moment(when: datetime) -> str:
    minutes = (when - datetime.now(UTC)).total_seconds() / 60
    hours, rest = divmod(round(abs(minutes)), 60)
    span = f"{hours} h {rest:02} min" if hours else f"{rest} min"
    return f"{when.astimezone():%Y-%m-%d %H:%M %Z} ({f'in {span}' if minutes >= 0 else f'{span} ago'})"


def time_left(end: float) -> str:
    """Say roughly how long it is until that Unix time."""
    seconds = max(end - datetime.now(UTC).timestamp(), 1)
    if seconds < 100:
        return f"about {seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"about {hours} h {minutes:02} min" if hours else f"about {minutes} min"


def command_for(verb: str, scenario_dir: Path, rehearsal: bool = False) -> str:
    return shlex.join(["e2cfl", verb, short_path(scenario_dir), *(["--local"] if rehearsal else [])])
