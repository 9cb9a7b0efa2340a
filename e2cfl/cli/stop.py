from pathlib import Path

import click

from e2cfl.api.watching import stop
from e2cfl.cli import options
from e2cfl.cli.display import Display
from e2cfl.cli.runs import described


@click.command("stop")
@click.argument("results", metavar="DIR", type=options.FOLDER)
def command(results: Path) -> None:
    """End the run or sweep as Ctrl-C would, with all its jobs, and bring its results here."""
    click.echo(described(stop(results, progress=Display())))
