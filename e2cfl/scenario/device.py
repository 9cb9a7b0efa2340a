"""The `device` key of a service: how fast, reliable and available its clients are."""

import math
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from e2cfl.scenario.section import Section
from e2cfl.scenario.templating import is_template

_LARGEST = 1e9


def _number(value: Any) -> Any:
    if is_template(value):
        return value
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and 0 <= float(value) <= _LARGEST:
            return float(value)
    hint = "write a share, such as 0.1 for 10%" if str(value).endswith("%") else "write one with no unit"
    raise ValueError(f"{value!r} is not a number from 0 to {_LARGEST:,.0f}; {hint}")


Number = Annotated[Any, BeforeValidator(_number, json_schema_input_type=float | str)]
"""A float, or a template that gives one."""


class Lognormal(Section):
    median: Number = Field(description="Half of the values are below it.")
    sigma: Number = Field(description="The standard deviation of the values' natural logarithms.")


class Distribution(Section):
    uniform: Annotated[list[Number], Field(min_length=2, max_length=2)] | None = Field(
        None, description="The least and the greatest value, such as `[0.1, 0.5]`."
    )
    lognormal: Lognormal | None = Field(None, description="Such as `{median: 0.25, sigma: 0.8}`.")
    exponential: Number | None = Field(None, description="The mean.")
    choice: Annotated[list[Number], Field(min_length=1)] | None = Field(
        None, description="Values that are equally likely."
    )
    min: Number | None = Field(None, description="A lower draw is raised to this.")
    max: Number | None = Field(None, description="A higher draw is lowered to this.")

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        if (
            sum(each is not None for each in (self.uniform, self.lognormal, self.exponential, self.choice))
            != 1
        ):
            raise ValueError(
                "this is no distribution; give one of uniform, lognormal, exponential and choice"
            )
        if self.is_known:
            if self.uniform and self.uniform[0] > self.uniform[1]:
                raise ValueError("the ends of `uniform` are the wrong way round; write the least first")
            if self.max is not None and (self.min or 0) > self.max:
                raise ValueError("`min` is above `max`; swap them")
            if self.lognormal and self.lognormal.sigma > 10:
                raise ValueError("`sigma` is over 10; it is that of the logarithm, so 1 is a wide spread")
        return self

    @property
    def is_known(self) -> bool:
        return not has_template(self.model_dump())

    @property
    def bounds(self) -> tuple[float, float]:
        if values := self.uniform or self.choice:
            ends = [min(values), max(values)]
        else:
            # Such draws come as near to 0 as one likes, and never reach it.
            scale = self.lognormal.median if self.lognormal else self.exponential
            ends = [math.ulp(0), math.inf] if scale else [0, 0]
        low, high = (min(max(end, self.min or 0), math.inf if self.max is None else self.max) for end in ends)
        return low, high


def _as_distribution(value: Any) -> Any:
    if isinstance(value, list):
        raise ValueError(f"a list is ambiguous here; write {{uniform: {value}}} or {{choice: {value}}}")
    return value if isinstance(value, dict | Distribution) else {"choice": [_number(value)]}


def _above_zero(drawn: Distribution) -> Distribution:
    if drawn.is_known and not drawn.bounds[0]:
        raise ValueError("this can be 0; write a value above 0")
    return drawn


def _chance(drawn: Distribution) -> Distribution:
    if drawn.is_known and drawn.bounds[1] > 1:
        raise ValueError("this chance can be above 1; write 0.1 for 10%, or give a distribution `max: 1`")
    return drawn


Drawn = Annotated[
    Distribution, BeforeValidator(_as_distribution, json_schema_input_type=float | str | Distribution)
]
Positive = Annotated[Drawn, AfterValidator(_above_zero)]


class Availability(Section):
    online: Positive | None = Field(None, description="Seconds of each period online.")
    offline: Positive | None = Field(None, description="Seconds of each period offline.")
    trace: str | None = Field(None, description="In place of both, a CSV file in the scenario's folder.")

    @model_validator(mode="before")
    @classmethod
    def _has_no_switches(cls, data: Any) -> Any:
        if isinstance(data, dict) and {*map(str, data)} & {"True", "False"}:
            raise ValueError("YAML reads `on` and `off` as switches; name the periods `online` and `offline`")
        return data

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        if (bool(self.online), bool(self.offline)) != (not self.trace, not self.trace):
            raise ValueError("this says no one thing; give both `online` and `offline`, or only `trace`")
        return self


class DeviceSection(Section):
    speed: Positive | None = Field(
        None, description="Relative to the machine that runs the client; 1 by default."
    )
    dropout: Annotated[Drawn, AfterValidator(_chance)] | None = Field(
        None, description="The chance that a message gets no reply."
    )
    availability: Availability | None = Field(None, description="When it is online; by default, always.")
    capacity: str | None = Field(None, description="A CSV file of [each device's speed and link](traces.md).")
    notice_seconds: Number = Field(60, description="How long the server takes to learn that a reply is lost.")
    busy_watts: Drawn | None = Field(None, description="Its power while it computes.")
    idle_watts: Drawn | None = Field(None, description="Its power at all other times.")

    @model_validator(mode="after")
    def _has_one_speed(self) -> Self:
        if self.speed and self.capacity:
            raise ValueError("both `speed` and `capacity` give the speed; keep one")
        return self


def has_template(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(has_template, value.values() if isinstance(value, dict) else value))
    return is_template(value)
