"""Sharing a machine out among the simulations that run on it at once."""

from collections.abc import Sequence
from dataclasses import dataclass

from e2cfl.errors import E2cflError
from e2cfl.runtime.common.errors import RunError
from e2cfl.runtime.common.host import gpus, machine
from e2cfl.scenario.simulation import SimulateSection


@dataclass(frozen=True)
class Slot:
    workers: int | None
    gpus: list[str] | None
    """None leaves the choice of either to the runtime, which takes all that there is."""
    host: str | None = None


def slots_here(options: SimulateSection, runs: int) -> list[Slot]:
    if options.parallel == 1 or options.uses_ray:
        return [whole_machine(options)] * min(options.parallel or 1, runs)
    try:
        present = gpus.usable() if options.gpus == ("all",) else []
    except RunError as error:
        raise E2cflError(str(error), "repair the driver, or set `gpus: none` under `simulate`") from None
    is_exclusive = gpus.are_exclusive(_named_gpus(options) or present)
    return share_out(options, machine.cpus(), present, options.parallel, runs, is_exclusive=is_exclusive)


def whole_machine(options: SimulateSection, host: str | None = None) -> Slot:
    return Slot(options.workers, _named_gpus(options), host)


def share_out(
    options: SimulateSection,
    cpus: int,
    present: Sequence[str],
    parallel: int | None,
    runs: int,
    host: str | None = None,
    is_exclusive: bool = False,
) -> list[Slot]:
    names = list(present) if (named := _named_gpus(options)) is None else named
    count = min(parallel or len(names) or max(cpus // (options.workers or 1), 1), runs)
    if names and is_exclusive:
        count = min(count, len(names))
    if not names:
        return [Slot(options.workers or max(cpus // count, 1), [], host)] * count
    return [Slot(options.workers, names[n::count] or [names[n % len(names)]], host) for n in range(count)]


def _named_gpus(options: SimulateSection) -> list[str] | None:
    if options.gpus == ("all",):
        return None
    return [] if options.gpus == ("none",) else list(options.gpus)
