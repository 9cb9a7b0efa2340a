import os
import time

import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

app = ServerApp()


def delay_uploads():
    """Arrays are deflated as they are uploaded, after their message has been announced."""
    deflate = ArrayRecord.deflate

    def late(record):
        time.sleep(0.3)
        return deflate(record)

    ArrayRecord.deflate = late


def echo(grid, fault):
    """Send arrays of several chunks, with chunks and whole arrays that are equal, and check the replies."""
    if fault == "no-socket":
        del os.environ["E2CFL_OBJECT_STORE"]
    noise = np.random.default_rng(0).random(1_500_000)
    arrays = [noise, noise.copy(), np.append(noise, 1), np.zeros(2_200_000), np.zeros(0), np.eye(3).T[:2]]
    content = RecordDict({"arrays": ArrayRecord(arrays)})
    replies = grid.send_and_receive([Message(content, node, "query") for node in grid.get_node_ids()])
    for reply in replies:
        for got, sent in zip(reply.content["arrays"].to_numpy_ndarrays(), arrays, strict=True):
            assert np.array_equal(got, -sent)


@app.main()
def main(grid, context):
    run, model = context.run_config, ArrayRecord([np.zeros(3)])

    if run["fault"] == "slow-upload":
        delay_uploads()

    def evaluate(server_round, arrays):
        if run["fault"] == "server" and server_round == 2:
            raise KeyError("the server's own fault")
        return MetricRecord({"model": arrays.to_numpy_ndarrays()[0].tolist(), "diverged": float("nan")})

    if run["loop"] == "echo":
        echo(grid, run["fault"])
        return
    if run["loop"] == "strategy":
        FedAvg().start(grid, model, run["rounds"], evaluate_fn=evaluate)
        return
    for _ in range(run["rounds"]):
        content = RecordDict({"arrays": model})
        grid.send_and_receive([Message(content, node, "train") for node in grid.get_node_ids()])
