"""What the server's own work costs in each round, and whether its machine is short of CPU."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..common.host.machine import cpus
from ..common.host.own_time import OwnTime
from ..common.processes.process_tree import cpu_seconds_above

_SAMPLE_SECONDS = 0.1
_FULL = 0.9


class MeteredGrid:
    """It notes running totals as each round begins, and at the end."""

    def __init__(self, grid: Any, file: Path, round_now: Callable[[], int]) -> None:
        self._grid, self._file, self._round_now = grid, file, round_now
        self._round, self._lock, self._own_time = 0, threading.Lock(), OwnTime()
        self._calls, self._since = 0, (time.process_time(), self._own_time())
        self._grid_cpu = self._app_seconds = self._full_seconds = 0.0
        self._is_waiting = False
        threading.Thread(target=self._sample, daemon=True).start()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_grid"), name)

    def push_messages(self, *arguments: Any, **keywords: Any) -> Any:
        with self._in_grid():
            return self._grid.push_messages(*arguments, **keywords)

    def pull_messages(self, *arguments: Any, **keywords: Any) -> Any:
        with self._in_grid():
            replies = list(self._grid.pull_messages(*arguments, **keywords))
        # An app that has found no reply only waits until it asks again.
        self._is_waiting = not replies
        return replies

    def send_and_receive(self, *arguments: Any, **keywords: Any) -> Any:
        with self._in_grid():
            return self._grid.send_and_receive(*arguments, **keywords)

    def close(self) -> None:
        with self._in_grid():
            self._note(self._round + 1)

    @contextmanager
    def _in_grid(self) -> Iterator[None]:
        """A legacy server calls from many threads at once."""
        with self._lock:
            self._count(1)
            if (number := self._round_now()) > self._round:
                self._round = number
                self._note(number)
        try:
            yield
        finally:
            with self._lock:
                self._count(-1)

    def _count(self, change: int) -> None:
        now = time.process_time(), self._own_time()
        if self._calls:
            self._grid_cpu += now[0] - self._since[0]
        elif not self._is_waiting:
            self._app_seconds += now[1] - self._since[1]
        self._calls, self._since, self._is_waiting = self._calls + change, now, False

    def _note(self, number: int) -> None:
        totals = {"round": number, "time": time.time(), "cpu": self._grid_cpu + cpu_seconds_above()}
        totals |= {"app_seconds": self._app_seconds, "full_seconds": self._full_seconds, "cores": cpus()}
        with self._file.open("a") as file:
            file.write(json.dumps(totals) + "\n")

    def _sample(self) -> None:
        with suppress(OSError, ValueError):
            before, began = _idle_seconds(), time.monotonic()
            while True:
                time.sleep(_SAMPLE_SECONDS)
                idle, now = _idle_seconds(), time.monotonic()
                busy_cores = len(os.sched_getaffinity(0)) - (idle - before) / (now - began)
                self._full_seconds += now - began if busy_cores > _FULL * cpus() else 0
                before, began = idle, now


def _idle_seconds() -> float:
    names = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    return sum(int(row[4]) + int(row[5]) for row in rows if row and row[0] in names) / os.sysconf(
        "SC_CLK_TCK"
    )
