"""What a plan would cost, and whether it can be had, asked before anything is created."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from e2cfl.deployment.blocks import WALLTIME_HINT
from e2cfl.deployment.journal import Journal
from e2cfl.deployment.plan import Plan, ProviderPlan
from e2cfl.deployment.state import State
from e2cfl.errors import E2cflError
from e2cfl.providers.values import Offer, Request, Resource
from e2cfl.system.parallel import in_parallel


@dataclass(frozen=True)
class QuoteLine:
    provider: str
    offer: Offer
    walltime: timedelta | None
    bills: bool
    enforces_deadline: bool = False
    deadline_hint: str = ""
    is_unlimited: bool = False

    @property
    def cost(self) -> float | None:
        """The cost of the whole walltime."""
        if not self.bills:
            return 0.0
        return None if self.walltime is None else cost_of(self.offer, self.walltime)


@dataclass(frozen=True)
class Quote:
    lines: tuple[QuoteLine, ...]

    @property
    def bills(self) -> bool:
        return any(line.bills for line in self.lines)

    @property
    def price_per_hour(self) -> float | None:
        return total([line.offer.price_per_hour for line in self.lines])

    @property
    def cost(self) -> float | None:
        return total([line.cost for line in self.lines])

    @property
    def walltime(self) -> timedelta | None:
        """The shortest walltime, which ends the deployment."""
        return min((line.walltime for line in self.lines if line.walltime), default=None)

    @property
    def open_ended(self) -> bool:
        return any(line.bills and line.walltime is None for line in self.lines)

    @property
    def unattended(self) -> list[QuoteLine]:
        """The lines that go on billing if the controller is away at the deadline, or there is none."""
        return [line for line in self.lines if line.bills and not (line.enforces_deadline and line.walltime)]

    def check_walltime(self) -> None:
        if any(line.bills and not (line.walltime or line.is_unlimited) for line in self.lines):
            raise E2cflError(
                "these machines would bill without end, since there is no walltime", WALLTIME_HINT
            )

    def check(self, budget: float | None, deployments: int = 1) -> None:
        """Raise if the machines cannot be had, or afforded that many times."""
        if obstacles := [
            f"{line.provider}: {line.offer.obstacle}" for line in self.lines if line.offer.obstacle
        ]:
            raise E2cflError("\n  ".join(["the machines cannot be had:", *dict.fromkeys(obstacles)]))
        self.check_walltime()
        if budget is None:
            return
        if self.open_ended:
            raise E2cflError("a budget cannot be kept with no walltime", "set `walltime` under `environment`")
        if self.cost is None:
            raise E2cflError(
                "the price is unknown, so the budget cannot be checked", "try later, or remove `budget`"
            )
        if (cost := round(self.cost * deployments, 2)) > budget:
            message = f"the walltime would cost {cost:.2f} EUR, and the budget is {budget:.2f} EUR"
            raise E2cflError(message, "shorten `walltime`, ask for less, or raise `budget`")


def cost_of(priced: Offer | Resource, duration: timedelta) -> float | None:
    """Return the cost of one unbroken period of billing."""
    if priced.price_per_hour is None:
        return None
    hours = max(0.0, duration / timedelta(hours=1))
    return priced.price_per_hour * hours + priced.price_per_started_hour * (math.ceil(hours) - hours)


def total(amounts: Sequence[float | None]) -> float | None:
    """Add up the amounts. The sum is unknown if any part is."""
    return None if None in amounts else sum(filter(None, amounts), 0.0)


def request_for(part: ProviderPlan, journal: Journal, public_key: str = "") -> Request:
    settings = part.provider.settings
    held = journal.record.providers.get(part.name)
    now = datetime.now(UTC).replace(microsecond=0)
    if held and held.deadline and not held.powered_off and held.deadline > now:
        expires: datetime | None = held.deadline
    else:
        expires = now + settings.walltime if settings.walltime else None
    label = replace(journal.record.label, expires=expires)
    return Request(label, part.machines, settings.job_name, settings.walltime, public_key, journal.state.key)


def quote_plan(plan: Plan, offline: bool) -> Quote:
    return get_quote(plan.parts, Journal.open_or_begin(State(plan.scenario.folder, plan.rehearsal)), offline)


def get_quote(parts: Sequence[ProviderPlan], journal: Journal, offline: bool = False) -> Quote:
    def ask(part: ProviderPlan) -> list[QuoteLine]:
        provider, request = part.provider, request_for(part, journal)
        offers = provider.estimate(request) if offline else provider.quote(request)
        held = journal.record.providers.get(part.name)
        limited = provider.bills or provider.queues
        # A provider that ends early may still hold files when its machines are gone, so it tells for itself.
        if held and held.resources and limited and not provider.capabilities.ends_early:
            # What this deployment already holds counts against the quota and the stock.
            offers = [replace(offer, obstacle="") for offer in offers]
        walltime, enforces = request.walltime if limited else None, provider.enforces_deadline()
        return [
            QuoteLine(
                part.name,
                offer,
                walltime,
                provider.bills,
                enforces,
                provider.deadline_hint,
                provider.settings.is_unlimited,
            )
            for offer in offers
        ]

    return Quote(tuple(line for lines in in_parallel(ask, parts) for line in lines))
