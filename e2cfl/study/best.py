"""best.yaml: a study of each search's winner, which any backend can run."""

import os
from collections.abc import Sequence
from pathlib import Path

import yaml

from e2cfl.errors import E2cflError, listing
from e2cfl.runtime.common.app.run_config import as_text
from e2cfl.scenario.problems import short_path
from e2cfl.scenario.study import Settings
from e2cfl.study.design import Design
from e2cfl.study.search import Search
from e2cfl.system.files import write_atomically

BEST = "best.yaml"


def write_best(design: Design, searches: Sequence[Search], folder: Path) -> None:
    if losers := [written(each.combination) for each in searches if not each.winner]:
        which = f" for {listing(losers, 3)}" if any(losers) else ""
        raise E2cflError(
            f"the search has no winner{which}: no draw succeeded, with a finite figure, for every seed"
        )
    study, progress, winners = (
        design.study,
        design.request.progress,
        [each.winner for each in searches if each.winner],
    )
    kept = study.file.model_dump(
        mode="json", exclude_unset=True, exclude={"vary", "exclude", "search", "fixed"}
    )
    for key in ("app", "scenario"):
        if path := getattr(study.file, key):
            kept[key] = os.path.relpath(study.folder(path), folder)
    kept["simulate"] = study.simulate.model_dump(mode="json", exclude_unset=True)
    kept |= {"fixed": design.typed_settings(study.file.fixed), "include": [each.settings for each in winners]}
    text = yaml.safe_dump(
        kept | design.goal.model_dump(exclude_none=True), sort_keys=False, allow_unicode=True
    )
    write_atomically(folder / BEST, f"# The best settings that the search has found.\n{text}", mode=0o644)
    for each in winners:
        mark = f", though {each.failed_replies:,} of its replies failed" if each.failed_replies else ""
        progress.note(f"Best: {written(each.settings)}, with {each.value:.4g}{mark}")
    progress.note(f"To run the best again, on any backend: e2cfl sweep {short_path(folder / BEST)}")


def written(settings: Settings) -> str:
    return " ".join(f"{key}={as_text(value)}" for key, value in settings.items())
