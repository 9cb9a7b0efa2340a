"""How a figure that was measured several times is reported."""

import statistics
from collections.abc import Iterable, Sequence


def spread(values: Iterable[float], digits: int = 2) -> dict[str, float]:
    ordered = sorted(values)
    figures = {"median": statistics.median(ordered), "least": ordered[0], "most": ordered[-1]}
    return {name: round(value, digits) for name, value in figures.items()}


def ratios(above: Sequence[float], below: Sequence[float]) -> dict[str, float]:
    """Divide run by run, since the two sides take turns and the machine's speed drifts."""
    return spread(one / other for one, other in zip(above, below, strict=True))
