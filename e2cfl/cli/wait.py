from pathlib import Path

import click

from e2cfl.api.watching import wait
from e2cfl.cli import options
from e2cfl.cli.display import Display


@click.command("wait")
@click.argument("results", metavar="DIR", type=options.EXISTING_FOLDER)
@click.option(
    "--timeout", type=click.FloatRange(min=0), metavar="SECONDS", help="Give up after so long, and exit 1."
)
def command(results: Path, timeout: float | None) -> None:
    """Wait until the run or sweep has ended and its results are here, and exit as it did.

    Ctrl-C ends only the waiting.
    """
    wait(results, timeout=timeout, progress=Display())
