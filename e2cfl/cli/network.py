from pathlib import Path

import click

from e2cfl.checks.links import link_problems, unknown_app_confs
from e2cfl.cli import options
from e2cfl.cli.failures import echo_err
from e2cfl.cli.live import load_deployed_scenario
from e2cfl.cli.phases import run_and_conclude
from e2cfl.scenario.problems import raise_on_errors


@click.command("network")
@options.scenario_argument
@options.names_option("--app_conf", "app_confs", "Apply this app_conf's rules too.", metavar="NAME")
@options.rehearsal_option
def command(scenario_dir: Path, app_confs: tuple[str, ...], local: bool) -> None:
    """Shape the live hosts' links as network.yaml is now, and measure them."""
    if len(app_confs) > 1:
        raise click.BadParameter("one app_conf's rules hold at a time", param_hint="--app_conf")
    scenario = load_deployed_scenario(scenario_dir, local)
    problems = [*unknown_app_confs(scenario, app_confs), *link_problems(scenario, app_confs)]
    for warning in raise_on_errors(problems):
        echo_err(str(warning))
    if not scenario.links:
        echo_err("The scenario has no link rule to apply.")
    run_and_conclude(scenario, local, ["network"], app_confs)
