"""Noisy steps towards a goal. Its result depends on all that a checkpoint must keep.

That is the server's momentum, its draws, its table of node ids, a config that it changes, and each client's
state and seed.
While the file that GATE names is absent, clients wait in round 3.
"""

import os
import time
from pathlib import Path

import numpy as np
from e2cfl_runtime.checkpoints import checkpointed
from e2cfl_runtime.metrics import log_metrics
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import DifferentialPrivacyServerSideAdaptiveClipping, FedAdam, FedAvg, FedAvgM

client, server = ClientApp(), ServerApp()
GOAL = float(Path(__file__).with_name("goal.txt").read_text())
SAMPLING = {"fraction_train": 0.5, "fraction_evaluate": 0.0, "min_available_nodes": 3}


@client.train()
def train(message, context):
    config, run = message.content["config"], context.run_config
    while config["server-round"] == 3 and not Path(os.environ.get("GATE", "/")).exists():
        time.sleep(0.05)
    time.sleep(run["pause"])
    Path("last-client.txt").write_text(str(context.node_id))
    visits = context.state.setdefault("own", ConfigRecord({"visits": 0}))
    visits["visits"] += run["stateful"]
    (model,) = message.content["arrays"].to_numpy_ndarrays()
    noise = np.random.normal(size=4) * (context.node_id % 10 + visits["visits"]) / 100
    arrays = ArrayRecord([model + config["lr"] * (GOAL - model) + noise])
    return Message(RecordDict({"arrays": arrays, "m": MetricRecord({"num-examples": 1})}), reply_to=message)


class Decaying(FedAdam):
    def configure_train(self, server_round, arrays, config, grid):
        config["lr"] *= 0.9
        # In a federation, a record that has been sent holds memory views.
        self.last_sent = arrays
        messages = list(super().configure_train(server_round, arrays, config, grid))
        self.asked = getattr(self, "asked", set()) | {each.metadata.dst_node_id for each in messages}
        config["lr"] += sum(node % 10 for node in self.asked) / 1000
        return messages


class OwnLoop(FedAvgM):
    def start(self, grid, model, steps, train_config, evaluate_fn):
        for step in range(1, steps + 1):
            config = ConfigRecord({"lr": train_config["lr"] / step})
            replies = grid.send_and_receive(self.configure_train(step, model, config, grid))
            model, _ = self.aggregate_train(server_round=step, replies=replies)
            log_metrics(step=step, distance=evaluate_fn(step, model)["distance"])
        return type("Result", (), {"arrays": model})


def strategy_of(name):
    match name:
        case "adam":
            return Decaying(eta=0.3, **SAMPLING)
        case "avg":
            return FedAvg(**SAMPLING)
        case "own":
            return OwnLoop(server_momentum=0.5, **SAMPLING)
        case "private":
            return DifferentialPrivacyServerSideAdaptiveClipping(
                FedAdam(**SAMPLING), 0.1, 2, 1.0, 0.5, 0.2, 5
            )
    raise ValueError(f"no strategy is called {name}")


@server.main()
def main(grid, context):
    run = context.run_config

    def test(number, arrays):
        return MetricRecord({"distance": float(abs(arrays.to_numpy_ndarrays()[0] - GOAL).mean())})

    result = checkpointed(strategy_of(run["strategy"]), run["every"]).start(
        grid,
        ArrayRecord([np.random.normal(size=4) / 10]),
        run["rounds"],
        train_config=ConfigRecord({"lr": run["lr"]}),
        evaluate_fn=test,
    )
    log_metrics(ended=1)
    np.save("model.npy", result.arrays.to_numpy_ndarrays()[0])
