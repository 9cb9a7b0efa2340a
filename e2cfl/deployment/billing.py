"""What a deployment has cost, estimated from the prices noted when its resources were made."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from e2cfl.deployment.journal import Journal, Record
from e2cfl.deployment.quote import cost_of, total
from e2cfl.providers.base import Provider
from e2cfl.providers.values import Resource


@dataclass(frozen=True)
class Bill:
    """Amounts in euros; None where a price is unknown."""

    billing: list[Resource]
    price_per_hour: float | None
    cost_so_far: float | None


def bill_of(record: Record, until: datetime | None = None, since: datetime | None = None) -> Bill:
    """Estimate the bill. With `since`, count only what the present resources have cost from then on."""
    end = until or datetime.now(UTC)

    def cost(resource: Resource) -> float | None:
        # Hours are counted from the resource's own start, so one that was begun earlier is not paid twice.
        start = resource.billed_since or resource.created or record.created
        last = min(end, resource.billed_until or end)
        whole = cost_of(resource, last - start)
        earlier = cost_of(resource, min(since or record.spent_until or start, last) - start)
        return None if whole is None or earlier is None else whole - earlier

    priced = [
        each for held in record.providers.values() for each in held.resources if each.price_per_hour != 0
    ]
    billing = [each for each in priced if not each.billed_until]
    rate = total([resource.price_per_hour for resource in billing])
    return Bill(billing, rate, total([0.0 if since else record.spent, *map(cost, priced)]))


def settle(journal: Journal) -> None:
    """Note the cost so far, before resources go or change their price."""
    with journal.editing() as record:
        now = datetime.now(UTC)
        record.spent, record.spent_until = bill_of(record, now).cost_so_far, now


def note_stopped(journal: Journal, name: str, provider: Provider[Any]) -> None:
    """Ask which machines have stopped billing without us, as they do at their deadline."""
    entries = journal.provider_journal(name)
    for resource, moment in provider.stopped(entries).items():
        if resource.price_per_hour != 0 and not resource.billed_until:
            entries.record(replace(resource, billed_until=moment))
