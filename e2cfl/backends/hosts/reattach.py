"""Single phases, on the hosts that an earlier command started."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from e2cfl.backends.base import Attempt, record_spec
from e2cfl.backends.hosts.links import ensure_links, shape_links
from e2cfl.backends.hosts.run import WorkflowRun
from e2cfl.deployment.journal import Journal
from e2cfl.deployment.state import State
from e2cfl.errors import E2cflError, listing
from e2cfl.flower.secrets import remember_secrets, remember_sent_secrets
from e2cfl.flower.withheld import withheld_in
from e2cfl.progress import Progress
from e2cfl.results.folder import Results
from e2cfl.results.names import new_results_folder
from e2cfl.runs.libraries import kept_libraries
from e2cfl.runs.snapshot import Snapshot
from e2cfl.runs.spec import RunSpec
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.workflow import Phase
from e2cfl.system import interrupts
from e2cfl.system.files import digest
from e2cfl.workflow.ansible_server import AnsibleOptions

SinglePhase = Phase | Literal["network"]


def run_phases(
    scenario: Scenario,
    state: State,
    phases: Sequence[SinglePhase],
    app_confs: Sequence[str] | None,
    progress: Progress,
    destroy: bool = False,
) -> WorkflowRun:
    """Go on with the latest run, or begin another if that one is finished.

    None for `app_confs` stands for the one that ran last.
    """
    with state.locked(), interrupts.deferred():
        journal = Journal.open(state)
        hint = "`e2cfl layers-services` or `e2cfl deploy` makes them"
        if journal is None or (latest := journal.record.run) is None:
            raise E2cflError("this scenario has no hosts", hint)
        live = {host.name for host in journal.record.hosts}
        if missing := [machine.name for machine in scenario.machines if machine.name not in live]:
            raise E2cflError(f"these hosts are not deployed: {listing(missing)}", hint)
        if app_confs is None:
            app_confs = [latest.app_conf] if latest.app_conf else []

        remember_secrets(scenario, latest.artifacts_dir)
        remember_sent_secrets(state)
        results = Results.reopen(latest.results_dir)
        attempt, ansible = (
            Attempt(folder=latest.results_dir, repeat=latest.repeat),
            AnsibleOptions.from_environment(),
        )
        spec = RunSpec(
            place="local" if state.rehearsal else "deploy",
            files=Snapshot(scenario, latest.artifacts_dir, withheld_in(scenario, latest.artifacts_dir)),
            libraries=digest(kept_libraries(latest.results_dir)),
            scenario=scenario,
            overrides={},
            seed=None,
            run_config={},
        )
        run = WorkflowRun(scenario, journal, results, progress, ansible)
        names: Sequence[str | None] = app_confs or (None,)
        done = {(phase.name, phase.app_conf) for phase in results.manifest.phases}
        repeated = [bool({(phases[0], name), ("finalize", name)} & done) for name in names]
        if results.manifest.is_finished and phases[0] == "finalize":
            results.keeps_status = all(repeated) and results.manifest.status == "succeeded"
        elif results.manifest.is_finished and (any(repeated) or not latest.is_stepwise):
            attempt = replace(attempt, folder=new_results_folder(scenario.folder))
            progress.note(
                f"The run in {results.folder.name} is finished, so this starts {attempt.folder.name}"
            )
            run = WorkflowRun.begin(spec, attempt, journal, progress, ansible)
            run.results.manifest.continues = results.folder.name
            run.make_current(spec, is_stepwise=True, registered=latest.registered)
            run.results.note_hosts(journal.record, scenario.machines)
        with run.surviving():
            for name in names:
                if not _run_each(
                    run, phases, replace(spec, overrides={"app_conf": name} if name else {}), attempt
                ):
                    break
        if destroy:
            run.destroy()
        with run.surviving():
            run.finish()
    return run


def _run_each(run: WorkflowRun, phases: Sequence[SinglePhase], spec: RunSpec, attempt: Attempt) -> bool:
    for phase in phases:
        if phase == "launch":
            record_spec(run.results, spec, attempt, "hosts")
        if phase == "network":
            shape_links(run, spec.app_conf)
        elif run.is_detached or (phase == "launch" and not ensure_links(run, spec.app_conf)):
            break
        else:
            run.phase(phase, spec, attempt)
    return run.succeeded
