"""metrics.jsonl."""

import csv
import json
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from e2cfl.errors import counted
from e2cfl.results.direction import is_minimized
from e2cfl.results.values import finite
from e2cfl.runtime.common.formats.client_table import CLIENTS
from e2cfl.system.files import digest

_FILE = "metrics.jsonl"
_FORMAT = 1
_STAGES, _DIRECTIONS = ("train", "evaluate", "query"), ("bytes_down", "bytes_up")
TRAFFIC = (*_DIRECTIONS, *(f"{stage}_{key}" for stage in _STAGES for key in _DIRECTIONS))

_OF_CLIENTS = ("_worst_tenth", "_lowest_tenth", "_highest_tenth", "_spread")
_SOURCES = ("server", "evaluate", "train", "query")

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
    """`bytes_down`, `train_bytes_up` and the like, where they were recorded."""
    failed: int | None
    """The replies that were errors. Lines of release 0.1 do not tell."""
    paused: float = 0.0
    """The seconds before it in which the run stood still, waiting to be resumed."""
    virtual_started: float | None = None
    virtual_seconds: float | None = None

    @property
    def figures(self) -> dict[Metric, float]:
        """Its metrics, after its own counts, whose source is `round`."""
        own = {"seconds": self.seconds, "asked": self.asked, "answered": self.answered} | self.traffic
        own |= {"failed_clients": self.failed or 0}
        own |= {} if self.virtual_seconds is None else {"virtual_seconds": self.virtual_seconds}
        return {("round", name): value for name, value in own.items()} | self.metrics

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
    folder: Path
    """It holds metrics.jsonl."""
    shares_machine: bool = False

    @property
    def failed(self) -> int:
        return sum(each.failed or 0 for each in self.rounds)

    @property
    def asked(self) -> int:
        return sum(each.asked for each in self.rounds)

    @property
    def is_virtual(self) -> bool:
        # A run that was resumed without its scenario has no one virtual clock.
        return self.rounds[0].virtual_started is not None and self.rounds[-1].virtual_started is not None

    def elapsed(self, until: Round) -> float:
        if self.is_virtual:
            return (until.virtual_started or 0) + until.length - (self.rounds[0].virtual_started or 0)
        return until.started + until.seconds - until.paused - self.rounds[0].started

    def rows(self, metrics: Sequence[Metric]) -> list[dict[str, Any]]:
        return [
            {
                "round": each.number,
                "seconds": each.seconds,
                "elapsed_seconds": round(self.elapsed(each), 4),
                "asked": each.asked,
                "answered": each.answered,
                "virtual_seconds": each.virtual_seconds,
                **{key: each.traffic.get(key) for key in TRAFFIC},
                "failed_clients": each.failed,
                "shared_machine": self.shares_machine,
                **{metric_name(metric): each.metrics.get(metric) for metric in metrics},
            }
            for each in self.rounds
        ]

    def last(self, metric: Metric) -> float | None:
        return next((each.metrics[metric] for each in reversed(self.rounds) if metric in each.metrics), None)


def metrics_in(trainings: Iterable[Training]) -> list[Metric]:
    return likeliest_first(
        dict.fromkeys(key for each in trainings for one in each.rounds for key in one.metrics)
    )


def likeliest_first(metrics: Iterable[Metric]) -> list[Metric]:
    """The likeliest result is a test accuracy, and the server's before the clients'."""

    def rank(metric: Metric) -> tuple[bool, bool, int, bool]:
        source, name = metric[0], metric[1].lower()
        return is_detail(metric), "acc" not in name, _SOURCES.index(source), name.startswith(("val", "dev"))

    return sorted(metrics, key=rank)


def is_detail(metric: Metric) -> bool:
    """Tell whether it is an item of a list, or says how the clients' own figures are spread."""
    return metric[1].endswith("]") or (metric[0] != "server" and metric[1].endswith(_OF_CLIENTS))


def time_name(trainings: Iterable[Training]) -> str:
    every = list(trainings)
    real = [each for each in every if not each.is_virtual]
    name = "Time" if len(real) == len(every) else "Real or virtual time" if real else "Virtual time"
    return f"{name} on a shared machine" if any(each.shares_machine for each in real) else name


def metric_name(metric: Metric) -> str:
    return ".".join(metric)


def find_metric(name: str, metrics: Collection[Metric]) -> Metric | None:
    """Find `server.accuracy`, or plain `accuracy` in the first source that has it."""
    source, _, rest = name.partition(".")
    wanted = [(source, rest), *((each, name) for each in _SOURCES)]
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
                yield Training(app_conf, entry, rounds, place)


def read_rounds(file: Path, folder: Path, notes: list[str]) -> list[Round]:
    try:
        lines = _lines_of(file)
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
    if any(each.failed is None for each in rounds):
        rounds = _with_failures(rounds, file.parent / "flower" / CLIENTS)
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
            name: each["metrics"] | _of_clients(each.get("clients", {})) for name, each in stages.items()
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
            _traffic(data, stages),
            sum(each["failed"] for each in stages.values()) if "failed" in data["train"] else None,
            # Only marked here. The length of the pause depends on the line before.
            bool(data.get("resumed")),
            *(finite(data[key]) for key in ("virtual_started", "virtual_seconds") if key in data),
        )
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None


def _of_clients(summaries: dict[str, dict[str, Any]]) -> dict[str, Any]:
    metrics: dict[str, Any] = {}
    for name, summary in summaries.items():
        if (minimizes := is_minimized(name)) is None:
            metrics |= {f"{name}_{key}": summary[key] for key in ("lowest_tenth", "highest_tenth")}
        else:
            metrics[f"{name}_worst_tenth"] = summary["highest_tenth" if minimizes else "lowest_tenth"]
        metrics[f"{name}_spread"] = summary["spread"]
    return metrics


def _traffic(line: dict[str, Any], stages: dict[str, Any]) -> dict[str, float]:
    traffic = {key: finite(line[key]) for key in _DIRECTIONS if key in line}
    busy = [name for name, stage in stages.items() if stage["asked"]]
    for name in _STAGES if traffic else ():
        stage = stages.get(name, {})
        # Release 0.1 wrote only the totals, which tell a stage's share if it was the only one.
        known = stage if "bytes_up" in stage else line if busy == [name] else {}
        if known or name not in busy:
            traffic |= {f"{name}_{key}": finite(known.get(key, 0)) for key in _DIRECTIONS}
    return traffic


def _with_failures(rounds: list[Round], clients: Path) -> list[Round]:
    """Count the errors of release 0.1. Only clients.csv can tell them from dropouts and late replies."""
    failed = Counter({each.number: each.asked - each.answered for each in rounds})
    if failed.total():
        with suppress(OSError, ValueError, KeyError), clients.open(newline="", encoding="utf-8") as file:
            failed = Counter(int(row["round"]) for row in csv.DictReader(file) if row["outcome"] == "failed")
    return [replace(each, failed=failed[each.number]) if each.failed is None else each for each in rounds]


def describe_metrics(folder: Path) -> dict[str, tuple[int, str]]:
    """Count and digest the lines of each file, in a way that other line ends do not change."""
    files = [file for depth in range(3) for file in folder.glob("*/" * depth + _FILE) if file.is_file()]
    lines = {file.relative_to(folder): _lines_of(file) for file in files}
    return {str(path): (len(own), digest(own)) for path, own in lines.items() if path.parts[0] != "inputs"}


def _lines_of(file: Path) -> list[str]:
    return [line.strip() for line in file.read_text("utf-8-sig", "replace").split("\n") if line.strip()]


def _flat(metrics: dict[str, Any]) -> Iterator[tuple[str, float]]:
    for name, value in metrics.items():
        if isinstance(value, list):
            yield from _flat({f"{name}[{index}]": item for index, item in enumerate(value)})
        elif isinstance(value, dict):
            yield from _flat({f"{name}[{key}]": item for key, item in value.items()})
        elif not isinstance(value, str):
            yield name, finite(value)
