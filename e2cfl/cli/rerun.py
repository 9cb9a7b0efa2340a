from pathlib import Path

import click

from e2cfl.api.reruns import rerun
from e2cfl.cli import options
from e2cfl.cli.display import Display
from e2cfl.system.invocation import switch


@click.command("rerun")
@click.argument("results", type=options.EXISTING_FOLDER)
@click.option(
    "-o", "--output", type=options.FOLDER, metavar="DIR", help="Where the new results folder is made."
)
@click.option(
    "--data",
    multiple=True,
    type=options.EXISTING_FOLDER,
    metavar="DIR",
    help="Look here for files too large to keep.",
)
@click.option("--local", is_flag=True, help="Rehearse a deployment on this machine.")
@options.yes_option
def command(results: Path, output: Path | None, data: tuple[Path, ...], local: bool, yes: bool) -> None:
    """Run again with the source, lock, settings and seed that RESULTS keeps, and say how the figures differ.

    Prints the new results folder, which is made here by default. Hosts are freed at the end.
    """
    rerun(
        results,
        output=output,
        data=data,
        local=local,
        yes=yes,
        report=not switch("no_report"),
        progress=Display(),
    )
