"""Stock Flower against warm rounds: two SuperNodes on loopback with TLS, the same app, the same final model.

    python benchmarks/rounds.py [--quick] [--runs N] [--only PART ...]

It needs Debian's dataset-fashion-mnist. The PyTorch app needs the Hugging Face hub, for BERT-tiny.
The floor is the quickstart's own work, with no Flower.
The last line is JSON. It exits 1 if the models differ or memory grows.
"""

import argparse
import csv
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from federation import CHECKOUT, Federation, environment_with
from spread import ratios, spread

QUICKSTART = CHECKOUT / "artifacts/quickstart"
NODES = 2
MEMORY_ROUNDS = 50
FLAT_MEGABYTES = 10
# Replies are summed in the order of their arrival.
SAME_MODEL = 1e-5
ROUND_SECONDS = 300

DOWNLOAD_MODEL = """
import sys
from huggingface_hub import snapshot_download
files = ["config.json", "vocab.txt", "model.safetensors"]
snapshot_download("google/bert_uncased_L-2_H-128_A-2", local_dir=sys.argv[1], allow_patterns=files)
"""
MODEL_DIFFERENCE = """
import sys
if sys.argv[1].endswith(".pt"):
    from torch import load
else:
    from numpy import load
stock, warm = map(load, sys.argv[1:])
assert list(stock) == list(warm)
print(sum(float(abs(stock[name] - warm[name]).max()) for name in stock))
"""


@dataclass(frozen=True)
class App:
    folder: Path
    python: Path
    model: str
    run_config: dict[str, Any]


def start(federation: Federation, app: App, rounds: int) -> None:
    federation.start_securely(app.folder, NODES)
    federation.submit(app.folder, {**app.run_config, "num-server-rounds": rounds})


def time_rounds(app: App, rounds: int, folder: Path, *, stock: bool) -> float:
    """Return the mean of all rounds but the first, which holds the start of the run."""
    with Federation(app.python, folder, stock=stock, host="::1") as federation:
        start(federation, app, rounds)
        events = federation.wait_for("round", rounds, rounds * ROUND_SECONDS)
        if any(event["train"]["answered"] != NODES or event["errors"] for event in events):
            sys.exit(f"A client failed:\n{federation.logs()}")
        federation.wait_for_the_end()
    return statistics.mean(event["seconds"] for event in events[1:])


def compare(app: App, rounds: int, runs: int, scratch: Path) -> dict[str, Any]:
    seconds: dict[str, list[float]] = {"stock": [], "warm": []}
    for run in range(runs):
        folders = {mode: scratch / f"{app.folder.name}-{run}-{mode}" for mode in ("stock", "warm")}
        for mode, folder in folders.items():
            seconds[mode].append(time_rounds(app, rounds, folder, stock=mode == "stock"))
        if app.folder == QUICKSTART:
            floor = bare_quickstart(app.python, app.folder, NODES, rounds)
            seconds.setdefault("floor", []).append(statistics.mean(floor[2:]))
        print(app.folder.name, {name: round(each[-1], 2) for name, each in seconds.items()}, file=sys.stderr)
        models = [str(folder / "server" / app.model) for folder in folders.values()]
        command = [str(app.python), "-c", MODEL_DIFFERENCE, *models]
        if (difference := float(subprocess.check_output(command, timeout=120))) > SAME_MODEL:
            sys.exit(f"The final models differ by {difference}")
    figures = {"seconds": {name: spread(each) for name, each in seconds.items()}}
    if "floor" in seconds:
        figures["times_the_floor"] = ratios(seconds["warm"], seconds["floor"])
    return figures | {"times_sooner": ratios(seconds["stock"], seconds["warm"])}


def watch_memory(app: App, folder: Path) -> dict[str, Any]:
    """Resident megabytes of each program's lasting processes, in rounds 11 to 20 and in the last ten."""
    with Federation(app.python, folder, host="::1") as federation:
        # One more round keeps the ServerApp there for the last sample.
        start(federation, app, MEMORY_ROUNDS + 1)
        federation.wait_for("round", 1, ROUND_SECONDS)
        earlier = {process for name in federation.processes for process in federation.tree(name)}
        federation.wait_for("round", 5, ROUND_SECONDS)
        lasting = {name: earlier.intersection(federation.tree(name)) for name in federation.processes}
        samples: dict[str, list[float]] = {name: [] for name in lasting}
        for number in range(11, MEMORY_ROUNDS + 1):
            federation.wait_for("round", number, ROUND_SECONDS)
            for name, processes in lasting.items():
                samples[name].append(sum(process.memory_info().rss for process in processes) / 1e6)
        federation.wait_for_the_end()
        idle = idle_cores(federation)
    megabytes = {
        name: [round(statistics.median(part), 1) for part in (each[:10], each[-10:])]
        for name, each in samples.items()
    }
    if any(late - early > FLAT_MEGABYTES for early, late in megabytes.values()):
        sys.exit(f"Memory grows. In megabytes, early and late: {megabytes}")
    return {"megabytes": megabytes, "idle_cores": idle}


def bare_quickstart(python: Path, folder: Path, clients: int, rounds: int) -> list[float]:
    command = [
        python,
        "-B",
        Path(__file__).with_name("deployed") / "bare_quickstart.py",
        folder,
        clients,
        rounds,
    ]
    printed = subprocess.check_output([*map(str, command)], env={"OMP_NUM_THREADS": "1"}, timeout=600)
    return list(json.loads(printed))


def idle_cores(federation: Federation, seconds: float = 6) -> float:
    before = federation.cpu_seconds()
    time.sleep(seconds)
    return round((federation.cpu_seconds() - before) / seconds, 3)


def requirements(folder: Path) -> list[str]:
    return list(tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"])


def quickstart() -> App:
    folder = QUICKSTART
    # Flower brings NumPy, which is all else that the app needs.
    (flower,) = [each for each in requirements(folder) if each.startswith("flwr==")]
    return App(folder, environment_with(flower.replace("flwr==", "flower-"), flower), "final_model.npz", {})


def pytorch(python: Path | None, scratch: Path) -> App:
    """Made-up reviews cost as much to train on as real ones of their length, and need no download."""
    folder, reviews = CHECKOUT / "artifacts/quickstart-huggingface", scratch / "reviews.csv"
    chance, words = random.Random(0), ["the", "film", "was", "long", "good", "bad", "plot", "actor"]
    with reviews.open("w", newline="") as file:
        rows = [(" ".join(chance.choices(words, k=200)), index % 2) for index in range(160)]
        csv.writer(file).writerows([("text", "label"), *rows])
    python = python or environment_with("pytorch", "torch==2.13.0", *requirements(folder))
    # From a folder, so that no round waits for the hub.
    model = CHECKOUT / ".cache/bert-tiny"
    subprocess.run([str(python), "-c", DOWNLOAD_MODEL, str(model)], check=True, timeout=600)
    return App(folder, python.absolute(), "final_model.pt", {"data-file": str(reviews), "model": str(model)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="the quickstart alone, once")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=["quickstart", "memory", "pytorch"])
    parser.add_argument("--pytorch-python", type=Path, help="a Python that has the PyTorch app's libraries")
    options = parser.parse_args()
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    runs = 1 if options.quick else options.runs
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        parts = {
            "quickstart": lambda: compare(quickstart(), 4, runs, scratch),
            "memory": lambda: watch_memory(quickstart(), scratch / "memory"),
            "pytorch": lambda: compare(pytorch(options.pytorch_python, scratch), 3, runs, scratch),
        }
        figures = {
            part: parts[part]() for part in options.only or (["quickstart"] if options.quick else parts)
        }
    ratio = figures["quickstart"]["times_sooner"]["median"] if "quickstart" in figures else None
    print(json.dumps({"ratio": ratio, **figures}))


if __name__ == "__main__":
    main()
