"""alone.py APP RUN_CONFIG_AS_JSON CLIENTS INDEX COUNT WORK: one of COUNT processes that share the clients.

There is no server, and nothing is sent. It prints the seconds of each round. WORK is `training`, or `app` for
the ClientApp's whole function.
"""

import importlib
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def softmax(run: dict[str, Any], partitions: range, clients: int) -> Callable[[], None]:
    """The epochs alone: no message, no loading of images and no metric."""
    import numpy as np
    from softmax import data, task

    shares = [data.of_client(run["dataset"], run, partition, clients) for partition in partitions]
    start, shuffler = task.new_model(), np.random.default_rng(0)

    def play() -> None:
        for share in shares:
            model = start
            for _ in range(run["local-epochs"]):
                model = task.train_epoch(model, *share, run["batch-size"], run["learning-rate"], shuffler)

    return play


def softmax_app(run: dict[str, Any], partitions: range, clients: int) -> Callable[[], None]:
    """The ClientApp's own function, with Flower's records as quick as e2cfl makes them."""
    sys.path.append(str(Path(__file__).parents[2]))
    importlib.import_module("e2cfl.runtime.simulation.loading").load_flower()
    from flwr.app import ArrayRecord
    from softmax import client_app, task

    return _calling(client_app.train, ArrayRecord(task.new_model()), run, partitions, clients)


def private_cnn(run: dict[str, Any], partitions: range, clients: int) -> Callable[[], None]:
    """The ClientApp's own function."""
    from flwr.app import ArrayRecord
    from private_cnn import client_app, task

    return _calling(client_app.train, ArrayRecord(task.Net().body.state_dict()), run, partitions, clients)


def _calling(
    train: Callable[..., Any], model: Any, run: dict[str, Any], partitions: range, clients: int
) -> Callable[[], None]:
    from flwr.app import ConfigRecord, Context, Message, Metadata, RecordDict

    config = ConfigRecord({"server-round": 1, "dataset": run.get("dataset", "")})
    metadata = Metadata(1, "1", 1, 2, "", "", time.time(), 3600, "train")
    message = Message(RecordDict({"arrays": model, "config": config}), metadata=metadata)
    nodes = [{"partition-id": partition, "num-partitions": clients} for partition in partitions]
    contexts = [Context(1, 2, node, RecordDict(), run) for node in nodes]

    def play() -> None:
        for context in contexts:
            train(message, context)

    return play


def main(app: str, run_config: str, clients: str, index: str, count: str, work: str) -> None:
    sys.path.insert(0, app)
    ways = {"softmax": softmax_app if work == "app" else softmax, "private-cnn": private_cnn}
    run, prepare = json.loads(run_config), ways[Path(app).name]
    play = prepare(run, range(int(index), int(clients), int(count)), int(clients))
    for _ in range(run["num-server-rounds"]):
        began = time.monotonic()
        play()
        print(time.monotonic() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
