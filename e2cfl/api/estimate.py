"""A run's length, from a few of its rounds in virtual time."""

import re
import tempfile
import time
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from statistics import fmean
from typing import Any

from e2cfl.backends.base import Attempt
from e2cfl.backends.simulated.backend import SimulatedBackend
from e2cfl.errors import E2cflError
from e2cfl.progress import Progress
from e2cfl.runs.resolve import Request
from e2cfl.scenario.study import METHOD

_LEAST_ROUNDS = 3
# More rounds even out the dropouts, where they come cheap.
_ENOUGH_SECONDS = 3
_TELLING_ROUNDS = 30
_ROUNDS_KEY = re.compile(r"(.*\.)?((num|n|total)[-_])?(server[-_])?rounds")


@dataclass(frozen=True)
class Estimate:
    app_conf: str | None
    rounds: int
    simulated_rounds: int
    round_seconds: float
    seconds: float
    """Of one trial."""
    calibration: str | None
    compute_time: str | None
    trials: int = 1
    settings: str = ""

    @property
    def is_rough(self) -> bool:
        return self.simulated_rounds < min(self.rounds, _TELLING_ROUNDS)


def estimate_study(file: Path, request: Request, rounds: int | None) -> list[Estimate]:
    """Estimate each combination. A search's trials count as the mean of the two ends of its ranges."""
    from e2cfl.checks.study import check_study

    design, estimates = check_study(file, "local")[0], []
    for own in design.requests.values():
        times = {key: getattr(own.simulate, key) for key in ("compute_time", "calibration")}
        options = (
            request.simulate if request.simulate.calibration else request.simulate.model_copy(update=times)
        )
        with_study = replace(request, folder=own.folder, simulate=options)
        for settings, examples in groupby(design.examples(own), itemgetter(0)):
            ends = [estimate(replace(with_study, overrides=each), rounds) for _, each in examples]
            estimates.append(
                replace(
                    ends[0],
                    seconds=fmean(each.seconds for each in ends),
                    round_seconds=fmean(each.round_seconds for each in ends),
                    trials=design.study.trials_of(settings.get(METHOD)),
                    settings=" ".join(f"{key}={value}" for key, value in settings.items()),
                )
            )
    return estimates


def estimate(request: Request, rounds: int | None) -> Estimate:
    lines: list[dict[str, Any]] = []
    ends: list[float] = []

    def has_enough(line: dict[str, Any]) -> bool:
        lines.append(line)
        ends.append(time.monotonic())
        return len(lines) >= _LEAST_ROUNDS and ends[-1] - ends[0] + lines[0]["seconds"] > _ENOUGH_SECONDS

    spec, progress = request.spec(), request.progress
    with (
        SimulatedBackend(request) as backend,
        tempfile.TemporaryDirectory(prefix="e2cfl-estimate-") as folder,
    ):
        backend.start(1)
        with progress.step("Simulating a few rounds"):
            attempt = Attempt(folder=Path(folder), should_stop=has_enough)
            manifest = backend.run(spec, attempt, Progress()).results.manifest
    assert manifest.simulation
    if manifest.status == "interrupted" and not manifest.trials[0].pruned:
        raise KeyboardInterrupt
    if manifest.status == "failed" or not lines:
        cause = "\n".join(map(str, manifest.phases[-1].errors)) or "It recorded no round."
        raise E2cflError(
            f"the simulation gave no estimate.\n{cause}", "`e2cfl simulate --scenario` keeps logs"
        )
    played = [each for each in lines if each["round"]] or lines
    if manifest.status == "succeeded":
        rounds = rounds or len(played)
    named = [
        value for key, value in spec.run_config.items() if _ROUNDS_KEY.fullmatch(key) and type(value) is int
    ]
    if not (rounds := rounds or manifest.simulation.planned_rounds or (len(named) == 1 and named[0])):
        raise E2cflError("nothing in the app says how many rounds it runs", "give --rounds")
    played = played[:rounds]
    # The first round also loads the data.
    usual = fmean(each["virtual_seconds"] for each in played[1:] or played)
    so_far = played[-1]["virtual_started"] + played[-1]["virtual_seconds"]
    seconds, options = so_far + usual * (rounds - len(played)), request.simulate
    return Estimate(
        spec.app_conf, rounds, len(played), usual, seconds, options.calibration, options.compute_time
    )
