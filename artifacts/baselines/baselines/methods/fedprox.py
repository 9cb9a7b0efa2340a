"""FedProx (Li et al., 2020): the loss gains mu / 2 times the squared distance from the server."""

from collections.abc import Mapping
from typing import Any

from e2cfl_runtime.pytorch import Correction, Tensors
from e2cfl_runtime.strategies import StreamingFedAvg
from flwr.serverapp.strategy import FedProx, Strategy

from ..client import Client, Update
from ..server import sampling


class StreamingFedProx(FedProx, StreamingFedAvg):
    """Flower's, which sends mu to the clients."""


def strategy(run: Mapping[str, Any]) -> Strategy:
    return StreamingFedProx(proximal_mu=run["proximal-mu"], **sampling(run))


def add_proximal_term(parameters: Tensors, gradients: Tensors, start: Tensors, mu: float) -> Tensors:
    return {name: gradient + mu * (parameters[name] - start[name]) for name, gradient in gradients.items()}


def train(client: Client) -> Update:
    mu = client.config["proximal-mu"]
    trained = client.train(Correction(add_proximal_term, client.parameters, {"mu": mu}))
    return Update(trained.weights, trained.loss)
