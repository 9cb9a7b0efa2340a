"""A CSV file as a spreadsheet saves it: with commas, semicolons or tabs, and perhaps under a title."""

import csv
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path

from e2cfl.scenario.problems import Position, refusal
from e2cfl.scenario.text import lines_of

_MOST_TITLE_LINES = 20
_DELIMITERS = ",;\t"


class CsvTable:
    def __init__(self, file: Path, code: str, columns: Collection[str] = (), most_bytes: int = 5 * 10**6):
        """`code` names its mistakes. The header is the first line that has all the `columns`."""
        self.file, self._code = file, code
        text = lines_of(file, most_bytes)
        first = list(islice(text, _MOST_TITLE_LINES))
        self._skipped, self.delimiter = self._header_in(first, columns)
        lines = chain(first[self._skipped :], text)
        self._reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        self.header = [name.strip() for name in next(self._reader)]
        names = [name.lower() for name in self.header if name]
        if twice := [name for name in names if names.count(name) > 1]:
            raise self.mistake(f"two columns are named '{twice[0]}'", "rename or remove one")

    def place_of(self, column: str) -> int | None:
        names = [name.lower() for name in self.header]
        return names.index(column) if column in names else None

    def rows(self) -> Iterator[list[str]]:
        width = len(self.header)
        try:
            for row in self._reader:
                if not (row and row[0].strip()) and not "".join(row).strip():
                    continue
                if len(row) != width:
                    message = f"this row has {len(row)} cells, and the first has {len(self.header)}"
                    raise self.mistake(
                        message, "write decimals with a point, and quote text that has a comma"
                    )
                yield row
        except csv.Error as error:
            raise self.mistake(str(error), "save it as CSV") from None

    def with_decimal_point(self, text: str) -> str:
        """Raise ValueError for a number that can be read in two ways."""
        if self.delimiter == ",":
            return text
        if re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+", text.strip()):
            raise ValueError(f"{text.strip()} may have decimals, or thousands that are set apart")
        return text.replace(",", ".")

    def mistake(self, message: str, hint: str) -> Exception:
        """Return the error for the row that was read last."""
        return refusal(Position(self.file, self._skipped + self._reader.line_num), self._code, message, hint)

    def _header_in(self, lines: list[str], columns: Collection[str]) -> tuple[int, str]:
        """Return how many lines, such as a title, come before it, and what parts its cells."""
        candidates = []
        for number, line in enumerate(lines):
            splits = {
                each: next(csv.reader([line], delimiter=each, skipinitialspace=True)) for each in _DELIMITERS
            }
            delimiter = max(splits, key=lambda each: len(splits[each]))
            names = {cell.strip().lower() for cell in splits[delimiter]} - {""}
            if names and names.issuperset(columns) and not line.startswith("sep="):
                candidates.append((number, delimiter, len(names)))
        if not candidates:
            message = f"no line names the columns {', '.join(columns)}".strip()
            hint = f"begin the file with the line {','.join(columns) or 'that names them'}"
            raise refusal(Position(self.file), self._code, message, hint)
        # A title fills one cell, and has a whole table under it.
        is_titled = (
            candidates[0][2] == 1 and len(candidates) > 2 and all(each[2] > 1 for each in candidates[1:3])
        )
        has_number = is_titled and re.search(r"(^|[,;\t])\s*\d", lines[candidates[1][0]])
        return candidates[1 if is_titled and not has_number else 0][:2]
