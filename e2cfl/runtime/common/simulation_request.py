"""What the controller asks a simulation to do. It pickles, so an engine can send it to other machines."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from . import files
from .app_code import AppCode

RUN_ID = 1
SERVER_NODE = 1
FIRST_NODE = 1_000_000
"""A client's node id is this plus its partition."""


@dataclass(frozen=True)
class SimulationOptions:
    clients: int
    quorum: int | str = 1
    engine: str = "local"
    address: str | None = None
    workers: int | None = None
    gpus: list[str] | None = None
    """None for all that there are."""
    workers_per_gpu: int | str | None = None
    worker_bytes: int | None = None
    fresh_workers: bool = False
    client_seconds: float = 3600
    threads: int | None = None
    """Those of each worker. None divides the CPUs among the workers."""
    compute_time: str | None = None
    """Stated times, in place of measured ones. See `parse_compute_time`."""


@dataclass(frozen=True)
class SimulationRequest:
    app: AppCode
    preload: str | None
    run_config: dict[str, Any]
    seed: int | None
    options: SimulationOptions
    results: str
    scratch: str | None
    """The folder of a Ray that is started for this run."""
    installation: str | None
    """The folder from which the nodes of a Ray cluster make the app's environment."""
    checkpoint: str | None = None
    """The file to resume from."""
    scenario: dict[str, Any] | None = None
    """The hosts, with their devices and links. With them, the run has virtual time."""

    def write(self, file: Path) -> None:
        files.write(file, asdict(self))

    @classmethod
    def read(cls, file: Path) -> "SimulationRequest":
        values = files.read(file)
        del values["format"]
        values.update(app=AppCode(**values["app"]), options=SimulationOptions(**values["options"]))
        return cls(**values)
