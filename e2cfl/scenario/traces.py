"""A CSV file of the periods in which devices are online."""

import csv
import io
import math
from pathlib import Path

from e2cfl.scenario.problems import Position, refusal
from e2cfl.scenario.text import read_text

_COLUMNS = ("client", "start", "end")
_HEADER = f"begin the file with the line {','.join(_COLUMNS)}"


def read_traces(file: Path) -> list[list[tuple[float, float]]]:
    """Return the sorted periods of each client, in the order in which the clients first appear."""
    reader = csv.reader(io.StringIO(read_text(file)), skipinitialspace=True)
    traces: dict[str, list[tuple[float, float]]] = {}
    try:
        rows = ([cell.strip() for cell in row] for row in reader if "".join(row).strip())
        header = [name.lower() for name in next(rows, [])]
        if missing := [name for name in _COLUMNS if name not in header]:
            is_one_cell = len(header) == 1 and not {";", "\t"}.isdisjoint(header[0])
            cause = (
                "the columns are not parted by commas" if is_one_cell else f"it has no column '{missing[0]}'"
            )
            raise refusal(Position(file, reader.line_num or 1), "bad-trace", cause, _HEADER)
        places = [header.index(name) for name in _COLUMNS]
        for row in rows:
            if len(row) != len(header):
                raise ValueError(f"this row has {len(row)} cells, and the first has {len(header)}")
            client, start, end = (row[place] for place in places)
            traces.setdefault(client, []).append(_period(start, end))
    except (ValueError, csv.Error) as error:
        hint = "write each period as seconds since the run began, such as phone-1,0,3600.5"
        raise refusal(Position(file, reader.line_num), "bad-trace", str(error), hint) from None
    if not traces:
        raise refusal(Position(file), "bad-trace", "it has no period", "add a row such as phone-1,0,3600")
    return [sorted(periods) for periods in traces.values()]


def _period(start: str, end: str) -> tuple[float, float]:
    try:
        first, last = float(start), float(end)
    except ValueError:
        raise ValueError(f"{start!r} and {end!r} are not both numbers") from None
    if not 0 <= first < last < math.inf:
        raise ValueError(f"{start} to {end} is no period: it must start at 0 or later, and then end")
    return first, last
