"""The probe program on several hosts, directed over SSH, and the sample of links that it measures."""

import json
import secrets
import shlex
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from importlib.resources import files
from math import inf
from typing import Any

from e2cfl.errors import E2cflError
from e2cfl.providers.values import Host
from e2cfl.results.links import Asked, LinkEntry, Measured
from e2cfl.system.child import Child

_SLACK_SECONDS = 60
MOST_MEASURED = 8


@dataclass(frozen=True)
class ProbeCall:
    host: str
    flow: str
    action: str
    arguments: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Reply:
    value: Any = None
    error: str = ""


class Probes(AbstractContextManager["Probes"]):
    def __init__(self, command_for: Callable[[str, str], list[str]]) -> None:
        """`command_for(host, script)` is the command line that runs a script there."""
        program = files("e2cfl.network").joinpath("probe_program.py").read_text(encoding="utf-8")
        self._script = shlex.join(["exec", "python3", "-c", program])
        self._command_for = command_for
        self._sessions: dict[str, Child] = {}

    def __exit__(self, *_: object) -> None:
        for session in self._sessions.values():
            session.close()

    def run(self, calls: Sequence[ProbeCall], seconds: float = 0) -> list[Reply]:
        """Run all the calls at once. They take about `seconds` at most."""
        by_host: dict[str, list[ProbeCall]] = {}
        for call in calls:
            by_host.setdefault(call.host, []).append(call)
        for host, own in by_host.items():
            if host not in self._sessions:
                self._sessions[host] = Child(self._command_for(host, self._script))
            self._sessions[host].send(json.dumps([[call.flow, call.action, *call.arguments] for call in own]))
        deadline = time.monotonic() + seconds + _SLACK_SECONDS
        results = {host: iter(self._results(host, deadline)) for host in by_host}
        return [Reply(**next(results[call.host])) for call in calls]

    def _results(self, host: str, deadline: float) -> Any:
        last_words = "it did not answer in time"
        while time.monotonic() < deadline and (lines := self._sessions[host].read_lines()) is not None:
            for line in filter(str.strip, lines):
                if line.startswith("results "):
                    return json.loads(line.removeprefix("results "))
                last_words = line.strip()
        raise E2cflError(f"the probe on {host} stopped: {last_words}")


@dataclass
class Flow:
    link: LinkEntry
    back: Asked  # of the reverse direction
    addresses: tuple[str, str]
    measured: Measured
    name: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def hosts(self) -> set[str]:
        return {self.link.src, self.link.dst}

    @property
    def rate(self) -> float:
        return self.link.asked.bits_per_second or inf

    @property
    def round_trip(self) -> float:
        """The round trip in seconds, as far as it is known."""
        return max(self.link.asked.round_trip_ms or 0, self.measured.round_trip_ms or 0) / 1000

    @property
    def jitters(self) -> bool:
        return bool(self.link.asked.jitter_ms or self.back.jitter_ms)

    @property
    def is_clean(self) -> bool:
        return not (self.jitters or self.link.asked.loss_percent or self.back.loss_percent)

    @property
    def is_cut(self) -> bool:
        return 100 in (self.link.asked.loss_percent, self.back.loss_percent)

    @property
    def is_answered(self) -> bool:
        return self.measured.round_trip_ms is not None

    def at_source(self, action: str, *arguments: Any) -> ProbeCall:
        return ProbeCall(self.link.src, self.name, action, arguments)

    def at_destination(self, action: str, *arguments: Any) -> ProbeCall:
        return ProbeCall(self.link.dst, self.name, action, arguments)


def flows_of(links: Sequence[LinkEntry], hosts: Mapping[str, Host]) -> Iterator[Flow]:
    """Give each link of the sample a `Measured` for every family that both its ends have."""
    asked = {(link.src, link.dst): link.asked for link in links}
    for link in sample(links):
        source, destination = hosts[link.src], hosts[link.dst]
        back = asked.get((link.dst, link.src), Asked())
        for measured, near, far in (
            (Measured(family="ipv4"), source.ipv4, destination.ipv4),
            (Measured(family="ipv6"), source.ipv6, destination.ipv6),
        ):
            if near and far:
                link.measured.append(measured)
                yield Flow(link, back, (near, far), measured)


def sample(links: Sequence[LinkEntry]) -> list[LinkEntry]:
    """Take every kind of link before any kind twice, and within a kind, spread evenly over its pairs."""
    kinds: dict[tuple[Any, ...], list[LinkEntry]] = {}
    for link in links:
        kinds.setdefault(tuple(vars(link.asked).values()), []).append(link)
    turns = sorted(
        (turn, place)
        for place, kind in enumerate(kinds.values())
        for turn in range(len(kind[:MOST_MEASURED]))
    )
    places = [place for _, place in turns[:MOST_MEASURED]]
    return [
        kind[turn * len(kind) // places.count(place)]
        for place, kind in enumerate(kinds.values())
        for turn in range(places.count(place))
    ]
