import sys
from pathlib import Path

import click

from e2cfl.backends.hosts.summary import billing_lines
from e2cfl.backends.hosts.watchdog import start_watchdog
from e2cfl.cli import options
from e2cfl.cli.display import Display
from e2cfl.cli.failures import FAILED, echo_err
from e2cfl.cli.live import live_journal
from e2cfl.deployment.deadline import extend
from e2cfl.scenario.load import load_scenario
from e2cfl.scenario.section import parse_walltime
from e2cfl.text import moment


@click.command("extend")
@options.scenario_argument
@click.option("--by", default="1:00:00", show_default=True, metavar="H:MM[:SS]", help="How much later.")
def command(scenario_dir: Path, by: str) -> None:
    """Move the deadline, and report each provider's answer. Exits 1 unless all agreed."""
    try:
        extra = parse_walltime(by)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--by") from None
    journal = live_journal(scenario_dir, only_rehearsal=False)
    budget = load_scenario(scenario_dir).layers.environment.budget
    answers = extend(journal, extra, budget, Display())
    for answer in answers:
        verdict = "granted: it ends" if answer.granted else "not granted: it ends"
        click.echo(
            f"{answer.provider}: {verdict} {moment(answer.deadline)}"
            + (f". {answer.reason}" if answer.reason else "")
        )
    start_watchdog(journal)
    echo_err("\n".join(billing_lines(live_journal(scenario_dir, only_rehearsal=False).record)))
    if not all(answer.granted for answer in answers):
        sys.exit(FAILED)
