import shlex
from pathlib import Path

import click

from e2cfl.cli import options
from e2cfl.project_templates import TEMPLATES, write_project


@click.command("init")
@click.argument("folder", metavar="[DIR]", type=options.FOLDER, default=".")
@click.option("-t", "--template", type=click.Choice(list(TEMPLATES)), default="numpy", show_default=True)
@click.option("-e", "--env-only", is_flag=True, help="Write only .e2c_env.")
@click.option(
    "--scenario-dirname", default="scenario", show_default=True, help="The scenario's folder in DIR."
)
@click.option("--artifacts-dirname", default="artifacts", show_default=True, help="The app's folder in DIR.")
@click.option("--workflow-env", type=bool, default=False, help="Also write a workflow_env.yaml.")
def command(folder: Path, template: str, env_only: bool, workflow_env: bool, **names: str) -> None:
    """Write a working project as DIR/scenario and DIR/artifacts, with a DIR/.e2c_env. Overwrites nothing.

    `numpy` and `pytorch` train on this machine; `g5k-scaleway` trains the PyTorch app on real machines.
    `baselines` has eight methods in PyTorch, and a study that compares them.
    """
    scenario, artifacts = names["scenario_dirname"], names["artifacts_dirname"]
    for file in write_project(folder, template, scenario, artifacts, env_only, workflow_env):
        click.echo(file)
    if not env_only:
        enter = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
        rehearse = " --local" if template == "g5k-scaleway" else ""
        command = f"e2cfl deploy{rehearse} --destroy"
        if template == "baselines":
            command = f"e2cfl simulate {shlex.quote(artifacts)} --clients 100"
        click.echo(f"Next: {enter}{command}", err=True)
