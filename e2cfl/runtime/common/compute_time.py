"""Stated computing times, which stand in for measured ones: `2`, or `train=0.01/example evaluate=0.5`."""

import re
from typing import NamedTuple

KINDS = ("train", "evaluate", "query")
_ITEM = re.compile(r"(?:(\w+)=)?((?:\d{1,9}(?:\.\d*)?|\.\d+)(?:e-\d\d?)?)s?(/example)?")


class ComputeTime(NamedTuple):
    seconds: float
    is_per_example: bool = False


def parse_compute_time(text: str) -> dict[str, ComputeTime]:
    """Return the time of each kind of message. A kind that the text leaves out takes none."""
    given: dict[str | None, ComputeTime] = {}
    for item in re.split(r",? +|,(?=[a-z])", re.sub(r" *([=/]) *", r"\1", text.strip().lower())):
        match = _ITEM.fullmatch(item)
        if not match or match[1] not in (None, *KINDS) or match[1] in given:
            raise ValueError(
                f"cannot read {item!r}; write seconds like 2, or like 'train=0.01/example evaluate=0.5', "
                f"with each of {', '.join(KINDS)} once at most"
            )
        given[match[1]] = ComputeTime(float(match[2]), bool(match[3]))
    return {kind: given.get(kind, given.get(None, ComputeTime(0))) for kind in KINDS}
