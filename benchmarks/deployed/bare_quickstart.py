"""The quickstart's own work, with no Flower: `python bare_quickstart.py APP CLIENTS ROUNDS`.

It prints the seconds of the server's start and then of each round, as JSON. Flower gives each message a new
process, so here too each client reads its data in each round.
"""

import json
import multiprocessing
import sys
import time
import tomllib
from itertools import pairwise
from pathlib import Path

folder, clients, rounds = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
sys.path.insert(0, str(folder))
from fashion import task  # noqa: E402

config = tomllib.loads((folder / "pyproject.toml").read_text())["tool"]["flwr"]["app"]["config"]


def train(model: task.Model, partition: int) -> task.Model:
    images, labels = task.load(config["data-dir"], "train", partition, clients)
    model = task.train_epoch(
        model, images, labels, config["batch-size"], config["learning-rate"], [partition]
    )
    task.evaluate(model, images, labels)
    return model


moments = [time.monotonic()]
model, test_set = task.new_model(), task.load(config["data-dir"], "t10k")
for number in range(rounds + 1):
    if number:
        with multiprocessing.get_context("fork").Pool(clients) as pool:
            trained = pool.starmap(train, [(model, partition) for partition in range(clients)], chunksize=1)
        model = [sum(arrays) / clients for arrays in zip(*trained, strict=True)]
    task.evaluate(model, *test_set)
    moments.append(time.monotonic())
print(json.dumps([after - before for before, after in pairwise(moments)]))
