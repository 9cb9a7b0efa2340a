"""manifest.json: what ran, where, for how long, and how it ended."""

import json
import platform
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel

from e2cfl.errors import E2cflError
from e2cfl.results.names import MANIFEST
from e2cfl.results.simulation import SimulationEntry
from e2cfl.scenario.problems import short_path
from e2cfl.version import __version__

FORMAT = 1
Status = Literal["succeeded", "failed", "interrupted"]


@dataclass
class HostOutcome:
    status: str
    """ok, changed, skipped, ignored, rescued, failed, unreachable or interrupted."""
    seconds: float = 0.0


@dataclass
class TaskOutcome:
    name: str
    action: str
    file: str
    line: int
    started: datetime
    seconds: float = 0.0
    hosts: dict[str, HostOutcome] = field(default_factory=dict)


@dataclass(frozen=True)
class Failure:
    phase: str
    status: str
    """failed, unreachable or interrupted."""
    message: str
    host: str | None = None
    task: str | None = None
    file: str | None = None
    line: int | None = None
    output: str = ""

    def __str__(self) -> str:
        place = f"{short_path(Path(self.file))}:{self.line}: " if self.file else ""
        verb = {"failed": "failed on", "unreachable": "could not reach", "interrupted": "was interrupted on"}
        subject = f"task '{self.task}' {verb[self.status]} {self.host}" if self.task else ""
        summary = ": ".join(filter(None, [subject, self.message])).replace("\n", "\n  ")
        return "\n  | ".join([f"{place}error[{self.phase}]: {summary}", *self.output.splitlines()])


class HostEntry(BaseModel):
    name: str
    provider: str
    address: str
    ipv4: str | None
    ipv6: str | None


class PhaseEntry(BaseModel):
    name: str
    app_conf: str | None = None
    status: Status = "interrupted"
    started: datetime
    seconds: float | None = None
    tasks: list[TaskOutcome] = []
    errors: list[Failure] = []


class Input(BaseModel):
    root: Literal["scenario", "artifacts"]
    path: str
    sha256: str | None  # None if it could not be read
    copied_to: str | None = None
    is_read: bool | None = None
    """The run was seen to read it or, without `saw_reads`, may have."""
    is_private: bool = False
    """It holds a credential, so it is not kept, or its copy is masked."""


class FederationEntry(BaseModel):
    """How a `flower` entry really ran."""

    entry: int = 0
    app_conf: str | None = None
    flower: str
    warm: bool
    tls: bool
    firewall: bool
    tunnel: bool = False
    superlink: str
    run_config: dict[str, Any]
    nodes: list[dict[str, Any]]
    """The partition, host and GPU of each SuperNode."""
    warnings: list[str] = []
    whole_run_config: dict[str, Any] = {}
    """`run_config` over the app's defaults."""
    hardware: dict[str, dict[str, Any]] = {}


class ClientDataEntry(BaseModel):
    """A file or a folder of one client, as it was where that client ran."""

    client: int
    path: str
    sha256: str
    files: int
    bytes: int
    host: str | None = None
    entry: int | None = None
    app_conf: str | None = None


class GitState(BaseModel):
    commit: str
    dirty: bool


class TrialEntry(BaseModel):
    """The conditions that a trial was asked to run under."""

    backend: str
    overrides: dict[str, Any] = {}
    seed: int | None = None
    series: str | None = None
    resumes: str | None = None
    """The results folder whose checkpoint it went on from."""
    fingerprint: str | None = None
    settings: dict[str, Any] | None = None
    """Its whole spec but for the files. `fingerprint` is the digest of this."""
    changes: list[dict[str, Any]] = []
    """For each resume that changed something: the earlier folder, and each change's old and new value."""
    pruned: bool = False
    """A search stopped it early, by the rule in `pruning`."""
    pruning: str | None = None


class Cost(BaseModel):
    """Estimated euros; None where a price is unknown."""

    price_per_hour: float | None
    of_this_run: float | None


class Manifest(BaseModel):
    format: int = FORMAT
    status: Status = "interrupted"
    """The status starts as `interrupted`, so that it is true of a run that gets killed."""
    started: datetime
    finished: datetime | None = None
    deployment: str
    rehearsal: bool
    repeat: int
    command: list[str]
    scenario_dir: str
    artifacts_dir: str
    versions: dict[str, str]
    warnings: list[str] = []
    notes: list[str] = []
    trials: list[TrialEntry] = []
    continues: str | None = None
    """The name of the finished results folder whose prepared hosts this run went on with."""
    hosts: list[HostEntry] = []
    phases: list[PhaseEntry] = []
    federations: list[FederationEntry] = []
    simulation: SimulationEntry | None = None
    cost: Cost | None = None
    git: GitState | None = None
    inputs: list[Input] = []
    saw_reads: bool = False
    data: dict[str, str] = {}
    """A digest of the sizes and dates under each outside path that a setting or the code names."""
    client_data: list[ClientDataEntry] = []
    unrecorded_failures: int = 0
    """The replies that failed in a round which the run's own failure cut short."""
    metrics: dict[str, tuple[int, str]] | None = None
    """For each metrics.jsonl, as the run ended: its number of lines, and their digest."""

    def verdict(self) -> Status:
        """Judge the run: a repeated phase counts as it last ended, and freeing the hosts does not count."""
        latest = {(phase.name, phase.app_conf): phase for phase in self.phases if phase.name != "destroy"}
        return worst_status(latest.values())

    @property
    def is_finished(self) -> bool:
        """Tell whether the run was launched, and finalized since its last prepare or launch."""
        since = takewhile(lambda phase: phase.name not in ("prepare", "launch"), reversed(self.phases))
        is_fetched = any((phase.name, phase.status) == ("finalize", "succeeded") for phase in since)
        return is_fetched and any(phase.name == "launch" for phase in self.phases)

    @property
    def settings(self) -> dict[str, Any]:
        """Those of its first trial. A run that never launched, or that 0.1 made, has none."""
        return (self.trials[0].settings or {}) if self.trials else {}

    def trial(self, app_conf: str | None) -> TrialEntry | None:
        return next((each for each in self.trials if each.overrides.get("app_conf") == app_conf), None)


def worst_status(phases: Iterable[PhaseEntry]) -> Status:
    return max((phase.status for phase in phases), key=get_args(Status).index, default="succeeded")


def read_manifest(folder: Path, hint: str) -> Manifest:
    """Read the manifest. `hint` says what to do if it is missing or damaged."""
    file = folder / MANIFEST
    try:
        data = json.loads(file.read_bytes())
        if data["format"] > FORMAT:
            raise E2cflError(f"{folder} was written by a later e2cfl", "upgrade e2cfl")
        return Manifest.model_validate(data)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise E2cflError(f"cannot read {file}: {error}", hint) from error


def controller_versions() -> dict[str, str]:
    return {"e2cfl": __version__, "python": platform.python_version(), "system": platform.platform()}
