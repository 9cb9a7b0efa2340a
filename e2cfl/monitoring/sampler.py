#!/usr/bin/env python3
"""Samples a host every second. It is copied there as `control`, and needs only Python 3.7 or later.

`control start` answers each empty line with the time, then reads its order as JSON and detaches.
`control stop` ends it.
"""

from __future__ import annotations

import fcntl
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

HOME = Path(__file__).parent
PROC = Path("/proc")
_TICKS = os.sysconf("SC_CLK_TCK")
_SECTOR_BYTES = 512
_GPU_QUERY = ["--query-gpu=index,utilization.gpu,memory.used,power.draw", "--format=csv,noheader,nounits"]
# The workflow may install the driver after sampling has begun.
_GPU_RETRY_SECONDS = 10
# Shared pages take long to count, so they are counted for this share of the time at most.
_MEMORY_DUTY = 0.005


def _fields(file: Path) -> dict[str, int]:
    lines = (line.split() for line in file.read_text().splitlines())
    return {words[0].rstrip(":"): int(words[1]) for words in lines if words[1].isdigit()}


def _physical(devices: Path) -> list[Path]:
    """Bridges, tunnels and mapped volumes would count the same bytes again."""
    return [device for device in devices.iterdir() if (device / "device").exists()]


class WholeMachine:
    def __init__(self) -> None:
        self.cores = os.cpu_count() or 1

    def network_bytes(self) -> list[int] | None:
        return _network_bytes()

    def cpu_seconds(self) -> float:
        with (PROC / "stat").open() as stat:
            user, nice, system, _idle, _waiting, irq, soft_irq = map(int, stat.readline().split()[1:8])
        return (user + nice + system + irq + soft_irq) / _TICKS

    def memory_bytes(self) -> int:
        memory = _fields(PROC / "meminfo")
        return (memory["MemTotal"] - memory["MemAvailable"]) * 1024

    def disk_bytes(self) -> list[int]:
        disks = [(disk / "stat").read_text().split() for disk in _physical(Path("/sys/block"))]
        return [sum(int(disk[column]) for disk in disks) * _SECTOR_BYTES for column in (2, 6)]


class OwnProcesses(WholeMachine):
    """For a host that shares its kernel. A process's counters include those of its ended children."""

    def __init__(self) -> None:
        self.cores = len(os.sched_getaffinity(0))
        self._memory, self._memory_is_due = 0, 0.0

    def cpu_seconds(self) -> float:
        stats = self._each("stat", lambda file: file.read_bytes().rpartition(b")")[2].split()[11:15])
        return sum(int(ticks) for stat in stats for ticks in stat) / _TICKS

    def memory_bytes(self) -> int:
        if time.monotonic() >= self._memory_is_due:
            before = time.process_time()
            self._memory = sum(each.get("Pss", 0) for each in self._each("smaps_rollup", _fields)) * 1024
            self._memory_is_due = time.monotonic() + (time.process_time() - before) / _MEMORY_DUTY
        return self._memory

    def disk_bytes(self) -> list[int]:
        counters = list(self._each("io", _fields))
        return [sum(each[name] for each in counters) for name in ("read_bytes", "write_bytes")]

    def _each(self, name: str, read: Callable[[Path], Any]) -> Iterator[Any]:
        for process in self._processes():
            with suppress(OSError):
                yield read(process / name)

    def _processes(self) -> Iterable[Path]:
        return PROC.glob("[0-9]*")


class TaskProcesses(OwnProcesses):
    """For a task of a job, on a node that others use too. All that it runs descends from one process."""

    def __init__(self, first: str) -> None:
        super().__init__()
        self.cores = min(self.cores, int(os.environ.get("SLURM_CPUS_PER_TASK", self.cores)))
        self._first = first

    def network_bytes(self) -> None:
        """The kernel counts only the whole node's."""

    def _processes(self) -> list[Path]:
        children: dict[str, list[str]] = {}
        for process in super()._processes():
            with suppress(OSError, IndexError):
                parent = (process / "stat").read_bytes().rpartition(b")")[2].split()[1]
                children.setdefault(parent.decode(), []).append(process.name)
        found = [self._first]
        for each in found:
            found += children.get(each, [])
        return [PROC / each for each in found]


def _network_bytes() -> list[int]:
    cards = {card.name for card in _physical(Path("/sys/class/net"))}
    lines = (line.replace(":", " ").split() for line in (PROC / "net/dev").read_text().splitlines()[2:])
    # Shaped traffic crosses a device of e2cfl's before it leaves.
    outward = [words for words in lines if words[0] != "lo" and not words[0].startswith("e2cfl")]
    links = [words for words in outward if words[0] in cards] or outward
    return [sum(int(link[column]) for link in links) for column in (1, 9)]


class Sampler:
    def __init__(self, order: dict[str, Any]) -> None:
        self.source = OwnProcesses() if order["shares_kernel"] else WholeMachine()
        self._own_gpus = None
        if "E2CFL_HOST_PROCESS" in os.environ:
            self.source = TaskProcesses(os.environ["E2CFL_HOST_PROCESS"])
            self._own_gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
        self._has_network = self.source.network_bytes() is not None
        self._order = order
        self._folder = HOME / order["run"]
        self._folder.mkdir(exist_ok=True)
        # By the monotonic clock from here on, so that a step of the host's own cannot reorder the rows.
        self._epoch = time.time() - order["clock_offset"] - time.monotonic()

    def sample_host(self) -> None:
        then, before = time.monotonic(), self._counters()
        while self._folder.exists():
            time.sleep(1 - (time.monotonic() - then) % 1)
            now, after = time.monotonic(), self._counters()
            if after[0] < before[0]:
                # A process ended during the count, after its parent had been read.
                after = self._counters()
            cores, *rates = (max(0, new - before[n]) / (now - then) for n, new in enumerate(after))
            percent = round(min(100, 100 * cores / self.source.cores), 1)
            cells = [round(rate) if self._has_network or n > 1 else "" for n, rate in enumerate(rates)]
            self._write("host", now, [percent, self.source.memory_bytes(), *cells])
            then, before = now, after

    def sample_gpus(self) -> None:
        own = [] if self._own_gpus is None else [f"--id={self._own_gpus}"]
        command = ["nvidia-smi", *_GPU_QUERY, *own, "--loop=1"]
        while self._own_gpus != "":
            with suppress(OSError), subprocess.Popen(command, stdout=subprocess.PIPE) as program:
                for line in program.stdout or ():
                    row = gpu_row(line.decode(errors="replace"))
                    if row:
                        self._write("gpu", time.monotonic(), row)
            time.sleep(_GPU_RETRY_SECONDS)

    def _counters(self) -> list[float]:
        return [
            self.source.cpu_seconds(),
            *(self.source.network_bytes() or [0, 0]),
            *self.source.disk_bytes(),
        ]

    def _write(self, kind: str, moment: float, values: Iterable[object]) -> None:
        row = [f"{self._epoch + moment:.3f}", *map(str, values)]
        # A full disk loses this row, and not those after it.
        with suppress(OSError), (self._folder / f"{kind}.csv").open("a") as file:
            header = "" if file.tell() else ",".join(self._order["columns"][kind]) + "\n"
            file.write(header + ",".join(row) + "\n")


def gpu_row(line: str) -> list[object]:
    """Empty if the line is a complaint. What a card cannot measure, shown as `[N/A]`, is left blank."""
    words = [word.strip() for word in line.split(",")]
    if len(words) != 4 or not words[0].isdigit():
        return []
    gpu, use, mebibytes, watts = (word if word.replace(".", "", 1).isdigit() else "" for word in words)
    return [gpu, use, mebibytes and round(float(mebibytes) * 2**20), watts]


def stop() -> TextIO:
    """Returns the file that a sampler keeps locked, and which holds its process group."""
    lock = (HOME / "sampler.pid").open("a+")
    for _ in range(500):
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            lock.truncate(0)
            return lock
        with suppress(ProcessLookupError, ValueError):
            os.killpg(int((HOME / "sampler.pid").read_text()), signal.SIGKILL)
        time.sleep(0.02)
    sys.exit("the last sampler does not stop")


def start() -> None:
    for line in iter(sys.stdin.readline, ""):
        if line != "\n":
            break
        print(time.time(), flush=True)  # noqa: T201
    lock, sampler = stop(), Sampler(json.loads(line))
    facts = {"cores": sampler.source.cores, "memory_bytes": _fields(PROC / "meminfo")["MemTotal"] * 1024}
    if os.fork():
        return
    os.setsid()
    print(os.getpid(), file=lock, flush=True)
    # Last, since the controller hangs up on hearing it.
    print(json.dumps(facts), flush=True)  # noqa: T201
    for descriptor in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    threading.Thread(target=sampler.sample_gpus, daemon=True).start()
    try:
        sampler.sample_host()
    finally:
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    start() if sys.argv[1] == "start" else stop()
