"""The machine that a run is on, for its results."""

import os
import platform
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import RunError
from . import gpus, machine


def describe_machine() -> dict[str, Any]:
    with Path("/proc/cpuinfo").open() as file:
        model = re.search(r"(?m)^model name\s*: (.*)", file.read(4096))
    cards = []
    with suppress(RunError):
        rows = [] if gpus.visible() == [] else gpus.query("name", "driver_version")
        cards = [f"{name} (driver {driver})" for name, driver in rows]
    return {
        "cpu": model[1] if model else platform.machine(),
        "cpus": machine.cpus(),
        "memory_bytes": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "gpus": cards,
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "python": platform.python_version(),
    }
