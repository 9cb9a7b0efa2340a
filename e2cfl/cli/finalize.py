from pathlib import Path

import click

from e2cfl.cli import options
from e2cfl.cli.live import load_deployed_scenario
from e2cfl.cli.phases import run_and_conclude


@click.command("finalize")
@options.scenario_argument
@click.option("--destroy", is_flag=True, help="Then free the hosts.")
@options.rehearsal_option
def command(scenario_dir: Path, destroy: bool, local: bool) -> None:
    """Run the finalize phase, for the app_conf that was launched last."""
    run_and_conclude(load_deployed_scenario(scenario_dir, local), local, ["finalize"], None, destroy)
