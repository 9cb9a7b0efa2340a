"""A run, with all else that its page shows."""

from dataclasses import dataclass

from e2cfl.reporting.reading.clients import Clients, read_clients
from e2cfl.reporting.reading.samples import Monitoring, read_monitoring
from e2cfl.results import links
from e2cfl.results.manifest import FederationEntry
from e2cfl.results.rounds import Training
from e2cfl.results.run import Run
from e2cfl.results.values import read_model


@dataclass(frozen=True, kw_only=True)
class DetailedRun(Run):
    links: list[links.LinkEntry]
    monitoring: Monitoring
    messages: dict[tuple[str | None, int | None], Clients | None]

    @property
    def origin(self) -> float:
        """The Unix time that the figures count from."""
        return self.manifest.started.timestamp()

    def clients_of(self, training: Training) -> Clients | None:
        return self.messages[training.app_conf, training.entry]

    def server_of(self, federation: FederationEntry) -> str | None:
        address = federation.superlink.rpartition(":")[0].strip("[]")
        hosts = self.manifest.hosts
        return next((host.name for host in hosts if address in (host.ipv4, host.ipv6, host.address)), None)


def with_details(run: Run) -> DetailedRun:
    return DetailedRun(
        **vars(run),
        links=read_model(run.folder, links.FILE, links.Links, links.FORMAT, run.notes).links,
        monitoring=read_monitoring(run.folder, [host.name for host in run.manifest.hosts], run.notes),
        messages={(each.app_conf, each.entry): _read_clients(run, each) for each in run.trainings},
    )


def _read_clients(run: Run, training: Training) -> Clients | None:
    place = (
        run.folder / (training.app_conf or "") / ("" if training.entry is None else f"entry-{training.entry}")
    )
    return read_clients(place / "flower", training.elapsed(training.rounds[-1]), run.notes)
