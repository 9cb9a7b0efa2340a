"""Batched clients beside pfl-research: rounds of FedAvg with 100 uneven clients of the baselines template.

    python benchmarks/batched.py [--quick] [--only CASE ...] [--gpu]

It needs Debian's dataset-fashion-mnist, and user namespaces. The last line is JSON, in which each time is a
median with its range. `ratio` is how many times faster than pfl-research a round of the first case is.
It exits 1 if the models differ.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from federation import CHECKOUT
from simulation.runs import Workload, model_difference, python_with_peers
from spread import ratios, spread

CLIENTS, WORKERS, RUNS, DIGITS = 100, 2, 3, 3
# The model, the size of a batch and the rounds. The first round is not timed.
CASES = {
    "mlp-10": ("mlp", 10, 6),
    "mlp-64": ("mlp", 64, 8),
    "cnn-10": ("cnn", 10, 4),
    "cnn-64": ("cnn", 64, 4),
}
# Training magnifies the rounding wherever it flips a ReLU.
SAME_MODEL = 1e-2


def workload_of(case: str, python: Path, on_gpu: bool) -> Workload:
    model, batch_size, rounds = CASES[case]
    settings = {"model": model, "batch-size": batch_size, "num-server-rounds": rounds}
    # All 60,000 images are dealt out, and neither side tests the model.
    settings |= {"validation-fraction": 0.0, "test-every": 0}
    # pfl-research gives each of its processes a GPU of its own.
    workers = 1 if on_gpu else WORKERS
    return Workload(python, CHECKOUT / "artifacts/baselines", CLIENTS, settings, workers, on_gpu)


def compare(workload: Workload, scratch: Path) -> dict[str, Any]:
    """Each way runs in turn, and a ratio is of one turn's runs, since a shared machine's speed drifts."""
    unbatched = replace(workload, run_config=workload.run_config | {"batching": "never"})
    ways = {"e2cfl": workload.by_e2cfl, "pfl": workload.by_pfl, "unbatched": unbatched.by_e2cfl}
    turns = [{name: way(scratch) for name, way in ways.items()} for _ in range(RUNS)]
    seconds = {name: [turn[name].round_seconds for turn in turns] for name in ways}
    difference = model_difference(workload.python, turns[0]["e2cfl"], turns[0]["pfl"], "final_model.pt")
    return {
        "round_seconds": {name: spread(each, DIGITS) for name, each in seconds.items()},
        "pfl_ratio": ratios(seconds["pfl"], seconds["e2cfl"]),
        "unbatched_ratio": ratios(seconds["unbatched"], seconds["e2cfl"]),
        "model_difference": difference,
    }


def require_gpu(python: Path) -> None:
    check = [python, "-c", "import sys, torch; sys.exit(not torch.cuda.is_available())"]
    if subprocess.run(check, timeout=120).returncode:
        sys.exit(f"--gpu: the PyTorch of {python} finds no CUDA GPU. Leave the option out to measure CPUs.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="only the first case")
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--gpu", action="store_true", help="one process on the first GPU, for each side")
    arguments, python = parser.parse_args(), python_with_peers()
    if arguments.gpu:
        require_gpu(python)
    report = {}
    with tempfile.TemporaryDirectory() as scratch:
        for case in list(CASES)[:1] if arguments.quick else arguments.only:
            report[case] = compare(workload_of(case, python, arguments.gpu), Path(scratch))
            print(f"{case}: {report[case]}", flush=True)
    ratio = next(iter(report.values()))["pfl_ratio"]["median"]
    print(json.dumps({"ratio": ratio, "cores": os.cpu_count(), "gpu": arguments.gpu, **report}))
    sys.exit(0 if all(each["model_difference"] <= SAME_MODEL for each in report.values()) else 1)


if __name__ == "__main__":
    main()
