"""A quote, as `plan` and `deploy` show it."""

from datetime import UTC, datetime

from e2cfl.deployment.quote import Quote, total
from e2cfl.errors import listing
from e2cfl.scenario.section import format_walltime
from e2cfl.text import moment, money, table


def describe_quote(quote: Quote, offline: bool = False) -> str:
    rows = [
        [
            line.provider,
            len(line.offer.machines),
            line.offer.type,
            line.offer.location,
            line.bills and money(line.offer.price_per_hour),
            line.offer.stock,
            line.offer.quota,
            listing(line.offer.machines, 2),
        ]
        for line in quote.lines
    ]
    lines = [table(["PROVIDER", "COUNT", "TYPE", "WHERE", "PER HOUR", "STOCK", "QUOTA", "HOSTS"], rows)]
    if quote.bills:
        for_walltime = "" if quote.open_ended else f", {money(quote.cost)} for the walltime"
        basis = "before tax, from e2cfl's own list" if offline else "before tax"
        lines.append(f"Price: {money(quote.price_per_hour)} an hour{for_walltime} ({basis})")
        if (whole := sum(line.offer.price_per_started_hour for line in quote.lines)) and quote.price_per_hour:
            lines.append(f"Each started hour costs at least {money(whole)}, however little of it is used")
    if quote.walltime:
        end = moment(datetime.now(UTC) + quote.walltime)
        lines.append(f"Deadline: {format_walltime(quote.walltime)} after the start; if that is now, {end}")
    return "\n".join([*lines, *(f"warning: {text}" for text in warnings_of(quote))])


def warnings_of(quote: Quote) -> list[str]:
    notes = [f"{line.provider}: {note}" for line in quote.lines for note in line.offer.notes]
    if unattended := quote.unattended:
        hourly = total([line.offer.price_per_hour for line in unattended])
        daily = f"{money(hourly * 24) if hourly is not None else 'an unknown amount'} a day"
        if quote.open_ended:
            notes.append(f"with no walltime, the machines bill {daily} until you destroy them")
        else:
            risk = (
                "only this machine stops the billing at the deadline. If it is asleep, off or offline then, "
                f"the machines go on at {daily}"
            )
            notes.append("; ".join(filter(None, [risk, *{line.deadline_hint for line in unattended}])))
    return list(dict.fromkeys(notes))
