"""client-metrics.csv: every number that each client has reported, by round."""

import csv
import io
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..files import FORMAT

CLIENT_METRICS = "client-metrics.csv"
COLUMNS = ("round", "message", "client", "examples", "metric", "value", "format")


def append_clients(
    file: Path,
    number: int,
    kind: str,
    examples: Mapping[int, Any],
    metrics: Mapping[str, Mapping[int, float]],
) -> None:
    """`examples` and each of `metrics` have a value by client."""
    with file.open("a", encoding="utf-8", errors="replace", newline="") as table:
        if not table.tell():
            table.write(",".join(COLUMNS) + "\n")
        # Not through `csv`, which takes three times as long for 100,000 clients.
        for name, values in metrics.items():
            start, cell = f"{number},{kind}", _cell(name)
            rows = [
                f"{start},{c},{examples.get(c, '')},{cell},{v:.12g},{FORMAT}\n" for c, v in values.items()
            ]
            table.write("".join(rows))


def keep_earlier_rounds(earlier: Path, file: Path, before: int) -> None:
    """Put an interrupted run's rows of the rounds before that one in front of the file's own."""
    joined = file.with_suffix(".joined")
    with (
        earlier.open(encoding="utf-8", newline="") as old,
        joined.open("w", encoding="utf-8", newline="") as new,
    ):
        writer = csv.writer(new, lineterminator="\n")
        writer.writerow(COLUMNS)
        rows = (row for row in csv.reader(old) if len(row) == len(COLUMNS) and row[0].isdecimal())
        writer.writerows(row for row in rows if int(row[0]) < before)
        if file.exists():
            with file.open(encoding="utf-8", newline="") as own:
                own.readline()
                shutil.copyfileobj(own, new)
    joined.replace(file)


def _cell(name: str) -> str:
    text = io.StringIO()
    # A spreadsheet would run it as a formula.
    csv.writer(text).writerow([f"'{name}" if name.lstrip()[:1] in "=+-@'" else name])
    return text.getvalue().removesuffix("\r\n")
