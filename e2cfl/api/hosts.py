"""What the functions that use hosts share: checking a scenario, and ending a run on it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from e2cfl.api.calls import Call
from e2cfl.api.report_files import add_report
from e2cfl.backends.hosts.run import WorkflowRun
from e2cfl.backends.hosts.summary import billing_lines, fetching_line, final_cost
from e2cfl.backends.remote.backend import RemoteBackend
from e2cfl.backends.remote.pool import plan_of_hosts
from e2cfl.backends.rental import Ledger, Rental
from e2cfl.checks.old_gpus import check_gpu_age
from e2cfl.checks.preflight import preflight
from e2cfl.deployment.journal import Journal
from e2cfl.deployment.plan import Plan, draft_plan, provider_context
from e2cfl.errors import cause_of, listing
from e2cfl.flower.entry import hides_gpus, resolver_of
from e2cfl.flower.from_scenario import flower_entries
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
    installed = [
        each
        for each in flower_entries(scenario)
        if each.section.flower and not (each.section.flower.python or hides_gpus(each))
    ]
    check_gpu_age(plan, (resolver_of(each, request.folder, progress) for each in installed))
    return plan


def hosts_to_simulate_on(request: Request, call: Call) -> Plan:
    options = request.options
    call.read_env_file(folder := Path(str(options.run_on)))
    plan = plan_of_hosts(folder, request.progress)
    for warning in plan.problems:
        request.progress.note(str(warning))
    check_gpu_age(plan, [] if options.python or options.gpus == ("none",) else [request.resolver])
    return plan


def remote_backend(
    request: Request, call: Call, yes: bool, ledger: Ledger | None = None, budget: float | None = None
) -> RemoteBackend:
    plan = hosts_to_simulate_on(request, call)
    return RemoteBackend(
        request, Rental(plan=plan, progress=request.progress, yes=yes, ledger=ledger, sweep_budget=budget)
    )


def conclude(run: WorkflowRun, report: bool, earlier_repeats: Sequence[Path] = ()) -> None:
    """Write the report, and say how the run ended and what is still billing. Then raise its `fault`."""
    page = None
    with run.surviving():
        add_kwollect(run)
        if report and not run.fault:
            page = add_report(read_runs([*earlier_repeats, run.results.folder]), run.warn)
    with run.surviving():
        _tell_how_it_ended(run, page)
    if run.fault:
        run.fault.add_note(what_is_left(run))
        raise run.fault


def _tell_how_it_ended(run: WorkflowRun, page: Path | None) -> None:
    note, folder = run.progress.note, run.results.folder
    # Hosts that failed alike are told of once.
    alike: dict[Failure, list[str]] = {}
    for failure in (failure for phase in run.phases for failure in phase.errors):
        alike.setdefault(replace(failure, host=None), []).append(failure.host or "")
    for failure, hosts in alike.items():
        note(f"\n{replace(failure, host=listing(hosts))}")
    status = "failed" if run.fault else run.results.manifest.status
    ending: str = "was interrupted" if status == "interrupted" else status
    if run.succeeded and status != "succeeded":
        ending += " before this command, which succeeded"
    elif run.results.keeps_status and not run.succeeded:
        ending += " before this command, which did not"
    note(f"\nThe run {ending}. Results and logs: {short_path(folder)}")
    if page:
        note(f"Report: {short_path(page)}")
    note(what_is_left(run))
    run.progress.result(folder)


def what_is_left(run: WorkflowRun) -> str:
    if not run.journal.record.providers:
        return final_cost(run.journal.record)
    # The file has what other processes have changed, unless this one could not write it.
    journal = run.journal if run.has_own_failure else Journal.open(run.journal.state) or run.journal
    lines = billing_lines(journal.record)
    if run.is_unsaved and run.has_own_failure:
        lines.insert(0, fetching_line(journal.record))
    elif run.is_detached and not run.early_end:
        lines.insert(0, "Training goes on without this connection. The same command attaches to it again.")
    return "\n".join(lines)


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
