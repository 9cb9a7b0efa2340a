import sys
from pathlib import Path
from typing import Any

import click

from e2cfl.api.deployment import deploy, local_settings, request_for
from e2cfl.api.hosts import checked_plan
from e2cfl.cli import options
from e2cfl.cli.display import Display
from e2cfl.cli.failures import echo_err
from e2cfl.deployment.quote import quote_plan
from e2cfl.deployment.quote_text import describe_quote
from e2cfl.system.invocation import switch


@click.command("deploy")
@options.scenario_argument
@options.artifacts_argument
@options.provisioning_options
@click.option("--destroy", is_flag=True, help="Free the hosts at the end, however the run ends.")
@click.option("--destroy-on-fail", is_flag=True, help="Free the hosts if the run fails or is interrupted.")
@click.option(
    "--duration",
    type=click.IntRange(0, 10**8),
    default=0,
    metavar="SECONDS",
    envvar=["E2C_DEPLOY_DURATION", "E2C_DURATION"],
    help="Wait between launch and finalize.",
)
@click.option("-p", "--pause", is_flag=True, help="Wait for Enter before finalize.")
@click.option(
    "--repeat",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    envvar=["E2C_DEPLOY_REPEAT", "E2C_REPEAT"],
    help="Run N more times.",
)
@click.option("--dry-run", is_flag=True, help="Validate, plan offline and render; reserve nothing.")
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), metavar="S", help="Seed the `flower` entries' apps."
)
@options.resume_option
@options.resume_anyway_option
@options.detaching_options
@options.app_conf_option
@options.names_option("--scenarios_name", "scenarios_name", "Deploy S/A, then S/B.")
def command(
    scenario_dir: Path,
    artifacts_dir: Path | None,
    scenarios_name: tuple[str, ...],
    dry_run: bool,
    pause: bool,
    **keywords: Any,
) -> None:
    """Get the scenario's hosts, or reuse its live ones, then prepare, launch and finalize.

    Prints the results folder. Finalize runs even after a failure or Ctrl-C, to save the logs.
    """
    if keywords["resume"] and scenarios_name:
        raise click.UsageError("--resume goes on with one run: leave out --scenarios_name.")
    if keywords["detach"] and scenarios_name:
        raise click.UsageError("--detach follows one scenario: leave out --scenarios_name.")
    display, folders = (
        Display(),
        [(scenario_dir / name).resolve() for name in scenarios_name] or [scenario_dir],
    )
    # A mistake in the last scenario shows before the first is paid for.
    for folder in folders if dry_run else folders[1:]:
        request = request_for(folder, artifacts_dir, keywords["local"], display)
        settings = local_settings(keywords["no_egress"], keywords["mount"])
        plan = checked_plan(request, keywords["app_conf"], settings, not keywords["skip_reach_check"])
        if dry_run:
            click.echo(describe_quote(quote := quote_plan(plan, offline=True), offline=True))
            quote.check_walltime()
            echo_err("Dry run: the scenario is valid and Ansible loads its playbooks. Nothing was reserved.")
        else:
            _ = request.libraries
    for folder in [] if dry_run else folders:
        waiting = _wait_for_enter if pause else None
        deploy(
            folder, artifacts_dir, pause=waiting, report=not switch("no_report"), progress=display, **keywords
        )


def _wait_for_enter() -> None:
    echo_err("Paused. Press Enter to finalize.")
    sys.stdin.readline()
