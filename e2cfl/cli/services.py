import ast
import shutil
from pathlib import Path

import click

from e2cfl.cli import options
from e2cfl.errors import E2cflError, suggest
from e2cfl.scenario.plugins import available_plugins, installed_folder


@click.group("services")
def command() -> None:
    """Manage user-defined services. Those in S/services/ need no adding, and travel with the scenario."""


@command.command("list")
@options.scenario_argument
def list_services(scenario_dir: Path) -> None:
    """List the installed services, and the scenario's own."""
    click.echo("Default  (bare hosts, for any service that has no plugin)")
    for file in available_plugins(scenario_dir).values():
        click.echo(f"{file.stem}  {file}")


@command.command("add", short_help="Install a service for all scenarios.")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--link/--copy", default=False, help="Link to FILE, so that later edits count, or copy it.")
def add(file: Path, link: bool) -> None:
    """Install FILE, which is Name.py and holds `class Name(Service)`, for all scenarios."""
    try:
        classes = [
            node.name for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, ast.ClassDef)
        ]
    except (SyntaxError, ValueError) as error:
        raise E2cflError(f"{file} is not Python: {error}") from error
    if file.suffix != ".py" or file.stem not in classes:
        raise E2cflError(f"{file} defines no class {file.stem}", "Name.py must hold `class Name(Service)`")
    target = installed_folder() / file.name
    if target.exists() or target.is_symlink():
        raise E2cflError(f"{file.stem} is already installed", f"`e2cfl services remove {file.stem}` first")
    target.parent.mkdir(parents=True, exist_ok=True)
    if link:
        target.symlink_to(file.resolve())
    else:
        shutil.copyfile(file, target)
    click.echo(target)


@command.command("remove")
@click.argument("name")
def remove(name: str) -> None:
    """Remove an installed service."""
    installed = {file.stem: file for file in installed_folder().glob("*.py")}
    if name not in installed:
        raise E2cflError(f"no service named '{name}' is installed", suggest(name, installed, "Installed"))
    installed[name].unlink()
