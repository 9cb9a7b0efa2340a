"""Which trainings are repeats of each other, and what tells the others apart."""

import json
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from e2cfl.report.reading.rounds import Training
from e2cfl.report.reading.run import Run

_SOURCE_SUFFIXES = (".py", ".toml", ".yaml", ".yml")
_INPUTS = "inputs"

Settings = dict[str, str]


@dataclass(frozen=True)
class Condition:
    label: str  # empty if it is the only one, and has no app_conf
    repeats: list[tuple[Run, Training]]


@dataclass(frozen=True)
class Spread:
    count: int
    mean: float
    deviation: float | None
    """The sample standard deviation, from two values on."""


def spread_of(values: Iterable[float]) -> Spread:
    """Average the values. NaN spreads to the mean: a repeat that diverged must not drop out of sight."""
    every = list(values)
    mean = math.fsum(every) / len(every)
    squares = math.fsum((value - mean) ** 2 for value in every)
    return Spread(len(every), mean, math.sqrt(squares / (len(every) - 1)) if len(every) > 1 else None)


def conditions_of(runs: Sequence[Run]) -> list[Condition]:
    groups: list[tuple[str, Settings, list[tuple[Run, Training]]]] = []
    series: dict[tuple[object, ...], Settings] = {}
    for run, series_name in _with_series(sorted(runs, key=lambda run: (run.origin, run.manifest.repeat))):
        for training in run.trainings:
            name, own = _name(run, training), _settings(run, training)
            # What one `deploy --repeat` ran are repeats, even if a setting is made from the repeat's number.
            settings = series.setdefault((name, own[_INPUTS], run.manifest.scenario_dir, series_name), own)
            if not (group := next((each for each in groups if each[:2] == (name, settings)), None)):
                groups.append(group := (name, settings, []))
            group[2].append((run, training))
    return [
        Condition(_label(name, settings, [each[1] for each in groups if each[0] == name]), repeats)
        for name, settings, repeats in groups
    ]


def _with_series(runs: Sequence[Run]) -> Iterator[tuple[Run, str]]:
    """Yield each run with its series, which is inferred only if its manifest records no trial."""
    inferred: dict[tuple[object, ...], str] = {}
    for run in runs:
        manifest, command = run.manifest, (run.manifest.scenario_dir, *run.manifest.command)
        if manifest.trials:
            yield run, manifest.trials[0].series or run.name
        else:
            inferred[*command, manifest.repeat] = inferred.get((*command, manifest.repeat - 1), run.name)
            yield run, inferred[*command, manifest.repeat]


def _name(run: Run, training: Training) -> str:
    entry = None if training.entry is None else f"entry {training.entry}"
    return ", ".join(filter(None, [run.app_conf_of(training), entry]))


def _settings(run: Run, training: Training) -> Settings:
    manifest = run.manifest
    values: dict[str, object] = {"kind": run.kind, "": run.subject}
    if trial := manifest.trial(run.app_conf_of(training)):
        values |= {key.removeprefix("run_config."): value for key, value in trial.overrides.items()}
        values.pop("app_conf", None)
    if simulation := manifest.simulation:
        values |= {"engine": simulation.engine, "clients": simulation.clients, "flower": simulation.flower}
        values |= {"workers": len(simulation.workers), **simulation.run_config}
        values |= {"scenario": Path(manifest.scenario_dir).name} if training.is_virtual else {}
        values |= {"compute_time": stated} if (stated := simulation.options.get("compute_time")) else {}
    elif federation := run.federation_of(training):
        values |= {"app": Path(manifest.artifacts_dir).name, "clients": len(federation.nodes)}
        values |= {"flower": federation.flower, **federation.run_config}
    sources = sorted(
        (each.root, each.path, each.sha256 or "")
        for each in manifest.inputs
        if each.path.endswith(_SOURCE_SUFFIXES)
    )
    values[_INPUTS] = f"{zlib.crc32(json.dumps(sources).encode()):08x}"
    return {key: str(value) for key, value in values.items() if "seed" not in key.lower()}


def _label(name: str, settings: Settings, namesakes: Sequence[Settings]) -> str:
    """Add settings to the name, in their order, until no other condition of that name has the same."""
    parts, rivals = [name], [other for other in namesakes if other != settings]
    for key in dict.fromkeys([*settings, *(key for other in rivals for key in other)]):
        value = settings.get(key)
        if any(other.get(key) != value for other in rivals):
            parts.append(value if value and key in ("", "kind") else f"{key}={value or 'unset'}")
            rivals = [other for other in rivals if other.get(key) == value]
    return ", ".join(filter(None, parts))
