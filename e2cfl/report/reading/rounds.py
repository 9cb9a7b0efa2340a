"""metrics.jsonl."""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from e2cfl.errors import counted
from e2cfl.report.reading.values import finite

_FILE = "metrics.jsonl"
_FORMAT = 1
_STAGES = ("train", "evaluate", "query")

Metric = tuple[str, str]
"""Its source (server, evaluate, train or query) and its name. An item of a list is `name[index]`."""


@dataclass(frozen=True)
class Round:
    number: int
    started: float
    seconds: float
    asked: int
    answered: int
    metrics: dict[Metric, float]
    errors: list[str]
    client_means: set[Metric]
    """The metrics that are the clients' mean, since no strategy gave an aggregate."""
    traffic: dict[str, float]
    """`bytes_down` and `bytes_up`, where they were recorded."""
    paused: float = 0.0
    """The seconds before it in which the run stood still, waiting to be resumed."""
    virtual_started: float | None = None
    virtual_seconds: float | None = None

    @property
    def length(self) -> float:
        """In virtual time, where the run has that."""
        return self.seconds if self.virtual_seconds is None else self.virtual_seconds


@dataclass(frozen=True)
class Training:
    app_conf: str | None
    entry: int | None
    """None if the workflow has one `flower` entry."""
    rounds: list[Round]

    @property
    def is_virtual(self) -> bool:
        # A run that was resumed without its scenario has no one virtual clock.
        return self.rounds[0].virtual_started is not None and self.rounds[-1].virtual_started is not None

    def elapsed(self, until: Round) -> float:
        if self.is_virtual:
            return (until.virtual_started or 0) + until.length - (self.rounds[0].virtual_started or 0)
        return until.started + until.seconds - until.paused - self.rounds[0].started

    def last(self, metric: Metric) -> float | None:
        return next((each.metrics[metric] for each in reversed(self.rounds) if metric in each.metrics), None)


def time_name(trainings: Iterable[Training]) -> str:
    kinds = {each.is_virtual for each in trainings}
    return "Time" if True not in kinds else "Real or virtual time" if False in kinds else "Virtual time"


def metric_name(metric: Metric) -> str:
    return ".".join(metric)


def find_metric(name: str, metrics: Collection[Metric]) -> Metric | None:
    """Find `server.accuracy`, or plain `accuracy` in the first source that has it."""
    source, _, rest = name.partition(".")
    wanted = [(source, rest), *((each, name) for each in ("server", "evaluate", "train", "query"))]
    return next((each for each in wanted if each in metrics), None)


def read_trainings(folder: Path, app_confs: Sequence[str | None], notes: list[str]) -> Iterator[Training]:
    for app_conf in app_confs:
        base = folder / (app_conf or "")
        places: dict[int | None, Path] = {None: base}
        for each in sorted(base.glob("entry-*")):
            if (number := each.name.removeprefix("entry-")).isdecimal() and each.name not in app_confs:
                places[int(number)] = each
        for entry, place in places.items():
            if rounds := read_rounds(place / _FILE, folder, notes):
                yield Training(app_conf, entry, rounds)


def read_rounds(file: Path, folder: Path, notes: list[str]) -> list[Round]:
    try:
        lines = [line for line in file.read_bytes().splitlines() if line.strip()]
    except FileNotFoundError:
        return []
    except OSError as error:
        notes.append(f"{file.relative_to(folder)} is left out: {error.strerror}")
        return []
    rounds: list[Round] = []
    for each in filter(None, map(parse_round, lines)):
        last = rounds[-1] if rounds else replace(each, seconds=0, paused=0)
        gap = each.started - last.started - last.seconds if each.paused else 0
        rounds.append(replace(each, paused=last.paused + gap))
    if skipped := len(lines) - len(rounds):
        notes.append(f"{file.relative_to(folder)}: left out {counted(skipped, 'unreadable line')}")
    # An app that starts a second strategy counts from 1 again.
    if any(later.number <= earlier.number for earlier, later in pairwise(rounds)):
        notes.append(f"{file.relative_to(folder)}: round numbers repeat, so rounds are counted in order")
        rounds = [replace(each, number=index) for index, each in enumerate(rounds, 1)]
    return rounds


def parse_round(line: bytes | str) -> Round | None:
    try:
        data = json.loads(line)
        stages = {name: data[name] for name in _STAGES if name != "query" or name in data}
        sources = {"server": data["server_metrics"]} | {
            name: each["metrics"] for name, each in stages.items()
        }
        number, started, seconds = (finite(data[key]) for key in ("round", "started", "seconds"))
        if data["format"] != _FORMAT or math.isnan(number + started + seconds):
            return None
        return Round(
            int(number),
            started,
            seconds,
            sum(each["asked"] for each in stages.values()),
            sum(each["answered"] for each in stages.values()),
            {(source, name): value for source in sources for name, value in _flat(sources[source])},
            [str(error) for error in data["errors"]],
            {(source, name) for source, each in stages.items() for name in each.get("mean_of_clients", ())},
            {key: finite(data[key]) for key in ("bytes_down", "bytes_up") if key in data},
            # Only marked here. The length of the pause depends on the line before.
            bool(data.get("resumed")),
            *(finite(data[key]) for key in ("virtual_started", "virtual_seconds") if key in data),
        )
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None


def _flat(metrics: dict[str, Any]) -> Iterator[tuple[str, float]]:
    for name, value in metrics.items():
        if isinstance(value, list):
            yield from _flat({f"{name}[{index}]": item for index, item in enumerate(value)})
        elif isinstance(value, dict):
            yield from _flat({f"{name}[{key}]": item for key, item in value.items()})
        elif not isinstance(value, str):
            yield name, finite(value)
