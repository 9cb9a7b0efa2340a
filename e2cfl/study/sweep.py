"""Runs the trials that are not done yet, and keeps the sweep's index true meanwhile."""

import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from e2cfl import interrupts
from e2cfl.backends.base import Trial
from e2cfl.errors import counted, listing
from e2cfl.flower.checkpoints import is_resumable
from e2cfl.flower.environment.projects import digest
from e2cfl.progress import Progress
from e2cfl.report.study.comparison import metrics_in
from e2cfl.report.study.sweep import training_of
from e2cfl.results.inputs import hash_inputs
from e2cfl.results.manifest import Manifest
from e2cfl.results.sweep import Goal, SweepTrial
from e2cfl.scenario.study import Settings
from e2cfl.study.design import Design
from e2cfl.study.fingerprints import files_that_matter
from e2cfl.study.folder import Attempt, SweepFolder, trial_name
from e2cfl.study.runner import TrialRunner

Task = Callable[[], object]


class Sweep:
    def __init__(self, design: Design, folder: SweepFolder, runner: TrialRunner, progress: Progress) -> None:
        self.design, self.folder, self.runner, self.progress = design, folder, runner, progress
        self._quiet, self._lock = _TrialProgress(progress, design.backend != "simulate"), threading.Lock()
        self._running: dict[str, None] = {}
        file, index = design.study.file, folder.index
        self.size = len(design.combinations) * len(design.seeds) * (file.search.trials if file.search else 1)
        metric = file.metric or (file.search.metric if file.search else None)
        direction = file.search.direction if file.search and metric == file.search.metric else None
        index.goal = Goal(metric=metric, direction=direction, target=file.target)
        index.name, index.backend, index.keys = _name_of(design), design.backend, design.keys
        index.trials = []

    def add(self, settings: Settings, seed: int) -> SweepTrial:
        """List a trial, with what earlier commands made of it."""
        trial = SweepTrial(name=trial_name(settings, seed), settings=settings, seed=seed)
        attempts = self.folder.attempts.get(self._fingerprint(trial), []) if self.folder.attempts else []
        if attempts:
            self._note(trial, next((each for each in attempts if each.status == "succeeded"), attempts[-1]))
        with self._lock:
            self.folder.index.trials.append(trial)
        return trial

    def grid(self) -> list[SweepTrial]:
        """List every trial, and return those that are to run, in order."""
        trials = [self.add(each, seed) for each in self.design.combinations for seed in self.design.seeds]
        left = [trial for trial in trials if trial.status != "succeeded"]
        if self.design.backend == "simulate":
            # A sweep that is cut short then has every combination.
            return sorted(left, key=lambda trial: self.design.seeds.index(trial.seed))
        # Links are shaped again only when these change.
        return sorted(
            left, key=lambda trial: repr([v for k, v in trial.settings.items() if "run_config." not in k])
        )

    def changes(self) -> str:
        """Say which files differ from those of the latest trial that succeeded."""
        latest = self.folder.latest_manifest
        return self._changed_files(latest) if latest else ""

    def run_all(self, tasks: Sequence[Task], trials: int) -> None:
        """Run the tasks side by side. Raise KeyboardInterrupt or `CannotGoOn` if they are cut short."""
        self.folder.save()
        slots = self.runner.start(trials)
        title = f"Running {counted(trials, 'trial')}" + f", {slots} at a time" * (slots > 1)
        with interrupts.deferred(), self.progress.step(title):
            if self.design.backend == "simulate":
                self._in_threads(tasks, slots)
            else:
                # Only the main thread hears Ctrl-C, which must reach the tasks on the hosts.
                for task in tasks:
                    self._unless_stopping(task)
        if self.runner.stopping.is_set():
            self.runner.check_can_go_on()
            raise KeyboardInterrupt

    def run(self, listed: SweepTrial, should_stop: Callable[[dict[str, Any]], bool] | None = None) -> None:
        self.runner.check_can_go_on()
        fingerprint, began, is_pruned = self._fingerprint(listed), time.monotonic(), threading.Event()
        overrides = self._overrides(listed)
        earlier = [
            each.folder for each in self.folder.attempts.get(fingerprint, []) if is_resumable(each.folder)
        ]

        def prunes(line: dict[str, Any]) -> bool:
            if should_stop and should_stop(line):
                is_pruned.set()
            return is_pruned.is_set()

        trial = Trial(
            self.folder.new_attempt(listed.name),
            self.runner.app_dir,
            self.design.scenario_with(overrides),
            overrides,
            listed.seed,
            # After a failure, the checkpoint may hold its cause.
            resumes=earlier[-1] if earlier and listed.status == "interrupted" else None,
            fingerprint=fingerprint,
            should_stop=prunes,
        )
        with self._shown_as_running(listed.name):
            results = self.runner.run(trial, self._quiet).results
        conditions = results.manifest.trials[0]
        conditions.pruned = is_pruned.is_set() and results.manifest.status == "interrupted"
        if changed := results.manifest.inputs and self._changed_files(results.manifest):
            self._quiet.warn(f"{changed} changed during the sweep, so later trials will run again next time")
            conditions.fingerprint = None
        if conditions.pruned or changed:
            results.save()
        self._note(listed, Attempt.of(trial.folder, results.manifest))
        self.folder.save()
        if listed.status == "interrupted":
            self.runner.stopping.set()
        self._announce(listed, time.monotonic() - began)

    def _in_threads(self, tasks: Sequence[Task], slots: int) -> None:
        with ThreadPoolExecutor(slots) as pool:
            futures = [pool.submit(self._unless_stopping, task) for task in tasks]
            try:
                with interrupts.allowed():
                    waited = wait(futures, return_when=FIRST_EXCEPTION)
                if waited.not_done:
                    self.runner.stopping.set()
            except KeyboardInterrupt:
                self.runner.stopping.set()
        for future in futures:
            future.result()

    def _unless_stopping(self, task: Task) -> None:
        if not self.runner.stopping.is_set():
            task()

    @contextmanager
    def _shown_as_running(self, name: str) -> Iterator[None]:
        with self._lock:
            self._running[name] = None
            self._quiet.shows_detail = len(self._running) == 1
            self.progress.waiting(listing(self._running, 2))
        try:
            yield
        finally:
            with self._lock:
                del self._running[name]

    def _announce(self, trial: SweepTrial, seconds: float) -> None:
        training = training_of(trial, self.folder.path, [])
        metrics = metrics_in([training] if training else [])[:2] if trial.status == "succeeded" else []
        figures = " ".join(f"{each[1]}={training.last(each):.4g}" for each in metrics if training)
        cause = trial.error.strip().rpartition("\n")[2][:200]
        rounds = f"after {counted(len(training.rounds) if training else 0, 'round')}"
        outcome = {"succeeded": figures, "failed": f"failed: {cause}"}.get(
            trial.status, f"{trial.status} {rounds}"
        )
        done = Counter(each.status for each in self.folder.index.trials)
        title = f"{done['succeeded'] + done['pruned']}/{self.size} {trial.name}"
        self.progress.task(title, outcome, seconds, trial.status in ("failed", "interrupted"))

    def _note(self, trial: SweepTrial, attempt: Attempt) -> None:
        trial.status, trial.error = attempt.status, attempt.error
        trial.folder = str(attempt.folder.relative_to(self.folder.path))

    def _overrides(self, trial: SweepTrial) -> Settings:
        return self.runner.overrides(self.design.overrides(trial.settings, trial.seed))

    def _fingerprint(self, trial: SweepTrial) -> str:
        return digest([self._shared_digest, self.runner.effect(self._overrides(trial)), trial.seed])

    def _changed_files(self, manifest: Manifest) -> str:
        theirs = files_that_matter(self.design, self.runner.app_dir, manifest.inputs)
        return listing(
            sorted({name.partition("/")[2] for name, _ in theirs.items() ^ self._files.items()}), 3
        )

    @cached_property
    def _files(self) -> dict[str, str | None]:
        inputs = hash_inputs(self.design.scenario, self.runner.app_dir)
        return files_that_matter(self.design, self.runner.app_dir, inputs)

    @cached_property
    def _shared_digest(self) -> str:
        return digest([self.design.backend, self._files, self.runner.environment_digest()])


class _TrialProgress(Progress):
    """Keeps a trial's own lines off the screen, and shows each warning once."""

    def __init__(self, shown: Progress, shows_notes: bool) -> None:
        self._shows_notes = shows_notes
        self._shown, self._warnings = shown, set[str]()
        self.shows_detail = False

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        self.waiting(title)
        yield

    def waiting(self, detail: str) -> None:
        if self.shows_detail:
            self._shown.waiting(detail)

    def note(self, text: str) -> None:
        if self._shows_notes:
            self._shown.note(text)

    def warn(self, text: str) -> None:
        summary = text.partition("\n")[0]
        # Each trial's clients fail in other rounds, for the same few causes.
        if (key := re.sub(r"^\d+ clients? failed in round \d+", "", summary)) not in self._warnings:
            self._warnings.add(key)
            self._shown.warn(summary)


def _name_of(design: Design) -> str:
    path = design.study.path
    return path.parent.name if path.stem.lower() in ("study", "sweep") else path.stem
