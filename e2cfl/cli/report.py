from pathlib import Path
from typing import Any

import click

from e2cfl.api.reports import report
from e2cfl.cli import options
from e2cfl.cli.display import Display
from e2cfl.errors import E2cflError
from e2cfl.results.names import MANIFEST, latest_results_folder
from e2cfl.results.sweep import SWEEP


@click.command("report")
@click.argument(
    "folders",
    metavar="[RESULTS]...",
    nargs=-1,
    type=click.Path(path_type=Path, exists=True, file_okay=False),
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="The page. By default report.html in the folder, or comparison.html in the last of several.",
)
@click.option("--paper", is_flag=True, help="Also write PDF figures and a LaTeX table, in paper/ beside it.")
@click.option("--metric", metavar="NAME", help="The table's main metric.")
@click.option("--direction", type=click.Choice(["maximize", "minimize"]), help="Which way it is better.")
@click.option("--target", type=float, metavar="VALUE", help="Give the time and bytes to this level of it.")
@click.option("--score", metavar="RULE", help="A run's figure: last, last:K, best, or best_by:METRIC.")
@click.option("--baseline", metavar="METHOD", help="The method that the others are tested against.")
def command(folders: tuple[Path, ...], **keywords: Any) -> None:
    """Write one HTML page of a results folder or a sweep's folder, or compare several of either kind.

    By default, of the latest in the scenario's folder or the current one. The figures as SVG and
    the data as CSV go in a folder beside the page.
    """
    report(*(folders or [Path() if Path(SWEEP).exists() else _latest()]), progress=Display(), **keywords)


def _latest() -> Path:
    """Find the latest run or sweep, in the scenario's folder or in the current one."""
    places = (Path(options.default_scenario_dir()), Path())
    files = [folder / MANIFEST for folder in map(latest_results_folder, places) if folder]
    files += [file for place in places for file in place.glob(f"*/{SWEEP}")]
    if found := [file for file in files if file.exists()]:
        return max(found, key=lambda file: file.stat().st_mtime_ns).parent
    raise E2cflError("no results folder was found", "name one; `deploy`, `simulate` and `sweep` make them")
