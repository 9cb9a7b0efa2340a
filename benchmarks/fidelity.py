"""How well virtual time predicts a rehearsal, on conditions that are drawn anew for each run.

    python benchmarks/fidelity.py [--quick] [--seed S] [--calibrated]

The last line is JSON. `ratio` is a rehearsal's time over its simulation's, as whole commands, at the median.
An error is that of the mean round. With --calibrated, rehearsals of 4 clients are given to simulations of 24.
"""

import argparse
import json
import secrets
import statistics
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from virtual_time.conditions import Condition, drawn_conditions
from virtual_time.running import rehearse, simulate

CONDITIONS = 8
TO_CALIBRATE = [
    # This machine's cores bound the first two, a shared link the third, and the devices the last.
    Condition((1,) * 4, 0.1, 10, delay_ms=15, rounds=6),
    Condition((1,) * 4, 2, steps=3000, rounds=6),
    Condition((1,) * 4, 0.5, 30, is_shared=True, delay_ms=10, rounds=6),
    Condition((0.05,) * 4, 0.5, 50, delay_ms=10, steps=2000, rounds=6),
]


def compare(condition: Condition, scratch: Path, is_calibrated: bool) -> dict[str, Any]:
    options = ["--calibration", rehearse(condition, scratch).results] if is_calibrated else []
    condition = replace(condition, per_host=6) if is_calibrated else condition
    simulated, rehearsed = simulate(condition, scratch, *options), rehearse(condition, scratch)
    figures = {
        "predicted": simulated.round_seconds,
        "measured": rehearsed.round_seconds,
        "error": simulated.round_seconds / rehearsed.round_seconds - 1,
        "short_of_cpu": rehearsed.calibration["share_short_of_cpu"],
        "ratio": rehearsed.command_seconds / simulated.command_seconds,
    }
    rounded = {key: round(value, 3) for key, value in figures.items()}
    return {"clients": condition.clients} | rounded | {"condition": asdict(condition)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="only the two smallest conditions")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="by default a new one")
    parser.add_argument("--calibrated", action="store_true", help="predict 24 clients from 4")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the scenarios and results there")
    arguments = parser.parse_args()
    seed = None if arguments.calibrated else arguments.seed
    print(json.dumps({"seed": seed}), flush=True)
    conditions = TO_CALIBRATE if seed is None else drawn_conditions(seed, CONDITIONS)
    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (arguments.keep or Path(temporary)).absolute()
        scratch.mkdir(parents=True, exist_ok=True)
        # The first use makes the app's environment.
        simulate(Condition((1, 1), 0.01), scratch)
        for condition in conditions[: 2 if arguments.quick else None]:
            rows.append(compare(condition, scratch, arguments.calibrated))
            print(json.dumps(rows[-1]), flush=True)
    errors = [abs(each["error"]) for each in rows]
    report = {
        "ratio": round(statistics.median(each["ratio"] for each in rows), 1),
        "seed": seed,
        "median_error": round(statistics.median(errors), 3),
        "worst_error": max(errors),
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
