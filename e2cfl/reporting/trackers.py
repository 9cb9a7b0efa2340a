"""Runs, written for MLflow or TensorBoard through their own clients."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from e2cfl.errors import E2cflError
from e2cfl.results.manifest import Manifest
from e2cfl.results.rounds import Training, metric_name
from e2cfl.results.run import read_run
from e2cfl.results.study import read_study
from e2cfl.results.sweep import SWEEP
from e2cfl.runtime.common.app.run_config import as_text
from e2cfl.system.extras import import_extra

_MLFLOW_STATUS = {"succeeded": "FINISHED", "failed": "FAILED"}
# The most that MLflow takes in one call, and in one value.
_METRICS_AT_ONCE, _PARAMETERS_AT_ONCE, _LONGEST_NAME, _LONGEST_VALUE = 1000, 100, 240, 6000


@dataclass(frozen=True)
class TrackedRun:
    experiment: str
    name: str
    status: str
    manifest: Manifest
    settings: dict[str, Any]
    training: Training | None

    @property
    def identity(self) -> str:
        return f"{self.manifest.started:%Y%m%d%H%M%S%f}-{self.name}"

    def points(self) -> Iterator[tuple[str, float, int, float]]:
        """Yield the name, value, round and Unix time of each figure."""
        for each in self.training.rounds if self.training else ():
            for key, value in each.figures.items():
                yield metric_name(key), value, each.number, each.started + each.seconds


def tracked_runs(folder: Path) -> Iterator[TrackedRun]:
    """Yield a run for each training of a results folder, or of a sweep's trials."""
    index = read_study(folder).index if (folder / SWEEP).exists() else None
    trials = {folder / each.folder: each for each in index.trials if each.folder} if index else {folder: None}
    for place, trial in trials.items():
        run = read_run(place)
        manifest = run.manifest
        trainings: Sequence[Training | None] = run.trainings
        for training in trainings or [None]:
            conditions = manifest.trial(training.app_conf if training else None)
            federation, simulation = training and run.federation_of(training), manifest.simulation
            config = federation.whole_run_config or federation.run_config if federation else {}
            settings = {
                f"run_config.{k}": v for k, v in (simulation.run_config if simulation else config).items()
            }
            settings |= {"clients": simulation.clients, "seed": simulation.seed} if simulation else {}
            settings |= conditions.overrides | {"seed": conditions.seed} if conditions else {}
            parts = [training.app_conf, training.entry] if training and len(trainings) > 1 else []
            name = "-".join(map(str, filter(None, [trial.name if trial else run.name, *parts])))
            status = trial.status if trial else run.status
            known = {key: value for key, value in settings.items() if value is not None}
            yield TrackedRun(index.name if index else run.subject, name, status, manifest, known, training)


def to_mlflow(runs: Sequence[TrackedRun], address: str) -> None:
    """Log the runs. One that was exported before is replaced."""
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    mlflow = import_extra("mlflow", "mlflow")
    try:
        client = mlflow.MlflowClient(address)
        for run in runs:
            _log_run(mlflow.entities, client, run)
    except mlflow.exceptions.MlflowException as error:
        raise E2cflError(f"MLflow refused: {error.message}", "check the address given with -o") from None


def _log_run(entities: Any, client: Any, run: TrackedRun) -> None:
    found = client.get_experiment_by_name(run.experiment)
    experiment = found.experiment_id if found else client.create_experiment(run.experiment)
    identity = _plain_name(run.identity)
    for earlier in client.search_runs([experiment], f"tags.`e2cfl.run` = '{identity}'"):
        client.delete_run(earlier.info.run_id)
    manifest, tags = run.manifest, {"e2cfl.run": identity, "e2cfl.status": run.status}
    tags |= {"mlflow.source.git.commit": manifest.git.commit} if manifest.git else {}
    run_id = client.create_run(
        experiment, int(manifest.started.timestamp() * 1000), tags, run.name
    ).info.run_id
    names = _DistinctNames()
    settings = [
        entities.Param(names[key], as_text(each)[:_LONGEST_VALUE]) for key, each in run.settings.items()
    ]
    metrics = [
        entities.Metric(names[key], value, int(at * 1000), step) for key, value, step, at in run.points()
    ]
    for start in range(0, len(settings), _PARAMETERS_AT_ONCE):
        client.log_batch(run_id, params=settings[start : start + _PARAMETERS_AT_ONCE])
    for start in range(0, len(metrics), _METRICS_AT_ONCE):
        client.log_batch(run_id, metrics=metrics[start : start + _METRICS_AT_ONCE])
    ended = int((manifest.finished or manifest.started).timestamp() * 1000)
    client.set_terminated(run_id, _MLFLOW_STATUS.get(run.status, "KILLED"), ended)


def to_tensorboard(runs: Sequence[TrackedRun], folder: Path) -> None:
    """Write a subfolder for each run, in place of its earlier events."""
    summary = import_extra("tensorboard.summary.writer.event_file_writer", "tensorboard")
    hparams = import_extra("tensorboard.plugins.hparams.summary_v2", "tensorboard")
    events = import_extra("tensorboard.compat.proto.event_pb2", "tensorboard")
    for run in runs:
        place = folder / _plain_name(run.experiment) / _plain_name(run.name)
        for earlier in place.glob("events.out.tfevents.*"):
            earlier.unlink()
        writer, began = summary.EventFileWriter(str(place)), run.manifest.started.timestamp()
        settings = {
            key: each if isinstance(each, int | float) else as_text(each)
            for key, each in run.settings.items()
        }
        described = hparams.hparams_pb(settings | {"status": run.status}, run.identity, began)
        writer.add_event(events.Event(wall_time=began, summary=described))
        for name, value, step, at in run.points():
            event = events.Event(wall_time=at, step=step)
            event.summary.value.add(tag=name.replace(".", "/", 1), simple_value=value)
            writer.add_event(event)
        writer.close()


class _DistinctNames(dict[str, str]):
    """Names that MLflow takes, which stay distinct."""

    def __missing__(self, name: str) -> str:
        plain = _plain_name(name)
        self[name] = plain if plain not in self.values() else f"{plain}_{len(self)}"
        return self[name]


def _plain_name(name: str) -> str:
    return re.sub(r"[^\w.-]|^\.", "_", name)[:_LONGEST_NAME]
