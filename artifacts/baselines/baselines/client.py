"""What a method's `train` function is given, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import torch
from e2cfl_runtime.pytorch import Correction, Sgd, Trained, train
from flwr.app import Context, Message

from . import model, splits


@dataclass(frozen=True)
class Update:
    arrays: Mapping[str, torch.Tensor]
    """The server takes their mean over the clients."""
    loss: float
    metrics: Mapping[str, float] = field(default_factory=dict)


class Client:
    def __init__(self, message: Message, context: Context) -> None:
        self.run, self.state, self.message = context.run_config, context.state, message
        self.config = message.content["config"]
        self.number = int(context.node_config["partition-id"])
        self.clients = int(context.node_config["num-partitions"])
        self.examples = splits.of_client(self.run, self.number, self.clients)
        self.weights = message.content["arrays"].to_torch_state_dict()
        self.sgd = Sgd(
            learning_rate=self.run["learning-rate"],
            batch_size=self.run["batch-size"],
            epochs=self.run["local-epochs"],
            momentum=self.run["momentum"],
            weight_decay=self.run["weight-decay"],
        )

    @property
    def parameters(self) -> dict[str, torch.Tensor]:
        """Those of the server's weights that SGD trains."""
        return {name: self.weights[name] for name in model.parameter_names(model.first_model(self.run))}

    def train(self, correction: Correction | None = None) -> Trained:
        """Run local SGD from the server's weights."""
        return train(
            model.first_model(self.run),
            self.weights,
            self.examples,
            self.sgd,
            seed=[self.run["seed"], self.number, self.config["server-round"]],
            loss=model.loss,
            correction=correction,
            batching=self.run["batching"],
        )

    def effective_steps(self, steps: int) -> float:
        """Return how many times a constant gradient is applied in so many steps. Momentum repeats each."""
        total = velocity = 0.0
        for _ in range(steps):
            velocity = self.sgd.momentum * velocity + 1
            total += velocity
        return total
