"""A results folder, as it is read."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from e2cfl.errors import E2cflError, UsageError, counted
from e2cfl.results.client_metrics import client_rows
from e2cfl.results.manifest import FederationEntry, Manifest, TrialEntry, read_manifest
from e2cfl.results.names import MANIFEST, latest_results_folder
from e2cfl.results.rounds import Training, describe_metrics, metrics_in, read_trainings
from e2cfl.results.sweep import TrialStatus
from e2cfl.runtime.common.errors import RunError
from e2cfl.runtime.common.formats.checkpoint_file import CHECKPOINT, read_index
from e2cfl.scenario.problems import short_path
from e2cfl.system.extras import import_extra


@dataclass(frozen=True, kw_only=True)
class Run:
    name: str = field(repr=False)
    folder: Path
    status: TrialStatus
    """`succeeded`, `failed`, `interrupted`, `pruned`, or `damaged` if its metrics are not as it left them."""
    manifest: Manifest = field(repr=False)
    trainings: list[Training] = field(repr=False)
    notes: list[str] = field(repr=False)
    """What could not be read."""

    @property
    def rounds(self) -> list[dict[str, Any]]:
        """A row for each round, with the columns of a sweep's rounds.csv."""
        metrics, has_several = metrics_in(self.trainings), len(self.trainings) > 1
        return [
            {"app_conf": each.app_conf, "entry": each.entry} | row if has_several else row
            for each in self.trainings
            for row in each.rows(metrics)
        ]

    @property
    def clients(self) -> list[dict[str, Any]]:
        """The rows of client-metrics.csv."""
        has_several = len(self.trainings) > 1
        return [
            {"app_conf": each.app_conf, "entry": each.entry} | row if has_several else row
            for each in self.trainings
            for row in client_rows(each.folder)
        ]

    def to_pandas(self, rows: Literal["rounds", "clients"] = "rounds") -> Any:
        if rows not in ("rounds", "clients"):
            raise UsageError("rows", f"it cannot be {rows!r}", "give rounds or clients")
        return import_extra("pandas", "pandas").DataFrame(getattr(self, rows))

    @property
    def error(self) -> str:
        """The first cause of a failure, or the damage."""
        if self.status == "damaged":
            return self.notes[0]
        errors = [each for phase in self.manifest.phases if phase.name != "destroy" for each in phase.errors]
        failure = next((each for each in errors if each.status != "interrupted"), None)
        return "\n".join(filter(None, [failure.task, failure.message, failure.output])) if failure else ""

    @property
    def subject(self) -> str:
        manifest = self.manifest
        return Path(manifest.artifacts_dir if manifest.simulation else manifest.scenario_dir).name

    @property
    def kind(self) -> str:
        if self.manifest.simulation:
            return "simulation"
        return "rehearsal" if self.manifest.rehearsal else "deployment"

    def trial_of(self, training: Training | None) -> TrialEntry | None:
        """A simulation has one, and no folder for its app_conf."""
        if self.manifest.simulation or not training:
            return next(iter(self.manifest.trials), None)
        return self.manifest.trial(training.app_conf)

    def app_conf_of(self, training: Training | None) -> str | None:
        if trial := self.trial_of(training):
            return trial.overrides.get("app_conf")
        return training.app_conf if training else None

    def federation_of(self, training: Training) -> FederationEntry | None:
        for each in self.manifest.federations:
            if each.app_conf == training.app_conf and training.entry in (None, each.entry):
                return each
        return None


def read_runs(folders: Sequence[Path]) -> list[Run]:
    """Read the folders. One that is given twice counts once."""
    distinct = list(dict.fromkeys(folder.resolve() for folder in folders))
    names = Counter(folder.name for folder in distinct)
    return [
        replace(run, name=str(run.folder)) if names[run.name] > 1 else run for run in map(read_run, distinct)
    ]


def read_run(folder: Path, known_rounds: int = 0) -> Run:
    """`known_rounds` is how many it had when a sweep last read it."""
    if not (folder / MANIFEST).exists():
        latest = latest_results_folder(folder)
        hint = f"the latest there is {short_path(latest)}" if latest else "those are named YYYYmmdd-HHMMSS"
        raise E2cflError(f"{folder} is not a results folder: it has no {MANIFEST}", hint)
    manifest, notes = read_manifest(folder, "leave that folder out"), list[str]()
    app_confs = list(dict.fromkeys([None, *(phase.app_conf for phase in manifest.phases)]))
    trainings = list(read_trainings(folder, app_confs, notes))
    if (simulation := manifest.simulation) and trainings:
        # Release 0.1 did not note it, and gave a fingerprint only to the trials of a sweep.
        is_trial = any(each.fingerprint for each in manifest.trials)
        is_shared = is_trial if simulation.shares_machine is None else simulation.shares_machine
        trainings = [replace(trainings[0], shares_machine=is_shared)]
    status: TrialStatus = "pruned" if any(each.pruned for each in manifest.trials) else manifest.status
    if status in ("succeeded", "pruned") and (damage := _damage(folder, manifest, trainings, known_rounds)):
        status, notes = "damaged", [damage, *notes]
    return Run(
        name=folder.name, folder=folder, status=status, manifest=manifest, trainings=trainings, notes=notes
    )


def _damage(folder: Path, manifest: Manifest, trainings: Sequence[Training], known_rounds: int) -> str | None:
    try:
        found = describe_metrics(folder)
    except OSError as error:
        return f"metrics.jsonl is damaged: {error.strerror}"
    for name, (lines, digest) in (manifest.metrics or {}).items():
        if name not in found:
            return f"{name} is missing"
        if found[name][1] != digest:
            change = (
                f"it has {found[name][0]} of {lines} lines"
                if found[name][0] < lines
                else "its text has changed"
            )
            return f"{name} is damaged: {change}"
    if manifest.metrics is not None:
        return None
    # Release 0.1 kept no digest, so go by what else tells the number of rounds.
    known_rounds = max(known_rounds, sum(lines for lines, _ in found.values()))
    with suppress(RunError):
        known_rounds = max(known_rounds, len(read_index(folder / "flower" / CHECKPOINT)["rounds"]))
    if (rounds := sum(len(each.rounds) for each in trainings)) < known_rounds:
        return f"metrics.jsonl is damaged: it has {rounds} of {counted(known_rounds, 'round')}"
    return None
