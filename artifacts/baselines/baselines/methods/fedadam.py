"""FedAdam (Reddi et al., 2021): the server applies the mean update with Adam."""

from collections.abc import Mapping
from typing import Any

from flwr.serverapp.strategy import FedAdam, Strategy

from ..server import server_optimizer


def strategy(run: Mapping[str, Any]) -> Strategy:
    decays = {"beta_1": run["beta-1"], "beta_2": run["beta-2"]}
    return server_optimizer(FedAdam, run, eta=run["eta"], tau=run["tau"], **decays)
