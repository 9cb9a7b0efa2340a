"""Finding a scenario's deployment, and saying what it still holds."""

from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from e2cfl.backends.hosts.watchdog import is_watched, log_file
from e2cfl.cli.failures import echo_err
from e2cfl.cli.text import command_for, moment, money
from e2cfl.deployment.billing import bill_of
from e2cfl.deployment.deadline import finalize_time
from e2cfl.deployment.journal import Journal, Record, all_records
from e2cfl.deployment.state import State
from e2cfl.deployment.watchdog_failure import read_failure
from e2cfl.errors import E2cflError, counted, listing
from e2cfl.providers.shared_login import has_terminal, open_shared_login
from e2cfl.scenario.selectors import HostIndex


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


def title(record: Record) -> str:
    return f"{'Rehearsal' if record.rehearsal else 'Deployment'} {record.label.deployment}"


def final_cost(record: Record) -> str:
    bill = bill_of(record)
    cost = (
        f" The hosts cost {money(bill.cost_so_far)} (an estimate, before tax)."
        if bill.cost_so_far != 0
        else ""
    )
    return f"Nothing is left running.{cost}"


def billing_lines(record: Record) -> list[str]:
    """Say what is billing, until when, and how to free it."""
    lines = []
    bill = bill_of(record)
    if bill.billing:
        kinds = Counter(resource.kind for resource in bill.billing)
        counts = ", ".join(counted(count, kind) for kind, count in kinds.items())
        lines.append(f"Still billing {money(bill.price_per_hour)} an hour: {counts}")
    if bill.cost_so_far != 0:
        lines.append(f"Cost so far: {money(bill.cost_so_far)} (an estimate, before tax)")
    if any(held.powered_off for held in record.providers.values()):
        log = log_file(record.label.deployment)
        lines.append(f"The servers were powered off at the deadline, with their disks kept: see {log}")
    if line := deadline_line(record):
        lines.append(line)
    elif bill.billing:
        lines.append("There is no deadline: it bills until it is destroyed")
    return [*lines, f"To free the hosts: {command_for('destroy', record.scenario_dir, record.rehearsal)}"]


def deadline_line(record: Record) -> str | None:
    start = finalize_time(record)
    if not (record.deadline and start):
        return None
    if failure := _watchdog_failure(record):
        watchdog = failure
    elif is_watched(State(record.scenario_dir, record.rehearsal)):
        watchdog = f"the watchdog finalizes at {start.astimezone():%H:%M}, then destroys"
    else:
        watchdog = (
            f"NO WATCHDOG is running; `{command_for('extend', record.scenario_dir)} --by 0:01` starts one"
        )
    return f"Deadline: {moment(record.deadline)}; {watchdog}"


def warn_of_missed_deadlines(except_for: Path | None = None) -> None:
    """Name the deployments, of any scenario, that the watchdog should have ended and has not."""
    for record in all_records():
        if record.scenario_dir == except_for or not record.deadline:
            continue
        bill, problem = bill_of(record), _watchdog_failure(record)
        is_overdue = bill.billing and record.deadline < datetime.now(UTC)
        if not problem and is_overdue and not is_watched(State(record.scenario_dir, record.rehearsal)):
            problem = "NO WATCHDOG is running"
        if problem:
            cost = f", and still bills {money(bill.price_per_hour)} an hour" if bill.billing else ""
            echo_err(
                f"warning: {title(record).lower()} was to end {moment(record.deadline)}{cost}; {problem}\n"
                f"  To free it: {command_for('destroy', record.scenario_dir)}"
            )


def _watchdog_failure(record: Record) -> str | None:
    state = State(record.scenario_dir, record.rehearsal)
    if not (failure := read_failure(state)):
        return None
    standing = "IS FAILING, and tries again each minute" if is_watched(state) else "FAILED, and has stopped"
    return (
        f"THE WATCHDOG {standing} ({counted(failure.tries, 'failure')} since "
        f"{failure.since.astimezone():%H:%M}; see {log_file(record.label.deployment)})\n  {failure.cause}"
    )
