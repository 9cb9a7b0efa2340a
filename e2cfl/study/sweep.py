"""Runs the trials that are not done yet, and keeps the sweep's index true meanwhile."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, Protocol

from e2cfl.backends.base import Attempt, Backend
from e2cfl.errors import counted, listing
from e2cfl.flower.checkpoints import is_resumable
from e2cfl.results.rounds import metric_name, metrics_in
from e2cfl.results.run import Run, read_run
from e2cfl.results.sweep import Stage, SweepTrial
from e2cfl.runs.spec import RunSpec
from e2cfl.runtime.common.tracebacks import in_one_line
from e2cfl.scenario.study import METHOD, Settings
from e2cfl.study.design import Design
from e2cfl.study.folder import SweepFolder, trial_name
from e2cfl.study.trial_progress import TrialProgress
from e2cfl.system import interrupts
from e2cfl.system.files import digest

_LOOK_SECONDS = 5
_IN_WORDS = {"libraries": "the app's libraries", "virtual_hosts": "the devices or links"}


@dataclass(eq=False, kw_only=True)
class Trial:
    listed: SweepTrial
    spec: RunSpec
    run: Run | None = None
    resumes: Path | None = None
    pruning: str | None = None
    should_stop: Callable[[dict[str, Any]], bool] | None = None

    @property
    def key(self) -> str:
        """Trials with the same key are one run."""
        return digest([self.spec.files.folder, self.spec.identity, self.pruning])

    @property
    def is_done(self) -> bool:
        return self.listed.status in ("succeeded", "pruned")


class Planner(Protocol):
    """Chooses trials. The loop calls it from one thread."""

    @property
    def left(self) -> int:
        """The most trials that it may still hand out."""

    def next_trial(self) -> Trial | None:
        """Return None if there is none, or none until another has ended."""

    def ended(self, trial: Trial) -> None: ...


class Sweep:
    def __init__(self, design: Design, folder: SweepFolder) -> None:
        self.design, self.folder, self.progress = design, folder, design.request.progress
        self.changed: dict[str, None] = {}
        """What has changed since trials that had succeeded."""
        self.on_change: Callable[[], None] = lambda: None
        """Called in the loop's thread, once the index has news."""
        self._listed: set[tuple[str | None, str]] = set()
        index, path = folder.index, design.study.path
        for request in design.requests.values():
            request.files.outside.written = index.written
        index.name = path.parent.name if path.stem.lower() in ("study", "sweep") else path.stem
        index.backend, index.goal, index.keys = design.request.place, design.goal, design.keys
        index.varied, index.combinations = [*design.study.file.vary], design.combinations
        index.expected_end = None
        index.has_own_seeds_for_tuning, index.trials, index.tunings = bool(design.search.seeds), [], []

    def add(
        self, settings: Settings, seed: int, stage: Stage = "final", pruning: str | None = None
    ) -> Trial | None:
        """List a trial, with what earlier commands made of it. Return None if its method has its twin."""
        request, method = self.design.request_of(settings.get(METHOD)), self.design.method_of(settings)
        spec = request.spec(self.design.overrides(settings, seed), seed)
        if (key := (settings.get(METHOD), spec.identity)) in self._listed:
            return None
        self._listed.add(key)
        name = trial_name(settings, seed)
        listed = SweepTrial(name=name, settings=settings, seed=seed, stage=stage, own_keys=[*method.fixed])
        trial = Trial(listed=listed, spec=spec, pruning=pruning)
        self.folder.index.trials.append(listed)
        runs, changed = self.folder.earlier_runs(spec, request.options.workers)
        if method.frozen:
            runs += self.folder.runs_of_other_versions(name, spec)
        # A run that was pruned under another rule, or that is now wanted whole, is no result.
        runs = [
            run
            for run in runs
            if run.status != "pruned" or (pruning and run.manifest.trials[0].pruning in (None, pruning))
        ]
        if runs:
            ended = [run for status in ("succeeded", "pruned") for run in runs if run.status == status]
            self._note(trial, (ended or runs)[0])
        if listed.status == "interrupted":
            # Not after a failure, whose cause the checkpoint may hold.
            cut_short = takewhile(lambda run: run.status == "interrupted", runs)
            trial.resumes = next((run.folder for run in cut_short if is_resumable(run.folder)), None)
        elif listed.status == "damaged":
            self.progress.warn(f"{listed.name} runs again: {listed.error}")
        if not trial.is_done:
            keys = [] if runs else changed or self.folder.changes_since_latest(listed.name, spec)
            self.changed |= dict.fromkeys(_IN_WORDS.get(key, key) for key in keys)
        return trial

    @property
    def done(self) -> int:
        return sum(each.status in ("succeeded", "pruned") for each in self.folder.index.trials)

    def begin(self, planners: Sequence[Planner]) -> None:
        """Say what there is to do."""
        self._planners, self._ended_seconds = planners, list[float]()
        left = self.folder.index.left = sum(each.left for each in planners)
        self._size, self._counted = self.done + left, self.done
        self.folder.save()
        if self.done:
            self.progress.note(f"{self.done:,} of {counted(self._size, 'trial')} done already.")
        if left and self.changed:
            self.progress.note(f"Changed since the last trial: {listing(self.changed, 3)}")

    def run(self, planners: Sequence[Planner], backend: Backend) -> None:
        """Run some of the planners' trials. Raise KeyboardInterrupt or `CannotGoOn` if they are cut short."""
        if not (left := sum(each.left for each in planners)):
            return
        backend.start(left)
        self.progress.asks_no_more()
        title = f"Running {counted(left, 'trial')}"
        title += f", {backend.slots} at a time" if backend.slots > 1 else ""
        with interrupts.deferred(), self.progress.step(title), ThreadPoolExecutor(backend.slots) as pool:
            try:
                self._loop(deque(planners), backend, pool)
            except BaseException:
                backend.stopping.set()
                raise
        if backend.stopping.is_set():
            backend.check_can_go_on()
            raise KeyboardInterrupt

    def _loop(self, planners: deque[Planner], backend: Backend, pool: ThreadPoolExecutor) -> None:
        running: dict[Future[float], tuple[Planner, Trial]] = {}
        taken: list[tuple[Planner, Trial]] = []
        quiet = TrialProgress(self.progress)
        while True:
            while len(running) < backend.slots and not backend.stopping.is_set():
                if not (pair := self._next_claimed(planners, taken)):
                    break
                backend.check_can_go_on()
                quiet.show_running([trial.listed.name for _, trial in (*running.values(), pair)])
                if backend.slots > 1:
                    running[pool.submit(self._attempt, pair[1], backend, quiet)] = pair
                else:
                    # In this thread, which alone hears Ctrl-C.
                    self._tell_progress(backend.slots, [*taken, pair])
                    future: Future[float] = Future()
                    running[future] = pair
                    future.set_result(self._attempt(pair[1], backend, quiet))
            # What others have taken may yet decide which trials come next.
            awaits_others = taken and sum(each.left for each in planners) and not backend.stopping.is_set()
            if not running and not awaits_others:
                self.folder.index.left = sum(each.left for each in self._planners) + len(taken)
                return
            try:
                if backend.slots > 1:
                    self._tell_progress(backend.slots, [*taken, *running.values()])
                with interrupts.allowed():
                    wait(running or [Future()], _LOOK_SECONDS if running else 1, FIRST_COMPLETED)
            except KeyboardInterrupt:
                backend.stopping.set()
            for future in [each for each in running if each.done()]:
                planner, trial = running.pop(future)
                self._ended_seconds.append(future.result())
                planner.ended(trial)
                self._announce(trial, future.result())

    def _next_claimed(
        self, planners: deque[Planner], taken: list[tuple[Planner, Trial]]
    ) -> tuple[Planner, Trial] | None:
        """Return a trial that is ours to run. `taken` keeps those that another is running."""
        waiting = deque(taken)
        taken.clear()
        while pair := waiting.popleft() if waiting else _next_of(planners):
            planner, trial = pair
            claim = self.folder.claims.ask_for(trial.key)
            if claim.is_granted:
                cut_short = self.folder.attempts_since(claim.folder)
                trial.resumes = next(filter(is_resumable, cut_short), trial.resumes)
                taken += waiting
                return pair
            if claim.folder and claim.has_ended:
                self._note(trial, read_run(claim.folder))
                self._counted += trial.is_done
                planner.ended(trial)
            else:
                trial.listed.status = "running"
                taken.append(pair)
        return None

    def _tell_progress(self, slots: int, under_way: Sequence[object]) -> None:
        index, seconds = self.folder.index, self._ended_seconds
        index.left = sum(each.left for each in self._planners) + len(under_way)
        if seconds:
            # Those that are under way are half done, on average.
            work = (index.left - len(under_way) / 2) * sum(seconds) / len(seconds)
            index.expected_end = time.time() + work / max(min(slots, index.left), len(under_way))
        self.progress.advanced(self._size - index.left, self._size, index.expected_end)
        self.folder.save()
        self.on_change()

    def _attempt(self, trial: Trial, backend: Backend, progress: TrialProgress) -> float:
        began, folder = time.monotonic(), self.folder.new_attempt(trial.listed.name)
        self.folder.claims.began(trial.key, folder)
        attempt = Attempt(
            folder=folder,
            resumes=trial.resumes,
            is_trial=True,
            pruning=trial.pruning,
            should_stop=trial.should_stop,
        )
        trial.listed.status, trial.listed.folder = "running", str(folder.relative_to(self.folder.path))
        backend.run(trial.spec, attempt, progress.of(trial.listed.name))
        self._note(trial, run := read_run(folder))
        self.folder.index.left -= run.status != "interrupted"
        self.folder.save()
        if run.status == "interrupted":
            backend.stopping.set()
            self.folder.claims.release(trial.key, folder)
        else:
            self.folder.claims.ended(trial.key, folder)
        return time.monotonic() - began

    def _note(self, trial: Trial, run: Run) -> None:
        trial.run, folder = run, str(run.folder.relative_to(self.folder.path))
        trial.listed.status, trial.listed.error, trial.listed.folder = run.status, run.error, folder

    def _announce(self, trial: Trial, seconds: float) -> None:
        listed, trainings = trial.listed, trial.run.trainings[:1] if trial.run else []
        outcome = f"{listed.status} after {counted(sum(len(each.rounds) for each in trainings), 'round')}"
        if listed.status == "failed":
            outcome = f"failed: {in_one_line(listed.error)}" if listed.error else "failed"
        elif listed.status == "succeeded":
            figures = []
            for each in trainings:
                shown = metrics_in([each])[:2]
                has_twins = len({name for _, name in shown}) < len(shown)
                figures += [f"{metric_name(m) if has_twins else m[1]}={each.last(m):.4g}" for m in shown]
                if each.failed:
                    figures.append(f"({each.failed:,} of {each.asked:,} replies failed)")
            outcome = " ".join(figures)
        self._counted += trial.is_done
        title = f"{self._counted}/{self._size} {listed.name}"
        self.progress.task(title, outcome, seconds, not trial.is_done)


def _next_of(planners: deque[Planner]) -> tuple[Planner, Trial] | None:
    """Ask them in turn, so that a sweep which is cut short has served them alike."""
    for _ in range(len(planners)):
        planners.rotate(-1)
        if trial := planners[-1].next_trial():
            return planners[-1], trial
    return None


class Grid:
    """Each combination with each seed."""

    def __init__(self, sweep: Sweep, combinations: Sequence[Settings]) -> None:
        design, self._waiting = sweep.design, deque[Trial]()
        by_links: dict[str, list[Trial]] = {}
        for settings in combinations:
            trials = [sweep.add(settings, seed) for seed in design.seeds]
            if not any(trials):
                sweep.progress.warn(
                    f"{trial_name(settings, design.seeds[0])} is left out: an earlier trial is the same"
                )
            links = repr([value for key, value in settings.items() if key.startswith(("env.", "app_conf"))])
            by_links.setdefault(links, []).extend(each for each in trials if each and not each.is_done)
        # Links take time to shape. Within that, a sweep that is cut short should have every combination.
        for own in by_links.values():
            self._waiting += sorted(own, key=lambda trial: design.seeds.index(trial.listed.seed))

    @property
    def left(self) -> int:
        return len(self._waiting)

    def next_trial(self) -> Trial | None:
        return self._waiting.popleft() if self._waiting else None

    def ended(self, trial: Trial) -> None:
        """Its plan does not depend on results."""
