"""A sweep's folder, as it is read: its trials, their rounds, and the table."""

import csv
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from e2cfl.errors import E2cflError, UsageError, counted
from e2cfl.results.comparison import Cell, Comparison, short_names
from e2cfl.results.layout import Layout, layout_of
from e2cfl.results.rounds import Metric, Training, metric_name, metrics_in
from e2cfl.results.run import Run, read_run
from e2cfl.results.sweep import LOCK, Goal, SweepIndex, SweepTrial, read_sweep
from e2cfl.results.table import Group, Table, table
from e2cfl.results.values import shown
from e2cfl.scenario.study import METHOD, Settings
from e2cfl.system.extras import import_extra
from e2cfl.system.files import is_locked


@dataclass(frozen=True, kw_only=True)
class Study:
    folder: Path
    index: SweepIndex = field(repr=False)
    runs: dict[str, Run] = field(repr=False)
    """By the `folder` of each trial that has begun."""
    known_rounds: dict[str, int] = field(repr=False)
    is_running: bool = field(default=False, repr=False)

    @property
    def status(self) -> str:
        statuses = {trial.status for trial in self.index.trials}
        if statuses & {"failed", "damaged"}:
            return "failed"
        return "succeeded" if statuses and not self.unfinished else "interrupted"

    @property
    def unfinished(self) -> str:
        """A sentence that says so, or nothing."""
        waiting = sum(each.status in ("pending", "running", "interrupted") for each in self.index.trials)
        left = max(waiting, self.index.left)
        return f"The sweep is unfinished, with {counted(left, 'trial')} still to run." if left else ""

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
        return self.figures(self.index.goal).rows()

    @property
    def table(self) -> list[dict[str, Any]]:
        """The rows of table.csv."""
        return self.comparison(self.index.goal).rows()

    def to_pandas(self, rows: Literal["trials", "rounds", "summary", "table"] = "trials") -> Any:
        if rows not in ("trials", "rounds", "summary", "table"):
            raise UsageError("rows", f"it cannot be {rows!r}", "give trials, rounds, summary or table")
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

    @property
    def has_methods(self) -> bool:
        return METHOD in self.index.keys

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.index.keys, self._combinations, self.index.varied)

    def cells(self) -> list[Cell]:
        layout, cells = self.layout, dict[str, Cell]()

        def cell_of(settings: Settings) -> Cell:
            method = shown(settings.get(layout.method or "")) or self.index.name
            condition = {key: settings.get(key) for key in layout.conditions}
            return cells.setdefault(
                repr([method, condition]), Cell(method=method, condition=condition, chosen={})
            )

        tunings = {repr(each.combination): each for each in self.index.tunings}
        for combination in self._combinations:
            cell_of(combination).tuning = tunings.get(repr(combination))
        for trial in self.index.trials:
            cell, training = cell_of(trial.settings), self.training_of(trial)
            if trial.stage == "final":
                cell.chosen |= {key: trial.settings[key] for key in layout.chosen if key in trial.settings}
                cell.trials.append((trial, run := self.runs.get(trial.folder or "")))
                # One method may fix a key that the others tune.
                fixed = run.manifest.trials[0].overrides if run and run.manifest.trials else {}
                cell.chosen |= {
                    key: fixed[key] for key in layout.chosen if key in trial.own_keys and key in fixed
                }
            if cell.tuning and trial.seed in cell.tuning.seeds and training:
                cell.tuning_rounds += len(training.rounds)
        return list(cells.values())

    def comparison(self, goal: Goal) -> Comparison:
        return Comparison(cells=self.cells(), goal=goal)

    def figures(self, goal: Goal) -> Table:
        """With no methods, and no seeds set aside for tuning, every setting that was tried has a row."""
        if self.has_methods:
            return self.comparison(goal).table
        keys, groups = self.index.keys, dict[str, Group]()
        for trial in self.index.trials:
            if trial.stage == "final" or not self.index.has_own_seeds_for_tuning:
                values = [trial.settings.get(key) for key in keys]
                group = groups.setdefault(repr(values), Group(tuple(map(shown, values))))
                group.add(trial.status, self.training_of(trial))
        return table(short_names(keys), list(groups.values()), goal)

    @property
    def _combinations(self) -> list[Settings]:
        """Format 1 did not list them."""
        return self.index.combinations or [trial.settings for trial in self.index.trials]

    def _failed_replies(self, trial: SweepTrial) -> int | None:
        run, training = self.runs.get(trial.folder or ""), self.training_of(trial)
        unrecorded = run.manifest.unrecorded_failures if run else 0
        return training.failed + unrecorded if training else unrecorded or None

    @cached_property
    def _metrics(self) -> list[Metric]:
        return metrics_in(filter(None, map(self.training_of, self.index.trials)))

    def _columns_of(self, trial: SweepTrial) -> dict[str, Any]:
        own = {"trial": trial.name, "status": trial.status, "seed": trial.seed, "folder": trial.folder}
        own |= {"stage": trial.stage} if self.index.tunings else {}
        return own | {key: trial.settings.get(key) for key in self.index.keys}


def read_study(folder: Path, is_running: bool = False) -> Study:
    index, runs, known = read_sweep(folder), {}, known_rounds(folder)
    is_running = is_running or is_locked(folder / LOCK)
    for trial in index.trials:
        if trial.status == "running" and not is_running:
            trial.status = "interrupted"
        if not trial.folder:
            continue
        try:
            runs[trial.folder] = run = read_run(folder / trial.folder, known.get(trial.folder, 0))
            damage = run.error if run.status == "damaged" else ""
        except E2cflError as error:
            damage = error.message
        if damage and trial.status in ("succeeded", "pruned"):
            trial.status, trial.error = "damaged", damage
    return Study(folder=folder, index=index, runs=runs, known_rounds=known, is_running=is_running)


def known_rounds(folder: Path) -> dict[str, int]:
    """Read each trial's number of rounds from trials.csv, for those whose manifest does not have it."""
    with (
        suppress(OSError, ValueError, KeyError, csv.Error),
        (folder / "trials.csv").open(encoding="utf-8") as file,
    ):
        return {row["folder"]: int(row["rounds"] or 0) for row in csv.DictReader(file)}
    return {}
