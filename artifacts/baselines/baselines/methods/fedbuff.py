"""FedBuff (Nguyen et al., 2022): nobody waits for a straggler, and a stale update counts for less."""

from collections.abc import Mapping
from typing import Any

from e2cfl_runtime.strategies import FedBuff
from flwr.serverapp.strategy import Strategy

from ..client import Client, Update


def strategy(run: Mapping[str, Any]) -> Strategy:
    return FedBuff(
        run["buffer-size"],
        concurrency=run["concurrency"],
        server_learning_rate=run["server-learning-rate"],
        min_available_nodes=run["min-clients"],
        weighted_by_key="weight",
    )


def train(client: Client) -> Update:
    trained = client.train()
    # In the paper every update counts alike.
    return Update(trained.weights, trained.loss, {"weight": 1 if trained.steps else 0})
