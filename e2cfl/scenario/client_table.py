"""A CSV file with a row of settings for each client."""

import re
from pathlib import Path
from typing import Any

from e2cfl.scenario.csv_table import CsvTable
from e2cfl.scenario.problems import Position, refusal

_CODE = "bad-node-config"
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,17})")
_NUMBER = re.compile(r"-?((0|[1-9]\d{0,17})([.,]\d*)?|\.\d+)([eE][-+]?\d{1,2})?")


def typed_value(text: str) -> Any:
    """Read one value as it was typed. A number with a zero in front, such as 007, is a name."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _WHOLE.fullmatch(text):
        return int(text)
    return float(text) if _NUMBER.fullmatch(text) and "," not in text else text


def read_client_table(file: Path) -> list[dict[str, Any]]:
    """Return each row without its empty cells. A column has one type, which fits all its cells."""
    table = CsvTable(file, _CODE)
    rows = [[cell.strip() for cell in row] for row in table.rows()]
    if not rows:
        raise refusal(Position(file), _CODE, "it has no row for a client", "add one under the keys' names")
    columns: dict[str, list[Any]] = {}
    for name, cells in zip(table.header, zip(*rows, strict=True), strict=True):
        try:
            # pandas saves its index as a column with no name.
            columns |= {name: _typed_column(cells, table)} if name else {}
        except ValueError as error:
            raise refusal(
                Position(file), _CODE, f"in '{name}', {error}", "write it like 1250 or 1.25"
            ) from None
    return [
        {name: cells[number] for name, cells in columns.items() if cells[number] != ""}
        for number in range(len(rows))
    ]


def _typed_column(cells: tuple[str, ...], table: CsvTable) -> list[Any]:
    filled = [cell for cell in cells if cell]
    if all(_NUMBER.fullmatch(cell) for cell in filled) and not all(map(_WHOLE.fullmatch, filled)):
        if table.delimiter == "," and (odd := [cell for cell in filled if "," in cell]):
            raise ValueError(f"the comma in {odd[0]} may begin decimals, or set thousands apart")
        return [cell and float(table.with_decimal_point(cell)) for cell in cells]
    values = [typed_value(cell) for cell in cells]
    kinds = {type(value) for value in values if value != ""}
    return values if len(kinds) == 1 else list(cells)
