"""e2cfl-sweep.json: a sweep's trials, and where their results are."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from e2cfl.errors import E2cflError
from e2cfl.scenario.score import Direction, Score

SWEEP, LOCK = "e2cfl-sweep.json", ".lock"
FORMAT = 2
Stage = Literal["tuning", "final"]
TrialStatus = Literal["succeeded", "failed", "pruned", "interrupted", "pending", "running", "damaged"]


class SweepTrial(BaseModel):
    name: str
    settings: dict[str, Any]
    """The value of each varied key."""
    seed: int
    status: TrialStatus = "pending"
    folder: str | None = None
    """Its results, from the sweep's folder."""
    error: str = ""
    stage: Stage = "final"
    """Trials that served only to choose settings are left out of a comparison."""
    own_keys: list[str] = []
    """Those that its method fixes."""


class Tuning(BaseModel):
    """How one combination's settings were chosen."""

    combination: dict[str, Any]
    seeds: list[int]
    score: Score
    metric: str | None = None
    tried: int = 0
    chosen: dict[str, Any] | None = None
    value: float | None = None
    edges: list[str] = []
    """The keys whose chosen value lies at an end of its range."""


class Goal(BaseModel):
    metric: str | None = None
    direction: Direction | None = None
    target: float | None = None
    score: Score | None = None
    baseline: str | None = None


class SweepIndex(BaseModel):
    format: int = FORMAT
    name: str = ""
    backend: str = ""
    keys: list[str] = []
    varied: list[str] = []
    """Those of the keys that are under `vary`."""
    combinations: list[dict[str, Any]] = []
    has_own_seeds_for_tuning: bool = False
    tunings: list[Tuning] = []
    goal: Goal = Goal()
    trials: list[SweepTrial] = []
    left: int = 0
    """The most trials that the latest command had still to run."""
    expected_end: float | None = None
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
        return SweepIndex.model_validate(data | {"format": FORMAT})
    except (OSError, ValueError, KeyError, TypeError) as error:
        hint = "remove that file, and run the sweep again: finished trials are kept"
        raise E2cflError(f"cannot read {folder / SWEEP}: {error}", hint) from error
