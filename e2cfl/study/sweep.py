"""Runs the trials that are not done yet, and keeps the sweep's index true meanwhile."""

import time
from collections import Counter, deque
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
from e2cfl.results.sweep import SweepTrial
from e2cfl.runs.spec import RunSpec
from e2cfl.scenario.study import Settings
from e2cfl.study.design import Design
from e2cfl.study.folder import SweepFolder, trial_name
from e2cfl.study.trial_progress import TrialProgress
from e2cfl.system import interrupts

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
    def is_done(self) -> bool:
        return self.listed.status in ("succeeded", "pruned")


class Planner(Protocol):
    """Chooses trials. The loop calls it from one thread."""

    @property
    def left(self) -> int:
        """The most trials that it may still want run."""

    def next_trial(self) -> Trial | None:
        """Return None if there is none, or none until another has ended."""

    def ended(self, trial: Trial) -> None: ...


class Sweep:
    def __init__(self, design: Design, folder: SweepFolder) -> None:
        self.design, self.folder, self.progress = design, folder, design.request.progress
        self.changed: dict[str, None] = {}
        """What has changed since trials that had succeeded."""
        self._names: dict[str, str] = {}
        index, path = folder.index, design.study.path
        design.request.files.outside.written = index.written
        index.name = path.parent.name if path.stem.lower() in ("study", "sweep") else path.stem
        index.backend, index.goal, index.keys, index.trials = (
            design.request.place,
            design.goal,
            design.keys,
            [],
        )

    def add(self, settings: Settings, seed: int, pruning: str | None = None) -> Trial | None:
        """List a trial, with what earlier commands made of it. Return None if its spec is listed already."""
        spec = self.design.request.spec(self.design.overrides(settings, seed), seed)
        if spec.identity in self._names:
            return None
        listed = SweepTrial(name=trial_name(settings, seed), settings=settings, seed=seed)
        trial, self._names[spec.identity] = Trial(listed=listed, spec=spec, pruning=pruning), listed.name
        self.folder.index.trials.append(listed)
        runs, changed = self.folder.earlier_runs(spec, self.design.request.options.workers)
        # A run that was pruned under another rule, or that is now wanted whole, is no result.
        runs = [
            run
            for run in runs
            if run.status != "pruned" or (pruning and run.manifest.trials[0].pruning in (None, pruning))
        ]
        if runs:
            self._note(trial, next((run for run in runs if run.status == "succeeded"), runs[0]))
        if listed.status == "interrupted":
            # Not after a failure, whose cause the checkpoint may hold.
            cut_short = takewhile(lambda run: run.status == "interrupted", runs)
            trial.resumes = next((run.folder for run in cut_short if is_resumable(run.folder)), None)
        elif listed.status == "damaged":
            self.progress.warn(f"{listed.name} runs again: {listed.error}")
        if not trial.is_done:
            keys = [] if runs else changed or self.folder.changed_settings(listed.name, spec)
            self.changed |= dict.fromkeys(_IN_WORDS.get(key, key) for key in keys)
        return trial

    def run(self, planners: Sequence[Planner], backend: Backend) -> None:
        """Raise KeyboardInterrupt or `CannotGoOn` if the trials are cut short."""
        self.folder.save()
        left = sum(each.left for each in planners)
        if done := sum(each.status in ("succeeded", "pruned") for each in self.folder.index.trials):
            self.progress.note(f"{done:,} of {counted(done + left, 'trial')} done already.")
        if not left:
            return
        if self.changed:
            self.progress.note(f"Changed since the last trial: {listing(self.changed, 3)}")
        backend.start(left)
        title = f"Running {counted(left, 'trial')}" + (
            f", {backend.slots} at a time" if backend.slots > 1 else ""
        )
        with interrupts.deferred(), self.progress.step(title), ThreadPoolExecutor(backend.slots) as pool:
            try:
                self._loop(deque(planners), backend, pool, done + left)
            except BaseException:
                backend.stopping.set()
                raise
        if backend.stopping.is_set():
            backend.check_can_go_on()
            raise KeyboardInterrupt

    def _loop(self, planners: deque[Planner], backend: Backend, pool: ThreadPoolExecutor, size: int) -> None:
        running: dict[Future[float], tuple[Planner, Trial]] = {}
        quiet = TrialProgress(self.progress)
        while True:
            while (
                len(running) < backend.slots
                and not backend.stopping.is_set()
                and (pair := _next_of(planners))
            ):
                backend.check_can_go_on()
                quiet.show_running([trial.listed.name for _, trial in (*running.values(), pair)])
                if backend.slots > 1:
                    running[pool.submit(self._attempt, pair[1], backend, quiet)] = pair
                else:
                    # In this thread, which alone hears Ctrl-C.
                    future: Future[float] = Future()
                    running[future] = pair
                    future.set_result(self._attempt(pair[1], backend, quiet))
            if not running:
                return
            try:
                with interrupts.allowed():
                    wait(running, return_when=FIRST_COMPLETED)
            except KeyboardInterrupt:
                backend.stopping.set()
            for future in [each for each in running if each.done()]:
                planner, trial = running.pop(future)
                seconds = future.result()
                planner.ended(trial)
                self._announce(trial, seconds, size)

    def _attempt(self, trial: Trial, backend: Backend, progress: TrialProgress) -> float:
        began, folder = time.monotonic(), self.folder.new_attempt(trial.listed.name)
        attempt = Attempt(
            folder=folder,
            resumes=trial.resumes,
            is_trial=True,
            pruning=trial.pruning,
            should_stop=trial.should_stop,
        )
        backend.run(trial.spec, attempt, progress)
        self._note(trial, read_run(folder))
        self.folder.save()
        if trial.listed.status == "interrupted":
            backend.stopping.set()
        return time.monotonic() - began

    def _note(self, trial: Trial, run: Run) -> None:
        trial.run, folder = run, str(run.folder.relative_to(self.folder.path))
        trial.listed.status, trial.listed.error, trial.listed.folder = run.status, run.error, folder

    def _announce(self, trial: Trial, seconds: float, size: int) -> None:
        listed, trainings = trial.listed, trial.run.trainings[:1] if trial.run else []
        outcome = f"{listed.status} after {counted(sum(len(each.rounds) for each in trainings), 'round')}"
        if listed.status == "failed":
            outcome = f"failed: {listed.error.strip().splitlines()[-1][:200]}" if listed.error else "failed"
        elif listed.status == "succeeded":
            figures = []
            for each in trainings:
                shown = metrics_in([each])[:2]
                has_twins = len({name for _, name in shown}) < len(shown)
                figures += [f"{metric_name(m) if has_twins else m[1]}={each.last(m):.4g}" for m in shown]
                if each.failed:
                    figures.append(f"({each.failed:,} of {each.asked:,} replies failed)")
            outcome = " ".join(figures)
        done = Counter(each.status for each in self.folder.index.trials)
        title = f"{done['succeeded'] + done['pruned']}/{size} {listed.name}"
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

    def __init__(self, sweep: Sweep) -> None:
        design, self._waiting = sweep.design, deque[Trial]()
        by_links: dict[str, list[Trial]] = {}
        for settings in design.combinations:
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
