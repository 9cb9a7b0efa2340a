"""The part of manifest.json that describes a simulation."""

from typing import Any

from pydantic import BaseModel


class WorkerEntry(BaseModel):
    """One place in the pool, however many processes filled it in turn."""

    worker: int
    host: str
    gpu: str | None = None
    messages: int
    busy_seconds: float
    seconds: float
    """The time that `busy_seconds` is a share of."""


class SimulationEntry(BaseModel):
    engine: str
    flower: str
    clients: int
    seed: int | None
    run_config: dict[str, Any]
    workers: list[WorkerEntry] = []
    replaced_workers: int = 0
    """For growing past their memory limit."""
    options: dict[str, Any] = {}
    """The other options of `simulate`, with the number of `threads` that each worker had."""
    hardware: dict[str, Any] = {}
    shares_machine: bool | None = None
    """Other trials of a sweep could run beside it."""
    asked_for_workers: bool = False
    planned_rounds: int | None = None
    """What the strategy was started with. It is noted only in virtual time."""
