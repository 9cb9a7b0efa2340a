"""The CPUs and memory that this process may use, within the limits of its container or job."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

_CGROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cpus() -> int:
    counts = [len(os.sched_getaffinity(0))]
    # Not every cluster confines a job to the CPUs that it was given.
    if allotted := os.environ.get("SLURM_CPUS_PER_TASK"):
        counts.append(int(allotted))
    # A file may be absent, or say "max". Each pair of names is that of cgroup v2, and then that of v1.
    for group in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):
                quota, period = (int(word) for name in names for word in (group / name).read_text().split())
                counts += [math.ceil(quota / period)] if quota > 0 else []
    return min(counts)


def free_bytes() -> int:
    amounts = [_figure(Path("/proc/meminfo"), "MemAvailable:") * 1024]
    for group in _groups("memory"):
        for limit, used in (("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss")):
            with contextlib.suppress(OSError, ValueError):
                amounts.append(int((group / limit).read_text()) - _figure(group / "memory.stat", used))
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


def _groups(controller: str) -> Iterator[Path]:
    """Yield this process's group and those above it. In cgroup v1 each controller has a tree of its own."""
    for line in _OWN_GROUPS.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (_CGROUPS / controllers / group for group in (own, *own.parents))


def _figure(file: Path, name: str) -> int:
    rows = map(str.split, file.read_text().splitlines())
    return next((int(row[1]) for row in rows if row[0] == name), 0)
