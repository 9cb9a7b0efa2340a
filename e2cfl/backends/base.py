"""A backend runs specs: in worker processes, on a provider's hosts, or as a deployment."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from e2cfl.errors import E2cflError, listing
from e2cfl.progress import Progress
from e2cfl.results.folder import Results
from e2cfl.results.manifest import Failure, PhaseEntry, TrialEntry
from e2cfl.runs.dependence import inputs_of, outside_data
from e2cfl.runs.inputs import keep_inputs
from e2cfl.runs.spec import RunSpec
from e2cfl.system import interrupts


class CannotGoOn(E2cflError):
    """No further run can begin, as when the budget is spent."""


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """The circumstances of one run of a spec."""

    folder: Path
    """The results folder, which exists. Runs that differ only in `app_conf` may share one."""
    repeat: int = 1
    series: str | None = None
    """A name that the repeats of one command share."""
    resumes: Path | None = None
    """An earlier results folder, from whose checkpoint it goes on."""
    changes: Sequence[dict[str, Any]] = ()
    is_trial: bool = False
    """It belongs to a sweep, which resumes it if it is interrupted."""
    pruning: str | None = None
    should_stop: Callable[[dict[str, Any]], bool] | None = None
    """A backend that can stop a run early asks this with each round's line of metrics.jsonl."""


@dataclass(frozen=True)
class Outcome:
    results: Results
    phases: tuple[PhaseEntry, ...]
    """The phases that ran for this attempt, with their errors."""

    @property
    def succeeded(self) -> bool:
        return all(phase.status == "succeeded" for phase in self.phases)


class Backend(ABC):
    """A context manager that holds machines or workers between runs."""

    def __init__(self, progress: Progress) -> None:
        self.progress, self._stack = progress, ExitStack()
        self.slots = 1
        """How many threads may call `run` at once."""
        self.stopping = threading.Event()
        """Once it is set, the runs in other threads are interrupted."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    @abstractmethod
    def start(self, runs: int) -> None:
        """Get ready for so many runs, and set `slots`. A backend that is never started costs nothing."""

    @abstractmethod
    def run(self, spec: RunSpec, attempt: Attempt, progress: Progress) -> Outcome:
        """A failure or Ctrl-C during the run shows in the outcome, and is not raised."""

    def check_can_go_on(self) -> None:  # noqa: B027
        """Raise `CannotGoOn` if no further run should begin."""


def record_spec(results: Results, spec: RunSpec, attempt: Attempt, backend: str) -> None:
    if all(each.overrides.get("app_conf") != spec.app_conf for each in results.manifest.trials):
        entry = TrialEntry(
            backend=backend,
            overrides=spec.overrides,
            seed=spec.seed,
            series=attempt.series,
            resumes=str(attempt.resumes) if attempt.resumes else None,
            fingerprint=spec.identity,
            settings=spec.settings,
            changes=list(attempt.changes),
            pruning=attempt.pruning,
        )
        results.manifest.trials.append(entry)


def record_inputs(results: Results, spec: RunSpec) -> None:
    with interrupts.allowed():
        keep_inputs(spec.files.inputs, spec.scenario, results.folder)
        results.manifest.inputs = inputs_of(spec.files, spec.settings, None)
        results.manifest.git, results.manifest.data = spec.files.git, outside_data(spec.files, spec.settings)
        results.manifest.data |= {path: spec.files.outside.digest_of(path) for path in spec.outside_paths}
    results.save()


def review_inputs(results: Results, spec: RunSpec, attempt: Attempt) -> None:
    """Fail a trial that an edit has reached."""
    manifest, outside = results.manifest, spec.files.outside
    edited = outside.note_changes(manifest.data)
    if not attempt.is_trial:
        manifest.data = {name: outside.digest_with_downloads(name) for name in manifest.data}
    read = {(each.root, each.path) for each in manifest.inputs if each.is_read}
    edited += [each.entry.path for each in spec.files.edited() if (each.entry.root, each.entry.path) in read]
    if edited:
        text = f"{listing(edited, 3)} changed during the command, so the run may have read either version"
        if attempt.is_trial:
            manifest.phases[-1].status = "failed"
            manifest.phases[-1].errors.append(Failure(manifest.phases[-1].name, "failed", text))
        else:
            manifest.warnings.append(text)
