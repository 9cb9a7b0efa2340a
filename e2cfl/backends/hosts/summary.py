"""What a deployment still holds, and what that costs, in words."""

from collections import Counter

from e2cfl.backends.hosts.watchdog import is_watched, log_file
from e2cfl.deployment.billing import bill_of
from e2cfl.deployment.deadline import finalize_time
from e2cfl.deployment.journal import Record
from e2cfl.deployment.state import State
from e2cfl.deployment.watchdog_failure import read_failure
from e2cfl.errors import counted, listing
from e2cfl.text import command_for, moment, money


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
        lines.append(
            "The servers are powered off, with their disks kept" + (f": see {log}" if log.exists() else "")
        )
    elif stopped := [each for held in record.providers.values() for each in held.stopped]:
        lines.append(f"Off or gone, and no longer billing: {listing(map(str, stopped), 3)}")
    if line := deadline_line(record):
        lines.append(line)
    elif bill.billing and record.paid_providers:
        lines.append("There is no deadline: it bills until it is destroyed")
    return [*lines, f"To free the hosts: {command_for('destroy', record.scenario_dir, record.rehearsal)}"]


def fetching_line(record: Record) -> str:
    """Say how to get the results that are still on the hosts."""
    finalize = f"{command_for('finalize', record.scenario_dir, record.rehearsal)} --destroy"
    line = (
        f"The results could not be fetched, and are still on the hosts. Mend the cause, and run `{finalize}`"
    )
    if any(held.powered_off for held in record.providers.values()):
        start = command_for("layers-services", record.scenario_dir)
        return f"{line}, once `{start}` has started the servers again"
    return line


def deadline_line(record: Record) -> str | None:
    start = finalize_time(record)
    if not (record.deadline and start):
        return None
    if failure := watchdog_trouble(record):
        watchdog = failure
    elif is_watched(State(record.scenario_dir, record.rehearsal)):
        watchdog = f"the watchdog finalizes at {start.astimezone():%H:%M}, then destroys"
    else:
        watchdog = (
            f"NO WATCHDOG is running; `{command_for('extend', record.scenario_dir)} --by 0:01` starts one"
        )
    return f"Deadline: {moment(record.deadline)}; {watchdog}"


def watchdog_trouble(record: Record) -> str | None:
    state = State(record.scenario_dir, record.rehearsal)
    if not (failure := read_failure(state)):
        return None
    standing = "IS FAILING, and tries again each minute" if is_watched(state) else "FAILED, and has stopped"
    return (
        f"THE WATCHDOG {standing} ({counted(failure.tries, 'failure')} since "
        f"{failure.since.astimezone():%H:%M}; see {log_file(record.label.deployment)})\n  {failure.cause}"
    )
