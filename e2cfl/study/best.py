"""best.yaml: a study of each search's winner, which any backend can run."""

import os
from collections.abc import Sequence
from pathlib import Path

import yaml

from e2cfl.errors import E2cflError, listing
from e2cfl.runtime.common.app.run_config import as_text
from e2cfl.scenario.problems import short_path
from e2cfl.scenario.study import METHOD, Settings
from e2cfl.study.design import Design
from e2cfl.study.tuning import Tuner
from e2cfl.system.files import write_atomically

BEST = "best.yaml"


def write_best(design: Design, tuners: Sequence[Tuner], folder: Path) -> None:
    if losers := [written(each.combination) for each in tuners if not each.winner]:
        which = f" for {listing(losers, 3)}" if any(losers) else ""
        raise E2cflError(
            f"the search has no winner{which}: no draw succeeded, with a finite figure, for every seed"
        )
    study, progress = design.study, design.request.progress
    winners = [each.winner for each in tuners if each.winner]
    kept = study.file.model_dump(
        mode="json", exclude_unset=True, exclude={"vary", "exclude", "search", "fixed", "methods"}
    )
    for key in ("app", "scenario"):
        if path := getattr(study.file, key):
            kept[key] = os.path.relpath(study.folder(path), folder)
    for name, method in study.file.methods.items():
        own = {"app": os.path.relpath(study.app_of(name), folder)} if method.app else {}
        kept.setdefault("methods", {})[name] = own | {"fixed": design.typed_settings(method.fixed, name)}
    kept["simulate"] = study.simulate.model_dump(mode="json", exclude_unset=True)
    kept["fixed"] = design.typed_settings(study.file.fixed, design.combinations[0].get(METHOD))
    kept["include"] = [each for each in design.combinations if not design.ranges_of(each)]
    kept["include"] += [each.settings for each in winners]
    text = yaml.safe_dump(
        kept | design.goal.model_dump(exclude_defaults=True), sort_keys=False, allow_unicode=True
    )
    write_atomically(folder / BEST, f"# The best settings that the search has found.\n{text}", mode=0o644)
    # With methods, a table shows them.
    for each in winners if not study.file.methods else ():
        failed = sum(training.failed for training in each.trainings)
        mark = f", though {failed:,} of its replies failed" if failed else ""
        progress.note(f"Best: {written(each.settings)}, with {each.value:.4g}{mark}")
    progress.note(f"To run the best again, on any backend: e2cfl sweep {short_path(folder / BEST)}")


def written(settings: Settings) -> str:
    return " ".join(f"{key}={as_text(value)}" for key, value in settings.items())
