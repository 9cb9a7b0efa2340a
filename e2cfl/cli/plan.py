from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from e2cfl.cli import options
from e2cfl.cli.failures import echo_err, print_json
from e2cfl.deployment.plan import make_plan
from e2cfl.deployment.quote import Quote, quote_plan
from e2cfl.deployment.quote_text import describe_quote, warnings_of
from e2cfl.progress import Progress
from e2cfl.scenario.load import load_scenario


@click.command("plan")
@options.scenario_argument
@options.artifacts_argument
@click.option("--estimate", is_flag=True, help="Simulate a few rounds, and give the run's length and price.")
@options.names_option("--app_conf", "app_conf", "With --estimate, add up a run of each.")
@click.option(
    "--rounds", type=click.IntRange(1, 10**7), metavar="N", help="With --estimate. Default: the app's."
)
@click.option(
    "--calibration",
    type=options.EXISTING_FOLDER,
    metavar="RESULTS",
    help="With --estimate, take the times that this deployment measured.",
)
@click.option(
    "--study",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="With --estimate, add up this study's trials.",
)
@click.option("--offline", is_flag=True, help="Use e2cfl's own price list, and no credentials.")
@options.json_option
def command(
    scenario_dir: Path,
    artifacts_dir: Path | None,
    estimate: bool,
    app_conf: tuple[str, ...],
    rounds: int | None,
    calibration: Path | None,
    study: Path | None,
    offline: bool,
    json: bool,
) -> None:
    """Show the machines, their price, stock and quota. Creates nothing; exits 1 if `deploy` would refuse."""
    given = {"--rounds": rounds, "--app_conf": app_conf, "--calibration": calibration, "--study": study}
    if not estimate and (flag := next((flag for flag, value in given.items() if value), None)):
        raise click.UsageError(f"{flag} needs --estimate.")
    if study and app_conf:
        raise click.UsageError("The study chooses the app_confs, so leave --app_conf out.")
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

        facts["estimate"] = estimate_facts(
            plan.scenario, quote, artifacts_dir, app_conf, rounds, calibration, study
        )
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
        "warnings": warnings_of(quote),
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
