"""The `plan` command, and the quote as it and `deploy` show it."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from e2cfl.cli import options
from e2cfl.cli.failures import echo_err
from e2cfl.cli.text import moment, money, print_json, table
from e2cfl.deployment.plan import make_plan
from e2cfl.deployment.quote import Quote, quote_plan, total
from e2cfl.errors import listing
from e2cfl.progress import Progress
from e2cfl.scenario.load import load_scenario
from e2cfl.scenario.section import format_walltime


@click.command("plan")
@options.scenario_argument
@options.artifacts_argument
@click.option("--estimate", is_flag=True, help="Simulate a few rounds, and give the run's length and price.")
@options.names_option("--app_conf", "app_conf", "With --estimate, add up a run of each.")
@click.option(
    "--rounds", type=click.IntRange(1, 10**7), metavar="N", help="With --estimate. Default: the app's."
)
@click.option("--offline", is_flag=True, help="Use e2cfl's own price list, and no credentials.")
@options.json_option
def command(
    scenario_dir: Path,
    artifacts_dir: Path | None,
    estimate: bool,
    app_conf: tuple[str, ...],
    rounds: int | None,
    offline: bool,
    json: bool,
) -> None:
    """Show the machines, their price, stock and quota. Creates nothing; exits 1 if `deploy` would refuse."""
    if (app_conf or rounds) and not estimate:
        raise click.UsageError(f"{'--rounds' if rounds else '--app_conf'} needs --estimate.")
    plan = make_plan(load_scenario(scenario_dir), Progress())
    for warning in plan.problems:
        echo_err(str(warning))
    quote = quote_plan(plan, offline)
    budget = plan.scenario.layers.environment.budget
    facts: dict[str, Any] = {"offline": offline, "budget": budget} | _facts(quote)
    if not json:
        click.echo(describe_quote(quote, offline))
    if estimate:
        from e2cfl.cli.plan_estimate import describe_estimate, estimate_facts

        facts["estimate"] = estimate_facts(plan.scenario, quote, artifacts_dir, app_conf, rounds)
        if not json:
            click.echo(describe_estimate(facts["estimate"], quote.bills))
    if json:
        print_json(facts)
    quote.check(None if offline else budget)


def _facts(quote: Quote) -> dict[str, Any]:
    return {
        "currency": "EUR",
        "price_per_hour": quote.price_per_hour,
        "cost": quote.cost,
        "walltime_seconds": quote.walltime.total_seconds() if quote.walltime else None,
        "deadline": datetime.now(UTC) + quote.walltime if quote.walltime else None,
        "warnings": _warnings(quote),
        "machines": [
            {
                "provider": line.provider,
                "hosts": line.offer.machines,
                "type": line.offer.type,
                "location": line.offer.location or None,
                "price_per_hour": line.offer.price_per_hour,
                "price_per_started_hour": line.offer.price_per_started_hour,
                "cost": line.cost,
                "stock": line.offer.stock or None,
                "quota": line.offer.quota or None,
                "obstacle": line.offer.obstacle or None,
            }
            for line in quote.lines
        ],
    }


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
    return "\n".join([*lines, *(f"warning: {text}" for text in _warnings(quote))])


def _warnings(quote: Quote) -> list[str]:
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
