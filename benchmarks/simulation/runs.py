"""One app run by e2cfl, by Flower's simulation, by pfl-research, and by processes that only train."""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil
from federation import environment_with

HERE = Path(__file__).parent
RUN_SECONDS = 900
# Ray probes cloud metadata addresses, so there is no route out. Its daemons end with the namespace.
SEALED = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
WITH_LOOPBACK = ["sh", "-c", 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"', "sh"]
MODEL_DIFFERENCE = """
import sys
if sys.argv[1].endswith(".pt"):
    from torch import load
else:
    from numpy import load
ours, theirs = map(load, sys.argv[1:])
print(max(float(abs(ours[name] - theirs[name]).max()) for name in ours if name != "dataset"))
"""


@dataclass(frozen=True)
class Run:
    folder: Path
    command_seconds: float
    round_seconds: float
    """The median, less the first round, which holds the start of the workers."""
    peak_megabytes: float | None

    def file(self, name: str) -> Path:
        (found,) = self.folder.rglob(name)
        return found


@dataclass(frozen=True)
class Workload:
    python: Path
    app: Path
    clients: int
    run_config: dict[str, Any]
    workers: int
    on_gpu: bool = False

    def by_e2cfl(self, scratch: Path, *more: str, weigh: bool = False) -> Run:
        options = [f"--clients={self.clients}", f"--workers={self.workers}", f"--python={self.python}"]
        options.append("--gpus=0" if self.on_gpu else "--gpus=none")
        command = [sys.executable, "-m", "e2cfl", "simulate", *options, *more]
        return self._run(lambda app: [*command, "--run-config", self._settings, app], scratch, weigh)

    def by_flower(self, scratch: Path, *, weigh: bool = False) -> Run:
        pool = f"num-supernodes={self.clients} client-resources-num-cpus=1 init-args-num-cpus={self.workers}"
        command = ["flwr", "run", "--stream", "--federation-config", pool, "--run-config", self._settings]
        return self._run(lambda app: [*command, app], scratch, weigh)

    def by_pfl(self, scratch: Path, training: str = "own", *, weigh: bool = False) -> Run:
        torchrun = [self.python, "-m", "torch.distributed.run", f"--nproc-per-node={self.workers}"]
        command = [*torchrun, "--master-addr=127.0.0.1", HERE / "with_pfl.py"]
        return self._run(lambda app: [*command, app, self._json, str(self.clients), training], scratch, weigh)

    @property
    def _settings(self) -> str:
        return " ".join(f"{name}={json.dumps(value)}" for name, value in self.run_config.items())

    @property
    def _json(self) -> str:
        defaults = tomllib.loads((self.app / "pyproject.toml").read_text())["tool"]["flwr"]["app"]["config"]
        return json.dumps(defaults | self.run_config)

    def alone(self, work: str = "training") -> float:
        """Seconds a round, when each of `workers` independent processes trains its share of the clients."""
        command = [self.python, "-B", HERE / "alone.py", self.app, self._json]
        processes = [
            subprocess.Popen(
                [*command, str(self.clients), str(index), str(self.workers), work],
                stdout=subprocess.PIPE,
                env={**os.environ, "OMP_NUM_THREADS": "1"},
            )
            for index in range(self.workers)
        ]
        printed = [process.communicate(timeout=RUN_SECONDS)[0].split() for process in processes]
        if any(process.returncode for process in processes):
            sys.exit("An independent process failed")
        return statistics.mean(statistics.median(map(float, rounds[1:])) for rounds in printed)

    def _run(self, command_for: Callable[[Path], list[Any]], scratch: Path, weigh: bool) -> Run:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        command = command_for(_with_stopwatch(self.app, folder / "source" / self.app.name))
        with (folder / "log").open("w") as log, tempfile.TemporaryDirectory() as temporary:
            began = time.monotonic()
            process = subprocess.Popen(
                [*SEALED, *WITH_LOOPBACK, *command],
                cwd=folder,
                env=self._variables(folder, scratch, temporary),
                stdout=log,
                stderr=log,
            )
            try:
                peak = _peak_megabytes(process) if weigh else None
                process.wait(RUN_SECONDS)
            finally:
                process.kill()
            seconds = time.monotonic() - began
        times = (
            list(map(float, (folder / "times").read_text().split())) if (folder / "times").exists() else []
        )
        output = (folder / "log").read_text()
        if process.returncode or len(times) != self.run_config["num-server-rounds"] + 1:
            sys.exit(f"{command} failed:\n{output[-4000:]}")
        return Run(folder, seconds, statistics.median(b - a for a, b in pairwise(times[1:])), peak)

    def _variables(self, folder: Path, scratch: Path, temporary: str) -> dict[str, str]:
        home = folder / "home"
        home.mkdir()
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        return {
            "PATH": f"{self.python.parent}:{os.environ['PATH']}",
            "HOME": str(home),
            "XDG_CACHE_HOME": str(scratch / "cache"),
            "TMPDIR": temporary,
            "STOPWATCH": str(folder / "times"),
            "OMP_NUM_THREADS": "1",
            "CUDA_VISIBLE_DEVICES": "0" if self.on_gpu else "",
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
            "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
            "GLOO_SOCKET_IFNAME": "lo",
            "RAY_USAGE_STATS_ENABLED": "0",
        }


def python_with_peers() -> Path:
    return environment_with("simulation-peers", "flwr[simulation]==1.42.0", "torch==2.13.0", "pfl==0.6.0")


def model_difference(python: Path, ours: Run, theirs: Run, model: str) -> float:
    """The largest difference between two runs' final weights."""
    command = [python, "-c", MODEL_DIFFERENCE, ours.file(model), theirs.file(model)]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120).stdout)


def _with_stopwatch(app: Path, copy: Path) -> Path:
    shutil.copytree(app, copy, ignore=shutil.ignore_patterns("__pycache__"))
    components = tomllib.loads((copy / "pyproject.toml").read_text())["tool"]["flwr"]["app"]["components"]
    server = copy / (components["serverapp"].partition(":")[0].replace(".", "/") + ".py")
    server.write_text(server.read_text() + (HERE / "stopwatch.py").read_text())
    return copy


def _peak_megabytes(process: subprocess.Popen[bytes]) -> float:
    """The proportional set size of the whole tree. Sampling takes time, so such a run is not timed."""
    peak, deadline, root = 0, time.monotonic() + RUN_SECONDS, psutil.Process(process.pid)
    while process.poll() is None and time.monotonic() < deadline:
        total = 0
        for member in root.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                total += member.memory_full_info().pss
        peak = max(peak, total)
        time.sleep(0.1)
    return peak / 1e6
