"""What a researcher repeats all day: change a line of the app, and get round 1's result on 4 standing hosts.

    python benchmarks/turnaround.py [--quick] [--runs N] [--only PART ...]

The app is the quickstart, on a server and 3 clients. e2cfl's time runs from the start of `deploy` to its line
for round 1. `by_hand` does the same with tuned Ansible and stock Flower: it sends the app, starts a SuperLink
and the SuperNodes, and follows `flwr run`. `left_running` does less, since it keeps the last SuperLink and
SuperNodes. All must give the same loss. `first` is a deployment with no hosts and an empty cache.

It needs Debian's dataset-fashion-mnist, and a package index. The last line is JSON. `ratio` is `by_hand` over
e2cfl.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from deployed.by_hand import ByHand
from deployed.testbed import BIN, SECONDS, Testbed
from rounds import QUICKSTART, bare_quickstart
from spread import ratios, spread

CLIENTS = 3
RUN_CONFIG = {"num-server-rounds": 1, "num-clients": CLIENTS}
LINE = re.compile(r'float\(run\["learning-rate"\]\)( \* [\d.]+)?')


@contextmanager
def new_testbed() -> Iterator[Testbed]:
    with tempfile.TemporaryDirectory() as folder, Testbed(Path(folder), CLIENTS + 1) as testbed:
        shutil.copytree(QUICKSTART, testbed.app, dirs_exist_ok=True)
        # The hosts share this machine's cores.
        entry = {"hosts": "cloud", "environment": {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}}
        entry["flower"] = {"clients": "edge", "run_config": RUN_CONFIG}
        testbed.write("scenario/workflow.yaml", [entry])
        yield testbed


def change_a_line(testbed: Testbed, number: int) -> None:
    file = testbed.app / "fashion/client_app.py"
    text, count = LINE.subn(f'float(run["learning-rate"]) * {1 - number / 20}', file.read_text())
    assert count == 1
    file.write_text(text)


def run_until_result(testbed: Testbed, command: list[object], pattern: str) -> tuple[float, float, str]:
    """Run it to its end. Return when it printed the round's loss, that loss, and its last line."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*map(str, command)], env=testbed.environment, text=True, **streams) as process:
        (deadline := threading.Timer(SECONDS, process.kill)).start()
        lines = [(time.time(), line) for line in process.stdout]
        deadline.cancel()
    found = [(moment, float(loss[1])) for moment, line in lines if (loss := re.search(pattern, line))]
    if process.returncode or not found:
        sys.exit("".join(line for _, line in lines)[-4000:])
    return *found[0], lines[-1][1].strip()


def with_e2cfl(testbed: Testbed) -> tuple[dict[str, float], float]:
    """Return the seconds to round 1's result, to the command's end and of each part, and the loss."""
    began, command = time.time(), [BIN / "e2cfl", "deploy", testbed.scenario, testbed.app]
    result, loss, folder = run_until_result(testbed, command, r"Round 1 took.* server loss=([\d.]+)")
    ended, phases = time.time(), json.loads(Path(folder, "manifest.json").read_text())["phases"]
    starts = {each["name"]: each["started"] for each in [*phases, *phases[2]["tasks"]]}
    marks = {
        "hosts": "provision",
        "prepare": "prepare",
        "start_flower": "launch",
        "start_app": "Follow the training",
    }
    moments = {"load_and_check": began} | {
        part: datetime.fromisoformat(starts[mark]).timestamp() for part, mark in marks.items()
    }
    moments["round_1"] = json.loads(Path(folder, "metrics.jsonl").read_text())["started"]
    moments["finalize_and_report"] = result
    parts = {
        part: end - start
        for (part, start), end in zip(moments.items(), [*moments.values(), ended][1:], strict=True)
    }
    return {"e2cfl": result - began, "whole_command": ended - began, **parts}, loss


def standing(runs: int, with_peers: bool) -> dict[str, Any]:
    seconds: dict[str, list[float]] = {}
    with new_testbed() as testbed:
        figures = with_e2cfl(testbed)[0]
        print("first", {name: round(value, 2) for name, value in figures.items()}, file=sys.stderr)
        (python,) = testbed.folder.glob("cache/environments/*/bin/python")
        by_hand = ByHand(testbed, python, RUN_CONFIG)
        losses = set()
        for run in range(runs):
            change_a_line(testbed, run + 1)
            figures, loss = with_e2cfl(testbed)
            figures["app"] = sum(bare_quickstart(python, testbed.app, CLIENTS, 1))
            figures["not_the_apps"] = figures["e2cfl"] - figures["app"]
            ways = {"by_hand": by_hand.start, "left_running": by_hand.send_app}
            for name, way in ways.items() if with_peers else ():
                began = time.time()
                way()
                result, theirs, _ = run_until_result(
                    testbed, by_hand.flwr_run, r"> MetricRecord: .*'loss': ([\d.e+-]+)"
                )
                figures[name] = result - began
                if abs(theirs - loss) > 1e-3:
                    sys.exit(f"{name} gave the loss {theirs}, and e2cfl {loss}")
            by_hand.stop()
            losses.add(loss)
            print({name: round(value, 2) for name, value in figures.items()}, file=sys.stderr)
            for name, value in figures.items():
                seconds.setdefault(name, []).append(value)
        if len(losses) < runs:
            sys.exit("A change to the app did not reach the hosts")
    sooner = {name: ratios(seconds[name], seconds["e2cfl"]) for name in ways if with_peers}
    return {"seconds": {name: spread(each) for name, each in seconds.items()}, "times_sooner_than": sooner}


def first(runs: int) -> dict[str, Any]:
    figures = []
    for _ in range(runs):
        with new_testbed() as testbed:
            figures.append(with_e2cfl(testbed)[0])
    return {"seconds": {name: spread(each[name] for each in figures) for name in figures[0]}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="standing hosts alone, once")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=["standing", "first"])
    parser.add_argument("--no-peers", action="store_true", help="time e2cfl alone")
    options = parser.parse_args()
    runs = 1 if options.quick else options.runs
    parts = {
        "standing": lambda: standing(runs, not options.no_peers),
        "first": lambda: first(runs),
    }
    figures = {part: parts[part]() for part in options.only or (["standing"] if options.quick else parts)}
    ratio = figures.get("standing", {}).get("times_sooner_than", {}).get("by_hand", {}).get("median")
    print(json.dumps({"ratio": ratio, **figures}))


if __name__ == "__main__":
    main()
