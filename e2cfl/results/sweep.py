"""e2cfl-sweep.json: a sweep's trials, and where their results are."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from e2cfl.errors import E2cflError

SWEEP = "e2cfl-sweep.json"
FORMAT = 1
TrialStatus = Literal["succeeded", "failed", "pruned", "interrupted", "pending", "damaged"]


class SweepTrial(BaseModel):
    name: str
    settings: dict[str, Any]
    """The value of each varied key."""
    seed: int
    status: TrialStatus = "pending"
    folder: str | None = None
    """Its results, from the sweep's folder."""
    error: str = ""


class Goal(BaseModel):
    metric: str | None = None
    direction: Literal["maximize", "minimize"] | None = None
    target: float | None = None


class SweepIndex(BaseModel):
    format: int = FORMAT
    name: str = ""
    backend: str = ""
    keys: list[str] = []
    goal: Goal = Goal()
    trials: list[SweepTrial] = []
    searches: dict[str, list[dict[str, Any]]] = {}
    """The settings that each search has drawn, in order."""
    spent: dict[str, float] = {}
    """Estimated euros, by deployment."""
    written: dict[str, str] = {}
    """The size and date of each file that trials wrote outside their results."""


def read_sweep(folder: Path) -> SweepIndex:
    try:
        data = json.loads((folder / SWEEP).read_bytes())
        if data["format"] > FORMAT:
            raise E2cflError(f"{folder} was written by a later e2cfl", "upgrade e2cfl")
        return SweepIndex.model_validate(data)
    except (OSError, ValueError, KeyError, TypeError) as error:
        hint = "remove that file, and run the sweep again: finished trials are kept"
        raise E2cflError(f"cannot read {folder / SWEEP}: {error}", hint) from error
