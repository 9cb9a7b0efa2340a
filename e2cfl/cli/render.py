from pathlib import Path

import click

from e2cfl.checks.preflight import check_app_confs, choose_artifacts
from e2cfl.cli import options
from e2cfl.cli.failures import echo_err
from e2cfl.flower.plays import expansions_of
from e2cfl.scenario.load import load_scenario
from e2cfl.workflow.render import RunVariables
from e2cfl.workflow.syntax import render_without_machines


@click.command("render")
@options.scenario_argument
@options.artifacts_argument
@click.option(
    "-o", "--output", required=True, type=options.FOLDER, metavar="DIR", help="Where to write them."
)
@options.app_conf_option
def command(scenario_dir: Path, artifacts_dir: Path | None, output: Path, app_conf: tuple[str, ...]) -> None:
    """Write the inventory and a playbook for each phase. The addresses are placeholders."""
    scenario = load_scenario(scenario_dir)
    check_app_confs(scenario, app_conf)
    for warning in scenario.problems:
        echo_err(str(warning))
    artifacts = choose_artifacts(scenario, artifacts_dir)
    runs = [RunVariables(artifacts, output.resolve(), app_conf=name) for name in app_conf or [None]]
    inventory, playbooks = render_without_machines(scenario, runs, output, expansions_of)
    for file in [inventory, *(playbook.file for playbook in playbooks)]:
        click.echo(file)
