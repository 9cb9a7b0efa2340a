"""Tables, money and times, written the same way by every command."""

import shlex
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
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*padded, strict=True))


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


def command_for(verb: str, scenario_dir: Path, rehearsal: bool = False) -> str:
    return shlex.join(["e2cfl", verb, short_path(scenario_dir), *(["--local"] if rehearsal else [])])
