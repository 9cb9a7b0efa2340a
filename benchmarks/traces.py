"""What a trace of FedScale's size adds to a simulation, against loading its pickle as FedScale does.

    python benchmarks/traces.py [--quick]

The trace is generated, with 100,000 devices in 26 MB. A simulation of one round runs with it and without it.
Memory is the peak PSS of the whole command. `ratio` is the time of the pickle's loading over the time that
the trace adds. A further run lists who is online over eight days, which must agree with FedScale's own rule.
"""

import argparse
import contextlib
import json
import pickle
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil
import yaml
from spread import ratios, spread

PERIODS, WEEK = 25, 7 * 86400
MOMENTS = (0, 40_000.5, 700_000)
FIRST_NODE_ID = 1_000_000
PROJECT = """
[project]
name = "online"
version = "1.0.0"
dependencies = ["flwr==1.42.0"]
[tool.flwr.app.components]
serverapp = "online:server"
clientapp = "online:client"
[tool.flwr.app.config]
lists = false
"""
APP = f"""
import json, pathlib, time
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

client, server = ClientApp(), ServerApp()

@client.train()
def train(message, context):
    content = {{"arrays": ArrayRecord(), "metrics": MetricRecord({{"num-examples": 1}})}}
    return Message(RecordDict(content), reply_to=message)

@server.main()
def main(grid, context):
    online, now = [], 0
    for moment in {MOMENTS} if context.run_config["lists"] else ():
        time.sleep(moment - now)
        now = moment
        online.append(sorted(grid.get_node_ids()))
    pathlib.Path("online.json").write_text(json.dumps(online))
    FedAvg(fraction_train=0.001, fraction_evaluate=0).start(grid, ArrayRecord(), 1)
"""


def generated(count: int) -> dict[int, dict[str, Any]]:
    chance, devices = random.Random(0), {}
    for name in range(count):
        period = chance.randrange(WEEK // 2, WEEK)
        moments = sorted(chance.sample(range(period), 2 * PERIODS))
        devices[name] = {"active": moments[::2], "inactive": moments[1::2], "finish_time": period}
    return devices


def is_online(device: dict[str, Any], moment: float) -> bool:
    within = moment % device["finish_time"]
    return any(
        start <= within <= end for start, end in zip(device["active"], device["inactive"], strict=True)
    )


def write_scenario(folder: Path, device: dict[str, Any]) -> Path:
    layers = [
        {"name": "cloud", "services": [{"name": "Server"}]},
        {"name": "edge", "services": [{"name": "Phone", "device": device}]},
    ]
    files = {
        "layers_services": {"environment": {"local": {}}, "layers": layers},
        "network": {"networks": []},
        "workflow": [{"hosts": "cloud", "flower": {"clients": "edge"}}],
    }
    folder.mkdir()
    for name, content in files.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(content))
    return folder


def measure(*words: object) -> tuple[float, float, str]:
    """Return the seconds, the peak megabytes and the output of a Python with these arguments."""
    began, peak = time.monotonic(), 0
    with tempfile.TemporaryFile("w+") as errors:
        process = psutil.Popen(
            [sys.executable, *map(str, words)], stdout=subprocess.PIPE, stderr=errors, text=True
        )
        while process.poll() is None and time.monotonic() < began + 600:
            with contextlib.suppress(psutil.Error):
                members = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_full_info().pss for each in members))
            time.sleep(0.1)
        if process.poll() != 0:
            process.kill()
            errors.seek(0)
            sys.exit(errors.read()[-4000:])
    return time.monotonic() - began, peak / 1e6, process.stdout.read().strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="one run with 10,000 devices")
    count, runs = (10_000, 1) if parser.parse_args().quick else (100_000, 3)
    devices = generated(count)
    wanted = [[FIRST_NODE_ID + n for n, each in devices.items() if is_online(each, at)] for at in MOMENTS]
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        (app := scratch / "app").mkdir()
        (app / "pyproject.toml").write_text(PROJECT)
        (app / "online.py").write_text(APP)
        size = (source := scratch / "client_behave_trace").write_bytes(pickle.dumps(devices))
        plain = write_scenario(scratch / "plain", {"speed": 0.5})
        traced = write_scenario(scratch / "traced", {"speed": 0.5, "availability": {"trace": "online.csv"}})
        converting, _, _ = measure("-m", "e2cfl", "convert-trace", source, traced / "online.csv")

        def simulate(scenario: Path, clients: int, *more: str) -> tuple[float, float, str]:
            options = [f"--scenario={scenario}", f"--clients={clients}", f"--output={scratch}", *more]
            return measure("-m", "e2cfl", "--no-report", "simulate", app, *options, "--compute-time=1")

        # The first use makes the app's environment.
        simulate(plain, 2)
        loading = "import pickle, sys; pickle.load(open(sys.argv[1], 'rb'))"
        rows = [
            (simulate(traced, count), simulate(plain, count), measure("-c", loading, source))
            for _ in range(runs)
        ]
        listing, _, results = simulate(traced, count, "--run-config=lists=true")
        if json.loads(Path(results, "online.json").read_text()) != wanted:
            sys.exit("other devices were online than FedScale's rule gives")
    report: dict[str, Any] = {"devices": count, "pickle_megabytes": round(size / 1e6)}
    report |= {"converting_seconds": round(converting, 1), "eight_days_seconds": round(listing, 1)}
    for place, name in enumerate(("with_trace", "without", "pickle")):
        report[f"{name}_seconds"] = spread(row[place][0] for row in rows)
        report[f"{name}_peak_megabytes"] = spread((row[place][1] for row in rows), 0)
    added = [row[0][0] - row[1][0] for row in rows]
    print(json.dumps({"ratio": ratios([row[2][0] for row in rows], added)["median"]} | report))


if __name__ == "__main__":
    main()
