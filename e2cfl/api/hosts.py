"""What the functions that use hosts share: checking a scenario, and ending a run on it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from e2cfl.api.calls import Call
from e2cfl.api.reports import add_report
from e2cfl.backends.hosts.run import WorkflowRun
from e2cfl.backends.hosts.summary import billing_lines, final_cost
from e2cfl.backends.remote.backend import RemoteBackend
from e2cfl.backends.remote.pool import plan_of_hosts
from e2cfl.backends.rental import Ledger, Rental
from e2cfl.checks.preflight import preflight
from e2cfl.deployment.journal import Journal
from e2cfl.deployment.plan import Plan, draft_plan, provider_context
from e2cfl.errors import cause_of, listing
from e2cfl.results.manifest import Failure
from e2cfl.results.run import read_runs
from e2cfl.runs.resolve import Request
from e2cfl.scenario.machines import opted_in
from e2cfl.scenario.problems import short_path
from e2cfl.system import interrupts, timeouts


def checked_plan(
    request: Request,
    app_confs: Sequence[str] | None,
    local_settings: Mapping[str, Any],
    checks_reach: bool = True,
) -> Plan:
    timeouts.check()
    scenario, progress = request.scenario_with(request.overrides), request.progress
    assert scenario
    draft = draft_plan(
        scenario,
        lambda name: provider_context(name, scenario.folder, progress),
        request.place == "local",
        local_settings,
    )
    plan = preflight(draft, request.folder, app_confs, checks_reach)
    for warning in plan.problems:
        progress.note(str(warning))
    return plan


def remote_backend(
    request: Request, call: Call, yes: bool, ledger: Ledger | None = None, budget: float | None = None
) -> RemoteBackend:
    call.read_env_file(folder := Path(str(request.options.run_on)))
    plan = plan_of_hosts(folder, request.progress)
    for warning in plan.problems:
        request.progress.note(str(warning))
    return RemoteBackend(
        request, Rental(plan=plan, progress=request.progress, yes=yes, ledger=ledger, sweep_budget=budget)
    )


def conclude(run: WorkflowRun, report: bool, earlier_repeats: Sequence[Path] = ()) -> None:
    """Write the report, and say how the run ended and what is still billing."""
    note, folder = run.progress.note, run.results.folder
    add_kwollect(run)
    page = add_report(read_runs([*earlier_repeats, folder]), run.warn) if report else None
    # Hosts that failed alike are told of once.
    alike: dict[Failure, list[str]] = {}
    for failure in (failure for phase in run.phases for failure in phase.errors):
        alike.setdefault(replace(failure, host=None), []).append(failure.host or "")
    for failure, hosts in alike.items():
        note(f"\n{replace(failure, host=listing(hosts))}")
    status = run.results.manifest.status
    ending: str = "was interrupted" if status == "interrupted" else status
    if run.succeeded and status != "succeeded":
        ending += " before this command, which succeeded"
    elif run.results.keeps_status and not run.succeeded:
        ending += " before this command, which did not"
    note(f"\nThe run {ending}. Results and logs: {short_path(folder)}")
    if page:
        note(f"Report: {short_path(page)}")
    tell_what_is_left(run, note)
    run.progress.result(folder)


def tell_what_is_left(run: WorkflowRun, note: Callable[[str], None]) -> None:
    if not (journal := Journal.open(run.journal.state)):
        note(final_cost(run.journal.record))
        return
    if run.is_detached:
        note("Training goes on without this connection. The same command attaches to it again.")
    note("\n".join(billing_lines(journal.record)))


def add_kwollect(run: WorkflowRun) -> None:
    settings, manifest = run.scenario.layers.kwollect, run.results.manifest
    names = {machine.name for machine in opted_in(run.scenario.machines, "k_monitor")}
    hosts = [host for host in manifest.hosts if host.name in names and host.provider == "g5k"]
    if not (settings and hosts):
        return
    from e2cfl.monitoring.kwollect import fetch_readings

    try:
        with run.progress.step("Fetching Kwollect's data"), interrupts.allowed():
            fetch_readings(settings, hosts, manifest.phases, run.results.folder)
    except (Exception, KeyboardInterrupt) as error:
        run.warn(f"Kwollect's data is incomplete: {cause_of(error)}")
