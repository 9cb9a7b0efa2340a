"""A folder of figures and tables, such as the one beside a page."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from e2cfl.reporting.content import Cell, Data, Figure, PageTable
from e2cfl.reporting.text import writable

INDEX = "index.json"
FORMAT = 1
_NAME = re.compile(r"[a-z0-9-]+\.(svg|csv|pdf|tex)")


class Exports:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files: dict[str, bytes] = {}

    def add(self, item: Figure | PageTable | Data, prefix: str = "") -> str:
        """Add a file, and return its name."""
        if isinstance(item, Figure):
            suffix, text = "svg", f'<?xml version="1.0" encoding="UTF-8"?>\n{item.svg}\n'
        else:
            keys = item.keys if isinstance(item, Data) else [column.key for column in item.columns]
            suffix, text = "csv", csv_text(keys, item.rows)
        return self.add_file(f"{prefix}{item.name}", suffix, text.encode())

    def add_file(self, title: str, suffix: str, content: bytes) -> str:
        # A metric's name is the user's, and may hold anything.
        stem = re.sub(r"[^a-z0-9]+", "-", title.lower())[:120]
        name, number = f"{stem}.{suffix}", 1
        while name in self._files:
            number += 1
            name = f"{stem}-{number}.{suffix}"
        self._files[name] = content
        return name

    def write(self) -> None:
        """Write the files, and remove an earlier page's. Anything else in the folder stays."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for name in self._earlier_files():
            (self.folder / name).unlink(missing_ok=True)
        (self.folder / INDEX).write_text(
            json.dumps({"format": FORMAT, "files": [*self._files]}, indent=1) + "\n"
        )
        for name, content in self._files.items():
            (self.folder / name).write_bytes(content)

    def _earlier_files(self) -> list[str]:
        try:
            return [*filter(_NAME.fullmatch, json.loads((self.folder / INDEX).read_bytes())["files"])]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return []


def csv_text(keys: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, keys))
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Cell:
    if isinstance(value, bool | list):
        return json.dumps(value)
    if isinstance(value, float):
        return f"{value:.12g}"
    if value is None or isinstance(value, int):
        return value
    text = writable(value)
    # A spreadsheet would run it as a formula.
    is_formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula else text
