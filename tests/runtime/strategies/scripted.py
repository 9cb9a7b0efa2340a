"""Runs under the app's Python: a strategy on a Grid whose clients take set times. JSON lines in and out."""

import json
import logging
import sys
import tracemalloc
from contextlib import suppress

import numpy as np
from flwr.app import ArrayRecord, Error, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg

from e2cfl.runtime import strategies


class DeployedGrid:
    """A client moves the model half way to its `target`. Replies come in the order of an imaginary clock."""

    def __init__(self, clients, at_once):
        self.clients, self.at_once = clients, at_once
        self.clock, self.due, self.sent, self.most_training = 0, {}, [], 0

    def get_node_ids(self):
        return list(range(len(self.clients)))

    def push_messages(self, messages):
        ids = []
        for message in messages:
            client = self.clients[message.metadata.dst_node_id]
            ids.append(None if client.get("fault") == "refused" else str(len(self.sent)))
            self.sent.append(message.metadata.dst_node_id)
            message.metadata.__dict__["_message_id"] = ids[-1]
            if client.get("fault") not in ("refused", "silent"):
                self.due[ids[-1]] = self.clock + client.get("seconds", 1), message
        self.most_training = max(self.most_training, len(self.due))
        return ids

    def pull_messages(self, ids):
        ready = sorted(self.due, key=lambda each: self.due[each][0])[: None if self.at_once else 1]
        return [self._reply(each) for each in ready if each in ids]

    def send_and_receive(self, messages, timeout):
        return [self._reply(each) for each in self.push_messages(messages)]

    def _reply(self, message_id):
        self.clock, message = self.due.pop(message_id)
        client = self.clients[message.metadata.dst_node_id]
        if client.get("fault") == "error":
            return Message(Error(0, "no data here"), reply_to=message)
        model, steps = message.content["arrays"].to_numpy_ndarrays()
        trained = [((model + np.float32(client["target"])) / 2)[: client.get("cut")], np.asarray(steps + 3)]
        metrics = MetricRecord(
            client.get("metrics") or {"num-examples": client["examples"], "loss": client["target"]}
        )
        return Message(RecordDict({"arrays": ArrayRecord(trained), "metrics": metrics}), reply_to=message)


class SimulatedGrid(DeployedGrid):
    concurrency = 3

    def wait_for_replies(self, ids, timeout):
        return [each for each in sorted(self.due, key=lambda each: self.due[each][0]) if each in ids]


def run(strategy, clients, options, rounds=3, grid="deployed", size=3, timeout=60, at_once=False):
    grid = {"deployed": DeployedGrid, "simulated": SimulatedGrid}[grid](clients, at_once)
    if "discounts" in options:
        options["staleness_weight"] = options.pop("discounts").__getitem__
    strategy = getattr(strategies, strategy, FedAvg)(fraction_evaluate=0.0, **options)
    counts = []
    strategy.count_replies = lambda answered, errors: counts.append([answered, errors])
    initial = ArrayRecord([np.arange(size, dtype=np.float32), np.array(0)])
    tracemalloc.start()
    try:
        result = strategy.start(grid, initial, rounds, timeout)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    arrays = result.arrays.to_numpy_ndarrays()
    return {
        "model": arrays[0][:3].tolist() if arrays else None,
        "steps": arrays[1].item() if arrays else None,
        "types": [str(array.dtype) for array in arrays],
        "metrics": [dict(each) for each in result.train_metrics_clientapp.values()],
        "counts": counts,
        "sent": grid.sent,
        "most_training": grid.most_training,
        "peak_models": peak / (4 * size),
    }


if __name__ == "__main__":
    logging.disable()
    # Flower 1.42 makes messages only within a task.
    with suppress(ImportError):
        from flwr.supercore.task_identity import TaskIdentity

        TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
    for line in sys.stdin:
        try:
            answer = run(**json.loads(line))
        except Exception as error:
            answer = {"raised": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), flush=True)
