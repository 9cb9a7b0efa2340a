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
from e2cfl.scenario.score import Score, WrittenDirection
from e2cfl.scenario.section import Count, Many, Section
from e2cfl.scenario.simulation import MOST_CLIENTS, SimulateSection
from e2cfl.scenario.written import (
    as_written,
    comma_problems,
    unbracketed_problems,
    with_written_node_configs,
    yaml_value,
)
from e2cfl.system.relocation import located

MOST_TRIALS = 10_000
MOST_JOBS, USUAL_MAX_JOBS = 50, 8
Place = Literal["simulate", "local", "deploy"]
METHOD = "method"
Settings = dict[str, Any]
"""Values by keys such as `run_config.lr`, `env.rate`, `app_conf`, `clients` and `method`."""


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


def _seeds(value: Any) -> Any:
    if type(value) is int and value > 0:
        listed = ", ".join(map(str, range(min(value, 3)))) + (", ..." if value > 3 else "")
        raise ValueError(f"{value} may be one seed, or a number of seeds; write [{value}] or [{listed}]")
    return value


Value = Annotated[Any, AfterValidator(_value)]
Values = Annotated[Many[Value], Field(min_length=1)]
SomeSettings = Annotated[dict[str, Value], BeforeValidator(_dotted)]
Seeds = Annotated[Many[Annotated[Count, Field(ge=0, lt=2**32)]], Field(min_length=1), BeforeValidator(_seeds)]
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


Ranges = Annotated[dict[str, Range], BeforeValidator(_dotted)]


class Method(Section):
    fixed: SomeSettings = Field({}, description="Its settings, which win over the study's `fixed`.")
    ranges: Ranges = Field({}, description="What to tune for it, besides the search's `ranges`.")
    app: str | None = Field(None, description="Its own app's folder, in place of the study's.")
    frozen: bool = Field(False, description="Keep its finished trials when the app changes.")


class SearchSection(Section):
    metric: str | None = Field(None, description="The metric to improve; by default the study's.")
    direction: WrittenDirection | None = Field(
        None, description="Which way it is better, where its name does not tell."
    )
    ranges: Ranges = Field({}, description="For each key, a list of choices or `{low, high, log, step}`.")
    seeds: Seeds | None = Field(
        None, description="Tune on these, and then run only each winner with the study's seeds."
    )
    trials: Positive | None = Field(
        None, description="How many settings Optuna draws. Without it, every setting of the lists is tried."
    )
    pruning: bool = Field(
        True, description="With `trials`, stop a simulation that is worse than the median at a round."
    )
    warmup_rounds: Annotated[Count, Field(ge=0)] = Field(
        1, description="Never prune in so many first rounds."
    )


NO_METHOD, NO_SEARCH = Method.model_construct(), SearchSection.model_construct()


class StudyFile(Section):
    app: str = Field(".", description="The app's folder, which is the scenario's artifacts folder.")
    scenario: str | None = Field(None, description="The scenario's folder. `simulate` needs none.")
    backend: Place = Field("simulate", description="Where the trials run.")
    clients: Annotated[Positive, Field(le=MOST_CLIENTS)] | None = Field(
        None, description="Simulated clients; by default, those of the scenario or the app."
    )
    fixed: SomeSettings = Field({}, description="Settings that every trial has.")
    methods: dict[str, Method] = Field(
        {}, description="The table's rows, by name, each with its own settings."
    )
    vary: Annotated[dict[str, Values], BeforeValidator(_dotted)] = Field(
        {}, description="For each key, its values. Every combination is run."
    )
    exclude: Many[SomeSettings] = Field((), description="Leave out the combinations that match one of these.")
    include: Many[SomeSettings] = Field((), description="More combinations.")
    seeds: Seeds = Field((0,), description="Each combination runs once with each; 0 by default.")
    search: SearchSection | None = Field(
        None, description="Settings to tune, for each method and combination."
    )
    metric: str | None = Field(None, description="The report's main metric; by default an accuracy.")
    direction: WrittenDirection | None = Field(
        None, description="Which way that metric is better, where its name does not tell."
    )
    score: Score | None = Field(
        None,
        description="Which rounds give a run's figure: `last`, `{last: K}`, `best` or `{best_by: METRIC}`.",
    )
    baseline: str | None = Field(
        None, description="The method that the others are tested against; by default the first."
    )
    target: Finite | None = Field(
        None, description="The report gives the time and bytes to this level of it."
    )
    budget: Annotated[Finite, Field(gt=0)] | None = Field(None, description="Euros, for the whole sweep.")
    jobs: Annotated[Positive, Field(le=MOST_JOBS)] = Field(
        1, description="With `--detach` on Slurm, so many jobs work side by side."
    )
    max_jobs: Annotated[Positive, Field(le=MOST_JOBS)] = Field(
        USUAL_MAX_JOBS, description="With `--detach` on Slurm, the most jobs in a row that go on with each."
    )
    on_finish: str | None = Field(None, description="A shell command to run when the sweep has ended.")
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
        return located(self.path.parent, written)

    @property
    def simulate(self) -> SimulateSection:
        """With absolute paths. A venv's Python is a link out of it, so that is not resolved."""
        section, paths = self.file.simulate, {}
        if section.calibration:
            paths["calibration"] = str(self.path.parent / Path(section.calibration).expanduser())
        if section.run_on:
            paths["run_on"] = str(self.folder(section.run_on))
        elif section.python and "/" in section.python:
            paths["python"] = str(self.path.parent / Path(section.python).expanduser())
        return section.model_copy(update=paths)

    @property
    def size(self) -> int:
        """The most trials that it can have, which is quick to tell."""
        conditions = math.prod(map(len, self.file.vary.values())) + len(self.file.include)
        return conditions * sum(map(self.trials_of, self.method_names))

    def trials_of(self, method: str | None) -> int:
        """Count them under one condition."""
        file, search, ranges = self.file, self.file.search or NO_SEARCH, self.ranges_of(method)
        draws = search.trials or math.prod(len(each.choices) or 1 for each in ranges.values())
        tuning = draws * len(search.seeds or file.seeds) if ranges else 0
        return tuning + (len(file.seeds) if search.seeds or not ranges else 0)

    @property
    def method_names(self) -> list[str | None]:
        """A study with no `methods` has one that has no name."""
        return [*self.file.methods] or [None]

    def ranges_of(self, method: str | None) -> dict[str, Range]:
        own = self.file.methods.get(method or "", NO_METHOD)
        shared = self.file.search.ranges if self.file.search else {}
        return {key: each for key, each in shared.items() if key not in own.fixed} | own.ranges

    def app_of(self, method: str | None) -> Path:
        return self.folder(self.file.methods.get(method or "", NO_METHOD).app or self.file.app)

    def grid(self) -> list[Settings]:
        vary = self.file.vary
        values = itertools.product(*vary.values()) if vary or not self.file.include else ()
        return [dict(zip(vary, each, strict=True)) for each in values]

    def written_values(self) -> Iterator[tuple[str, Any, Where, list[str | None]]]:
        """Yield each key and value, wherever it is written, with the methods that get it."""
        file, where = self.file, self.where
        every = self.method_names
        for key, values in file.vary.items():
            for number, value in enumerate(values):
                yield key, value, place_of(where / "vary", key) / number, every
        tables = [(where / "fixed", file.fixed, every)]
        for name in ("include", "exclude"):
            for number, each in enumerate(getattr(file, name)):
                tables.append(
                    (
                        where / name / number,
                        each,
                        [each[METHOD]] if each.get(METHOD) in file.methods else every,
                    )
                )
        tables += [
            (where / "methods" / name / "fixed", each.fixed, [name]) for name, each in file.methods.items()
        ]
        for place, table, methods in tables:
            yield from ((key, value, place_of(place, key), methods) for key, value in table.items())
        for method in every:
            for key, each in self.ranges_of(method).items():
                for value in each.choices or (each.low, each.high):
                    yield key, value, self.place_of_range(method, key), [method]

    def place_of_range(self, method: str | None, key: str) -> Where:
        is_own = method and key in self.file.methods[method].ranges
        return place_of(
            (self.where / "methods" / str(method) if is_own else self.where / "search") / "ranges", key
        )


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
    data = with_written_node_configs(data, where)
    for key in data.keys() & {"fixed", "include", "exclude", "vary"}:
        data[key] = as_written(data[key], where / key, has_lists=key == "vary" or isinstance(data[key], list))
    if isinstance(search := data.get("search"), dict) and "ranges" in search:
        data["search"] = search | {"ranges": as_written(search["ranges"], where / "search" / "ranges", True)}
    if isinstance(methods := data.get("methods"), dict):
        data["methods"] = {
            name: _method_with_texts(each, where / "methods" / str(name)) for name, each in methods.items()
        }
    return data


def _method_with_texts(method: Any, where: Where) -> Any:
    if not isinstance(method, dict):
        return method
    written = method.keys() & {"fixed", "ranges"}
    return method | {key: as_written(method[key], where / key, has_lists=key == "ranges") for key in written}


def is_study(path: Path) -> bool:
    if path.suffix not in (".yaml", ".yml") or path.stem in FILES:
        return False
    # A scenario's own files of variables may have any of a study's other keys.
    keys = set(re.findall(rb"(\w+) *:", path.read_bytes())) if path.is_file() else set()
    telling = (
        {b"vary"},
        {b"methods", b"fixed"},
        {b"search", b"ranges"},
        {b"app", b"include"},
        {b"app", b"seeds"},
    )
    return bool(re.search("study|sweep", path.stem, re.IGNORECASE)) or any(each <= keys for each in telling)
