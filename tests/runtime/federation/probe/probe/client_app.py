import json
import os
import random
import subprocess
import time
from pathlib import Path

import numpy as np
import witness
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

STEP = 1

app = ClientApp()
# Never closed: Python flushes it on exit.
diary = Path("diary.jsonl").open("a")  # noqa: SIM115


@app.train()
def train(message, context):
    number, fault = context.node_config["partition-id"] + 1, context.run_config["fault"]
    if fault == "client" and number == 2:
        raise ValueError("no data here")
    if fault == "hang":
        Path("stray").write_text(str(subprocess.Popen(["sleep", "600"], start_new_session=True).pid))
        time.sleep(600)
    if fault == "crash" and number == 2 and message.content["config"]["server-round"] == 1:
        os.kill(os.getpid(), 9)
    import late_witness

    seen = context.state.setdefault("seen", MetricRecord({"messages": 0}))
    seen["messages"] += 1
    entry = {
        "process": os.getpid(),
        "preloaded": [os.getpid() != each.IMPORTED_BY for each in (witness, late_witness)],
        "draws": [random.random(), np.random.random()],
    }
    diary.write(json.dumps(entry) + "\n")
    (model,) = message.content["arrays"].to_numpy_ndarrays()
    metrics = MetricRecord({"num-examples": number, "number": number, "seen": seen["messages"]})
    content = {"arrays": ArrayRecord([model + number * STEP]), "metrics": metrics}
    return Message(RecordDict(content), reply_to=message)


@app.query()
def echo(message, context):
    arrays = ArrayRecord([-each for each in message.content["arrays"].to_numpy_ndarrays()])
    return Message(RecordDict({"arrays": arrays}), reply_to=message)


@app.evaluate()
def evaluate(message, context):
    (model,) = message.content["arrays"].to_numpy_ndarrays()
    metrics = MetricRecord({"num-examples": 1, "value": float(model[0])})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)
