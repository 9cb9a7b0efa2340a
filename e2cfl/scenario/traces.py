"""A CSV file of the periods in which devices are online."""

import csv
import math
import re
from pathlib import Path

from e2cfl.scenario.problems import Position, refusal
from e2cfl.scenario.text import read_text

_COLUMNS = ("client", "start", "end")
_MOST_TITLE_LINES = 20


def read_traces(file: Path) -> list[list[tuple[float, float]]]:
    """Return the sorted periods of each client, in the order in which the clients first appear."""
    lines = read_text(file).splitlines()
    skipped, delimiter = _header_in(file, lines)
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True)
    traces: dict[str, list[tuple[float, float]]] = {}
    try:
        rows = ([cell.strip() for cell in row] for row in reader if "".join(row).strip())
        header = [name.lower() for name in next(rows)]
        places = [header.index(name) for name in _COLUMNS]
        for row in rows:
            if len(row) != len(header):
                raise ValueError(f"this row has {len(row)} cells, and the first has {len(header)}")
            client, start, end = (row[place] for place in places)
            if not client:
                message, hint = "this row names no client", "write the client's name in each of its rows"
                raise refusal(Position(file, skipped + reader.line_num), "bad-trace", message, hint)
            if delimiter != ",":
                start, end = _with_decimal_point(start), _with_decimal_point(end)
            traces.setdefault(client, []).append(_period(start, end))
    except (ValueError, csv.Error) as error:
        hint = "write each period as seconds since the run began, such as phone-1,0,3600.5"
        raise refusal(Position(file, skipped + reader.line_num), "bad-trace", str(error), hint) from None
    if not traces:
        raise refusal(Position(file), "bad-trace", "it has no period", "add a row such as phone-1,0,3600")
    return [sorted(periods) for periods in traces.values()]


def _header_in(file: Path, lines: list[str]) -> tuple[int, str]:
    """Return how many lines, such as a title, come before it, and what parts its cells."""
    for number, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in ",;\t":
            if {cell.strip(' "').lower() for cell in line.split(delimiter)}.issuperset(_COLUMNS):
                return number, delimiter
    message = f"no line names the columns {', '.join(_COLUMNS)}"
    raise refusal(Position(file), "bad-trace", message, f"begin the file with the line {','.join(_COLUMNS)}")


def _with_decimal_point(text: str) -> str:
    if re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+", text):
        raise ValueError(f"{text} may have decimals, or thousands that are set apart")
    return text.replace(",", ".")


def _period(start: str, end: str) -> tuple[float, float]:
    try:
        first, last = float(start), float(end)
    except ValueError:
        raise ValueError(f"{start!r} and {end!r} are not both numbers") from None
    if not 0 <= first < last < math.inf:
        raise ValueError(f"{start} to {end} is no period: it must start at 0 or later, and then end")
    return first, last
