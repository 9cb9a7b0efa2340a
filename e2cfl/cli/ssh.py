import os
import subprocess
import sys
from pathlib import Path

import click

from e2cfl.cli import options
from e2cfl.cli.failures import echo_err
from e2cfl.cli.live import live_journal, select_hosts
from e2cfl.cli.menu import choose
from e2cfl.deployment.ssh import Ssh
from e2cfl.errors import E2cflError
from e2cfl.system.parallel import in_parallel

_PORT = click.IntRange(1, 65535)


@click.command("ssh")
@options.scenario_argument
@click.option("--host", metavar="SELECTOR", help="Which hosts; without it, a menu asks.")
@click.option(
    "-c", "--command", metavar="CMD", help="Run this on every match, and exit as the first that failed."
)
@click.option("-f", "--forward", is_flag=True, help="Forward a port until Ctrl-C, with no shell.")
@click.option("-l", "--local-port", type=_PORT, help="The port here; by default the remote one.")
@click.option("-r", "--remote-port", type=_PORT, help="The port on the host; by default the local one.")
@options.rehearsal_option
def command(
    scenario_dir: Path,
    host: str | None,
    command: str | None,
    forward: bool,
    local_port: int | None,
    remote_port: int | None,
    local: bool,
) -> None:
    """Open a shell on a host, run a command on several, or forward a port."""
    ports = (local_port or remote_port, remote_port or local_port)
    if forward and not ports[0]:
        raise click.UsageError("--forward needs --remote-port, --local-port, or both")
    if command and ports[0]:
        raise click.UsageError("--command cannot go with port forwarding")
    journal = live_journal(scenario_dir, local)
    ssh, hosts = Ssh(journal), journal.record.hosts
    if not hosts:
        raise E2cflError("no host has been started yet", "`e2cfl status` shows how far the deployment is")
    names = select_hosts(journal.record, host or "all")
    if command and host and len(names) > 1:
        sys.exit(_run_everywhere(ssh, names, command))
    name = names[0] if len(names) == 1 else choose("host", names, "name it with --host")
    tunnel = []
    if ports[0]:
        echo_err(f"Forwarding localhost:{ports[0]} to port {ports[1]} of {name}. Ctrl-C stops it.")
        tunnel = ["-N", "-o", "ExitOnForwardFailure=yes", "-L", f"{ports[0]}:localhost:{ports[1]}"]
    # With a terminal at both ends, Ctrl-C reaches the command.
    terminal = ["-t"] if command and sys.stdin.isatty() and sys.stdout.isatty() else []
    os.execvp("ssh", [*ssh.command(name, *tunnel, *terminal), *filter(None, [command])])


def _run_everywhere(ssh: Ssh, names: list[str], command: str) -> int:
    def run(name: str) -> int:
        with subprocess.Popen(
            [*ssh.command(name), command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as process:

            def relay(is_error: bool) -> None:
                for line in (process.stderr if is_error else process.stdout) or ():
                    click.echo(f"{name} | ".encode() + line.rstrip(b"\n"), err=is_error)

            in_parallel(relay, [False, True])
        return process.returncode

    codes = in_parallel(run, names, most=len(names))
    for name, code in zip(names, codes, strict=True):
        if code:
            echo_err(f"error: {name} exited {code}")
    return next(filter(None, codes), 0)
