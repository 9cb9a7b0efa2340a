from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from e2cfl.api.simulation import simulate
from e2cfl.cli import options
from e2cfl.cli.display import Display
from e2cfl.flower.run_config import read_node_config, read_run_config
from e2cfl.scenario.simulation import SimulateSection
from e2cfl.system.invocation import switch


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add those that a study's `simulate` has too. The API checks their values."""
    for name, field in reversed(SimulateSection.model_fields.items()):
        flag, text = f"--{name.replace('_', '-')}", str(field.description).replace("`", "")
        if field.annotation is bool:
            command = click.option(flag, is_flag=True, default=None, help=text)(command)
        elif name not in ("parallel", "node_config"):
            command = click.option(flag, metavar="VALUE", help=text)(command)
    return command


@click.command()
@click.argument(
    "app", metavar="[APP]", envvar="E2C_ARTIFACTS_DIR", required=False, type=options.EXISTING_FOLDER
)
@click.option(
    "--clients", type=int, metavar="N", help="Default: the scenario's, or the app's num-supernodes."
)
@click.option("--run-config", multiple=True, metavar="'K=V ...'", help="The app's settings, or a .toml file.")
@click.option(
    "--node-config", multiple=True, metavar="'K=V ...'", help="Each client's own settings, or a .csv file."
)
@click.option("--seed", type=int, metavar="S", help="Makes the run repeatable.")
@options.scenario_option
@options.names_option("--app_conf", "app_conf", "The scenario's app_conf.", metavar="NAME")
@click.option("-o", "--output", type=options.FOLDER, metavar="DIR", help="Where the results folder is made.")
@_shared_options
@options.resume_option
@options.resume_anyway_option
@options.detaching_options
@options.yes_option
def command(
    app: Path | None,
    app_conf: tuple[str, ...],
    run_config: tuple[str, ...],
    node_config: tuple[str, ...],
    **keywords: Any,
) -> None:
    """Run the Flower app in the folder APP with many clients, and print its results folder.

    APP defaults to E2C_ARTIFACTS_DIR, which a .e2c_env file can set, and else to the current folder.
    With --scenario, it runs in virtual time on that scenario's devices and links.
    """
    if len(app_conf) > 1:
        raise click.UsageError("Give one --app_conf. A study's `vary` can go through several.")
    is_typed = (
        click.get_current_context().get_parameter_source("app") == click.core.ParameterSource.COMMANDLINE
    )
    simulate(
        app if is_typed or not keywords["resume"] else None,
        app_conf=next(iter(app_conf), None),
        run_config={key: value for text in run_config for key, value in read_run_config(text).items()},
        node_config=read_node_config(node_config),
        report=not switch("no_report"),
        progress=Display(),
        **keywords,
    )
