"""Its accuracy is round * gain * SCALE + seed, plus the numbers in offset.txt, extra/ and the file `data`.

The first `broken` clients raise. A client gets 1000 bytes, and sends as many when it trains.
"""

import os
import time
from pathlib import Path

from e2cfl_runtime.checkpoints import checkpointed
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from numpy import zeros

SCALE = 1
HERE = Path(__file__).parent
client, server = ClientApp(), ServerApp()


@client.train()
def train(message, context):
    run = context.run_config
    if context.node_config["partition-id"] < run["broken"]:
        raise LookupError("no examples")
    if crash := os.environ.get("CRASH_ONCE"):
        try:
            Path(crash).unlink()
            os._exit(9)
        except FileNotFoundError:
            pass
    time.sleep(run["pause"])
    content = {"arrays": message.content["arrays"], "m": MetricRecord({"num-examples": 1})}
    return Message(RecordDict(content), reply_to=message)


@client.evaluate()
def evaluate(message, context):
    return Message(RecordDict({"m": MetricRecord({"num-examples": 1, "local": 0})}), reply_to=message)


@server.main()
def main(grid, context):
    run = context.run_config
    files = [HERE / "offset.txt", *HERE.glob("extra/*"), *([HERE / run["data"]] if run["data"] else [])]
    offset = sum(float(file.read_text()) for file in files)

    def test(number, arrays):
        score = number * run["gain"] * SCALE + run["seed"] + offset
        return MetricRecord({"accuracy": score, "score": -score})

    strategy = FedAvg(fraction_evaluate=float(run["evaluates"]), min_train_nodes=1, min_available_nodes=1)
    model, config = ArrayRecord([zeros(109)]), ConfigRecord()
    checkpointed(strategy).start(grid, model, run["rounds"], run["deadline"], config, evaluate_fn=test)
