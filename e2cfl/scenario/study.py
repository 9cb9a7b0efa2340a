"""A study's file: which settings to vary or search, over which seeds, and where."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from e2cfl.runtime.common.compute_time import parse_compute_time
from e2cfl.scenario.document import Where, read_document
from e2cfl.scenario.error_recovery import validate_with_recovery
from e2cfl.scenario.flower import FlowerVersion, Positive, Quorum
from e2cfl.scenario.problems import Position, Problem, refusal
from e2cfl.scenario.section import Count, Many, Section

MOST_TRIALS = 10_000
BackendName = Literal["simulate", "local", "deploy"]
Direction = Literal["maximize", "minimize"]
Settings = dict[str, Any]
"""Values by keys such as `run_config.lr`, `env.rate`, `app_conf` and `clients`."""


def _dotted(table: Any) -> Any:
    """Take `run_config: {lr: 1}` for `run_config.lr: 1`."""
    if not isinstance(table, dict):
        return table
    flat: Settings = {}
    for key, value in table.items():
        is_section = key in ("run_config", "env") and isinstance(value, dict)
        flat |= {f"{key}.{inner}": each for inner, each in value.items()} if is_section else {str(key): value}
    return flat


def _value(value: Any) -> Any:
    if value is None or isinstance(value, dict):
        raise ValueError("this is no value of a setting; write text, a number, true or false")
    return value


def _number(value: Any) -> int | float:
    with suppress(TypeError, ValueError):
        if not isinstance(value, bool) and math.isfinite(float(value)):
            return value if isinstance(value, int) else float(value)
    raise ValueError(f"{value!r} is not a number; write one like 8 or 1e-3")


def _direction(value: Any) -> Any:
    return (
        {"max": "maximize", "min": "minimize"}.get(value, value.replace("ise", "ize"))
        if isinstance(value, str)
        else value
    )


def _compute_time(text: str) -> str:
    parse_compute_time(text)
    return text


Value = Annotated[Any, AfterValidator(_value)]
Values = Annotated[Many[Value], Field(min_length=1)]
SomeSettings = Annotated[dict[str, Value], BeforeValidator(_dotted)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
# A whole number stays one, since that decides what a search draws.
Number = Annotated[Any, BeforeValidator(_number, json_schema_input_type=float)]


class Range(Section):
    low: Number | None = Field(None, description="The least value.")
    high: Number | None = Field(None, description="The greatest value.")
    log: bool = Field(False, description="Draw evenly from the logarithms.")
    step: Number | None = Field(None, description="The distance between values.")
    choices: Many[Value] = Field((), description="The values to draw from. A plain list stands for this.")

    @model_validator(mode="before")
    @classmethod
    def _list_of_choices(cls, data: Any) -> Any:
        return {"choices": data} if isinstance(data, list) else data

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.choices and (self.low, self.high, self.log, self.step) != (None, None, False, None):
            raise ValueError("this has both choices and bounds; keep one of the two")
        if not self.choices and (self.low is None or self.high is None or self.low >= self.high):
            raise ValueError("this is no range; write {low: 0.01, high: 1}, or a list of choices")
        if self.step is not None and self.step <= 0:
            raise ValueError("`step` is not above 0; write the distance between two values")
        if self.log and (self.step or (self.low or 0) <= 0):
            raise ValueError("this cannot be drawn on a log scale; give a `low` above 0, and no `step`")
        return self


class SearchSection(Section):
    metric: str = Field(description="The metric of the last round to improve, such as `accuracy`.")
    direction: Annotated[Direction, BeforeValidator(_direction)] = Field(description="Which way is better.")
    ranges: Annotated[dict[str, Range], BeforeValidator(_dotted), Field(min_length=1)] = Field(
        description="For each key, a list of choices or `{low, high, log, step}`."
    )
    trials: Positive = Field(description="How many settings to draw. Each runs with every seed.")
    pruning: bool = Field(True, description="Stop a simulation that is worse than the median at a round.")
    warmup_rounds: Annotated[Count, Field(ge=0)] = Field(
        1, description="Never prune in so many first rounds."
    )


class SimulateSection(Section):
    parallel: Positive | None = Field(None, description="Trials at once; by default one for each CPU or GPU.")
    workers: Annotated[Positive, Field(le=256)] | None = Field(None, description="Workers for each trial.")
    gpus: Many[str] = Field(("all",), description="`all`, `none`, or a list such as `[0, 1]`.")
    address: str | None = Field(None, description="HOST:PORT of a Ray cluster to run the workers on.")
    run_on: str | None = Field(
        None,
        description="A folder that names [the hosts to run on](run-on.md), such as a Slurm job's.",
    )
    python: str | None = Field(None, description="A Python that has the app's libraries.")
    flwr: FlowerVersion | None = Field(None, description="The release of Flower.")
    quorum: Quorum | None = Field(None, description="A trial fails when fewer clients answer in a round.")
    client_timeout: Positive = Field(3600, description="Seconds that a client may take for one message.")
    compute_time: Annotated[str, AfterValidator(_compute_time)] | None = Field(
        None, description="[Stated seconds](devices.md#stated-computing-times) in place of measured ones."
    )


class StudyFile(Section):
    app: str = Field(".", description="The app's folder, which is the scenario's artifacts folder.")
    scenario: str | None = Field(None, description="The scenario's folder. `simulate` needs none.")
    backend: BackendName = Field("simulate", description="Where the trials run.")
    clients: Annotated[Positive, Field(le=10**6)] | None = Field(
        None, description="Simulated clients; by default, those of the scenario or the app."
    )
    fixed: SomeSettings = Field({}, description="Settings that every trial has.")
    vary: Annotated[dict[str, Values], BeforeValidator(_dotted)] = Field(
        {}, description="For each key, its values. Every combination is run."
    )
    exclude: Many[SomeSettings] = Field((), description="Leave out the combinations that match one of these.")
    include: Many[SomeSettings] = Field((), description="More combinations.")
    seeds: Annotated[Many[Annotated[Count, Field(ge=0, lt=2**32)]], Field(min_length=1)] = Field(
        (0,), description="Each combination runs once with each; 0 by default."
    )
    search: SearchSection | None = Field(
        None, description="Settings to search with Optuna, for each combination."
    )
    metric: str | None = Field(None, description="The report's main metric; by default an accuracy.")
    target: Finite | None = Field(
        None, description="The report gives the time and bytes to this level of it."
    )
    budget: Annotated[Finite, Field(gt=0)] | None = Field(None, description="Euros, for the whole sweep.")
    simulate: SimulateSection = Field(
        default_factory=dict, validate_default=True, description="How simulated trials run."
    )


@dataclass(frozen=True)
class Study:
    file: StudyFile
    where: Where
    problems: tuple[Problem, ...]

    @property
    def path(self) -> Path:
        return self.where.document.file

    def folder(self, written: str) -> Path:
        return (self.path.parent / Path(written).expanduser()).resolve()

    @property
    def python(self) -> str | None:
        """A program's name, or its path. That is not resolved, since a venv's Python is a link out of it."""
        written = self.file.simulate.python
        return str(self.path.parent / Path(written).expanduser()) if written and "/" in written else written

    @property
    def size(self) -> int:
        """The most trials that it can have, which is quick to tell."""
        file = self.file
        combinations = math.prod(map(len, file.vary.values())) + len(file.include)
        return combinations * len(file.seeds) * (file.search.trials if file.search else 1)

    def grid(self) -> list[Settings]:
        vary = self.file.vary
        values = itertools.product(*vary.values()) if vary or not self.file.include else ()
        return [dict(zip(vary, each, strict=True)) for each in values]

    def written_values(self) -> Iterator[tuple[str, Any, Where]]:
        """Yield each key and value, wherever it is written."""
        file, where = self.file, self.where
        for key, values in file.vary.items():
            yield from ((key, each, place_of(where / "vary", key) / n) for n, each in enumerate(values))
        tables = [(where / "fixed", file.fixed)]
        for name in ("include", "exclude"):
            tables += [(where / name / number, each) for number, each in enumerate(getattr(file, name))]
        for place, table in tables:
            yield from ((key, value, place_of(place, key)) for key, value in table.items())
        for key, each in file.search.ranges.items() if file.search else ():
            for value in each.choices or (each.low, each.high):
                yield key, value, place_of(where / "search" / "ranges", key)


def place_of(table: Where, key: str) -> Where:
    """Find a key, which may be written with a dot or as a nested mapping."""
    section, _, rest = key.partition(".")
    is_nested = (table / key).position() == table.position()
    return table / section / rest if is_nested else table / key


def read_study(path: Path) -> Study:
    """Read all that can be read, with its errors."""
    if not path.is_file():
        raise refusal(Position(path), "missing-file", "there is no such file", "name a study's YAML file")
    document = read_document(path)
    read = validate_with_recovery(StudyFile, document.data, Where(document))
    problems = [*document.problems, *read.problems]
    if document.is_blank:
        problems.append(read.where.error("missing-key", "the file is empty", "give it `app` and `vary`"))
    return Study(read.value or StudyFile.model_validate({}), read.where, tuple(problems))
