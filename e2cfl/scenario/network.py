"""network.yaml: how links between hosts should behave."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from e2cfl.scenario.section import Many, Name, Section
from e2cfl.scenario.workflow import Selector

_NUMBER = r"\d{1,20}(?:\.\d{1,20})?"


def _split(quantity: str) -> tuple[float, str]:
    unit = quantity.lstrip("0123456789.")
    return float(quantity.removesuffix(unit)), unit


def milliseconds(delay: str) -> float:
    number, unit = _split(delay)
    return round(number * {"u": 0.001, "m": 1}.get(unit[:1], 1000), 3)


def bits_per_second(rate: str) -> float:
    """Convert a rate. As in tc, `bps` is bytes a second."""
    number, unit = _split(rate)
    power = " kmgt".index(unit[0]) if unit[3:] else 0
    return round(number * float((1024 if unit[1:-3] else 1000) ** power) * (8 if "bps" in unit else 1), 3)


def percent(loss: str) -> float:
    return _split(loss)[0]


def _quantity(
    units: str, example: str, size: Callable[[str], float], least: str, most: str
) -> BeforeValidator:
    def check(value: Any) -> str:
        text = str(value).replace(" ", "").lower()
        if not re.fullmatch(rf"0|{_NUMBER}({units})", text):
            raise ValueError(f"{value!r} has no unit that fits here; write it like {example}")
        if not size(least) <= size(text) <= size(most):
            raise ValueError(f"{text} is out of range; write {least} at least and {most} at most")
        return text

    return BeforeValidator(check)


# The units are tc's.
Delay = Annotated[str, _quantity("[mu]?s|[mu]?secs?", "20ms", milliseconds, "0", "10s")]
Rate = Annotated[
    str, _quantity("([kmgt]i?)?(bit|bps)", "100mbit or 1gbit", bits_per_second, "8kbit", "1tbit")
]
Loss = Annotated[str, _quantity("%?", "1%", percent, "0", "100%")]
Tcp = Literal["cubic", "reno", "bbr"]


class LinkRule(Section):
    src: Selector | None = Field(None, description="The hosts whose outgoing traffic is shaped.")
    dst: Selector | None = Field(None, description="Where that traffic goes.")
    delay: Delay | None = Field(None, description="One way, such as `5ms`.")
    jitter: Delay | None = Field(None, description="Each packet's delay varies evenly by up to this much.")
    rate: Rate | None = Field(None, description="For each pair of hosts, such as `1gbit`.")
    loss: Loss | None = Field(None, description="Such as `1%`.")
    shared: bool = Field(
        False, description="The `rate` is [the total](network.md#a-shared-link) of all its pairs."
    )
    symmetric: bool = Field(False, description="Shape the reverse direction too.")
    app_conf: Many[Name] = Field((), description="The rule holds only for these; by default, for all.")
    default_delay: Delay | None = Field(None, description="Older form: the delay between all pairs.")
    default_rate: Rate | None = Field(None, description="Older form: the rate between all pairs.")
    default_loss: Loss | None = Field(None, description="Older form: the loss between all pairs.")

    @property
    def has_defaults(self) -> bool:
        return bool(self.default_delay or self.default_rate or self.default_loss)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        for_pairs = self.src or self.dst or self.delay or self.jitter or self.rate or self.loss
        if (for_pairs or not self.has_defaults) and not (self.src and self.dst):
            raise ValueError("a link rule needs both ends; give it 'src' and 'dst'")
        if milliseconds(self.jitter or "0") > milliseconds(self.delay or "0"):
            cause = f"is more than the delay of {self.delay}" if self.delay else "has no delay to vary"
            raise ValueError(f"a jitter of {self.jitter} {cause}; give the rule a 'delay' of at least that")
        if self.shared and not self.rate:
            raise ValueError("only a rate can be shared, and this rule has none; give it a 'rate'")
        return self


class NetworkFile(Section):
    networks: Many[LinkRule] = Field((), description="The link rules.")
    tcp: Tcp = Field("cubic", description="The hosts' [congestion control](network.md#tcp).")
