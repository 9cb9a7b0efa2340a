"""Which runs are repeats of each other, and what tells the others apart."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from e2cfl.results.manifest import Manifest
from e2cfl.results.rounds import Training
from e2cfl.results.run import Run
from e2cfl.results.table import Group
from e2cfl.runs.dependence import have_same_files
from e2cfl.runs.recorded import recorded_settings
from e2cfl.system.files import digest

_SEED = re.compile(r"(env\.)?(random[-_]?)?seed", re.IGNORECASE)
_INPUTS, _RESUMED = "inputs", "resumed"

Settings = dict[str, str]


@dataclass(frozen=True)
class Condition:
    label: str  # empty if it is the only one, and has no app_conf
    repeats: list[tuple[Run, Training | None]]

    @property
    def group(self) -> Group:
        group = Group((self.label or self.repeats[0][0].subject,))
        for run, training in self.repeats:
            group.add(run.status, training)
        return group


def conditions_of(runs: Sequence[Run]) -> list[Condition]:
    """Group the runs. A simulation that succeeded twice with one seed counts once, and gets a note."""
    groups: list[tuple[str, Settings, dict[object, tuple[Run, Training | None]]]] = []
    series: dict[tuple[object, ...], Settings] = {}
    versions: list[Manifest] = []
    for run, series_name in _with_series(
        sorted(runs, key=lambda run: (run.manifest.started, run.manifest.repeat))
    ):
        if not (version := next((each for each in versions if have_same_files(each, run.manifest)), None)):
            versions.append(version := run.manifest)
        trainings: Sequence[Training | None] = run.trainings
        for training in trainings or ([None] if run.manifest.simulation else []):
            name, whole = _name(run, training), _settings(run, training)
            own = {key: value for key, value in whole.items() if not _SEED.fullmatch(key)}
            own[_INPUTS] = digest([[each.sha256 for each in version.inputs], version.data])[:8]
            # What one `deploy --repeat` ran are repeats, even if a setting is made from the repeat's number.
            settings = series.setdefault((name, own[_INPUTS], run.manifest.scenario_dir, series_name), own)
            if not (group := next((each for each in groups if each[:2] == (name, settings)), None)):
                groups.append(group := (name, settings, {}))
            simulation = run.manifest.simulation
            is_seeded = simulation and simulation.seed is not None and run.status == "succeeded"
            if (key := digest(whole) if is_seeded else run.folder) in group[2]:
                run.notes.append(
                    f"it has the settings and the seed of {group[2][key][0].name}, and takes its place"
                )
            group[2][key] = run, training
    return [
        Condition(
            _label(name, settings, [each[1] for each in groups if each[0] == name]), [*repeats.values()]
        )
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


def _name(run: Run, training: Training | None) -> str:
    entry = f"entry {training.entry}" if training and training.entry is not None else None
    app_conf = run.app_conf_of(training)
    return ", ".join(filter(None, [app_conf, entry]))


def _settings(run: Run, training: Training | None) -> Settings:
    """Return its spec's settings, after what the run found out about itself, which makes better labels."""
    manifest, trial = run.manifest, run.trial_of(training)
    values: dict[str, object] = {"kind": run.kind, "": run.subject}
    if simulation := manifest.simulation:
        values |= {"engine": simulation.engine, "clients": simulation.clients, "flower": simulation.flower}
        values |= {"workers": len(simulation.workers), "scenario": Path(manifest.scenario_dir).name}
    elif training and (federation := run.federation_of(training)):
        values |= {"app": Path(manifest.artifacts_dir).name, "clients": len(federation.nodes)}
        values |= {"flower": federation.flower, **(federation.whole_run_config or federation.run_config)}
    for key, value in recorded_settings(run.folder, manifest, trial).items():
        name = {"seed": "SEED"}.get(key, key.removeprefix("run_config."))
        # An app's own setting may have the name of one of ours.
        values[key if values.get(name, value) != value else name] = value
    if trial and trial.changes:
        values[_RESUMED] = _changes_in_words(trial.changes)
    return {key: str(value) for key, value in values.items() if key not in ("app_conf", "place")}


def _changes_in_words(changes: Sequence[dict[str, Any]]) -> str:
    words = []
    for change in changes:
        words += [f"{key.rpartition('.')[2]} was {old}" for key, (old, _) in change["settings"].items()]
        words += [f"{Path(name).name} was {str(old)[:6]}" for name, (old, _) in change["files"].items()]
        words += [f"losing {each}" for each in change.get("lacks", ())]
    return "; ".join(words)


def _label(name: str, settings: Settings, namesakes: Sequence[Settings]) -> str:
    """Add settings to the name, in their order, until no other condition of that name has the same."""
    parts, rivals = [name], [other for other in namesakes if other != settings]
    keys = dict.fromkeys([*settings, *(key for other in rivals for key in other)])
    for key in sorted(keys, key=lambda key: key in ("virtual_hosts", "libraries", _INPUTS)):
        value = settings.get(key)
        if any(other.get(key) != value for other in rivals):
            parts.append(value if value and key in ("", "kind") else _named(key, value))
            rivals = [other for other in rivals if other.get(key) == value]
    return ", ".join(filter(None, parts))


def _named(key: str, value: str | None) -> str:
    if key == _RESUMED:
        return f"resumed ({value})" if value else ""
    return f"{key}={value or 'unset'}"
