"""One run of a workflow on a deployment, with one results folder."""

import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from e2cfl.backends.base import Attempt, record_inputs
from e2cfl.backends.hosts.early_end import explain
from e2cfl.backends.hosts.user_services import deploy_services, members_with
from e2cfl.backends.hosts.watchdog import needs_watchdog, start_watchdog
from e2cfl.backends.recovery import recover_and_destroy, recover_results
from e2cfl.deployment.billing import bill_of
from e2cfl.deployment.journal import CurrentRun, Journal, Registration
from e2cfl.deployment.plan import Plan, ProviderPlan
from e2cfl.deployment.provision import provision
from e2cfl.deployment.ssh import Ssh
from e2cfl.deployment.teardown import stop_billing
from e2cfl.errors import DISK_FULL, E2cflError
from e2cfl.flower.checkpoints import checkpoint_in, fetching_checkpoints
from e2cfl.flower.client_data import with_clients_served
from e2cfl.flower.deployed import federations_on, note_in_manifest
from e2cfl.flower.devices import with_devices
from e2cfl.flower.environment.kept import copy_locks
from e2cfl.flower.federation import Federation
from e2cfl.flower.measured_times import write_client_table
from e2cfl.flower.plays import expansion_of
from e2cfl.flower.staging import stage
from e2cfl.monitoring.monitor import Monitor
from e2cfl.progress import Progress
from e2cfl.results.folder import Results
from e2cfl.results.manifest import Cost, PhaseEntry, worst_status
from e2cfl.runs.spec import RunSpec
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.machines import opted_in
from e2cfl.scenario.workflow import Phase
from e2cfl.system import interrupts
from e2cfl.workflow.ansible_server import AnsibleOptions, stop_ansible
from e2cfl.workflow.groupings import resolve_entries
from e2cfl.workflow.members import Member
from e2cfl.workflow.reach import check_reach
from e2cfl.workflow.render import Renderer, RunVariables
from e2cfl.workflow.runner import Runner


@dataclass
class WorkflowRun:
    """The phases that one command runs into one results folder. Each returns whether it succeeded."""

    scenario: Scenario
    journal: Journal
    results: Results
    progress: Progress
    ansible: AnsibleOptions
    phases: list[PhaseEntry] = field(default_factory=list)
    """The phases that this command ran, with their errors."""
    locked_by: Path | None = None
    is_detached: bool = False
    """The connection to a federation's server dropped, and its training goes on."""
    early_end: str | None = None
    """Why a scheduler, or its time limit, cut the run short."""
    fault: Exception | None = None
    """The controller's first failure that no phase has told, to be raised once the hosts are seen to."""
    keeps_hosts: bool = False
    """They were to be freed, and are kept for the results that they still hold."""
    _monitor: Monitor | None = None

    @classmethod
    def begin(
        cls, spec: RunSpec, attempt: Attempt, journal: Journal, progress: Progress, ansible: AnsibleOptions
    ) -> Self:
        assert spec.scenario
        results = Results.begin(
            attempt.folder, spec.files.folder, spec.scenario, attempt.repeat, journal.record
        )
        return cls(spec.scenario, journal, results, progress, ansible)

    @property
    def succeeded(self) -> bool:
        return worst_status(self.phases) == "succeeded" and not self.fault

    @property
    def has_own_failure(self) -> bool:
        """Tell whether this machine or e2cfl has failed, so that another finalize might yet succeed."""
        # Ansible passes on only the system's words for an error.
        told = [error.message + error.output for phase in self.phases for error in phase.errors]
        is_disk_full = any(os.strerror(number) in text for number in DISK_FULL for text in told)
        return bool(self.fault) or self.results.has_own_failure or is_disk_full

    @property
    def is_unsaved(self) -> bool:
        return bool(self.journal.record.run and self.journal.record.run.unsaved)

    @property
    def interrupted(self) -> bool:
        return worst_status(self.phases) == "interrupted"

    @property
    def leaves_hosts_prepared(self) -> bool:
        has_lost_a_host = any(
            error.status == "unreachable" for phase in self.phases for error in phase.errors
        )
        is_prepared = any(
            each.name in ("prepare", "reuse") and each.status == "succeeded" for each in self.phases
        )
        return is_prepared and not has_lost_a_host

    def go_on_from(self, earlier: "WorkflowRun", spec: RunSpec) -> None:
        """Take over the hosts that it prepared, and its record of what they installed."""
        with self.step("reuse"):
            self.results.manifest.continues = os.path.relpath(
                earlier.results.folder, self.results.folder.parent
            )
            self.make_current(spec, is_stepwise=False, registered=self._current.registered)
            self.results.note_hosts(self.journal.record, self.scenario.machines)
            copy_locks(earlier.results.folder, self.results.folder)

    def make_current(self, spec: RunSpec, is_stepwise: bool, registered: Sequence[Registration] = ()) -> None:
        """Record the inputs, and make this the run that later commands go on with."""
        record_inputs(self.results, spec)
        with self.journal.editing() as record:
            record.run = CurrentRun(
                results_dir=self.results.folder,
                artifacts_dir=Path(self.results.manifest.artifacts_dir),
                repeat=self.results.manifest.repeat,
                registered=list(registered),
                variables=dict(self.scenario.variables),
                env=dict(self.scenario.env),
                unsaved=bool(record.run and record.run.unsaved),
                is_stepwise=is_stepwise,
            )

    def provision(
        self, spec: RunSpec, plan: Plan, parts: Sequence[ProviderPlan], checks_reach: bool, is_stepwise: bool
    ) -> bool:
        def verify() -> None:
            self.results.note_hosts(self.journal.record, self.scenario.machines)
            log = self.results.logs / "services.log"
            if registered := deploy_services(self.scenario, self.journal, log, self.progress):
                with self.journal.editing():
                    self._current.registered = registered
            entries = resolve_entries(self.scenario.entries, self.members())
            if checks_reach:
                expansions = [expansion_of(each) for each in federations_on(entries, self.journal)]
                check_reach(entries, expansions, self.journal, self.progress)

        self.results.manifest.warnings += map(str, plan.problems)
        with self.step("provision") as entry:
            self.make_current(spec, is_stepwise)
            if needs_watchdog(plan):
                start_watchdog(self.journal)
            provision(plan, parts, self.journal, self.progress, verify)
        return entry.status == "succeeded"

    def phase(self, phase: Phase, spec: RunSpec, attempt: Attempt) -> bool:
        # One prepare serves all the trials of a results folder.
        app_conf = None if phase == "prepare" else spec.app_conf
        with self.step(phase, app_conf) as entry:
            current = self._current
            with self.journal.editing():
                current.app_conf, current.unsaved, current.is_recovered = app_conf, True, False
            # After a lone deployment the user may run its playbooks by hand, when the snapshot is gone.
            artifacts = spec.files.place_of(spec.files.folder) if attempt.is_trial else spec.files.folder
            variables = RunVariables(artifacts, attempt.folder, attempt.repeat, app_conf)
            variables.output_dir.mkdir(exist_ok=True)
            self._start_monitoring(is_required=phase != "finalize")
            members = self.members()
            federations = federations_on(resolve_entries(self.scenario.entries, members), self.journal)
            federations = [_for_run(each, spec, attempt) for each in federations]
            if phase == "launch":
                federations = [with_devices(each, self.scenario, app_conf) for each in federations]
                with interrupts.allowed():
                    ssh, folder = Ssh(self.journal), spec.files.folder
                    federations = [
                        with_clients_served(each, self.scenario, app_conf, folder, ssh, self.progress)
                        for each in federations
                    ]
            expansions = [expansion_of(each) for each in federations]
            renderer = Renderer(self.scenario, members, self.results.folder / "ansible", expansions)
            if phase == "prepare" and federations:
                with interrupts.allowed():
                    stage(
                        federations,
                        self.journal,
                        spec.files.folder,
                        spec.files.place_of,
                        spec.files.withheld,
                        attempt.folder,
                        self.progress,
                        self.locked_by,
                    )
            renderer.inventory(Ssh(self.journal).ansible_arguments)
            playbook = renderer.playbook(phase, variables)
            runner = Runner(self.journal, members, self.results.logs, self.progress, self.ansible)
            title = phase.capitalize() + (f" ({app_conf})" if app_conf else "")
            training = federations if phase == "launch" else []
            with (
                self.progress.step(title) if playbook.entries else nullcontext(),
                fetching_checkpoints(training, Ssh(self.journal), variables.output_dir),
            ):
                outcome = runner.run(playbook, already_interrupted=self.interrupted)
            entry.tasks, entry.errors = outcome.tasks, outcome.failures
            self.is_detached |= outcome.leaves_work_running
            if phase == "finalize":
                note_in_manifest(federations, variables, self.results.manifest)
                for each in federations:
                    self._join_times(each, variables.output_dir / each.subfolder / "flower")
            if outcome.interrupted:
                entry.status = "interrupted"
            elif phase == "finalize" and not outcome.failures:
                with self.journal.editing():
                    current.unsaved = False
        return entry.status == "succeeded"

    def wait(self, title: str, app_conf: str | None, waiting: Callable[[], object]) -> bool:
        with self.step(title, app_conf) as entry, interrupts.allowed():
            waiting()
        return entry.status == "succeeded"

    def destroy(self) -> None:
        """Free the hosts, whatever has failed. If they hold the only results, just stop what they cost."""
        with self.surviving():
            self._record_monitoring_and_cost()
            stop_ansible()
        run = self.journal.record.run
        self.keeps_hosts = bool(run and run.unsaved)
        with self.surviving():
            self.keeps_hosts &= self.has_own_failure
        with self.step("destroy"), ExitStack() as display:
            with self.surviving():
                title = "Stopping what bills" if self.keeps_hosts else "Freeing the hosts"
                display.enter_context(self.progress.step(title))
            (stop_billing if self.keeps_hosts else recover_and_destroy)(self.journal, self.progress)

    @contextmanager
    def surviving(self) -> Iterator[None]:
        """Keep an exception of the block as the `fault`, and go on."""
        try:
            yield
        except Exception as error:
            self.fault = self.fault or error

    def finish(self, keeps_connections: bool = False) -> None:
        self._record_monitoring_and_cost()
        for warning in self.results.mask_secrets():
            self.progress.warn(warning)
        self.results.finish()
        if not keeps_connections:
            stop_ansible()
            Ssh(self.journal).close()

    def warn(self, text: str) -> None:
        """Show a warning, and keep it in the manifest."""
        self.progress.warn(text)
        self.results.manifest.warnings.append(text)
        with suppress(OSError):
            self.results.save()

    def _join_times(self, federation: Federation, folder: Path) -> None:
        is_rehearsal = all(each.host.name in federation.site.local_hosts for each in federation.members)
        measured = write_client_table(folder, is_rehearsal)
        if measured and measured.is_short_of_cpu:
            self.warn(
                f"all cores were busy for {measured.share_short_of_cpu:.0%} of the "
                "rounds, so this rehearsal's times measure this machine, and not its links and devices"
            )

    def _start_monitoring(self, is_required: bool) -> None:
        if self._monitor or not self.scenario.layers.monitoring:
            return
        names = [machine.name for machine in opted_in(self.scenario.machines, "monitoring")]
        self._monitor = Monitor(self.journal, names, self.results.folder)
        failures = self._monitor.start()
        if failures and is_required:
            raise E2cflError("\n".join(failures))
        for failure in failures:
            self.warn(failure)

    def _record_monitoring_and_cost(self) -> None:
        monitor, self._monitor = self._monitor, None
        # Until a finalize has succeeded, the experiment may be going on without this command.
        for failure in monitor.close(stops_sampling=not self.is_unsaved) if monitor else ():
            self.warn(f"the last monitoring data is missing: {failure}")
        manifest = self.results.manifest
        if (bill := bill_of(self.journal.record, since=manifest.started)).billing:
            manifest.cost = Cost(price_per_hour=bill.price_per_hour, of_this_run=bill.cost_so_far)

    def members(self) -> list[Member]:
        return members_with(self._current.registered, self.scenario, self.journal)

    @property
    def _current(self) -> CurrentRun:
        assert self.journal.record.run
        return self.journal.record.run

    @contextmanager
    def step(self, name: str, app_conf: str | None = None) -> Iterator[PhaseEntry]:
        """Record the block as a phase. An error or Ctrl-C in it goes into the entry, and no further."""
        with self.surviving():
            with self.results.phase(name, app_conf) as entry:
                self.phases.append(entry)
                yield entry
            self.early_end = explain(entry, self.results, self.journal, self.progress) or self.early_end
            if name == "finalize" and entry.status == "failed":
                recover_results(self.journal, self.progress, self.results)


def _for_run(federation: Federation, spec: RunSpec, attempt: Attempt) -> Federation:
    earlier = attempt.resumes and attempt.resumes / (spec.app_conf or "") / federation.subfolder
    return replace(
        federation,
        overrides=spec.run_config,
        seed=spec.seed,
        checkpoint=earlier and checkpoint_in(earlier),
        trial=spec.identity if attempt.is_trial else None,
        follower=secrets.token_hex(8),
    )
