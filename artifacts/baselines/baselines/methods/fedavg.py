"""FedAvg (McMahan et al., 2017): the mean of the clients' models, weighted by their examples."""

from collections.abc import Mapping
from typing import Any

from e2cfl_runtime.strategies import StreamingFedAvg
from flwr.serverapp.strategy import Strategy

from ..server import sampling


def strategy(run: Mapping[str, Any]) -> Strategy:
    return StreamingFedAvg(**sampling(run))
