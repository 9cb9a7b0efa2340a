"""The orders that the controller gives to the runtime, and the events that come back. Both travel as JSON."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from .common import files
from .common.app.code import AppCode

RUN_ID = 1
SERVER_NODE = 1
FIRST_NODE = 1_000_000
"""A client's node id is this plus its partition."""

CLIENT_PREFIX = "[client {}] "
"""Begins each line that a simulated client prints."""
DEBUGGER_VARIABLE, PROMPTS, ANSWERS = "E2CFL_DEBUGGER", "prompts", "answers"
"""It names a folder with these two named pipes."""
KEEP_LOADED_VARIABLE = "E2CFL_KEEP_LOADED"
"""With it, a host's `stop` spares the standby processes. An earlier release's `stop` takes no order."""

Quorum = int | str | None
"""A number of clients or `all`. None asks for one reply in a round, and for errors to be few."""
Order = TypeVar("Order")


def parse(kind: type[Order], values: dict[str, Any]) -> Order:
    """Make an order from those of the values that are its fields."""
    return kind(**{each.name: values[each.name] for each in fields(kind) if each.name in values})  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class SimulationOptions:
    clients: int
    quorum: Quorum = None
    engine: str = "local"
    address: str | None = None
    workers: int | None = None
    gpus: list[str] | None = None
    """None for all that there are."""
    workers_per_gpu: int | str | None = None
    worker_memory: int | None = None
    fresh_workers: bool = False
    client_timeout: float = 3600
    threads: int | None = None
    compute_time: str | None = None
    single_process: bool = False
    pdb: bool = False


@dataclass(frozen=True, kw_only=True)
class SimulationOrder:
    app: AppCode
    preload: str | None
    run_config: dict[str, Any]
    seed: int | None
    options: SimulationOptions
    results: str
    scratch: str | None = None
    """The folder of a Ray that is started for this run."""
    installation: str | None = None
    """The folder from which the nodes of a Ray cluster make the app's environment."""
    checkpoint: str | None = None
    scenario: dict[str, Any] | None = None
    """The hosts, with their devices and links. With them, the run has virtual time."""
    node_configs: list[dict[str, Any]] | None = None
    """Each client's whole `node_config`, unless it has only the usual two keys."""
    client_files: list[list[str]] | None = None
    """The files and folders of the app that are each client's own."""
    hashes: str | None = None
    """The file that remembers the hashes of such data."""

    def node_config(self, partition: int) -> dict[str, Any]:
        if self.node_configs:
            return dict(self.node_configs[partition])
        return {"partition-id": partition, "num-partitions": self.options.clients}

    @classmethod
    def read(cls, file: Path) -> "SimulationOrder":
        values = files.read(file)
        values.update(app=AppCode(**values["app"]), options=SimulationOptions(**values["options"]))
        return parse(cls, values)


@dataclass(frozen=True, kw_only=True)
class SurveyOrder:
    is_client: bool
    per_gpu: int | None
    per_host: int | None
    needs_gpu: bool
    finds_port_for: str | None


@dataclass(frozen=True, kw_only=True)
class Survey:
    """What the other hosts of a federation must know of one."""

    flower: str
    gpus: list[str | None]
    """That of each SuperNode."""
    keys: list[str]
    machine: dict[str, Any]
    port: int | None


@dataclass(frozen=True, kw_only=True)
class DataOrder:
    host: str
    counts: list[int]
    """The number of SuperNodes on each host of clients."""


@dataclass(frozen=True, kw_only=True)
class FederationOrder:
    host: str
    address: str
    port: int
    clients: list[str]
    seed: int | None
    insecure: bool
    warm: bool
    keep_loaded: int
    tunnel: bool
    join_timeout: int
    node_configs: str | None
    """A digest of the clients' own settings, if they have any."""

    def __post_init__(self) -> None:
        # A port that the server has found comes through one of Ansible's templates, as text.
        object.__setattr__(self, "port", int(self.port))


@dataclass(frozen=True, kw_only=True)
class ServerOrder(FederationOrder):
    surveys: list[dict[str, Any]]
    """A `Survey` for each of `clients`."""
    run_config: dict[str, Any]
    quorum: Quorum
    timeout: int | None
    checkpoint: str | None
    devices: str | None
    """These two are the digests of files that were sent before."""
    kinds: dict[str, str]
    expects_gpus: bool
    firewall: bool
    table: str
    admitted: list[str]
    trial: str | None
    """The identity of a sweep's trial, which must never attach to the training of another."""
    follower: str

    @property
    def by_host(self) -> dict[str, Survey]:
        return {host: parse(Survey, each) for host, each in zip(self.clients, self.surveys, strict=True)}

    @property
    def nodes(self) -> list[tuple[str, str | None]]:
        """The host and the GPU of each partition."""
        return [(host, gpu) for host, survey in self.by_host.items() for gpu in survey.gpus]


@dataclass(frozen=True, kw_only=True)
class ClientsOrder(FederationOrder):
    gpus: list[str | None]
    counts: list[int]
    """The number of SuperNodes on each of `clients`."""
    is_attached: bool


@dataclass(frozen=True, kw_only=True)
class CollectOrder:
    results: str
    outputs: list[str]
    archive: str
    host: str


class Event:
    _kinds: ClassVar[dict[str, type["Event"]]] = {}

    def __init_subclass__(cls) -> None:
        Event._kinds[cls.__name__] = cls

    def encoded(self) -> bytes:
        return json.dumps({"event": type(self).__name__, **vars(self)}).encode() + b"\n"

    @staticmethod
    def decoded(line: str) -> "Event":
        values = json.loads(line)
        return Event._kinds[values.pop("event")](**values)


@dataclass
class Started(Event):
    flower: str
    workers: list[dict[str, Any]]
    machine: dict[str, Any]
    threads: int | None


@dataclass
class ServerStarted(Event):
    is_attached: bool


@dataclass
class DataChecked(Event):
    entries: list[dict[str, Any]]


@dataclass
class Planned(Event):
    rounds: int


@dataclass
class Resumed(Event):
    virtual_time: float


@dataclass
class RoundEnded(Event):
    line: dict[str, Any]
    is_restored: bool = False


@dataclass
class RoundAbandoned(Event):
    failed_replies: int


@dataclass
class LacksNodes(Event):
    """A strategy waits for more clients than it sees."""


@dataclass
class Noted(Event):
    text: str
    is_warning: bool = False


@dataclass
class Progressed(Event):
    text: str


@dataclass
class Printed(Event):
    lines: list[str]
    is_shown: bool = True


@dataclass
class Prompted(Event):
    """A debugger waits for a line."""

    text: str


@dataclass
class Failed(Event):
    text: str


@dataclass
class Ended(Event):
    failure: str | None
    workers: list[dict[str, Any]] | None = None
    replaced_workers: int = 0
    asked_for_workers: bool = False
    """The app has read `grid.concurrency`, so its figures may depend on it."""
