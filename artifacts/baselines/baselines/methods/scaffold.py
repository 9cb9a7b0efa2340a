"""SCAFFOLD (Karimireddy et al., 2020), with option II: control variates take the drift out of local steps.

As in the paper, every client counts alike, whatever its number of examples.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from e2cfl_runtime.pytorch import Correction, Tensors
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy
from flwr.serverapp.strategy.strategy_utils import aggregate_metricrecords

from ..client import Client, Update
from ..server import Arrays, ServerStep, record_of


def count_clients(replies: list[RecordDict], _key: str) -> MetricRecord:
    metrics = aggregate_metricrecords(replies, "num-examples")
    metrics["weight"] = sum(reply["metrics"]["weight"] for reply in replies)
    return metrics


class Scaffold(ServerStep):
    def __init__(self, run: Mapping[str, Any]) -> None:
        super().__init__(run, weighted_by_key="weight", train_metrics_aggr_fn=count_clients)
        self.control: Arrays = {}

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        messages, control = list(super().configure_train(server_round, arrays, config, grid)), self.control
        record = record_of(control)
        for message in messages:
            message.content["control"] = record
        return messages

    def step(self, parameters: Arrays, mean: Arrays, metrics: MetricRecord) -> Arrays:
        answered, rate = metrics.pop("weight"), self.run["server-learning-rate"]
        for name in parameters:
            self.control[name] = self.control.get(name, 0) + answered * mean[f"control/{name}"]
        return {name: value + rate * (mean[name] - value) for name, value in parameters.items()}


def strategy(run: Mapping[str, Any]) -> Strategy:
    return Scaffold(run)


def add_offsets(_parameters: Tensors, gradients: Tensors, offsets: Tensors) -> Tensors:
    return {name: gradient + offsets[name] for name, gradient in gradients.items()}


def train(client: Client) -> Update:
    start = client.parameters
    servers, own = _control(client.message.content, start), _control(client.state, start)
    offsets = {name: servers[name] - own[name] for name in start}
    trained = client.train(Correction(add_offsets, offsets))
    # With no momentum this is the paper's K times the rate. With it, K alone would make the controls diverge.
    distance = client.effective_steps(trained.steps) * client.sgd.learning_rate
    new = own
    if distance:
        new = {name: (start[name] - trained.weights[name]) / distance - offsets[name] for name in start}
    client.state["control"] = ArrayRecord(new)
    # The server's control is the mean over all clients, and it may not see them all.
    changes = {f"control/{name}": (new[name] - own[name]) / client.clients for name in start}
    return Update(trained.weights | changes, trained.loss, {"weight": 1 if trained.steps else 0})


def _control(records: RecordDict, parameters: Tensors) -> Tensors:
    if records.get("control"):
        return records["control"].to_torch_state_dict()
    return {name: torch.zeros_like(value) for name, value in parameters.items()}
