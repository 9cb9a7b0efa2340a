"""Finding what a scenario has deployed, for the commands that act on live hosts."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from e2cfl.backends.hosts.summary import title, watchdog_trouble
from e2cfl.backends.hosts.watchdog import is_watched
from e2cfl.cli.failures import echo_err
from e2cfl.deployment.billing import bill_of
from e2cfl.deployment.journal import Journal, Record, all_records
from e2cfl.deployment.state import State
from e2cfl.errors import E2cflError, listing
from e2cfl.providers.shared_login import has_terminal, open_shared_login
from e2cfl.scenario.load import Scenario, load_scenario
from e2cfl.scenario.selectors import HostIndex
from e2cfl.text import command_for, moment, money


def states_of(scenario_dir: Path, only_rehearsal: bool) -> list[State]:
    """List the scenario's states that exist, the real one first."""
    states = [State(scenario_dir, rehearsal) for rehearsal in ([True] if only_rehearsal else [False, True])]
    return [state for state in states if state.folder.exists()]


def live_journal(scenario_dir: Path, only_rehearsal: bool) -> Journal:
    """Open the real deployment's journal if there is one, or else the rehearsal's."""
    for state in states_of(scenario_dir, only_rehearsal):
        if journal := Journal.open(state):
            open_logins(journal.record)
            return journal
    raise E2cflError(
        f"nothing is deployed from {scenario_dir}",
        other_deployments() or "`e2cfl deploy` starts the hosts",
    )


def open_logins(record: Record) -> None:
    """Let a user at a terminal give a second factor now, which no later connection could ask for."""
    for ssh in {host.login.shared_login for host in record.hosts} - {()} if has_terminal() else ():
        # If it fails, so does the command, with its own message.
        open_shared_login(ssh)


def select_hosts(record: Record, selector: str) -> list[str]:
    """Select hosts, also by the names that user-defined services gave."""
    machine_of = {each.name: each.name for each in record.hosts}
    for registration in record.run.registered if record.run else ():
        machine_of[registration.name] = registration.host
    index = HostIndex({name: record.roles[machine] for name, machine in machine_of.items()})
    return list(dict.fromkeys(machine_of[name] for name in index.select(selector)))


def other_deployments() -> str:
    """Name what else is live, lest a wrong or moved folder look as if nothing were running."""
    commands = [command_for("status", record.scenario_dir, record.rehearsal) for record in all_records()]
    return (
        f"Other deployments are live: {listing(f'`{command}`' for command in commands)}" if commands else ""
    )


def warn_of_missed_deadlines(except_for: Path | None = None) -> None:
    """Name the deployments, of any scenario, that the watchdog should have ended and has not."""
    for record in all_records():
        if record.scenario_dir == except_for or not record.deadline:
            continue
        bill, problem = bill_of(record), watchdog_trouble(record)
        is_overdue = bill.billing and record.deadline < datetime.now(UTC)
        if not problem and is_overdue and not is_watched(State(record.scenario_dir, record.rehearsal)):
            problem = "NO WATCHDOG is running"
            if all(record.providers[name].enforces_deadline for name in record.paid_providers):
                name, destroy = title(record).lower(), command_for("destroy", record.scenario_dir)
                stop = f"the servers of {name} were set to stop {moment(record.deadline)}"
                echo_err(f"warning: {stop}. Their disks bill until `{destroy}`")
                continue
        if problem:
            cost = f", and still bills {money(bill.price_per_hour)} an hour" if bill.billing else ""
            echo_err(
                f"warning: {title(record).lower()} was to end {moment(record.deadline)}{cost}; {problem}\n"
                f"  To free it: {command_for('destroy', record.scenario_dir)}"
            )


def load_deployed_scenario(folder: Path, only_rehearsal: bool) -> Scenario:
    """Read its files as they are now. Variables such as E2C_NODE_QUANTITY hold as they were at the start."""
    journal = next(filter(None, map(Journal.open, states_of(folder, only_rehearsal))), None)
    run = journal.record.run if journal else None
    return replace(load_scenario(folder, run.variables if run else {}), env=run.env if run else {})
