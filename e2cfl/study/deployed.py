"""A sweep's trials on hosts: one reservation, within the budget, and a teardown at the end."""

import threading
import time
from contextlib import ExitStack
from dataclasses import replace

from e2cfl import interrupts
from e2cfl.backends.base import Trial, TrialResult
from e2cfl.backends.hosts.backend import DeployCallbacks, DeployOptions, HostsBackend
from e2cfl.deployment.billing import bill_of
from e2cfl.deployment.deadline import finalize_time
from e2cfl.deployment.journal import Journal
from e2cfl.deployment.plan import Plan
from e2cfl.deployment.state import State
from e2cfl.deployment.teardown import destroy
from e2cfl.errors import E2cflError
from e2cfl.flower.entry import resolver_of
from e2cfl.flower.environment.projects import digest
from e2cfl.flower.from_scenario import flower_entries
from e2cfl.progress import Progress
from e2cfl.scenario.study import Settings
from e2cfl.study.budget import budget_of, within_budget
from e2cfl.study.design import Design
from e2cfl.study.fingerprints import lock_digest
from e2cfl.study.folder import SweepFolder
from e2cfl.study.runner import CannotGoOn


class DeployedRunner:
    def __init__(
        self,
        design: Design,
        plan: Plan,
        folder: SweepFolder,
        options: DeployOptions,
        progress: Progress,
        callbacks: DeployCallbacks,
    ) -> None:
        self._design, self._plan, self._folder, self._progress = design, plan, folder, progress
        self._options, self._callbacks = replace(options, destroy=True, prepares_once=True), callbacks
        self._state, self._stack = State(plan.scenario.folder, plan.rehearsal), ExitStack()
        self._backend: HostsBackend | None = None
        self._limit = "the walltime"
        self._obstacle: CannotGoOn | None = None
        self._shortest_seconds: float | None = None
        self.app_dir, self.stopping = design.artifacts_dir, threading.Event()

    def environment_digest(self) -> str:
        scenario = self._plan.scenario
        entries = [
            each
            for each in flower_entries(scenario)
            if each.section.flower and not each.section.flower.python
        ]
        locks = [lock_digest(resolver_of(entry, self.app_dir, self._progress)) for entry in entries]
        return digest([locks, scenario.variables])

    def overrides(self, settings: Settings) -> Settings:
        return settings

    def effect(self, overrides: Settings) -> object:
        return overrides

    def start(self, trials: int) -> int:
        self._stack.enter_context(self._state.locked())
        journal, plan = Journal.open_or_begin(self._state), self._plan
        if (budget := budget_of(self._design)) is not None:
            plan, cost, is_shortened = within_budget(
                plan, journal, budget, self._folder.index.spent, self._progress
            )
            self._limit = f"the budget of {budget:.2f} EUR" if is_shortened else self._limit
        backend = HostsBackend(plan, journal, self._options, self._progress, self._callbacks)
        self._backend = self._stack.enter_context(backend)
        if budget is not None:
            # The worst case, which stands if this command is killed.
            self._folder.note_spending(journal.record.label.deployment, cost)
        return 1

    def run(self, trial: Trial, progress: Progress) -> TrialResult:
        assert self._backend
        result = self._backend.run(trial, progress)
        phases = {phase.name: phase for phase in result.phases}
        for name in ("provision", "prepare"):
            if name in phases and phases[name].status == "failed":
                self._obstacle = CannotGoOn(f"the hosts failed to {name}, so no other trial can run")
        if self._backend.current and (cause := self._backend.current.early_end):
            self._obstacle = CannotGoOn(cause, "run the same command to go on")
        if result.succeeded:
            seconds = sum(
                phase.seconds or 0 for phase in result.phases if phase.name in ("launch", "finalize")
            )
            self._shortest_seconds = min(self._shortest_seconds or seconds, seconds)
        return result

    def check_can_go_on(self) -> None:
        if self._obstacle:
            raise self._obstacle
        # Read afresh, since `extend` and the watchdog move the deadline from other processes.
        journal = self._backend and Journal.open(self._state)
        end = journal and finalize_time(journal.record)
        if end and time.time() + (self._shortest_seconds or 0) >= end.timestamp():
            remedy = "raise `budget`, and run" if "budget" in self._limit else "run"
            raise CannotGoOn(f"the sweep has stopped at {self._limit}", f"{remedy} the same command to go on")

    def close(self) -> None:
        self._stack.close()
        has_run = self._backend and self._backend.current
        if not (journal := Journal.open(self._state)):
            journal = self._backend.journal if self._backend else None
        elif has_run:
            raise E2cflError("the hosts were not all freed", "run `e2cfl destroy` on the scenario")
        elif self._is_ours(journal):
            # An earlier command was killed and left them, and this one has run no trial on them.
            with self._state.locked(), interrupts.deferred(), self._progress.step("Freeing the hosts"):
                destroy(journal, self._progress)
        else:
            return
        if journal and (cost := bill_of(journal.record).cost_so_far) is not None:
            self._folder.note_spending(journal.record.label.deployment, cost)

    def _is_ours(self, journal: Journal) -> bool:
        run = journal.record.run
        return bool(run and run.results_dir.is_relative_to(self._folder.path))
