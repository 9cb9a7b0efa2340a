import os
import select
import shlex
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import click

from e2cfl.api.watching import is_results
from e2cfl.cli import options
from e2cfl.cli.failures import FAILED, echo_err
from e2cfl.cli.live import live_journal, select_hosts
from e2cfl.cli.runs import show_console
from e2cfl.deployment.ssh import Ssh
from e2cfl.errors import E2cflError, listing
from e2cfl.flower.secrets import remember_sent_secrets
from e2cfl.system.masking import masked

# `tail` ends when our end of its input closes, however this command ends.
_FOLLOW = 'tail -v -n {lines} -s 0.2 -F "$@" 2>/dev/null </dev/null & read line; kill $!'
_SHOW = 'tail -v -n {lines} "$@"'
_NO_LOGS = 3


@dataclass
class _Relay:
    host: str
    process: "subprocess.Popen[bytes]"
    log: str = ""
    unfinished: bytes = b""

    def show(self, data: bytes) -> None:
        *lines, self.unfinished = (self.unfinished + data).split(b"\n")
        for line in (raw.decode(errors="replace") for raw in lines if raw):
            if line.startswith("==> /") and line.endswith(".log <=="):
                self.log = line.rpartition("/")[2].removesuffix(".log <==").replace(f"-{self.host}", "")
            else:
                click.echo(masked(f"{self.host} {self.log} | {line}"))


@click.command("logs")
@options.scenario_argument
@click.option("--host", metavar="SELECTOR", default="all", help="Which hosts; all by default.")
@click.option("-f", "--follow", is_flag=True, help="Go on printing until Ctrl-C.")
@click.option(
    "-n", "--lines", type=click.IntRange(min=0), default=20, help="Of each log's end; 20 by default."
)
@options.rehearsal_option
def command(scenario_dir: Path, host: str, follow: bool, lines: int, local: bool) -> None:
    """Print the logs that the run of a `flower` entry keeps on the hosts.

    Given the folder of a detached run or sweep, print what it would have shown in a terminal.
    """
    if is_results(scenario_dir):
        show_console(scenario_dir, follow, lines)
        return
    journal = live_journal(scenario_dir, local)
    remember_sent_secrets(journal.state)
    host_folders, selected = journal.record.host_folders, select_hosts(journal.record, host)
    if not (names := [name for name in selected if name in host_folders]):
        hint = "for hand-written tasks, see logs/ in the results, or use `e2cfl ssh`"
        raise E2cflError(f"no `flower` entry has run on {listing(selected)}", hint)
    relays = []
    with ExitStack() as stack:
        for name in names:
            words = Ssh(journal).script_command(name, _script(host_folders[name], follow, lines))
            process = stack.enter_context(
                subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            )
            stack.callback(process.terminate)
            relays.append(_Relay(name, process))
        _relay_all(relays)
    if any(relay.process.returncode for relay in relays):
        sys.exit(FAILED)


def _script(folders: list[str], follow: bool, lines: int) -> str:
    patterns = " ".join(f"{shlex.quote(folder)}/*/logs/*.log" for folder in folders)
    return f"""
        for log in {patterns}; do [ -f "$log" ] && set -- "$@" "$log"; done
        [ $# -gt 0 ] || exit {_NO_LOGS}
        {(_FOLLOW if follow else _SHOW).format(lines=lines)}
    """


def _relay_all(relays: list[_Relay]) -> None:
    open_ones = {relay.process.stdout.fileno(): relay for relay in relays if relay.process.stdout}
    poller = select.poll()
    for descriptor in open_ones:
        poller.register(descriptor, select.POLLIN)
    while open_ones:
        for descriptor, _ in poller.poll():
            relay, data = open_ones[descriptor], os.read(descriptor, 1 << 16)
            relay.show(data or b"\n")
            if not data:
                poller.unregister(descriptor)
                del open_ones[descriptor]
                if relay.process.wait() == _NO_LOGS:
                    echo_err(f"{relay.host} has no log yet: the launch phase starts them")
