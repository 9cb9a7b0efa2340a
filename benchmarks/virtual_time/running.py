"""Running the benchmark's app under a condition, simulated or rehearsed."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from .conditions import Condition

APP = Path(__file__).with_name("app")
_SECONDS = 1800


@dataclass(frozen=True)
class Timed:
    results: Path
    command_seconds: float

    @property
    def round_seconds(self) -> float:
        """The first round is left out, since a deployment also starts each ClientApp in it."""
        lines = [json.loads(line) for line in (self.results / "metrics.jsonl").read_text().splitlines()[1:]]
        return statistics.mean(each.get("virtual_seconds", each["seconds"]) for each in lines)

    @property
    def calibration(self) -> dict:
        return json.loads((self.results / "flower" / "calibration.json").read_text())


def simulate(condition: Condition, scratch: Path, *options: object) -> Timed:
    scenario = _written(condition, scratch)
    return _run(scratch, "simulate", APP, "--scenario", scenario, "--output", scenario.parent, *options)


def rehearse(condition: Condition, scratch: Path) -> Timed:
    return _run(scratch, "deploy", _written(condition, scratch), APP, "--destroy")


def _written(condition: Condition, scratch: Path) -> Path:
    return condition.write(Path(tempfile.mkdtemp(dir=scratch), "scenario"))


def _run(scratch: Path, *words: object) -> Timed:
    variables = {"E2C_STATE_DIR": str(scratch / "state"), "E2C_NO_REPORT": "1", "OMP_NUM_THREADS": "1"}
    command, began = [sys.executable, "-m", "e2cfl", *map(str, words)], time.monotonic()
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=_SECONDS
    )
    if done.returncode:
        sys.exit(done.stderr[-4000:])
    return Timed(Path(done.stdout.strip()), time.monotonic() - began)
