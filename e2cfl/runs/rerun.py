"""Rebuilding a run's folders from its results, and comparing two runs."""

import math
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from e2cfl.errors import E2cflError, counted, listing
from e2cfl.progress import Progress
from e2cfl.results.manifest import Input, Manifest
from e2cfl.results.rounds import Training, metric_name, metrics_in
from e2cfl.results.run import read_runs
from e2cfl.runs.inputs import LARGEST_COPY_BYTES, file_hash
from e2cfl.runtime.common.app.contents import RESERVED_NAMES
from e2cfl.system.cache import cache_folder
from e2cfl.system.credentials import has_credential_name
from e2cfl.system.files import digest, private_folder, walk_files
from e2cfl.system.masking import MASK, unmasked

_MOST_METRICS = 8


@dataclass(frozen=True)
class Rebuilt:
    scenario_dir: Path
    artifacts_dir: Path


def rebuild(results: Path, manifest: Manifest, data: Sequence[Path], progress: Progress) -> Rebuilt:
    """Put the run's files in the cache, at their old paths below one root, so that `../x` still holds."""
    root = private_folder(cache_folder() / "reruns") / digest([results, manifest.started])
    originals = {"scenario": manifest.scenario_dir, "artifacts": manifest.artifacts_dir}
    inputs = [each for each in manifest.inputs if each.root == "artifacts" or not manifest.simulation]
    if not inputs:
        raise E2cflError(
            f"{results.name} ended before its files were recorded", "name another results folder"
        )
    missing = []
    for each in inputs:
        original = Path(originals[each.root], each.path)
        if ".." in original.parts or not original.is_absolute():
            raise E2cflError(f"the manifest names {original}, which is outside its folders", "it was altered")
        target = root / original.relative_to("/")
        if each.sha256 is None or file_hash(target) == each.sha256:
            continue
        source = next(
            (file for file in _places(each, results, original, data) if file_hash(file) == each.sha256), None
        )
        if source:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            target.symlink_to(source) if source.stat().st_size > LARGEST_COPY_BYTES else shutil.copy(
                source, target
            )
        elif each.is_private and each.copied_to and (results / each.copied_to).is_file():
            text = unmasked((results / each.copied_to).read_bytes().decode(errors="surrogateescape"))
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            target.write_bytes(text.encode(errors="surrogateescape"))
            shutil.copymode(results / each.copied_to, target)
            if file_hash(target) != each.sha256:
                progress.warn(f"{each.path} held a secret, and the run has a mask in its place")
        elif each.is_private or has_credential_name(original):
            progress.warn(f"{each.path} may hold secrets, so it was not kept, and the run goes without it")
        else:
            missing.append(each.path)
    if missing:
        message = (
            f"the results have only the hash of {listing(missing)}, and no such file is at its old place"
        )
        raise E2cflError(message, "name a folder that holds a copy with --data")
    folders = [root / Path(each).relative_to("/") for each in originals.values()]
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
    return Rebuilt(*folders)


def warn_of_masks(manifest: Manifest, progress: Progress) -> None:
    """Name each masked setting whose variable is not set here. The others get their values back."""
    for trial in manifest.trials:
        for key, value in trial.overrides.items():
            if isinstance(value, str) and MASK in unmasked(value):
                progress.warn(f"{key} is '{value}': that masks a secret, so the app's default is used")


def _places(entry: Input, results: Path, original: Path, data: Sequence[Path]) -> Iterator[Path]:
    yield from [results / entry.copied_to] if entry.copied_to else []
    yield original
    for folder in data:
        yield from (file for file in walk_files(folder, lambda _: True) if file.name == original.name)


def differences(earlier: Path, later: Path) -> list[str]:
    """Say how the later run's figures, outputs and machines differ."""
    old, new = read_runs([earlier, later])
    lines, pairs = [], {(each.app_conf, each.entry): each for each in new.trainings}
    for training in old.trainings:
        own = _of_training(training, pairs.get((training.app_conf, training.entry)))
        lines += [f"{training.app_conf}: {line}" if training.app_conf else line for line in own]
    outputs = [
        file.relative_to(earlier)
        for file in walk_files(earlier, lambda each: each.name not in RESERVED_NAMES)
    ]
    outputs = [each for each in outputs if each.name not in RESERVED_NAMES and (later / each).is_file()]
    same = {each: file_hash(earlier / each) == file_hash(later / each) for each in outputs}
    for is_same, verdict in ((True, "The same, byte for byte"), (False, "Files that differ")):
        if names := [str(each) for each in same if same[each] == is_same]:
            lines.append(f"{verdict}: {listing(names)}")
    before, now = _machines(old.manifest), _machines(new.manifest)
    if before and now and before != now:
        lines.append(f"It ran on {now}, and before on {before}.")
    return lines


def _of_training(old: Training, new: Training | None) -> Iterator[str]:
    rounds = new.rounds if new else []
    if len(rounds) != len(old.rounds):
        yield f"It had {counted(len(old.rounds), 'round')}, and now has {len(rounds)}."
    gaps = {}
    for metric in metrics_in([old]) if new else ():
        values = [
            (a.metrics.get(metric, math.nan), b.metrics.get(metric, math.nan))
            for a, b in zip(old.rounds, rounds, strict=False)
        ]
        gaps[metric] = max((_gap(*pair) for pair in values), default=0)
    if gaps and not any(gaps.values()):
        yield f"Every metric is the same in all {counted(min(len(rounds), len(old.rounds)), 'round')}."
    for metric in [each for each in gaps if gaps[each]][:_MOST_METRICS]:
        lasts = (each.last(metric) if each else None for each in (old, new))
        ends = ", and now at ".join("no value" if each is None else f"{each:.6g}" for each in lasts)
        yield f"{metric_name(metric)} ended at {ends}; in a round it differs by up to {gaps[metric]:.3g}."


def _gap(one: float, other: float) -> float:
    if math.isnan(one) or math.isnan(other):
        return 0 if math.isnan(one) and math.isnan(other) else math.inf
    return abs(one - other)


def _machines(manifest: Manifest) -> str:
    found = [manifest.simulation.hardware] if manifest.simulation else []
    found += [machine for each in manifest.federations for machine in each.hardware.values()]
    return listing(sorted({str(name) for each in found if each for name in (each["cpu"], *each["gpus"])}))
