"""A study's file: which settings to vary or search, over which seeds, and where."""

import itertools
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from e2cfl.scenario.document import Where, read_document
from e2cfl.scenario.error_recovery import validate_with_recovery
from e2cfl.scenario.flower import Positive
from e2cfl.scenario.load import FILES
from e2cfl.scenario.problems import InvalidScenario, Position, Problem, refusal
from e2cfl.scenario.section import Count, Many, Section
from e2cfl.scenario.simulation import MOST_CLIENTS, SimulateSection
from e2cfl.scenario.written import as_written, comma_problems, unbracketed_problems, yaml_value

MOST_TRIALS = 10_000
Place = Literal["simulate", "local", "deploy"]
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
    value = yaml_value(value)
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


def _seeds(value: Any) -> Any:
    if type(value) is int and value > 0:
        listed = ", ".join(map(str, range(min(value, 3)))) + (", ..." if value > 3 else "")
        raise ValueError(f"{value} may be one seed, or a number of seeds; write [{value}] or [{listed}]")
    return value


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
        if isinstance(data, dict) and "log" in data:
            return data | {"log": yaml_value(data["log"])}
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


class StudyFile(Section):
    app: str = Field(".", description="The app's folder, which is the scenario's artifacts folder.")
    scenario: str | None = Field(None, description="The scenario's folder. `simulate` needs none.")
    backend: Place = Field("simulate", description="Where the trials run.")
    clients: Annotated[Positive, Field(le=MOST_CLIENTS)] | None = Field(
        None, description="Simulated clients; by default, those of the scenario or the app."
    )
    fixed: SomeSettings = Field({}, description="Settings that every trial has.")
    vary: Annotated[dict[str, Values], BeforeValidator(_dotted)] = Field(
        {}, description="For each key, its values. Every combination is run."
    )
    exclude: Many[SomeSettings] = Field((), description="Leave out the combinations that match one of these.")
    include: Many[SomeSettings] = Field((), description="More combinations.")
    seeds: Annotated[
        Many[Annotated[Count, Field(ge=0, lt=2**32)]], Field(min_length=1), BeforeValidator(_seeds)
    ] = Field((0,), description="Each combination runs once with each; 0 by default.")
    search: SearchSection | None = Field(
        None, description="Settings to search with Optuna, for each combination."
    )
    metric: str | None = Field(None, description="The report's main metric; by default an accuracy.")
    direction: Annotated[Direction, BeforeValidator(_direction)] | None = Field(
        None, description="Which way that metric is better, where its name does not tell."
    )
    target: Finite | None = Field(
        None, description="The report gives the time and bytes to this level of it."
    )
    budget: Annotated[Finite, Field(gt=0)] | None = Field(None, description="Euros, for the whole sweep.")
    simulate: SimulateSection = Field(
        default_factory=dict, validate_default=True, description="How simulated trials run."
    )


@dataclass(frozen=True)
class WrittenStudy:
    file: StudyFile
    where: Where
    problems: tuple[Problem, ...]

    @property
    def path(self) -> Path:
        return self.where.document.file

    def folder(self, written: str) -> Path:
        return (self.path.parent / Path(written).expanduser()).resolve()

    @property
    def simulate(self) -> SimulateSection:
        """With absolute paths. A venv's Python is a link out of it, so that is not resolved."""
        section, paths = self.file.simulate, {}
        if section.run_on:
            paths["run_on"] = str(self.folder(section.run_on))
        elif section.python and "/" in section.python:
            paths["python"] = str(self.path.parent / Path(section.python).expanduser())
        return section.model_copy(update=paths)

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


def read_study(path: Path) -> WrittenStudy:
    """Read all that can be read, with its errors."""
    if not path.is_file():
        raise refusal(Position(path), "missing-file", "there is no such file", "name a study's YAML file")
    document = read_document(path)
    if commas := [*comma_problems(document), *unbracketed_problems(Where(document) / "vary")]:
        raise InvalidScenario(commas)
    read = validate_with_recovery(StudyFile, _with_texts(document.data, Where(document)), Where(document))
    problems = [*document.problems, *read.problems]
    if document.is_blank:
        problems.append(read.where.error("missing-key", "the file is empty", "give it `app` and `vary`"))
    return WrittenStudy(read.value or StudyFile.model_validate({}), read.where, tuple(problems))


def _with_texts(data: Any, where: Where) -> Any:
    if not isinstance(data, dict):
        return data
    data = dict(data)
    for key in data.keys() & {"fixed", "include", "exclude", "vary"}:
        data[key] = as_written(data[key], where / key, has_lists=key == "vary" or isinstance(data[key], list))
    if isinstance(search := data.get("search"), dict) and "ranges" in search:
        data["search"] = search | {"ranges": as_written(search["ranges"], where / "search" / "ranges", True)}
    return data


def is_study(path: Path) -> bool:
    if path.suffix not in (".yaml", ".yml") or path.stem in FILES:
        return False
    # A scenario's own files of variables may have any of a study's other keys.
    keys = set(re.findall(rb"(\w+) *:", path.read_bytes())) if path.is_file() else set()
    telling = ({b"vary"}, {b"search", b"ranges"}, {b"app", b"include"}, {b"app", b"seeds"})
    return bool(re.search("study|sweep", path.stem, re.IGNORECASE)) or any(each <= keys for each in telling)
