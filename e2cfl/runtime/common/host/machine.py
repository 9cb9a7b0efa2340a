"""The CPUs and memory that this process may use, within the limits of its container or job."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")


def cpus() -> int:
    counts = [len(os.sched_getaffinity(0))]
    # Not every cluster confines a job to the CPUs that it was given.
    if allotted := os.environ.get("SLURM_CPUS_PER_TASK"):
        counts.append(int(allotted))
    for group in _groups():
        # No such file, or "max".
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, (group / "cpu.max").read_text().split())
            counts.append(math.ceil(quota / period))
    return min(counts)


def free_bytes() -> int:
    amounts = [_figure(Path("/proc/meminfo"), "MemAvailable:") * 1024]
    for group in _groups():
        with contextlib.suppress(OSError, ValueError):
            amounts.append(int((group / "memory.max").read_text()) - _figure(group / "memory.stat", "anon"))
    return max(min(amounts), 0)


def out_of_memory_kills() -> int:
    return _figure(Path("/proc/vmstat"), "oom_kill")


def private_bytes(process: int) -> int:
    """What it shares with no other process. Slow to ask."""
    return _figure(Path(f"/proc/{process}/smaps_rollup"), "Private_Dirty:") * 1024


class OwnSize:
    """Resident memory, less mapped files, which the kernel can drop. Quick to ask."""

    def __init__(self) -> None:
        self._file = os.open("/proc/self/statm", os.O_RDONLY)
        self._page = os.sysconf("SC_PAGE_SIZE")

    def __call__(self) -> int:
        _, resident, mapped, _ = os.pread(self._file, 200, 0).split(maxsplit=3)
        return (int(resident) - int(mapped)) * self._page


def _groups() -> Iterator[Path]:
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        if line.startswith("0::/"):
            own = Path(line.removeprefix("0::/"))
            yield from (_CGROUPS / group for group in (own, *own.parents))


def _figure(file: Path, name: str) -> int:
    rows = map(str.split, file.read_text().splitlines())
    return next((int(row[1]) for row in rows if row[0] == name), 0)
