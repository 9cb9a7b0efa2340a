"""An app that only moves a model: it has the 161 arrays of ResNet-50's parameters, which are 102 MB."""

from pathlib import Path

import numpy as np
from e2cfl_runtime.strategies import StreamingFedAvg
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

server, client = ServerApp(), ClientApp()


def shapes() -> list[tuple[int, ...]]:
    convolutions, inputs = [(64, 3, 7, 7)], 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        convolutions.append((4 * width, inputs, 1, 1))
        for _ in range(blocks):
            convolutions += [(width, inputs, 1, 1), (width, width, 3, 3), (4 * width, width, 1, 1)]
            inputs = 4 * width
    return [*(shape for each in convolutions for shape in (each, each[:1], each[:1])), (1000, 2048), (1000,)]


@client.train()
def train(message: Message, context: Context) -> Message:
    """Each client changes every number in its own way, since Flower sends equal arrays only once."""
    model = message.content["arrays"].to_numpy_ndarrays()
    for array in model:
        array += 1 + int(context.node_config["partition-id"])
    content = RecordDict({"arrays": ArrayRecord(model), "metrics": MetricRecord({"num-examples": 1})})
    return Message(content, reply_to=message)


@server.main()
def main(grid: Grid, context: Context) -> None:
    clients, rounds = int(context.run_config["num-clients"]), int(context.run_config["num-server-rounds"])
    generator = np.random.default_rng(0)
    first = ArrayRecord([generator.random(shape, np.float32) for shape in shapes()])
    strategy = StreamingFedAvg(fraction_evaluate=0, min_train_nodes=clients, min_available_nodes=clients)
    last = strategy.start(grid, first, rounds).arrays
    gain = rounds * (clients + 1) / 2
    error = max(float(abs(last[name].numpy() - first[name].numpy() - gain).max()) for name in first)
    Path("error.txt").write_text(str(error))
