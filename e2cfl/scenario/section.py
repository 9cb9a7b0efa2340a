"""The base of every settings model, and its failures told as problems with line numbers."""

import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Annotated, Any, ClassVar, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from e2cfl.errors import suggest
from e2cfl.scenario.document import Where
from e2cfl.scenario.problems import Problem

UNLIMITED = "unlimited"


class Section(BaseModel):
    """A mapping in a scenario file. A key that is left empty counts as absent."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)

    other_keys: ClassVar[tuple[str, ...]] = ()
    """The well-known keys of a section that allows extra ones."""

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            fields = cls.model_fields
            return {str(key): value for key, value in data.items() if value is not None or key not in fields}
        return {} if data is None else data


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _name(value: Any) -> Any:
    if isinstance(value, str) and not re.fullmatch(r"\w[\w.-]{0,62}", value):
        raise ValueError(
            f"{value!r} cannot name a host or a folder; use up to 63 letters, digits, '_', '-' and '.'"
        )
    return value


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("this is a switch, not a number; write a whole number")
    return value


def matching(pattern: str, what: str, example: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value!r} is not {what}; write it like {example}")
        return value

    return AfterValidator(check)


def parse_walltime(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"(\d{1,5}):([0-5]?\d)(?::([0-5]?\d))?", str(value).strip())
    hours, minutes, seconds = map(int, match.groups("0")) if match else (0, 0, 0)
    if not (hours or minutes or seconds):
        raise ValueError(f"{value!r} is not a duration; write hours:minutes:seconds, such as 01:30:00")
    return timedelta(hours=hours, minutes=minutes, seconds=seconds)


def _walltime_or_unlimited(value: object) -> timedelta | None:
    return None if str(value).strip().lower() == UNLIMITED else parse_walltime(value)


Item = TypeVar("Item")
Model = TypeVar("Model", bound=BaseModel)

# A single value stands for a list of one.
Many = Annotated[tuple[Item, ...], BeforeValidator(_as_list)]
Name = Annotated[str, BeforeValidator(_name)]
Count = Annotated[int, BeforeValidator(_not_a_switch)]
Port = Annotated[int, Field(ge=1, le=65535), BeforeValidator(_not_a_switch)]
Walltime = Annotated[timedelta, BeforeValidator(parse_walltime)]
WalltimeOrUnlimited = Annotated[timedelta | None, BeforeValidator(_walltime_or_unlimited)]


def format_walltime(walltime: timedelta) -> str:
    minutes, seconds = divmod(round(walltime.total_seconds()), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"


def causes(error: ValidationError) -> list[ErrorDetails]:
    details = error.errors(include_url=False)
    # A list whose items failed is also reported as too short.
    return [item for item in details if item["type"] != "too_short" or not item["input"]] or details


def unknown_key(where: Where, known: Iterable[str]) -> Problem:
    return where.unknown_key(suggest(str(where.path[-1]), known, "Keys here"))


def explain(model: type[BaseModel], detail: ErrorDetails, base: Where) -> Problem:
    where = Where(base.document, (*base.path, *detail["loc"]))
    key = next((f"'{step}'" for step in reversed(where.path) if isinstance(step, str)), "this")
    if detail["loc"][-1:] == ("[key]",):
        key = "a key"
    kind = detail["type"]
    if kind in ("extra_forbidden", "invalid_key"):
        return unknown_key(where, _model_at(model, detail["loc"][:-1]).model_fields)
    if kind == "missing":
        return where.error("missing-key", f"{key} is missing", f"add {key} here")
    if kind == "value_error":
        cause, _, hint = str(detail["ctx"]["error"]).partition("; ")
        return where.error("bad-value", cause, hint)
    if kind == "too_short":
        return where.error("bad-value", f"{key} is empty", "list at least one item")
    expected = detail["msg"].removeprefix("Input ")
    if kind in ("model_type", "dict_type"):
        expected = "should be a mapping of keys to values"
    found = detail["input"]
    if kind == "string_type" and isinstance(found, bool):
        expected = "should be text: put it in quotes, or YAML reads a switch"
    shown = {dict: "a mapping", list: "a list", type(None): "empty"}.get(type(found)) or repr(found)[:60]
    return where.error("bad-value", f"{key} cannot be {shown}", f"it {expected}")


def _model_at(model: type[BaseModel], path: tuple[str | int, ...]) -> type[BaseModel]:
    for step in path:
        if step in model.model_fields:
            model = model_in(model.model_fields[str(step)].annotation) or model
    return model


def model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(model_in, get_args(annotation))), None)
