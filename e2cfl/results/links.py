"""network-validate/links.json: what each shaped link was asked to be, and what it measured."""

from typing import Literal

from pydantic import BaseModel

FILE = "network-validate/links.json"
FORMAT = 1


class Asked(BaseModel):
    """The qualities from `src` to `dst`. None leaves that quality alone."""

    bits_per_second: float | None = None
    delay_ms: float | None = None
    jitter_ms: float | None = None
    loss_percent: float | None = None
    shared: str | None = None
    """The links with the same name here have that rate between them."""
    round_trip_ms: float | None = None
    """The delays of both directions together."""


class Measured(BaseModel):
    family: Literal["ipv4", "ipv6"]
    bits_per_second: float | None = None
    round_trip_ms: float | None = None
    loss_percent: float | None = None
    packets: int | None = None  # how many were sent to measure the loss
    warnings: list[str] = []  # where it is outside the tolerance


class LinkEntry(BaseModel):
    app_conf: str | None = None  # None for rules that were applied before any app_conf ran
    src: str
    dst: str
    asked: Asked
    measured: list[Measured] = []  # empty if the pair was not in the sample


class Links(BaseModel):
    format: int = FORMAT
    links: list[LinkEntry] = []
