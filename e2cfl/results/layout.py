"""Which of a study's keys names the method, which make the conditions, and which follow from those."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from e2cfl.scenario.study import METHOD, Settings


@dataclass(frozen=True)
class Layout:
    method: str | None
    """None if every key is a number or a switch."""
    conditions: list[str]
    chosen: list[str]
    """The keys that each method has its own values for, such as a tuned learning rate."""


def layout_of(keys: Sequence[str], rows: Sequence[Settings], varied: Sequence[str] = ()) -> Layout:
    """A key is a condition if it is `varied`, or if it is needed to tell one method's rows apart."""
    worded = [key for key in keys if any(_is_word(row.get(key)) for row in rows)]
    # A data set or a link is a condition, though it is named by a word too.
    likeliest = sorted(worded, key=lambda key: not any(word in key.lower() for word in _OF_A_METHOD))
    method = METHOD if METHOD in keys else next(iter(likeliest), None)

    def distinct(chosen: Sequence[str | None]) -> int:
        return len({repr([row.get(key or "") for key in chosen]) for row in rows})

    others = [key for key in keys if key != method]
    conditions = [key for key in others if key in varied]
    for key in sorted(others, key=lambda key: (any(key not in row for row in rows), distinct([key]))):
        if distinct([method, *conditions, key]) > distinct([method, *conditions]):
            conditions.append(key)
    return Layout(
        method, [key for key in others if key in conditions], [key for key in others if key not in conditions]
    )


_OF_A_METHOD = ("method", "strateg", "algo", "aggregat")


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and value[:1].isalpha()
