import shutil
import sys
from functools import partial
from pathlib import Path

import click

from e2cfl.api.watching import stop
from e2cfl.backends.hosts.summary import final_cost, title
from e2cfl.backends.recovery import recover_and_destroy
from e2cfl.cli import options
from e2cfl.cli.display import Display
from e2cfl.cli.failures import FAILED, describe, echo_err
from e2cfl.cli.live import open_logins, other_deployments, states_of
from e2cfl.cli.runs import described
from e2cfl.deployment.journal import Journal
from e2cfl.deployment.shaping import remove_rules
from e2cfl.deployment.teardown import destroy
from e2cfl.detached.record import RunRecord
from e2cfl.errors import E2cflError
from e2cfl.system import interrupts


@click.command("destroy")
@options.scenario_argument
@click.option("--local", is_flag=True, help="Free only the rehearsal.")
@click.option("--network", is_flag=True, help="Remove only the link rules, and keep the hosts.")
@click.option("--no-fetch", is_flag=True, help="Abandon the results that are left on a Slurm cluster.")
def command(scenario_dir: Path, local: bool, network: bool, no_fetch: bool) -> None:
    """Free all that the scenario's deployment and its rehearsal hold. Exits 0 only when nothing is left.

    Static hosts are kept, with all but their link rules, the monitor and what a `flower` entry started.
    """
    detached = [
        each
        for each in RunRecord.all()
        if scenario_dir in (each.hosts, each.folder)
        and (each.submitted or (each.is_detached and each.has_process))
    ]
    failed = False
    for record in [] if network or local else detached:
        try:
            echo_err(described(stop(record.folder, fetch=not no_fetch, progress=Display())))
        except E2cflError as error:
            echo_err(describe(error))
            failed = True
    states = states_of(scenario_dir, local)
    if not states and not detached:
        echo_err(f"Nothing is deployed from {scenario_dir}. {other_deployments()}".strip())
    display, act = Display(), _remove_link_rules if network else partial(_destroy, fetches=not no_fetch)
    for state in states:
        try:
            with state.locked():
                if journal := Journal.open(state):
                    open_logins(journal.record)
                    act(journal, display)
                elif not network:
                    # A command was killed before it had created anything.
                    shutil.rmtree(state.folder, ignore_errors=True)
        except E2cflError as error:
            echo_err(describe(error))
            failed = True
    if failed:
        sys.exit(FAILED)


def _remove_link_rules(journal: Journal, display: Display) -> None:
    with interrupts.deferred(), display.step(f"Removing the link rules of {title(journal.record).lower()}"):
        remove_rules(journal, display)
        with journal.editing() as record:
            record.shaping.lifted = True
    echo_err("No link is shaped now. The hosts are kept.")


def _destroy(journal: Journal, display: Display, fetches: bool) -> None:
    try:
        with display.step(f"Freeing {title(journal.record).lower()}"):
            (recover_and_destroy if fetches else destroy)(journal, display)
    except KeyboardInterrupt:
        echo_err("Some resources may be left, and billing: run `e2cfl destroy` again.")
        raise
    echo_err(final_cost(journal.record))
