"""The CSV files that give each device its periods online, or its speed and link."""

import math
from array import array
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter, le, lt
from pathlib import Path

from e2cfl.scenario.csv_table import CsvTable
from e2cfl.scenario.problems import Position, refusal

MOST_BYTES = 500 * 10**6
AVAILABILITY, PERIOD = ("client", "start", "end"), "period"
CAPACITY, RATE = ("client", "speed"), "kbit_per_second"

_CODE = "bad-trace"
_PERIOD_HINT = "write each period as seconds since the run began, such as phone-1,0,3600.5"


@dataclass
class Trace:
    starts: "array[float]" = field(default_factory=lambda: array("d"))
    ends: "array[float]" = field(default_factory=lambda: array("d"))
    period: float = 0.0
    """After which it repeats."""


def read_traces(file: Path) -> list[Trace]:
    """Return each device's, in the order in which they first appear."""
    try:
        traces = _read_by_device(CsvTable(file, _CODE, AVAILABILITY, MOST_BYTES))
    except ValueError:
        traces = _read_by_row(CsvTable(file, _CODE, AVAILABILITY, MOST_BYTES))
    latest = max((max(each.ends, default=0) for each in traces), default=0)
    if not latest:
        raise refusal(Position(file), _CODE, "it has no period", "add a row such as phone-1,0,3600")
    for trace in traces:
        trace.period = trace.period or latest
        if not all(map(le, trace.starts, trace.starts[1:])):
            periods = sorted(zip(trace.starts, trace.ends, strict=True))
            trace.starts, trace.ends = (array("d", each) for each in zip(*periods, strict=True))
    return traces


def _read_by_device(table: CsvTable) -> list[Trace]:
    """Millions of rows need this speed. It raises ValueError for all that is not plain, with no line."""
    client, start, end, period = (table.place_of(name) for name in (*AVAILABILITY, PERIOD))
    assert client is not None and start is not None and end is not None
    traces: dict[str, Trace] = {}
    for name, rows in groupby(table.rows(), itemgetter(client)):
        columns = list(zip(*rows, strict=True))
        if table.delimiter != "," or not name or name != name.strip() or name in traces:
            raise ValueError
        traces[name] = trace = Trace()
        if columns[start] != ("",) or columns[end] != ("",):
            trace.starts, trace.ends = (array("d", map(float, columns[each])) for each in (start, end))
        (trace.period,) = {0.0} if period is None else map(float, set(columns[period]))
        limit = math.inf if period is None else trace.period
        is_within = min(trace.starts, default=0) >= 0 and max(trace.ends, default=0) <= limit and limit > 0
        if not (
            is_within and all(map(lt, trace.starts, trace.ends)) and sum(trace.ends) + trace.period < math.inf
        ):
            raise ValueError
    return list(traces.values())


def _read_by_row(table: CsvTable) -> list[Trace]:
    places = [table.place_of(name) for name in (*AVAILABILITY, PERIOD)]
    traces: dict[str, Trace] = {}
    for row in table.rows():
        client, start, end, period = ("" if place is None else row[place].strip() for place in places)
        if not client:
            raise table.mistake("this row names no client", "write the client's name in each of its rows")
        trace = traces.setdefault(client, Trace())
        try:
            if period:
                length = _number(period, table)
                if not 0 < length < math.inf or trace.period not in (0, length):
                    raise ValueError(f"{period} is no period of {client}, which has one that is above 0")
                trace.period = length
            if start or end:
                first, last = _number(start, table), _number(end, table)
                if not 0 <= first < last < math.inf:
                    raise ValueError(
                        f"{start} to {end} is no period: it must start at 0 or later, and then end"
                    )
                trace.starts.append(first)
                trace.ends.append(last)
            if trace.period and trace.ends and trace.ends[-1] > trace.period:
                raise ValueError(f"{end} is after {client} repeats, at {trace.period:g}")
        except ValueError as error:
            raise table.mistake(str(error), _PERIOD_HINT) from None
    return list(traces.values())


def read_capacities(file: Path) -> list[tuple[float, float]]:
    """Return each device's speed, and its link's bits a second or else 0."""
    table = CsvTable(file, _CODE, CAPACITY, MOST_BYTES)
    speed_at, rate_at, found = table.place_of("speed"), table.place_of(RATE), []
    assert speed_at is not None
    for row in table.rows():
        try:
            speed = _number(row[speed_at], table)
            has_rate = rate_at is not None and bool(row[rate_at].strip())
            rate = _number(row[rate_at], table) if rate_at is not None and has_rate else 0
            if not (0 < speed < math.inf and (0 < rate < math.inf or not has_rate)):
                raise ValueError("a speed and a rate must be above 0")
        except ValueError as error:
            raise table.mistake(str(error), "write a row such as phone-1,0.25,8000") from None
        found.append((speed, rate * 1000))
    if not found:
        raise refusal(Position(file), _CODE, "it has no device", "add a row such as phone-1,0.25,8000")
    return found


def _number(text: str, table: CsvTable) -> float:
    plain = table.with_decimal_point(text)
    try:
        return float(plain)
    except ValueError:
        raise ValueError(f"{text!r} is not a number") from None
