"""A sweep's folder: its runs by trial, trials.csv and rounds.csv."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from e2cfl.files import write_atomically
from e2cfl.report.content import Cell
from e2cfl.report.exports import csv_text
from e2cfl.report.reading.rounds import Training, metric_name, read_trainings
from e2cfl.report.study.comparison import Comparison, Group, compare, metrics_in
from e2cfl.results.sweep import Goal, SweepIndex, SweepTrial, read_sweep
from e2cfl.runtime.common.run_config import as_text

_OF_A_ROUND = (
    "round",
    "seconds",
    "elapsed_seconds",
    "asked",
    "answered",
    "virtual_seconds",
    "bytes_down",
    "bytes_up",
)


@dataclass(frozen=True)
class SweepResults:
    folder: Path
    index: SweepIndex
    trials: list[tuple[SweepTrial, Training | None]]
    notes: list[str]

    @classmethod
    def read(cls, folder: Path) -> "SweepResults":
        index = read_sweep(folder)
        notes: list[str] = []
        return cls(folder, index, [(each, training_of(each, folder, notes)) for each in index.trials], notes)

    def comparison(self, goal: Goal) -> Comparison:
        keys, groups = self.index.keys, dict[tuple[str, ...], Group]()
        for trial, training in self.trials:
            exact = tuple(as_text(trial.settings.get(key, "")) for key in keys)
            shown = tuple(_shown(trial.settings.get(key, "")) for key in keys)
            group = groups.setdefault(exact, Group(shown))
            if trial.status == "succeeded":
                group.trainings += [training] if training else []
            else:
                group.others.append(trial.status)
        return compare(short_keys(keys), [*groups.values()], goal)

    def write_tables(self) -> None:
        metrics = metrics_in(training for _, training in self.trials if training)
        trials, rounds = list[list[Cell]](), list[list[Cell]]()
        for trial, training in self.trials:
            own: list[Cell] = [trial.name, trial.status, trial.seed, trial.folder]
            own += [_cell(trial.settings.get(key)) for key in self.index.keys]
            # The figures of a run that did not end are no result.
            ended = training if trial.status in ("succeeded", "pruned") else None
            last = [ended.last(metric) if ended else None for metric in metrics]
            trials.append([*own, *last, len(training.rounds) if training else None, trial.error])
            for each in training.rounds if training else ():
                assert training
                counts = [
                    each.number,
                    each.seconds,
                    round(training.elapsed(each), 4),
                    each.asked,
                    each.answered,
                    each.virtual_seconds,
                ]
                traffic = map(each.traffic.get, _OF_A_ROUND[-2:])
                rounds.append([*own, *counts, *traffic, *map(each.metrics.get, metrics)])
        keys, names = ["trial", "status", "seed", "folder", *self.index.keys], [*map(metric_name, metrics)]
        for name, text in {
            "trials.csv": csv_text([*keys, *names, "rounds", "error"], trials),
            "rounds.csv": csv_text([*keys, *_OF_A_ROUND, *names], rounds),
        }.items():
            write_atomically(self.folder / name, text, mode=0o644)


def training_of(trial: SweepTrial, sweep_folder: Path, notes: list[str]) -> Training | None:
    if not trial.folder:
        return None
    folder, own = sweep_folder / trial.folder, list[str]()
    app_confs = [each.name for each in folder.glob("*/") if any(each.glob("**/metrics.jsonl"))]
    found = list(read_trainings(folder, [None, *(name for name in app_confs if name != "inputs")], own))
    own += ["only its first `flower` entry is shown"] * (len(found) > 1)
    own += ["it recorded no round"] * (not found and trial.status == "succeeded")
    notes += [f"{trial.name}: {note}" for note in own]
    return found[0] if found else None


def short_keys(keys: list[str]) -> list[str]:
    """Leave out `run_config.` and `env.`, unless two keys would then be the same."""
    short = [key.partition(".")[2] or key for key in keys]
    return short if len(set(short)) == len(short) else keys


def _shown(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else as_text(value)


def _cell(value: Any) -> Cell:
    return value if value is None or type(value) in (int, float) else as_text(value)
