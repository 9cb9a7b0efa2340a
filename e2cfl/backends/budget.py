"""A sweep's budget becomes a walltime, so that all that guards a deadline guards the budget too."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta

from e2cfl.deployment.billing import bill_of
from e2cfl.deployment.journal import Journal
from e2cfl.deployment.plan import Plan, ProviderPlan, provider_from
from e2cfl.deployment.quote import Quote, get_quote
from e2cfl.errors import E2cflError
from e2cfl.progress import Progress
from e2cfl.scenario.section import format_walltime

_SHORTEST, _LONGEST = timedelta(seconds=30), timedelta(days=365)


def within_budget(
    plan: Plan, journal: Journal, budget: float, spent: Mapping[str, float], progress: Progress
) -> tuple[Plan, float, bool]:
    """Return the plan with a walltime that the budget still covers, its cost, and whether it was cut."""
    record = journal.record
    earlier = sum(cost for name, cost in spent.items() if name != record.label.deployment)
    described = f"the budget is {budget:.2f} EUR" + (f", of which {earlier:.2f} is spent" if earlier else "")
    if not (paid := [part for part in plan.parts if part.provider.bills]):
        return plan, 0, False
    if bill_of(record).billing:
        cost = bill_of(record, record.deadline).cost_so_far if record.deadline else None
        if cost is None or round(earlier + cost, 2) > budget:
            message = f"the scenario's hosts are up already, and may cost more than is left: {described}"
            raise E2cflError(message, "free them with `e2cfl destroy`, or raise `budget`")
        return plan, cost, False
    quote = get_quote(paid, journal)
    if _cost(quote, _SHORTEST) is None:
        raise E2cflError(
            "the price is unknown, so the budget cannot be kept", "try later, or remove `budget`"
        )
    seconds = range(int((quote.walltime or _LONGEST).total_seconds()) + 1)
    last = bisect_right(seconds, budget - earlier, key=lambda n: _cost(quote, timedelta(seconds=n)) or 0) - 1
    if (walltime := timedelta(seconds=last)) < _SHORTEST:
        message = f"these machines cost at least {_cost(quote, _SHORTEST):.2f} EUR, and {described}"
        raise E2cflError(message, "raise `budget`")

    def shortened(part: ProviderPlan) -> ProviderPlan:
        settings = part.settings | {"walltime": format_walltime(walltime)}
        return replace(
            part,
            settings=settings,
            provider=provider_from(part.name, settings, plan.scenario.folder, progress),
        )

    if is_cut := walltime != quote.walltime:
        progress.note(f"The hosts are rented for {format_walltime(walltime)} at most, since {described}")
    parts = tuple(shortened(part) if part.provider.bills else part for part in plan.parts)
    return replace(plan, parts=parts), _cost(quote, walltime) or 0, is_cut


def _cost(quote: Quote, walltime: timedelta) -> float | None:
    return Quote(tuple(replace(line, walltime=walltime) for line in quote.lines)).cost
