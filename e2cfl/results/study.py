"""A sweep's folder, as it is read: its trials, their rounds, and the table."""

import csv
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from e2cfl.errors import E2cflError, UsageError
from e2cfl.results.rounds import Metric, Training, metric_name, metrics_in
from e2cfl.results.run import Run, read_run
from e2cfl.results.sweep import Goal, SweepIndex, SweepTrial, read_sweep
from e2cfl.results.table import Group, Table, table
from e2cfl.runtime.common.app.run_config import as_text
from e2cfl.system.extras import import_extra


@dataclass(frozen=True, kw_only=True)
class Study:
    folder: Path
    index: SweepIndex = field(repr=False)
    runs: dict[str, Run] = field(repr=False)
    """By the `folder` of each trial that has begun."""
    known_rounds: dict[str, int] = field(repr=False)

    @property
    def status(self) -> str:
        statuses = {trial.status for trial in self.index.trials}
        if statuses & {"failed", "damaged"}:
            return "failed"
        return "succeeded" if statuses and statuses <= {"succeeded", "pruned"} else "interrupted"

    @property
    def trials(self) -> list[dict[str, Any]]:
        """The rows of trials.csv."""
        rows = []
        for trial in self.index.trials:
            row, training = self._columns_of(trial), self.training_of(trial)
            # The figures of a run that did not end are no result.
            ended = training if trial.status in ("succeeded", "pruned") else None
            row |= {metric_name(each): ended.last(each) if ended else None for each in self._metrics}
            row |= {"rounds": len(training.rounds) if training else None, "error": trial.error}
            if trial.status == "damaged":
                row["rounds"] = self.known_rounds.get(trial.folder or "")
            rows.append(row | {"failed_clients": self._failed_replies(trial)})
        return rows

    @property
    def rounds(self) -> list[dict[str, Any]]:
        """The rows of rounds.csv."""
        trainings = [(self._columns_of(trial), self.training_of(trial)) for trial in self.index.trials]
        return [own | row for own, training in trainings if training for row in training.rows(self._metrics)]

    @property
    def summary(self) -> list[dict[str, Any]]:
        """A row for each combination, with its means and deviations."""
        return self.table(self.index.goal).rows()

    def to_pandas(self, rows: Literal["trials", "rounds", "summary"] = "trials") -> Any:
        if rows not in ("trials", "rounds", "summary"):
            raise UsageError("rows", f"it cannot be {rows!r}", "give trials, rounds or summary")
        return import_extra("pandas", "pandas").DataFrame(getattr(self, rows))

    @property
    def notes(self) -> list[str]:
        notes = []
        for trial in self.index.trials:
            run = self.runs.get(trial.folder or "")
            own = list(run.notes) if run else [trial.error] if trial.status == "damaged" else []
            if run and len(run.trainings) > 1:
                own.append("only its first `flower` entry is shown")
            notes += [f"{trial.name}: {note}" for note in own]
        return notes

    def training_of(self, trial: SweepTrial) -> Training | None:
        run = self.runs.get(trial.folder or "")
        return run.trainings[0] if run and run.trainings and trial.status != "damaged" else None

    def table(self, goal: Goal) -> Table:
        keys, groups = self.index.keys, dict[str, Group]()
        for trial in self.index.trials:
            values = [trial.settings.get(key) for key in keys]
            group = groups.setdefault(repr(values), Group(tuple(map(_shown, values))))
            group.add(trial.status, self.training_of(trial))
        # Without `run_config.` and `env.`, unless two keys would then be the same.
        short = [key.partition(".")[2] or key for key in keys]
        return table(short if len(set(short)) == len(short) else keys, list(groups.values()), goal)

    def _failed_replies(self, trial: SweepTrial) -> int | None:
        run, training = self.runs.get(trial.folder or ""), self.training_of(trial)
        unrecorded = run.manifest.unrecorded_failures if run else 0
        return training.failed + unrecorded if training else unrecorded or None

    @cached_property
    def _metrics(self) -> list[Metric]:
        return metrics_in(filter(None, map(self.training_of, self.index.trials)))

    def _columns_of(self, trial: SweepTrial) -> dict[str, Any]:
        own = {"trial": trial.name, "status": trial.status, "seed": trial.seed, "folder": trial.folder}
        return own | {key: trial.settings.get(key) for key in self.index.keys}


def read_study(folder: Path) -> Study:
    index, runs, known = read_sweep(folder), {}, known_rounds(folder)
    for trial in index.trials:
        if not trial.folder:
            continue
        try:
            runs[trial.folder] = run = read_run(folder / trial.folder, known.get(trial.folder, 0))
            damage = run.error if run.status == "damaged" else ""
        except E2cflError as error:
            damage = error.message
        if damage and trial.status in ("succeeded", "pruned"):
            trial.status, trial.error = "damaged", damage
    return Study(folder=folder, index=index, runs=runs, known_rounds=known)


def known_rounds(folder: Path) -> dict[str, int]:
    """Read each trial's number of rounds from trials.csv, for those whose manifest does not have it."""
    with (
        suppress(OSError, ValueError, KeyError, csv.Error),
        (folder / "trials.csv").open(encoding="utf-8") as file,
    ):
        return {row["folder"]: int(row["rounds"] or 0) for row in csv.DictReader(file)}
    return {}


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    return "" if value is None else as_text(value)
