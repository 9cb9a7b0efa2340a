"""Trains with the strategy that the run config names, tests after each round, and writes final_model.npz."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, Context, Message, MetricRecord
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAdam, FedAvg, FedProx, Strategy

from . import images, task

try:
    from e2cfl_runtime.checkpoints import checkpointed
except ImportError:
    # Under plain Flower the app runs without checkpoints.
    checkpointed = None

app = ServerApp()


class SinglePrecisionFedAdam(FedAdam):
    """Flower's FedAdam returns doubles, which would make it send twice the others' bytes."""

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        arrays, metrics = super().aggregate_train(server_round, replies)
        return arrays and ArrayRecord(task.in_single_precision(arrays.to_numpy_ndarrays())), metrics


def strategy_of(run: Mapping[str, Any]) -> Strategy:
    clients = int(run["clients-per-round"])
    # With so small a fraction, the least number of clients decides.
    options = {"fraction_train": 1e-9, "fraction_evaluate": 0.0}
    options |= {"min_train_nodes": clients, "min_available_nodes": clients}
    match run["strategy"]:
        case "FedAvg":
            return FedAvg(**options)
        case "FedProx":
            return FedProx(proximal_mu=float(run["proximal-mu"]), **options)
        case "FedAdam":
            return SinglePrecisionFedAdam(eta=float(run["server-learning-rate"]), **options)
        case "FedBuff":
            from e2cfl_runtime.strategies import FedBuff

            return FedBuff(int(run["buffer-size"]), concurrency=clients)
    raise ValueError(f"`strategy` is {run['strategy']!r}; it must be FedAvg, FedProx, FedAdam or FedBuff")


@app.main()
def main(grid: Grid, context: Context) -> None:
    run = context.run_config
    held_out = images.take(task.dataset(run), "test", slice(None))
    validation = images.take(task.dataset(run), "train", slice(-task.VALIDATION_EXAMPLES, None))

    def test(_round: int, arrays: ArrayRecord) -> MetricRecord:
        model = arrays.to_numpy_ndarrays()
        tuned_by = {"val_accuracy": task.evaluate(model, *validation)["accuracy"]}
        return MetricRecord(task.evaluate(model, *held_out) | tuned_by)

    strategy = checkpointed(strategy_of(run)) if checkpointed else strategy_of(run)
    first = ArrayRecord(task.new_model(int(run["hidden-units"]), int(run["seed"])))
    rounds, deadline = int(run["num-server-rounds"]), float(run["deadline"])
    result = strategy.start(grid, first, rounds, deadline, evaluate_fn=test)
    np.savez("final_model.npz", *result.arrays.to_numpy_ndarrays())
