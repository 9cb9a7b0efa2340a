import os
from pathlib import Path

import click

from e2cfl.cli import options
from e2cfl.cli.failures import echo_err
from e2cfl.errors import counted
from e2cfl.reporting.trackers import to_mlflow, to_tensorboard, tracked_runs


@click.command("export")
@click.argument(
    "folders",
    metavar="RESULTS...",
    nargs=-1,
    required=True,
    type=options.EXISTING_FOLDER,
)
@click.option("--to", "tracker", type=click.Choice(["mlflow", "tensorboard"]), required=True)
@click.option(
    "-o", "--output", metavar="PLACE", help="A folder, or the address of an MLflow server or database."
)
def command(folders: tuple[Path, ...], tracker: str, output: str | None) -> None:
    """Log the settings and rounds of results folders, or of sweeps, and print where they went.

    By default that is MLFLOW_TRACKING_URI, or else mlflow.db or tensorboard/ in the last folder.
    """
    runs = [run for folder in folders for run in tracked_runs(folder)]
    if tracker == "tensorboard":
        place = output or str(folders[-1] / "tensorboard")
        to_tensorboard(runs, Path(place))
        viewer = "tensorboard --logdir"
    else:
        place = output or os.environ.get("MLFLOW_TRACKING_URI") or str(folders[-1])
        if "://" not in place and place != "databricks":
            Path(place).mkdir(parents=True, exist_ok=True)
            place = f"sqlite:///{Path(place, 'mlflow.db').resolve()}"
        to_mlflow(runs, place)
        viewer = "mlflow ui --backend-store-uri"
    echo_err(f"Exported {counted(len(runs), 'run')}. To see them, give this to `{viewer}`:")
    click.echo(place)
