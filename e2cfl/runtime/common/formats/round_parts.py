"""round-parts.csv: what the server waited for in each round of virtual time."""

import csv
from pathlib import Path
from typing import NamedTuple

from ..files import FORMAT

ROUND_PARTS = "round-parts.csv"


class Parts(NamedTuple):
    """The seconds of the last reply, for one kind of message."""

    server_seconds: float
    link_seconds: float
    device_seconds: float
    no_reply_seconds: float


def write_parts(folder: Path, parts: dict[tuple[int, str], Parts]) -> None:
    with (folder / ROUND_PARTS).open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["round", "message", *Parts._fields, "format"])
        writer.writerows([*key, *(f"{each:.4f}" for each in own), FORMAT] for key, own in parts.items())


def read_parts(folder: Path) -> dict[tuple[int, str], Parts]:
    """Raise ValueError or KeyError for a file that is damaged, or of a later format."""
    with (folder / ROUND_PARTS).open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, restval=""))
    if any(row["format"] != str(FORMAT) for row in rows):
        raise ValueError
    return {
        (int(row["round"]), row["message"]): Parts(*(float(row[key]) for key in Parts._fields))
        for row in rows
    }
