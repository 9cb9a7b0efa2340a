"""Methods against conditions: the cells of a paper's table, with the best of each column and the tests."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from e2cfl.errors import E2cflError, listing, suggest
from e2cfl.results.paired_tests import Difference, differences
from e2cfl.results.run import Run
from e2cfl.results.sweep import Goal, SweepTrial, Tuning
from e2cfl.results.table import Group, Spread, Table, table
from e2cfl.results.values import known, shown
from e2cfl.results.versions import versions_of
from e2cfl.scenario.study import METHOD, Settings


@dataclass(eq=False, kw_only=True)
class Cell:
    method: str
    condition: Settings
    chosen: Settings
    tuning: Tuning | None = None
    tuning_rounds: int = 0
    trials: list[tuple[SweepTrial, Run | None]] = field(default_factory=list)
    """Those that are reported, one for each seed."""

    @property
    def runs(self) -> list[Run]:
        return [run for trial, run in self.trials if run and trial.status == "succeeded"]

    @cached_property
    def group(self) -> Group:
        group = Group((self.method, *map(shown, self.condition.values())))
        for trial, run in self.trials:
            group.add(trial.status, run.trainings[0] if run and run.trainings else None)
        return group

    @property
    def is_whole(self) -> bool:
        return bool(self.trials) and not self.group.others


@dataclass(frozen=True, kw_only=True)
class Comparison:
    cells: Sequence[Cell]
    """All have the same keys in `condition`."""
    goal: Goal

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(each.method for each in self.cells))

    @property
    def condition_keys(self) -> list[str]:
        return list(self.cells[0].condition) if self.cells else []

    @property
    def chosen_keys(self) -> list[str]:
        return list({key: None for each in self.cells for key in each.chosen})

    @cached_property
    def columns(self) -> dict[tuple[str, ...], dict[str, Cell]]:
        """Each condition's cells, by method."""
        columns: dict[tuple[str, ...], dict[str, Cell]] = {}
        for cell in self.cells:
            columns.setdefault(cell.group.values[1:], {})[cell.method] = cell
        return columns

    @cached_property
    def table(self) -> Table:
        """The same cells, a row each."""
        return table(
            short_names([METHOD, *self.condition_keys]), [each.group for each in self.cells], self.goal
        )

    @property
    def baseline(self) -> str | None:
        name = self.goal.baseline
        if name and name not in self.methods:
            raise E2cflError(f"the baseline '{name}' is no method", suggest(name, self.methods, "Methods"))
        return name or (self.methods[0] if len(self.methods) > 1 else None)

    def spread(self, cell: Cell) -> Spread | None:
        return self.table.figure(cell.group) if self.table.metrics else None

    def is_ranked(self, cell: Cell) -> bool:
        """A mean over some of the seeds cannot be set against one over all of them."""
        spread = self.spread(cell)
        return bool(
            spread and cell.is_whole and spread.count == len(cell.trials) and not math.isnan(spread.mean)
        )

    def best_of(self, column: dict[str, Cell]) -> float | None:
        means = [
            spread.mean for each in column.values() if self.is_ranked(each) and (spread := self.spread(each))
        ]
        if self.table.minimizes is None or len(means) < 2:
            return None
        return min(means) if self.table.minimizes else max(means)

    @cached_property
    def differences(self) -> dict[Cell, Difference]:
        pairs = [
            (cell, baseline)
            for column in self.columns.values()
            if (baseline := column.get(self.baseline or ""))
            for cell in column.values()
            if cell is not baseline and self.is_ranked(cell) and self.is_ranked(baseline)
        ]
        found = differences([(self._by_seed(cell), self._by_seed(baseline)) for cell, baseline in pairs])
        return {cell: each for (cell, _), each in zip(pairs, found, strict=True) if each}

    def versions(self, cell: Cell) -> list[str]:
        return list(dict.fromkeys(self._versions[run.folder] for run in cell.runs))

    @property
    def has_several_versions(self) -> bool:
        return len(set(self._versions.values())) > 1

    def rows(self) -> list[dict[str, Any]]:
        """The rows of table.csv."""
        rows = []
        for cell in self.cells:
            spread, difference = self.spread(cell), self.differences.get(cell)
            row = {METHOD: cell.method, **cell.condition, "n": spread.count if spread else 0}
            row |= {"mean": spread and spread.mean, "sd": spread and spread.deviation}
            row |= {key: cell.chosen.get(key) for key in self.chosen_keys}
            for column, name in _OF_A_DIFFERENCE.items():
                row[column] = getattr(difference, name) if difference else None
            row |= {"missing_runs": len(cell.trials) - row["n"], "failed_clients": cell.group.failed_replies}
            row["settings_tried"] = cell.tuning.tried if cell.tuning else 0
            row["at_edge"] = " ".join(cell.tuning.edges) if cell.tuning else ""
            rows.append(
                row | {"version": "; ".join(self.versions(cell)), "score": self.table.figure_in_words}
            )
        return rows

    @property
    def warnings(self) -> list[str]:
        return [*self._tuning_warnings(), *self._setting_warnings()]

    def _tuning_warnings(self) -> Iterator[str]:
        tunings = [each.tuning for each in self.cells if each.tuning and each.tuning.tried > 1]
        if self.table.metrics and any(each.metric == ".".join(self.table.metrics[0]) for each in tunings):
            yield (
                f"Settings were chosen by the reported metric, {self.table.metrics[0][1]}, "
                "which flatters the methods that tried most."
            )
        seeds = {trial.seed for cell in self.cells for trial, _ in cell.trials}
        if any(seeds.intersection(each.seeds) for each in tunings):
            yield "Settings were chosen on seeds that are also reported, which flatters the figures."

    def _setting_warnings(self) -> Iterator[str]:
        """Name the settings in which runs differ although no study said so, as after a changed default."""
        values: dict[str, dict[str, set[str]]] = {}
        for cell in self.cells:
            for run in cell.runs:
                for key, value in run.manifest.settings.items():
                    if key not in {*cell.condition, *self.chosen_keys, *_NO_SETTINGS}:
                        values.setdefault(key, {}).setdefault(shown(value), set()).add(cell.method)
        for key, methods in values.items():
            names_the_methods = all(names == {value} for value, names in methods.items())
            if len(methods) > 1 and key not in self._of_methods and not names_the_methods:
                parts = [f"{value} for {listing(sorted(names), 3)}" for value, names in methods.items()]
                yield f"The runs differ in {short_names([key])[0]}: {listing(parts, 4)}."

    @cached_property
    def _of_methods(self) -> set[str]:
        return {key for cell in self.cells for trial, _ in cell.trials for key in trial.own_keys}

    @cached_property
    def _versions(self) -> dict[Path, str]:
        return versions_of(run for cell in self.cells for run in cell.runs)

    def _by_seed(self, cell: Cell) -> dict[int, float]:
        scores = {
            t.seed: self.table.score_of(run.trainings[0]) for t, run in cell.trials if run and run.trainings
        }
        return {
            seed: score for seed, score in scores.items() if score is not None and known(score) is not None
        }


_OF_A_DIFFERENCE = {"difference": "mean", "difference_low": "low", "difference_high": "high"}
_OF_A_DIFFERENCE |= {"pairs": "pairs", "p": "p", "p_adjusted": "p_adjusted"}
_NO_SETTINGS = ("seed", "run_config.seed", "libraries", "virtual_hosts")


def short_names(keys: Sequence[str]) -> list[str]:
    """Leave out `run_config.` and `env.`, unless two keys would then be the same."""
    short = [key.partition(".")[2] or key for key in keys]
    return short if len(set(short)) == len(short) else list(keys)
