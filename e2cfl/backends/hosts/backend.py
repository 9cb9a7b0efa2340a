"""The hosts backend: provision and prepare for each results folder, launch and finalize for each run."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from e2cfl.backends.base import Attempt, Backend, CannotGoOn, Outcome, record_spec, review_inputs
from e2cfl.backends.hosts.links import keep_links, lift_earlier_rules, shape_links
from e2cfl.backends.hosts.run import WorkflowRun
from e2cfl.backends.hosts.summary import deadline_line
from e2cfl.backends.rental import Rental
from e2cfl.deployment.deadline import finalize_time
from e2cfl.deployment.journal import Journal
from e2cfl.deployment.reuse import parts_to_create
from e2cfl.deployment.teardown import destroy, stop_billing
from e2cfl.errors import E2cflError
from e2cfl.progress import Progress
from e2cfl.results.client_metrics import carry_over_clients
from e2cfl.runs.spec import RunSpec
from e2cfl.system import interrupts
from e2cfl.workflow.ansible_server import AnsibleOptions


@dataclass(frozen=True, kw_only=True)
class DeployOptions:
    app_confs: Sequence[str] = ()
    """The app_confs to come. Their link rules are checked before prepare."""
    duration: float = 0
    destroy: bool = False
    destroy_on_fail: bool = False
    provision_only: bool = False
    checks_reach: bool = True
    ansible: AnsibleOptions = field(default_factory=AnsibleOptions.from_environment)
    pause: Callable[[], object] | None = None
    locked_by: Path | None = None
    while_idle: Callable[[], None] = lambda: None
    """Called when the controller is about to wait for its hosts, and has a core to spare."""


class HostsBackend(Backend):
    """Runs specs on the plan's hosts, which the first one starts. A sweep's trials share one prepare."""

    def __init__(
        self, rental: Rental, options: DeployOptions, conclude: Callable[[WorkflowRun], None]
    ) -> None:
        """`conclude` is called for each results folder, once no host waits for it."""
        super().__init__(rental.progress)
        self._rental, self._options, self._conclude = rental, options, conclude
        self.current: WorkflowRun | None = None
        self._obstacle: CannotGoOn | None = None
        self._shortest_seconds: float | None = None

    def start(self, runs: int) -> None:
        self._journal, self._missing = self._stack.enter_context(self._rental.agreed())
        self._stack.push(self._close)

    def __exit__(self, *error: Any) -> None:
        with interrupts.deferred():
            super().__exit__(*error)
            if not self.current:
                self._free_what_a_killed_sweep_left()

    def run(self, spec: RunSpec, attempt: Attempt, progress: Progress) -> Outcome:
        previous = self.current if self.current and self.current.results.folder != attempt.folder else None
        prepared = previous if previous and attempt.is_trial and previous.leaves_hosts_prepared else None
        if previous:
            if not prepared:
                previous.finish()
                # Should this fail, the earlier run is still the current one, which frees the hosts.
                self._missing = parts_to_create(self._rental.plan, self._journal, progress)
            self._conclude(previous)
        if previous or not self.current:
            self.current = WorkflowRun.begin(spec, attempt, self._journal, progress, self._options.ansible)
        run, options = self.current, self._options
        run.locked_by, earlier = options.locked_by, len(run.phases)
        if not options.provision_only:
            record_spec(run.results, spec, attempt, "hosts")
        if prepared:
            run.go_on_from(prepared, spec)
        elif not earlier:
            self._set_up(run, spec, attempt)
        if prepare := next((phase for phase in run.phases if phase.name in ("prepare", "reuse")), None):
            if prepare.status == "succeeded":
                with run.surviving():
                    self._launch(run, spec, attempt, prepared.results.folder if prepared else None)
            # Finalize would stop the training that a later command can attach to.
            if not run.is_detached or run.early_end or options.destroy or options.destroy_on_fail:
                with run.surviving():
                    options.while_idle()
                run.phase("finalize", spec, attempt)
            if attempt.resumes:
                with run.surviving():
                    carry_over_clients(
                        attempt.resumes / (spec.app_conf or ""), attempt.folder / (spec.app_conf or "")
                    )
            review_inputs(run.results, spec, attempt)
        if attempt.is_trial:
            # The trial counts as done from now on, whatever becomes of the command.
            run.finish(keeps_connections=True)
        self._learn_from(run)
        return Outcome(run.results, tuple(run.phases[earlier:]))

    def check_can_go_on(self) -> None:
        if self._obstacle:
            raise self._obstacle
        # Read afresh, since `extend` and the watchdog move the deadline from other processes.
        journal, limit = Journal.open(self._rental.state), self._rental.limit
        end = finalize_time(journal.record) if journal else None
        if end and time.time() + (self._shortest_seconds or 0) >= end.timestamp():
            hint = "run the same command to go on, with a higher `budget` if that is spent"
            raise CannotGoOn(f"the sweep has stopped at {limit}", hint)

    def _learn_from(self, run: WorkflowRun) -> None:
        for phase in run.phases:
            if phase.name in ("provision", "prepare") and phase.status == "failed":
                self._obstacle = CannotGoOn(f"the hosts failed to {phase.name}, so no other trial can run")
        if run.has_own_failure and run.is_unsaved:
            self._obstacle = CannotGoOn("a trial's results could not be fetched, so no other trial can run")
        if run.early_end:
            self._obstacle = CannotGoOn(run.early_end, "run the same command to go on")
        if run.succeeded:
            seconds = sum(each.seconds or 0 for each in run.phases if each.name in ("launch", "finalize"))
            self._shortest_seconds = min(self._shortest_seconds or seconds, seconds)

    def _set_up(self, run: WorkflowRun, spec: RunSpec, attempt: Attempt) -> None:
        options = self._options
        if not run.provision(
            spec, self._rental.plan, self._missing, options.checks_reach, options.provision_only
        ):
            return
        if options.provision_only:
            lift_earlier_rules(run)
            return
        # A federation's first round would wait for that work, and its finalize has time to spare.
        if not any(entry.section.flower for entry in run.scenario.entries):
            options.while_idle()
        if line := deadline_line(run.journal.record):
            self.progress.note(line)
        if shape_links(run, None, upcoming=options.app_confs):
            run.phase("prepare", spec, attempt)

    def _launch(self, run: WorkflowRun, spec: RunSpec, attempt: Attempt, earlier: Path | None) -> None:
        duration, pause = self._options.duration, self._options.pause
        if earlier:
            goes_on = keep_links(run, spec.app_conf, earlier)
        else:
            goes_on = not spec.app_conf or shape_links(run, spec.app_conf)
        goes_on = goes_on and run.phase("launch", spec, attempt)
        if goes_on and duration:
            with run.progress.step(f"Waiting {duration:g} s"):
                goes_on = run.wait("wait", spec.app_conf, lambda: time.sleep(duration))
        if goes_on and pause:
            run.wait("pause", spec.app_conf, pause)

    def _close(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        options, journal = self._options, self._journal
        if not (run := self.current):
            # Not even a results folder could be begun, on hosts that an earlier command started.
            if isinstance(error, Exception) and (options.destroy or options.destroy_on_fail):
                stop_billing(journal, self.progress)
            return
        run.progress = self.progress
        if isinstance(error, Exception) and not isinstance(error, E2cflError):
            run.fault = error
        with run.surviving():
            run.finish()
        has_failed = bool(error) or not run.succeeded
        if journal.record.providers and (options.destroy or (options.destroy_on_fail and has_failed)):
            run.destroy()
        self._conclude(run)

    def _free_what_a_killed_sweep_left(self) -> None:
        rental = self._rental
        journal = Journal.open(rental.state) if rental.ledger else None
        latest = journal.record.run if journal else None
        if rental.ledger and journal and latest and latest.results_dir.is_relative_to(rental.ledger.path):
            with rental.state.locked(), self.progress.step("Freeing the hosts"):
                destroy(journal, self.progress)
            rental.note_cost(journal)
