"""The GPUs of this machine, and how many workers fit on one."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..common.errors import RunError
from ..common.host import gpus
from ..protocol import SimulationOptions
from .engine import Place

MOST_PER_GPU = 16
_MEBIBYTE = 2**20
# Clients differ, and the first need not be the largest.
_HEADROOM = 1.25


@dataclass(frozen=True)
class Gpu:
    index: str
    uuid: str
    free_bytes: int | None
    """None where the driver does not tell."""


def chosen(asked: list[str] | None) -> list[str]:
    """Return names for CUDA_VISIBLE_DEVICES. If that is set already, only its GPUs can be had."""
    if asked == []:
        return []
    visible = gpus.visible()
    offered = ([gpu.index for gpu in at_start()] or gpus.usable()) if visible is None else visible
    if missing := [name for name in asked or [] if name not in offered]:
        source = "nvidia-smi lists" if visible is None else "CUDA_VISIBLE_DEVICES allows"
        raise RunError(f"--gpus: there is no GPU {missing[0]}; {source} {', '.join(offered) or 'none'}")
    return asked or offered


def leave_exclusive_ones_to_workers(
    options: SimulationOptions, places: Sequence[Place], warn: Callable[[str], object]
) -> None:
    """Keep the ServerApp, which is this process, from taking the one place on a worker's GPU."""
    if not places or not places[0].gpu:
        return
    if options.engine == "local":
        names = chosen(options.gpus)
        spare = [name for name in names if name not in {place.gpu for place in places}]
    else:
        names, spare = gpus.usable(), []
    if gpus.are_exclusive(names):
        os.environ.update(gpus.showing(spare))
        if not spare:
            warn(f"{gpus.EXCLUSIVE}. So each has one worker, and the ServerApp has none")


def workers_that_fit(name: str) -> int | None:
    """Count them from what its one worker has taken, or return None if that is nothing or unknown."""
    before, now = (_free_on(name, listed) for listed in (at_start(), _query()))
    if before is None or now is None or now >= before:
        return None
    return max(min(int(before / ((before - now) * _HEADROOM)), MOST_PER_GPU), 1)


@functools.cache
def at_start() -> list[Gpu]:
    return _query()


def _free_on(name: str, listed: list[Gpu]) -> int | None:
    return next((gpu.free_bytes for gpu in listed if gpus.is_named(gpu.index, gpu.uuid, name)), None)


def _query() -> list[Gpu]:
    try:
        rows = gpus.query("index", "uuid", "memory.free")
    except RunError as error:
        raise RunError(f"{error}\nRepair the driver, or use `--gpus none`.") from None
    return [
        Gpu(index, uuid, int(free) * _MEBIBYTE if free.isdecimal() else None) for index, uuid, free in rows
    ]
