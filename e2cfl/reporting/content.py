"""What a page is made of."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from e2cfl.reporting.text import number

Cell = str | float | None


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    svg: str
    note: str = ""
    wide: bool = False


@dataclass(frozen=True)
class Column:
    key: str
    """The CSV's heading, which names the unit."""
    title: str = ""
    """The page's heading. Without one, the column is only in the CSV."""
    show: Callable[[Any], str] = number  # for numbers


@dataclass(frozen=True)
class PageTable:
    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    bold: Collection[tuple[int, int]] = ()
    """By row and column."""

    def shown(self) -> list[int]:
        """The columns that have a title and a value."""
        return [
            index
            for index, column in enumerate(self.columns)
            if column.title and any(row[index] not in (None, "") for row in self.rows)
        ]

    def is_numeric(self, index: int) -> bool:
        return any(isinstance(row[index], int | float) for row in self.rows)

    def text(self, row: Sequence[Cell], index: int) -> str:
        value = row[index]
        return self.columns[index].show(value) if isinstance(value, int | float) else value or ""


@dataclass(frozen=True)
class Data:
    """A CSV file that is too long to show."""

    name: str
    keys: Sequence[str]
    rows: Iterable[Sequence[Cell]]


@dataclass
class Section:
    title: str
    figures: list[Figure] = field(default_factory=list)
    tables: list[PageTable] = field(default_factory=list)
    data: list[Data] = field(default_factory=list)
    note: str = ""

    def __bool__(self) -> bool:
        return bool(self.figures or any(table.rows for table in self.tables))
