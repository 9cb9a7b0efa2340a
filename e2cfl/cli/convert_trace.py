from pathlib import Path

import click

from e2cfl.cli.failures import echo_err
from e2cfl.errors import counted
from e2cfl.traces.convert import convert


@click.command("convert-trace")
@click.argument("source", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("target", metavar="CSV", type=click.Path(dir_okay=False, path_type=Path))
def command(source: Path, target: Path) -> None:
    """Convert a trace of FedScale or FLASH into a CSV file for a service's `device`, and print its name."""
    done = convert(source, target)
    left_out = f" It leaves out {done.left_out:,} that FLASH cannot use either." if done.left_out else ""
    echo_err(f"It has {counted(done.devices, 'device')}.{left_out} Give their service:")
    if done.is_capacity:
        echo_err(f"  device: {{capacity: {target.name}}}")
        echo_err("For FedScale's own times, simulate with --compute-time train=0.003/example")
    else:
        echo_err(f"  device: {{availability: {{trace: {target.name}}}}}")
    click.echo(target)
