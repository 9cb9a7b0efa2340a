"""The hosts backend: provision and prepare for each results folder, launch and finalize for each trial."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, Self

from e2cfl import interrupts
from e2cfl.backends.base import Backend, Trial, TrialResult
from e2cfl.backends.hosts.links import keep_links, lift_earlier_rules, shape_links
from e2cfl.backends.hosts.run import WorkflowRun
from e2cfl.deployment.journal import Journal
from e2cfl.deployment.plan import Plan
from e2cfl.deployment.quote import Quote, get_quote
from e2cfl.deployment.reuse import parts_to_create
from e2cfl.deployment.state import State
from e2cfl.progress import Progress
from e2cfl.results.names import new_results_folder
from e2cfl.workflow.ansible_server import AnsibleOptions


@dataclass(frozen=True)
class DeployOptions:
    app_confs: Sequence[str] = ()
    """The app_confs to come. Their link rules are checked before prepare."""
    repeat: int = 0
    duration: float = 0
    destroy: bool = False
    destroy_on_fail: bool = False
    provision_only: bool = False
    checks_reach: bool = True
    ansible: AnsibleOptions = field(default_factory=AnsibleOptions)
    pause: Callable[[], None] | None = None
    prepares_once: bool = False
    """Trials in later results folders use the hosts as the first one prepared them."""
    locked_by: Path | None = None
    """An earlier results folder, whose locks are installed as they are."""


class DeployCallbacks(Protocol):
    def approve(self, quote: Quote, deployments: int) -> None:
        """Raise an error to refuse the price."""

    def hosts_are_up(self, run: WorkflowRun) -> None: ...

    def before_finalize(self) -> None: ...

    def conclude(self, run: WorkflowRun) -> None: ...


def deploy(
    plan: Plan, model: Trial, options: DeployOptions, progress: Progress, callbacks: DeployCallbacks
) -> WorkflowRun:
    """Run a trial for each app_conf of each repeat, until one does not succeed. Return the last run.

    The trials are like `model`, in new results folders within its own.
    """
    state, series = State(plan.scenario.folder, plan.rehearsal), None
    with state.locked(), interrupts.deferred():
        for repeat in range(options.repeat + 1):
            with HostsBackend(plan, Journal.open_or_begin(state), options, progress, callbacks) as backend:
                folder = new_results_folder(model.folder)
                series = series or folder.name
                trial = replace(model, folder=folder, repeat=model.repeat + repeat, series=series)
                run_app_confs(backend, trial, options.app_confs, progress)
            assert backend.current
            if not backend.current.succeeded:
                break
    assert backend.current
    return backend.current


def run_app_confs(backend: Backend, trial: Trial, app_confs: Sequence[str], progress: Progress) -> None:
    """Run the trial with each app_conf, or as it is if there is none. Stop at the first failure."""
    trials = [replace(trial, overrides={**trial.overrides, "app_conf": name}) for name in app_confs]
    for each in trials or [trial]:
        if not backend.run(each, progress).succeeded:
            return


@dataclass
class HostsBackend(Backend):
    """Runs trials on the plan's hosts, which the first one starts. The caller holds the state's lock."""

    plan: Plan
    journal: Journal
    options: DeployOptions
    progress: Progress
    callbacks: DeployCallbacks
    current: WorkflowRun | None = None

    def __enter__(self) -> Self:
        """Check the stock, the quota and the budget, before there is a results folder."""
        with interrupts.allowed():
            self._missing = parts_to_create(self.plan, self.journal, self.progress)
            if any(part.provider.bills or part.provider.queues for part in self._missing):
                self.progress.note("Checking credentials, stock and quota")
            if self._missing:
                quote = get_quote(self._missing, self.journal)
                deployments = self.options.repeat + 1 if self.options.destroy else 1
                quote.check(self.plan.scenario.layers.environment.budget, deployments)
                self.callbacks.approve(quote, deployments)
        return self

    def __exit__(self, *error: object) -> None:
        if run := self.current:
            run.progress = self.progress
            has_failed = any(error) or not run.succeeded
            self._close(run, self.options.destroy or (self.options.destroy_on_fail and has_failed))

    def run(self, trial: Trial, progress: Progress) -> TrialResult:
        previous = self.current if self.current and self.current.results.folder != trial.folder else None
        is_prepared = bool(previous and self.options.prepares_once and previous.leaves_hosts_prepared)
        if previous:
            if not is_prepared:
                previous.finish()
                # Should this fail, the earlier run is still the current one, which frees the hosts.
                self._missing = parts_to_create(self.plan, self.journal, progress)
            self.callbacks.conclude(previous)
        if previous or not self.current:
            self.current = WorkflowRun.begin(trial, self.journal, progress, self.options.ansible)
        run = self.current
        run.locked_by, earlier = self.options.locked_by, len(run.phases)
        if not self.options.provision_only:
            run.add_trial(trial)
        if previous and is_prepared:
            run.go_on_from(previous)
        elif not earlier:
            self._set_up(run, trial)
        if prepare := next((phase for phase in run.phases if phase.name in ("prepare", "reuse")), None):
            if prepare.status == "succeeded":
                self._launch(run, trial, previous.results.folder if previous and is_prepared else None)
            # Finalize would stop the training that a later command can attach to.
            if not run.is_detached or self.options.destroy or self.options.destroy_on_fail:
                self.callbacks.before_finalize()
                run.phase("finalize", trial)
        if self.options.prepares_once:
            # The trial counts as done from now on, whatever becomes of the command.
            run.finish(keeps_connections=True)
        return TrialResult(run.results, tuple(run.phases[earlier:]))

    def _set_up(self, run: WorkflowRun, trial: Trial) -> None:
        options = self.options
        if not run.provision(self.plan, self._missing, options.checks_reach, options.provision_only):
            return
        if options.provision_only:
            lift_earlier_rules(run)
            return
        self.callbacks.hosts_are_up(run)
        if shape_links(run, None, upcoming=options.app_confs):
            run.phase("prepare", trial)

    def _launch(self, run: WorkflowRun, trial: Trial, earlier: Path | None) -> None:
        duration, pause = self.options.duration, self.options.pause
        if earlier:
            goes_on = keep_links(run, trial.app_conf, earlier)
        else:
            goes_on = not trial.app_conf or shape_links(run, trial.app_conf)
        goes_on = goes_on and run.phase("launch", trial)
        if goes_on and duration:
            with run.progress.step(f"Waiting {duration:g} s"):
                goes_on = run.wait("wait", trial, lambda: time.sleep(duration))
        if goes_on and pause:
            run.wait("pause", trial, pause)

    def _close(self, run: WorkflowRun, destroy: bool) -> None:
        run.finish()
        if destroy and self.journal.record.providers:
            run.destroy()
        self.callbacks.conclude(run)
