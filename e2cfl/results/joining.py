"""Several sweeps in one comparison."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from e2cfl.results.comparison import Cell, Comparison
from e2cfl.results.study import Study
from e2cfl.results.sweep import Goal
from e2cfl.results.values import shown
from e2cfl.results.versions import versions_of


def joined(studies: Sequence[Study], goal: Goal) -> Comparison:
    """A method that is in two sweeps is one row if its runs differ only in their seeds, and otherwise two."""
    names = [each.folder.name.removesuffix("-results") for each in studies]
    if len(set(names)) < len(names):
        names = [f"{each.folder.parent.name}/{name}" for each, name in zip(studies, names, strict=True)]
    keys = list({key: None for study in studies for cell in study.cells() for key in cell.condition})
    versions = versions_of(run for study in studies for cell in study.cells() for run in cell.runs)
    places: dict[tuple[str, str], list[tuple[str, Cell]]] = {}
    for name, study in zip(names, studies, strict=True):
        for cell in study.cells():
            condition = {key: cell.condition.get(key, _setting(cell, key)) for key in keys}
            chosen = {key: value for key, value in cell.chosen.items() if key not in keys}
            own = replace(
                cell, method=cell.method if study.layout.method else name, condition=condition, chosen=chosen
            )
            places.setdefault((own.method, repr([*map(shown, condition.values())])), []).append((name, own))

    def kinds(cells: Sequence[tuple[str, Cell]]) -> set[str]:
        return {
            repr([versions[run.folder], _but_seed(run.manifest.settings)]) for _, c in cells for run in c.runs
        }

    split = {method for (method, _), cells in places.items() if len(cells) > 1 and len(kinds(cells)) > 1}
    result: list[Cell] = []
    for (method, _), cells in places.items():
        if method in split:
            result += [replace(cell, method=f"{method} ({name})") for name, cell in cells]
        else:
            # A seed that both have counts once, and as a run that succeeded if either did.
            every = sorted(
                (each for _, cell in cells for each in cell.trials), key=lambda e: e[0].status == "succeeded"
            )
            result.append(replace(cells[0][1], trials=list({each[0].seed: each for each in every}.values())))
    order = list(Counter(cell.method for cell in result))
    if goal.baseline in split:
        goal = goal.model_copy(
            update={"baseline": next(m for m in order if m.startswith(f"{goal.baseline} ("))}
        )
    return Comparison(cells=sorted(result, key=lambda cell: order.index(cell.method)), goal=goal)


def _setting(cell: Cell, key: str) -> Any:
    """Find the value that a sweep had for a key which only another varies."""
    trial = next((trial for run in cell.runs for trial in run.manifest.trials), None)
    return (trial.overrides | (trial.settings or {})).get(key) if trial else None


def _but_seed(settings: dict[str, Any]) -> list[tuple[str, Any]]:
    return sorted((key, value) for key, value in settings.items() if key not in ("seed", "run_config.seed"))
