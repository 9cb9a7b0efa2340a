"""How well virtual time predicts a rehearsal: each condition is simulated, then deployed on local hosts.

    python benchmarks/fidelity.py [--quick] [--only NAME ...] [--fit]

The last line is JSON. `ratio` is a rehearsal's time over its simulation's, as whole commands, at the median.
An error is that of the mean round, leaving out the first, in which a deployment also starts each ClientApp.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from virtual_time.conditions import FITTED, TESTED, Condition
from virtual_time.fitting import Measured, fit

APP = Path(__file__).with_name("virtual_time") / "app"
SECONDS = 900


def run(scratch: Path, *words: object) -> tuple[Path, float]:
    variables = {"E2C_STATE_DIR": str(scratch / "state"), "E2C_NO_REPORT": "1", "OMP_NUM_THREADS": "1"}
    command, began = [sys.executable, "-m", "e2cfl", *map(str, words)], time.monotonic()
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=SECONDS
    )
    if done.returncode:
        sys.exit(done.stderr[-4000:])
    return Path(done.stdout.strip()), time.monotonic() - began


def later_rounds(results: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (results / "metrics.jsonl").read_text().splitlines()[1:]]


def later_messages(results: Path, column: str) -> list[float]:
    with (results / "flower" / "clients.csv").open() as file:
        return [float(row[column]) for row in csv.DictReader(file) if row["round"] != "1" and row[column]]


def compare(condition: Condition, scratch: Path) -> tuple[dict[str, Any], Measured]:
    scenario = condition.write(Path(tempfile.mkdtemp(dir=scratch), "scenario"))
    simulated, simulating = run(scratch, "simulate", APP, "--scenario", scenario, "--output", scenario.parent)
    rehearsed, rehearsing = run(scratch, "deploy", scenario, APP, "--local", "--destroy")
    ours, real = later_rounds(simulated), later_rounds(rehearsed)
    predicted = statistics.mean(each["virtual_seconds"] for each in ours)
    measured = statistics.mean(each["seconds"] for each in real)
    figures = {"condition": condition.name, "predicted": predicted, "measured": measured}
    figures |= {"error": predicted / measured - 1, "simulating": simulating, "rehearsing": rehearsing}
    figures["answered"] = [sum(each["train"]["answered"] for each in side) for side in (ours, real)]
    of_server = max(predicted - max(later_messages(simulated, "waited_seconds")), 0)
    of_client = statistics.mean(later_messages(simulated, "computing_seconds"))
    rounded = {key: round(value, 3) if isinstance(value, float) else value for key, value in figures.items()}
    return rounded, Measured(condition, measured - of_server, of_client)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="two of the conditions")
    parser.add_argument(
        "--only", nargs="+", metavar="NAME", choices=[each.name for each in (*TESTED, *FITTED)]
    )
    parser.add_argument(
        "--fit", action="store_true", help="run other conditions, and fit the constants to them"
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the scenarios and results there")
    arguments = parser.parse_args()
    names = arguments.only or (["small, far", "shared link"] if arguments.quick else None)
    chosen = (
        [each for each in (*TESTED, *FITTED) if each.name in names]
        if names
        else FITTED
        if arguments.fit
        else TESTED
    )
    rows, rounds = [], []
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (arguments.keep or Path(temporary)).absolute()
        scratch.mkdir(parents=True, exist_ok=True)
        # The first use makes the app's environment.
        run(scratch, "simulate", APP, "--clients=2", "--run-config=rounds=1", "--output", temporary)
        for condition in chosen:
            figures, measured = compare(condition, scratch)
            rows, rounds = [*rows, figures], [*rounds, measured]
            print(json.dumps(figures), flush=True)
    errors = [abs(each["error"]) for each in rows]
    report = {
        "ratio": round(statistics.median(each["rehearsing"] / each["simulating"] for each in rows), 1),
        "median_error": round(statistics.median(errors), 3),
        "worst_error": max(errors),
    }
    constants = (
        {name: float(f"{value:.2g}") for name, value in asdict(fit(rounds)).items()}
        if arguments.fit
        else None
    )
    print(json.dumps(report | {"constants": constants, "conditions": rows}))


if __name__ == "__main__":
    main()
