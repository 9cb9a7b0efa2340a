import json
import shlex
from pathlib import Path

import click

from e2cfl.cli.display import Display
from e2cfl.cli.failures import echo_err
from e2cfl.deployment.state import state_root
from e2cfl.errors import E2cflError
from e2cfl.providers.slurm.local_cluster import LOGIN, LocalCluster


@click.command("local-slurm")
@click.option("--stop", is_flag=True, help="End the cluster and its jobs, and remove its files.")
@click.option(
    "--mount",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="Show a folder to its hosts, read-only.",
)
@click.option("--awkward", is_flag=True, help="Give it the habits of real sites: a proxy, AMD GPUs and more.")
def command(stop: bool, mount: tuple[Path, ...], awkward: bool) -> None:
    """Start a Slurm cluster of two nodes on this machine, and print the block that deploys on it."""
    cluster = LocalCluster(state_root() / LOGIN)
    if stop:
        cluster.stop()
        echo_err("The cluster is gone.")
        return
    if not cluster.is_running:
        with Display().step("Starting a login host and two compute nodes"):
            cluster.start([folder.absolute() for folder in mount], awkward)
    elif mount or awkward:
        raise E2cflError("the cluster is running, and takes options only as it starts", "--stop it first")
    echo_err("The cluster is running. Put this under `environment` in layers_services.yaml:\n")
    click.echo(f"  slurm:\n    login: {LOGIN}\n    ssh_config: {json.dumps(str(cluster.ssh_config))}")
    if awkward:
        click.echo("    options: [--clusters=compute]")
    echo_err(f"\nTo log in: ssh -F {shlex.quote(str(cluster.ssh_config))} {LOGIN}")
    echo_err("To end it: e2cfl local-slurm --stop")
