"""What the methods' strategies are made of."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from e2cfl_runtime.strategies import StreamingFedAvg
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid

from . import model

Arrays = dict[str, np.ndarray]
Aggregate = tuple[ArrayRecord | None, MetricRecord | None]


def sampling(run: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options of Flower's FedAvg that choose a round's clients."""
    if not 0 < run["fraction-train"] <= 1:
        raise ValueError(f"`fraction-train` is {run['fraction-train']}; it must be above 0, and 1 at most")
    return {
        "fraction_train": run["fraction-train"],
        "min_train_nodes": 1,
        "min_available_nodes": run["min-clients"],
        "fraction_evaluate": 0.0,
    }


def arrays_of(record: ArrayRecord) -> Arrays:
    return {name: array.numpy() for name, array in record.items()}


def record_of(arrays: Arrays) -> ArrayRecord:
    return ArrayRecord({name: Array(np.asarray(array)) for name, array in arrays.items()})


class ServerStep(StreamingFedAvg):
    """Takes the mean of the clients' arrays, and lets `step` make the next parameters of it."""

    def __init__(self, run: Mapping[str, Any], **options: Any) -> None:
        super().__init__(**sampling(run), **options)
        self.run = run

    def step(self, parameters: Arrays, mean: Arrays, metrics: MetricRecord) -> Arrays:
        """Return the new parameters, from those that the round began with."""
        raise NotImplementedError(f"{type(self).__name__} must define `step`")

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self.sent = arrays
        return super().configure_train(server_round, arrays, config, grid)

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregate:
        record, metrics = super().aggregate_train(server_round, replies)
        if record is None:
            return None, None
        mean = arrays_of(record)
        names = model.parameter_names(model.first_model(self.run))
        stepped = self.step({name: self.sent[name].numpy() for name in names}, mean, metrics)
        return _with_parameters({name: mean[name] for name in self.sent}, stepped, names), metrics


def server_optimizer(flowers: type, run: Mapping[str, Any], **options: Any) -> StreamingFedAvg:
    """Return one of Flower's server optimizers, which here moves only the parameters and keeps their type.

    Left to itself it would move BatchNorm's variances too, even below zero.
    """

    class Optimizer(flowers, _MeanKeeper):
        def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregate:
            stepped, metrics = super().aggregate_train(server_round, replies)
            if stepped is None:
                return None, None
            names = model.parameter_names(model.first_model(run))
            return _with_parameters(vars(self).pop("mean"), arrays_of(stepped), names), metrics

    Optimizer.__name__ = flowers.__name__
    return Optimizer(**sampling(run), **options)


class _MeanKeeper(StreamingFedAvg):
    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregate:
        record, metrics = super().aggregate_train(server_round, replies)
        if record is not None:
            self.mean = arrays_of(record)
        return record, metrics


def _with_parameters(mean: Arrays, stepped: Arrays, names: list[str]) -> ArrayRecord:
    return record_of(mean | {name: np.asarray(stepped[name], mean[name].dtype) for name in names})
