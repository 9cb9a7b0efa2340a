"""FedAvgM (Hsu, Qi and Brown, 2019): the server applies the mean update with momentum."""

from collections.abc import Mapping
from typing import Any

from flwr.serverapp.strategy import FedAvgM, Strategy

from ..server import server_optimizer


def strategy(run: Mapping[str, Any]) -> Strategy:
    rate, momentum = run["server-learning-rate"], run["server-momentum"]
    return server_optimizer(FedAvgM, run, server_learning_rate=rate, server_momentum=momentum)
