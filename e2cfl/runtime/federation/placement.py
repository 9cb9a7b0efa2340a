"""How many SuperNodes a host runs, and on which of its GPUs."""

import os

from ..common.errors import RunError
from ..common.host import gpus, machine
from ..common.installing.orders import InstallOrder
from ..protocol import Noted
from .home import Home
from .log_follower import tell

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_WAY_OUT = "set CUDA_VISIBLE_DEVICES to '' in the entry's `environment` to train on the CPU"


def place(per_gpu: int | None, per_host: int | None, needs_gpu: bool = False) -> list[str | None]:
    """Return the GPU of each SuperNode."""
    try:
        names = gpus.usable()
    except RunError as error:
        if per_gpu or needs_gpu:
            raise RunError(f"{error}\nRepair the driver, or {_WAY_OUT}.") from None
        names = []
    if needs_gpu and not names:
        raise RunError(
            "This host was meant to have a GPU and shows none, so its clients would train on the CPU.\n"
            f"Check its driver and what it asks its provider for, or {_WAY_OUT}."
        )
    if not names:
        return [None] * (per_host or per_gpu or 1)
    count = per_gpu * len(names) if per_gpu else per_host or 1
    if count > len(names) and gpus.are_exclusive(names):
        raise RunError(
            f"{count} clients cannot share {gpus.counted(names)}: {gpus.EXCLUSIVE}. Ask for fewer clients."
        )
    return [names[index % len(names)] for index in range(count)]


def check_gpu(home: Home, order: InstallOrder) -> None:
    """Fail on a host of clients whose GPU the app could not use. A server may not need its own."""
    gpu, warnings = place(order.per_gpu if order.is_client else None, 1, order.needs_gpu)[0], []
    try:
        if gpu:
            warnings = gpus.check_frameworks(home.app, gpu, _WAY_OUT)
        else:
            # Nobody asked for a GPU here, but a broken driver must not pass unseen.
            gpus.usable()
    except RunError as error:
        if gpu and order.is_client:
            raise
        warnings = [str(error).splitlines()[0] + ("" if gpu else "; so this host computes on its CPU")]
    for warning in warnings:
        tell(home.notes, Noted(warning, is_warning=True))


def variables(gpu: str | None, nodes_here: int) -> dict[str, str]:
    threads = max(machine.cpus() // nodes_here, 1)
    chosen = {name: os.environ.get(name, str(threads)) for name in _THREAD_VARIABLES}
    return chosen if gpu is None else chosen | gpus.BUS_ORDER | gpus.showing([gpu])
