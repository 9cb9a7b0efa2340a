"""FedNova (Wang et al., 2020): a client that takes more steps does not pull the model further its way."""

from collections.abc import Mapping
from typing import Any

from flwr.app import MetricRecord
from flwr.serverapp.strategy import Strategy

from ..client import Client, Update
from ..server import Arrays, ServerStep


class FedNova(ServerStep):
    def step(self, parameters: Arrays, mean: Arrays, metrics: MetricRecord) -> Arrays:
        return {name: value - metrics["effective-steps"] * mean[name] for name, value in parameters.items()}


def strategy(run: Mapping[str, Any]) -> Strategy:
    return FedNova(run)


def train(client: Client) -> Update:
    trained = client.train()
    steps = client.effective_steps(trained.steps)
    normalized = {name: (start - trained.weights[name]) / steps for name, start in client.parameters.items()}
    return Update(trained.weights | normalized, trained.loss, {"effective-steps": steps})
