"""Noisy figures. A rate of 0.1 validates best, though a higher one tests better."""

import random

from e2cfl_runtime.metrics import log_metrics
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

GAINS = {"plain": 0, "prox": 0.002, "ours": 0.1}
client, server = ClientApp(), ServerApp()


@server.main()
def main(grid, context):
    run = context.run_config
    noise = random.Random(repr([run[key] for key in ("strategy", "alpha", "lr", "mu", "seed")]))
    for _ in range(6):
        level = run["alpha"] + GAINS[run["strategy"]] + run["mu"]
        log_metrics(
            accuracy=level + run["lr"] + noise.gauss(0, 0.01),
            val_accuracy=level - abs(run["lr"] - 0.1) + noise.gauss(0, 0.001),
        )
