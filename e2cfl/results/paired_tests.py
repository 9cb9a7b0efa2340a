"""Whether methods differ from a baseline: SciPy's paired t-test over seeds, corrected for the whole table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

LEVEL = 0.05
BySeed = Mapping[int, float]


@dataclass(frozen=True)
class Difference:
    pairs: int
    mean: float
    low: float | None = None
    high: float | None = None
    """The ends of its 95% confidence interval, which is not corrected."""
    p: float | None = None
    p_adjusted: float | None = None

    @property
    def is_significant(self) -> bool:
        return self.p_adjusted is not None and self.p_adjusted < LEVEL


def differences(pairs: Sequence[tuple[BySeed, BySeed]]) -> list[Difference | None]:
    """Compare each method's figures with its baseline's, over the seeds that both have."""
    found = [_difference(own, baseline) for own, baseline in pairs]
    tested = [each for each in found if each and each.p is not None]
    if not tested:
        return found
    from scipy import stats

    adjusted = iter(stats.false_discovery_control([each.p for each in tested], method="bh"))
    return [
        replace(each, p_adjusted=float(next(adjusted))) if each and each.p is not None else each
        for each in found
    ]


def _difference(own: BySeed, baseline: BySeed) -> Difference | None:
    seeds = sorted(own.keys() & baseline.keys())
    gaps = [own[seed] - baseline[seed] for seed in seeds]
    if not gaps or any(map(math.isnan, gaps)):
        return None
    mean, size = math.fsum(gaps) / len(gaps), max(abs(own[seed]) for seed in seeds)
    # Gaps that are all the same have no spread to judge them by, and would give a p of 0.
    if max(gaps) - min(gaps) <= 1e-11 * size:
        return Difference(len(gaps), mean)
    # SciPy takes a second to import.
    from scipy import stats

    result = stats.ttest_rel([own[seed] for seed in seeds], [baseline[seed] for seed in seeds])
    low, high = result.confidence_interval(1 - LEVEL)
    return Difference(len(gaps), mean, float(low), float(high), float(result.pvalue))
