"""`e2cfl simulate` beside pfl-research and Flower's own simulation, with the same model, data and cores.

    python benchmarks/simulate.py [--quick] [--only PART ...] [--without-flower]

It needs Debian's dataset-fashion-mnist, and user namespaces. The last line is JSON, in which each time is a
median with its range. `ratio` is how many times faster than the fastest peer a round of the softmax app is,
with 100 clients. It exits 1 if the models differ.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from federation import CHECKOUT
from simulation.runs import HERE, Run, Workload, model_difference, python_with_peers
from spread import ratios, spread

WORKERS, RUNS = 2, 3
# A round may take less than a tenth of a second.
DIGITS = 4
TIMES = "round_seconds", "command_seconds"
# Flower sums the replies in the order of their arrival, and training magnifies the rounding.
SAME_MODEL = {"final_model.npz": 1e-5, "final_body.pt": 1e-2}
Figures = dict[str, Any]


class Benchmark:
    def __init__(self, python: Path, scratch: Path, with_flower: bool) -> None:
        self._python, self._scratch, self._with_flower = python, scratch, with_flower

    def softmax(self) -> Figures:
        return self._compare(self._softmax(100, rounds=10, examples=6000), "final_model.npz")

    def thousand(self) -> Figures:
        return self._compare(self._softmax(1000, rounds=4, examples=6000), "final_model.npz")

    def summed(self) -> Figures:
        """The same with `StreamingFedAvg`, whose replies the workers add up. Flower cannot run that."""
        workload = self._softmax(1000, rounds=8, examples=6000)
        workload = replace(workload, run_config=workload.run_config | {"strategy": "streaming"})
        peers = Benchmark(self._python, self._scratch, with_flower=False)
        pairs = [(workload.alone("app"), workload.alone()) for _ in range(RUNS)]
        # No simulator can go below this.
        least = ratios([app for app, _ in pairs], [bare for _, bare in pairs])
        return peers._compare(workload, "final_model.npz") | {"app_alone_times_bare_training": least}

    def cnn(self) -> Figures:
        """Bound by computing."""
        return self._compare(self._cnn(100, {"num-server-rounds": 3}), "final_body.pt")

    def builtin(self) -> Figures:
        """pfl-research as its tutorials use it, with autograd and its own SGD."""
        workload = self._softmax(100, rounds=4, examples=6000)
        return spread([workload.by_pfl(self._scratch, "builtin").round_seconds for _ in range(RUNS)], DIGITS)

    def memory(self) -> Figures:
        workload = self._softmax(100, rounds=10, examples=6000)
        return {
            name: spread([way(self._scratch, weigh=True).peak_megabytes for _ in range(RUNS)])
            for name, way in self._ways(workload).items()
        }

    def devices(self) -> Figures:
        """What virtual time adds to 10,000 clients of 6 images, all of which are asked in each round."""
        scenario = shutil.copytree(CHECKOUT / "scenarios/uneven_devices", self._scratch / "scenario")
        (scenario / "workflow.yaml").write_text("- {hosts: cloud, flower: {clients: edge}}")
        layers = (scenario / "layers_services.yaml").read_text()
        # Or fewer clients would train than without the scenario.
        layers = layers.replace("online: {exponential: 3600}", "online: {exponential: 1.0e+9}")
        (scenario / "layers_services.yaml").write_text(layers.replace("dropout: 0.05", "dropout: 0.001"))
        workload = self._softmax(10_000, rounds=3, examples=60_000)
        workload = replace(workload, run_config=workload.run_config | {"min-clients": 1})
        pairs = [
            (workload.by_e2cfl(self._scratch, f"--scenario={scenario}"), workload.by_e2cfl(self._scratch))
            for _ in range(RUNS)
        ]
        figures: Figures = {}
        for time in TIMES:
            timed = [getattr(run, time) for run, _ in pairs]
            plain = [getattr(run, time) for _, run in pairs]
            figures[time] = {"with": spread(timed), "without": spread(plain), "cost": ratios(timed, plain)}
        return figures

    def waiting(self) -> Figures:
        """The scheduler alone, with 8 workers against 1: these clients use no CPU."""
        one = Workload(self._python, HERE / "waiting", 16, {"num-server-rounds": 2}, 1)
        pairs = [
            [each.by_e2cfl(self._scratch) for each in (one, replace(one, workers=8))] for _ in range(RUNS)
        ]
        return ratios([slow.round_seconds for slow, _ in pairs], [quick.round_seconds for _, quick in pairs])

    def stragglers(self) -> Figures:
        """The workers' busy share over 100 updates, when one client in 20 takes a second longer."""
        settings = {"examples": 2000, "straggler-every": 20, "straggler-seconds": 1.0}

        def busy_share(strategy: str, rounds: int) -> float:
            workload = self._cnn(20, {**settings, "strategy": strategy, "num-server-rounds": rounds})
            manifest = json.loads(workload.by_e2cfl(self._scratch).file("manifest.json").read_text())
            workers = manifest["simulation"]["workers"]
            return statistics.mean(each["busy_seconds"] / each["seconds"] for each in workers)

        return {
            strategy: spread([busy_share(strategy, rounds) for _ in range(RUNS)], DIGITS)
            for strategy, rounds in (("fedavg", 5), ("fedbuff", 10))
        }

    def warm_caches(self) -> None:
        self._softmax(2, rounds=2, examples=2).by_e2cfl(self._scratch)

    def _ways(self, workload: Workload) -> dict[str, Callable[..., Run]]:
        ways: dict[str, Callable[..., Run]] = {"e2cfl": workload.by_e2cfl, "pfl": workload.by_pfl}
        return ways | ({"flower": workload.by_flower} if self._with_flower else {})

    def _compare(self, workload: Workload, model: str) -> Figures:
        """Each way runs in turn, and a ratio is of one turn's runs, since a shared machine's speed drifts."""
        ways = self._ways(workload)
        turns = [
            (workload.alone(), {name: way(self._scratch) for name, way in ways.items()}) for _ in range(RUNS)
        ]
        peers, first = [name for name in ways if name != "e2cfl"], turns[0][1]
        figures: Figures = {}
        for time in TIMES:
            seconds = {name: [getattr(runs[name], time) for _, runs in turns] for name in ways}
            figures[time] = {name: spread(each, DIGITS) for name, each in seconds.items()} | {
                f"{peer}_ratio": ratios(seconds[peer], seconds["e2cfl"]) for peer in peers
            }
        differences = {
            peer: model_difference(self._python, first["e2cfl"], first[peer], model) for peer in peers
        }
        bare = [alone for alone, _ in turns]
        return figures | {
            "bare_training_seconds": spread(bare, DIGITS),
            "times_bare_training": ratios([runs["e2cfl"].round_seconds for _, runs in turns], bare),
            "model_differences": differences,
            "same_model": max(differences.values()) <= SAME_MODEL[model],
        }

    def _softmax(self, clients: int, rounds: int, examples: int) -> Workload:
        settings = {"dataset": "fashion-mnist", "examples": examples, "num-server-rounds": rounds}
        return self._example("softmax", clients, settings)

    def _cnn(self, clients: int, settings: dict[str, Any]) -> Workload:
        return self._example("private-cnn", clients, {"fraction-evaluate": 0.0, **settings})

    def _example(self, name: str, clients: int, settings: dict[str, Any]) -> Workload:
        shared = {"min-clients": clients, "cache-dir": str(self._scratch / "images")}
        return Workload(self._python, CHECKOUT / "artifacts" / name, clients, settings | shared, WORKERS)


def main() -> None:
    every_part = [
        "softmax",
        "thousand",
        "summed",
        "cnn",
        "builtin",
        "memory",
        "devices",
        "waiting",
        "stragglers",
    ]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="only the softmax app with 100 clients, and pfl")
    parser.add_argument("--only", nargs="+", choices=every_part, default=every_part)
    parser.add_argument("--without-flower", action="store_true", help="leave out the slowest peer")
    arguments = parser.parse_args()
    python = python_with_peers()
    report: Figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(python, Path(scratch), not (arguments.quick or arguments.without_flower))
        benchmark.warm_caches()
        for part in ["softmax"] if arguments.quick else arguments.only:
            report[part] = getattr(benchmark, part)()
            print(f"{part}: {report[part]}", flush=True)
    rounds = report.get("softmax", {}).get("round_seconds", {})
    ratio = min((each["median"] for name, each in rounds.items() if name.endswith("_ratio")), default=None)
    print(json.dumps({"ratio": ratio, "cores": os.cpu_count(), "workers": WORKERS, **report}))
    sys.exit(0 if all(figures.get("same_model", True) for figures in report.values()) else 1)


if __name__ == "__main__":
    main()
