"""Each client trains a small perceptron on random data, and sends back a changed model of the asked size."""

from typing import Any

import numpy as np
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

client, server = ClientApp(), ServerApp()


@client.train()
def train(message: Message, context: Context) -> Message:
    chance = np.random.default_rng(int(context.node_config["partition-id"]))
    inputs, weights = (chance.random(shape, np.float32) - 0.5 for shape in ((32, 784), (784, 64)))
    for _ in range(int(context.run_config["steps"])):
        weights -= 1e-3 * inputs.T @ np.tanh(inputs @ weights)
    # Flower sends equal arrays only once.
    model = [array + weights[0, 0] for array in message.content["arrays"].to_numpy_ndarrays()]
    records = {"arrays": ArrayRecord(model), "metrics": MetricRecord({"num-examples": 32})}
    return Message(RecordDict(records), reply_to=message)


@server.main()
def main(grid: Grid, context: Context) -> None:
    run: Any = context.run_config
    chance, size = np.random.default_rng(0), int(run["megabytes"] * 1e6 / 4 / run["arrays"])
    model = ArrayRecord([chance.random(size, np.float32) for _ in range(run["arrays"])])
    strategy = FedAvg(fraction_evaluate=0.0)
    if run["buffer-size"]:
        from e2cfl_runtime.strategies import FedBuff

        strategy = FedBuff(run["buffer-size"])
    strategy.start(grid, model, run["rounds"], run["deadline"])
