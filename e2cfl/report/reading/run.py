"""One results folder."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from e2cfl.errors import E2cflError
from e2cfl.report.reading.clients import Clients, read_clients
from e2cfl.report.reading.rounds import Training, read_trainings
from e2cfl.report.reading.samples import Monitoring, read_monitoring
from e2cfl.report.reading.values import read_model
from e2cfl.results import links
from e2cfl.results.manifest import FederationEntry, Manifest, read_manifest
from e2cfl.results.names import MANIFEST, latest_results_folder
from e2cfl.scenario.problems import short_path


@dataclass(frozen=True)
class Run:
    name: str
    manifest: Manifest
    trainings: list[Training]
    links: list[links.LinkEntry]
    monitoring: Monitoring
    notes: list[str]  # what could not be read
    clients: dict[tuple[str | None, int | None], Clients | None]

    @property
    def origin(self) -> float:
        """The Unix time that the figures count from."""
        return self.manifest.started.timestamp()

    @property
    def subject(self) -> str:
        manifest = self.manifest
        return Path(manifest.artifacts_dir if manifest.simulation else manifest.scenario_dir).name

    @property
    def kind(self) -> str:
        if self.manifest.simulation:
            return "simulation"
        return "rehearsal" if self.manifest.rehearsal else "deployment"

    def app_conf_of(self, training: Training) -> str | None:
        """A simulation has one at most, and no folder for it."""
        trials = self.manifest.trials if self.manifest.simulation else []
        return trials[0].overrides.get("app_conf") if trials else training.app_conf

    def clients_of(self, training: Training) -> Clients | None:
        return self.clients[training.app_conf, training.entry]

    def federation_of(self, training: Training) -> FederationEntry | None:
        for each in self.manifest.federations:
            if each.app_conf == training.app_conf and training.entry in (None, each.entry):
                return each
        return None

    def server_of(self, federation: FederationEntry) -> str | None:
        address = federation.superlink.rpartition(":")[0].strip("[]")
        hosts = self.manifest.hosts
        return next((host.name for host in hosts if address in (host.ipv4, host.ipv6, host.address)), None)


def read_runs(folders: Sequence[Path]) -> list[Run]:
    """Read the folders. One that is given twice counts once."""
    distinct = list(dict.fromkeys(folder.resolve() for folder in folders))
    names = Counter(folder.name for folder in distinct)
    return [_read(each, each.name if names[each.name] == 1 else str(each)) for each in distinct]


def _read(folder: Path, name: str) -> Run:
    manifest = _read_manifest(folder)
    notes: list[str] = []
    app_confs = list(dict.fromkeys([None, *(phase.app_conf for phase in manifest.phases)]))
    trainings = list(read_trainings(folder, app_confs, notes))
    return Run(
        name,
        manifest,
        trainings,
        read_model(folder, links.FILE, links.Links, links.FORMAT, notes).links,
        read_monitoring(folder, [host.name for host in manifest.hosts], notes),
        notes,
        {(each.app_conf, each.entry): _read_clients(folder, each, notes) for each in trainings},
    )


def _read_clients(folder: Path, training: Training, notes: list[str]) -> Clients | None:
    place = folder / (training.app_conf or "") / ("" if training.entry is None else f"entry-{training.entry}")
    return read_clients(place / "flower", training.elapsed(training.rounds[-1]), notes)


def _read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).exists():
        latest = latest_results_folder(folder)
        hint = f"the latest there is {short_path(latest)}" if latest else "those are named YYYYmmdd-HHMMSS"
        raise E2cflError(f"{folder} is not a results folder: it has no {MANIFEST}", hint)
    return read_manifest(folder, "leave that folder out")
