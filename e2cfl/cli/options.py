"""Arguments and options that several commands share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from e2cfl.cli.variables import warn_of_unread_variables
from e2cfl.scenario.envfile import load_env_file, read_env_file

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _scenario_folder(context: click.Context, parameter: click.Parameter, value: Path | None) -> Path:
    folder = (value or Path()).resolve()
    # A project's top folder, as `init` makes it, stands for the scenario that its .e2c_env names.
    if not any(folder.glob("layers_services.y*ml")) and (
        named := read_env_file(folder).get("E2C_SCENARIO_DIR")
    ):
        load_env_file(folder)
        folder = Path(named).resolve()
    load_env_file(folder)
    warn_of_unread_variables(context)
    return folder


def _names(context: click.Context, parameter: click.Parameter, value: str | None) -> tuple[str, ...]:
    """Split a list with commas, whose items name folders."""
    items = tuple(item.strip() for item in (value or "").split(",") if item.strip())
    for item in items:
        if "/" in item or item in (".", "..") or not item.isprintable():
            raise click.BadParameter(f"{item!r} cannot name a folder")
    return items


def names_option(flag: str, parameter: str, help: str, metavar: str = "A,B", **more: Any) -> Decorator:
    """Make one of E2Clab's options that list names. Its `_` may be written `-`."""
    flags = flag, flag.replace("_", "-")
    return click.option(*flags, parameter, metavar=metavar, callback=_names, help=help, **more)


FOLDER = click.Path(path_type=Path, file_okay=False)
EXISTING_FOLDER = click.Path(path_type=Path, exists=True, file_okay=False, resolve_path=True)

# Eager, so that the scenario's .e2c_env is read before the other parameters look at the environment.
scenario_argument = click.argument(
    "scenario_dir",
    metavar="[S]",
    required=False,
    type=FOLDER,
    envvar="E2C_SCENARIO_DIR",
    is_eager=True,
    callback=_scenario_folder,
)
scenario_option = click.option(
    "--scenario",
    type=FOLDER,
    metavar="S",
    is_eager=True,
    callback=lambda context, parameter, value: value and _scenario_folder(context, parameter, value),
    help="Take the clients, run config, devices and links from this scenario.",
)
artifacts_argument = click.argument(
    "artifacts_dir",
    metavar="[A]",
    required=False,
    type=click.Path(path_type=Path, file_okay=False, resolve_path=True),
    envvar="E2C_ARTIFACTS_DIR",
)
app_conf_option = names_option("--app_conf", "app_conf", "Launch and finalize once for each.")
rehearsal_option = click.option(
    "--local", is_flag=True, help="Act on the rehearsal, even if a real deployment exists."
)
resume_option = click.option(
    "--resume",
    type=EXISTING_FOLDER,
    metavar="RESULTS",
    help="Go on from that run's checkpoint, with its settings.",
)
resume_anyway_option = click.option(
    "--resume-anyway",
    is_flag=True,
    help="With --resume, go on although the app has changed or the checkpoint lacks a part.",
)
json_option = click.option("--json", is_flag=True, help="Print JSON.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")


def provisioning_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add those that `deploy` and `layers-services` have in common."""
    existing = click.Path(exists=True, path_type=Path)
    for option in (
        yes_option,
        click.option(
            "--skip-reach-check", is_flag=True, help="Do not check that hosts reach those they depend on."
        ),
        click.option(
            "--mount", multiple=True, type=existing, help="Show a folder to local hosts, read-only."
        ),
        click.option("--no-egress", is_flag=True, help="Cut local hosts off from the outside."),
        click.option(
            "--local", is_flag=True, help="Rehearse on this machine, whatever the scenario's providers."
        ),
    ):
        command = option(command)
    return command


def default_scenario_dir() -> str:
    return os.environ.get("E2C_SCENARIO_DIR") or "."


def detaching_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--on-finish", metavar="COMMAND", help="A shell command to run at the end."),
        click.option(
            "--max-jobs", type=int, metavar="N", help="With --detach on Slurm, the most jobs in a row."
        ),
        click.option(
            "--detach", is_flag=True, help="Check, ask, print the results folder, and go on by itself."
        ),
    ):
        command = option(command)
    return command
