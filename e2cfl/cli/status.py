from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from e2cfl.api.watching import all_statuses, is_results, status
from e2cfl.backends.hosts.summary import billing_lines, title
from e2cfl.backends.hosts.watchdog import is_watched
from e2cfl.cli import options
from e2cfl.cli.display import Display
from e2cfl.cli.failures import print_json
from e2cfl.cli.live import open_logins, other_deployments, states_of, warn_of_missed_deadlines
from e2cfl.cli.runs import described, listed
from e2cfl.deployment.billing import bill_of, note_stopped
from e2cfl.deployment.deadline import finalize_time, refresh_deadlines
from e2cfl.deployment.early_end import ask_endings
from e2cfl.deployment.journal import Journal
from e2cfl.deployment.ssh import Ssh
from e2cfl.deployment.watchdog_failure import read_failure
from e2cfl.errors import E2cflError
from e2cfl.progress import Progress
from e2cfl.results.folder import host_entries
from e2cfl.scenario.load import is_scenario
from e2cfl.scenario.problems import short_path
from e2cfl.system.parallel import in_parallel
from e2cfl.text import moment, table

_RESOURCE_KEYS = ("kind", "name", "location", "id", "price_per_hour")


@click.command("status")
@options.scenario_argument
@click.option("--local", is_flag=True, help="Show only the rehearsal.")
@options.json_option
def command(scenario_dir: Path, local: bool, json: bool) -> None:
    """Show the scenario's hosts, whether they answer, their deadline, and what is billing.

    Given a results folder or a sweep's folder, show how that is doing. Outside a scenario, list your runs.
    """
    journals = list(filter(None, map(Journal.open, states_of(scenario_dir, local))))
    warn_of_missed_deadlines(except_for=None if local else scenario_dir)
    if not journals and is_results(scenario_dir):
        found = status(scenario_dir, progress=Display())
        print_json(asdict(found)) if json else click.echo(described(found))
        return
    is_named = (
        click.get_current_context().get_parameter_source("scenario_dir")
        == click.core.ParameterSource.COMMANDLINE
    )
    runs = all_statuses(Display(), scenario_dir if is_named else None)
    if json:
        deployments = [_facts(journal) for journal in journals]
        print_json({"scenario_dir": scenario_dir, "deployments": deployments, "runs": [*map(asdict, runs)]})
        return
    parts = [_text(journal) for journal in journals]
    if not journals and (not runs or is_scenario(scenario_dir) or other_deployments()):
        parts.append(f"Nothing is deployed from {scenario_dir}. {other_deployments()}".strip())
    click.echo("\n\n".join([*parts, *([listed(runs)] if runs else [])]))


def _facts(journal: Journal) -> dict[str, Any]:
    record, holder = journal.record, journal.state.holder()
    open_logins(record)
    check, failure = refresh_deadlines(journal), read_failure(journal.state)
    # Another command may own the journal's file.
    unsaved = Journal(journal.state, record, is_read_only=True)
    for name in {*record.paid_providers} - {*check.unanswered}:
        with suppress(E2cflError):
            note_stopped(unsaved, name, journal.provider(name, Progress()))
    bill, answers = bill_of(record), in_parallel(Ssh(journal).answers, record.hosts)
    endings = {name: held.ended for name, held in record.providers.items() if held.ended}
    if not all(answers):
        # One that cannot be asked is named for its deadline.
        with suppress(E2cflError):
            endings |= ask_endings(journal, Display())
    ready = record.providers and all(held.ready and not held.stopped for held in record.providers.values())
    powered_off = any(held.powered_off or held.has_all_stopped for held in record.providers.values())
    unready = "provisioning" if holder else "incomplete"
    state = "ended" if endings else "powered-off" if powered_off else "ready" if ready else unready
    return {
        "id": record.label.deployment,
        "rehearsal": record.rehearsal,
        "state": state,
        "running_command": holder.command if holder else None,
        "created": record.created,
        "deadline": record.deadline,
        "finalize_at": finalize_time(record),
        "deadline_not_confirmed": check.unanswered,
        "ended": check.ended,
        "ended_because": endings,
        "watchdog": is_watched(journal.state),
        "watchdog_failure": failure.model_dump(exclude={"format"}) if failure else None,
        "price_per_hour": bill.price_per_hour,
        "cost_so_far": bill.cost_so_far,
        "results_dir": record.run.results_dir if record.run else None,
        "ssh_config": Ssh(journal).config,
        "hosts": [
            host.model_dump() | {"reachable": answer}
            for host, answer in zip(host_entries(record), answers, strict=True)
        ],
        "resources": [
            {"provider": name} | {key: getattr(each, key) for key in _RESOURCE_KEYS}
            for name, held in record.providers.items()
            for each in held.resources
        ],
    }


def _text(journal: Journal) -> str:
    facts = _facts(journal)
    rows = [
        [
            host["name"],
            host["provider"],
            host["ipv4"],
            host["ipv6"],
            "up" if host["reachable"] else "unreachable",
        ]
        for host in facts["hosts"]
    ]
    lines = [
        f"{title(journal.record)}: {facts['state']}, begun {moment(facts['created'])}",
        table(["HOST", "PROVIDER", "IPV4", "IPV6", "SSH"], rows),
        facts["running_command"] and f"Running: {facts['running_command']}",
        facts["results_dir"] and f"Results: {short_path(facts['results_dir'])}",
        *(
            f"The machines of {name} reached their end {moment(end)}"
            for name, end in facts["ended"].items()
            if name not in facts["ended_because"]
        ),
        *facts["ended_because"].values(),
        *(
            f"{name} did not confirm the deadline, so this is the last one known: {cause}"
            for name, cause in facts["deadline_not_confirmed"].items()
        ),
        *billing_lines(journal.record),
    ]
    return "\n".join(filter(None, lines))
