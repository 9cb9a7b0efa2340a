"""`e2cfl sweep` beside a shell loop over `flwr run`, on 18 short trials of artifacts/label_skew.

    python benchmarks/sweep.py [--quick] [--only PART ...]

It needs Debian's dataset-fashion-mnist, and user namespaces. The last line is JSON. `ratio` is how many times
sooner the sweep ends than the loop. `deployed` gives what a trial on standing hosts adds to its rounds, and
`report` the seconds for the report of 500 trials. It exits 1 if the models differ.
"""

import argparse
import csv
import itertools
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from federation import CHECKOUT, environment_with
from simulation.runs import SEALED, WITH_LOOPBACK
from spread import ratios, spread

APP = CHECKOUT / "artifacts" / "label_skew"
CLIENTS = 10
# Every client trains in each round, so that the two give the same models.
FIXED = {"num-server-rounds": 5, "examples": 6000, "clients-per-round": CLIENTS}
VARY = {"strategy": ["FedAvg", "FedProx", "FedAdam"], "alpha": [0.1, 1.0]}
SECONDS = 3600
Figures = dict[str, Any]


def study(
    folder: Path, vary: dict[str, list[Any]], seeds: list[int], fixed: Figures, **keys: Any
) -> list[str]:
    folder.mkdir(exist_ok=True)
    keys |= {"app": str(APP), "vary": {"run_config": vary}, "fixed": {"run_config": fixed}, "seeds": seeds}
    (folder / "study.yaml").write_text(yaml.safe_dump(keys, sort_keys=False))
    return [sys.executable, "-m", "e2cfl", "sweep", str(folder / "study.yaml"), "-o", str(folder / "out")]


def timed(command: list[str], folder: Path, variables: dict[str, str] | None = None) -> float:
    began = time.monotonic()
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=SECONDS)
    if done.returncode:
        sys.exit(f"{command[-6:]} failed:\n{(done.stdout + done.stderr)[-4000:]}")
    return time.monotonic() - began


def trials_of(folder: Path) -> list[Path]:
    with (folder / "out/trials.csv").open() as file:
        return [folder / "out" / row["folder"] for row in csv.DictReader(file)]


def simulated(scratch: Path, python: Path, quick: bool) -> Figures:
    seeds = [0] if quick else [0, 1, 2]
    fixed = FIXED | {"cache-dir": str(scratch / "images")}
    home = scratch / "home"
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    variables = {
        "PATH": f"{python.parent}:{os.environ['PATH']}",
        "HOME": str(home),
        "OMP_NUM_THREADS": "1",
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
    }

    def ours(name: str, vary: Figures, seeds: list[int]) -> float:
        settings = {"python": str(python), "gpus": "none"}
        command = study(scratch / name, vary, seeds, fixed, clients=CLIENTS, simulate=settings)
        return timed([*SEALED, *WITH_LOOPBACK, *command], scratch, variables)

    # Neither pays for decoding the images, or for matplotlib's list of fonts.
    ours("first", {}, [0])

    # One SuperLink serves the whole loop, as it does for a user.
    app, loop = shutil.copytree(APP, scratch / "app"), scratch / "loop"
    cpus = len(os.sched_getaffinity(0))
    pool = f"num-supernodes={CLIENTS} client-resources-num-cpus=1 init-args-num-cpus={cpus}"
    lines = ["set -e"]
    for number, (*values, seed) in enumerate(itertools.product(*VARY.values(), seeds)):
        config = fixed | dict(zip(VARY, values, strict=True)) | {"seed": seed}
        text = " ".join(f"{name}={json.dumps(value)}" for name, value in config.items())
        lines.append(
            shlex.join(
                ["flwr", "run", str(app), "--stream", "--federation-config", pool, "--run-config", text]
            )
        )
        lines.append(f'mv "$(find {shlex.quote(str(loop))} "$HOME" -name final_model.npz)" {number}.npz')
    loop.mkdir()
    seconds, theirs = [], []
    for repeat in range(1 if quick else 3):
        seconds.append(ours(f"ours-{repeat}", VARY, seeds))
        theirs.append(timed([*SEALED, *WITH_LOOPBACK, "bash", "-c", "\n".join(lines)], loop, variables))

    differences = []
    for number, folder in enumerate(trials_of(scratch / "ours-0")):
        one, other = np.load(folder / "final_model.npz"), np.load(loop / f"{number}.npz")
        differences.append(max(float(abs(one[name] - other[name]).max()) for name in one))
    # Flower sums the replies in the order of their arrival, and training magnifies the rounding.
    if max(differences) > 0.02:
        sys.exit(f"The models differ: {differences}")
    sooner = ratios(theirs, seconds)
    return {
        "trials": len(differences),
        "e2cfl_seconds": spread(seconds),
        "flwr_run_seconds": spread(theirs),
        "times_sooner": sooner,
        "largest_model_difference": max(differences),
        "ratio": sooner["median"],
    }


def deployed(scratch: Path, python: Path, quick: bool) -> Figures:
    """Time from the start of one trial to that of the next, less its rounds. The first also prepares."""
    scenario = scratch / "scenario"
    scenario.mkdir()
    hosts = [
        {"name": "cloud", "services": {"name": "Server"}},
        {"name": "edge", "services": {"name": "Client", "quantity": 2}},
    ]
    (scenario / "layers_services.yaml").write_text(yaml.safe_dump({"layers": hosts}))
    (scenario / "workflow.yaml").write_text(
        "- {hosts: cloud, flower: {clients: edge, outputs: final_model.npz}}"
    )
    fixed = FIXED | {"clients-per-round": 2}
    folder, seeds = scratch / "deployed", [*range(3 if quick else 7)]
    timed(study(folder, {}, seeds, fixed, scenario=str(scenario), backend="local"), scratch)
    trials = trials_of(folder)[1:]
    starts = [
        datetime.fromisoformat(json.loads((each / "manifest.json").read_text())["started"]) for each in trials
    ]
    rounds = [[json.loads(line)["seconds"] for line in (each / "metrics.jsonl").open()] for each in trials]
    added = [
        (b - a).total_seconds() - sum(own)
        for (a, b), own in zip(itertools.pairwise(starts), rounds, strict=False)
    ]
    return {"added_seconds": statistics.median(added), "range": [min(added), max(added)], "rounds": rounds[0]}


def report(scratch: Path, python: Path, quick: bool) -> Figures:
    """500 copies of one real trial of 100 rounds, as 100 combinations with 5 seeds."""
    folder, fixed = scratch / "report", FIXED | {"num-server-rounds": 100, "examples": 500}
    timed(study(folder, {}, [0], fixed, clients=CLIENTS, simulate={"python": str(python)}), scratch)
    (real,), index = trials_of(folder), json.loads((folder / "out/e2cfl-sweep.json").read_text())
    index |= {"keys": ["run_config.a", "run_config.b"], "trials": []}
    for number, (a, b, seed) in enumerate(itertools.product(range(10), range(10), range(5))):
        shutil.copytree(real, folder / f"out/trials/{number}", copy_function=os.link)
        settings = {"run_config.a": a, "run_config.b": b}
        index["trials"].append(
            {
                "name": str(number),
                "settings": settings,
                "seed": seed,
                "status": "succeeded",
                "folder": f"trials/{number}",
            }
        )
    (folder / "out/e2cfl-sweep.json").write_text(json.dumps(index))
    return {
        "trials": 500,
        "seconds": timed([sys.executable, "-m", "e2cfl", "report", "out", "--paper"], folder),
    }


def main() -> None:
    parts = {part.__name__: part for part in (simulated, deployed, report)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="6 trials, and the simulated part alone")
    parser.add_argument("--only", nargs="+", choices=parts)
    options = parser.parse_args()
    python = environment_with("sweep", "flwr[simulation]==1.42.0", "numpy")
    figures: Figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only or (["simulated"] if options.quick else parts):
            figures[name] = parts[name](Path(scratch), python, options.quick)
    print(json.dumps(figures | {"ratio": figures.get("simulated", {}).get("ratio")}))


if __name__ == "__main__":
    main()
