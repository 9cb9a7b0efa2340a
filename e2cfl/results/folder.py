"""A results folder, kept true at every moment of the run."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import distributions
from pathlib import Path
from typing import Self

import yaml

from e2cfl.deployment.journal import Record
from e2cfl.errors import E2cflError, cause_of
from e2cfl.results.crate import write_crate
from e2cfl.results.manifest import (
    Failure,
    HostEntry,
    Manifest,
    PhaseEntry,
    controller_versions,
    read_manifest,
)
from e2cfl.results.names import MANIFEST
from e2cfl.results.rounds import describe_metrics
from e2cfl.results.secrets import FolderMasker, masking_after_a_kill
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.machines import Machine
from e2cfl.system import invocation
from e2cfl.system.files import write_atomically
from e2cfl.system.masking import current_secrets
from e2cfl.system.relocation import original


class Results:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder = folder
        self.manifest = manifest
        self.logs = folder / "logs"
        self.logs.mkdir(exist_ok=True)
        self.secrets = current_secrets()
        self._masker = FolderMasker(folder, self.secrets)
        self.keeps_status = False
        """Set for a run that has succeeded, whose files are only being fetched again."""
        self.has_own_failure = False
        """A phase has failed through this machine or e2cfl, and not through a host or a task."""

    @classmethod
    def begin(
        cls, folder: Path, app_dir: Path, scenario: Scenario | None, repeat: int, hosts: Record | None = None
    ) -> Self:
        """Write the first manifest of any backend's run. A simulation has no `hosts`."""
        libraries = ("ansible-core", "enoslib", "scaleway") if hosts else ()
        installed = {name: each.version for name in libraries for each in distributions(name=name)}
        manifest = Manifest(
            started=datetime.now(UTC),
            deployment=hosts.label.deployment if hosts else "simulation",
            rehearsal=bool(hosts and hosts.rehearsal),
            repeat=repeat,
            command=list(invocation.words.get()),
            scenario_dir=str(original(scenario.folder if scenario else app_dir)),
            artifacts_dir=str(original(app_dir)),
            versions=controller_versions() | installed,
        )
        results = cls(folder, manifest)
        results.save()
        return results

    @classmethod
    def reopen(cls, folder: Path) -> Self:
        hint = "`e2cfl layers-services` starts a new results folder on the same hosts"
        return cls(folder, read_manifest(folder, hint))

    def save(self) -> None:
        write_atomically(
            self.folder / MANIFEST, self._masked_manifest().model_dump_json(indent=1) + "\n", mode=0o644
        )

    def _masked_manifest(self) -> Manifest:
        text = self.manifest.model_dump_json()
        if not any(form in text for form in self.secrets.names) and "://" not in text:
            return self.manifest
        return Manifest.model_validate(self.secrets.mask_values(self.manifest.model_dump()))

    def mask_secrets(self) -> list[str]:
        """Mask what is new in the folder. Return a warning for each file that may still hold a secret."""
        self._masker.mask_new_files()
        warnings = [each for each in self._masker.warnings.values() if each not in self.manifest.warnings]
        self.manifest.warnings += warnings
        return warnings

    def finish(self) -> None:
        if not self.keeps_status:
            self.manifest.status, self.manifest.finished = self.manifest.verdict(), datetime.now(UTC)
        self.manifest.metrics = describe_metrics(self.folder)
        self.save()
        write_crate(self.folder, self._masked_manifest())

    @contextmanager
    def phase(self, name: str, app_conf: str | None = None) -> Iterator[PhaseEntry]:
        """Time the block. An error or Ctrl-C in it ends up in the entry, and goes no further."""
        entry = PhaseEntry(name=name, app_conf=app_conf, status="succeeded", started=datetime.now(UTC))
        start = time.monotonic()
        self.manifest.phases.append(entry.model_copy(update={"status": "interrupted"}))
        if name != "destroy" and not self.keeps_status:
            self.manifest.status, self.manifest.finished = "interrupted", None
        self._save_if_possible(entry)
        try:
            with masking_after_a_kill(self.folder):
                yield entry
        except KeyboardInterrupt:
            entry.status = "interrupted"
        except E2cflError as error:
            entry.errors.append(Failure(name, "failed", "\n".join(filter(None, [error.message, error.hint]))))
        except Exception as error:
            self._note_own_failure(entry, error)
            if not isinstance(error, OSError):
                raise
        finally:
            if entry.errors and entry.status == "succeeded":
                entry.status = "failed"
            entry.seconds = round(time.monotonic() - start, 3)
            self.manifest.phases[-1] = entry
            self._save_if_possible(entry)

    def _save_if_possible(self, entry: PhaseEntry) -> None:
        """The phase goes on in any case: it may be the one that stops a bill."""
        try:
            self._masker.mask_new_files()
            self.save()
        except OSError as error:
            if not self.has_own_failure and entry.name != "destroy":
                self._note_own_failure(entry, error)

    def _note_own_failure(self, entry: PhaseEntry, error: Exception) -> None:
        self.has_own_failure, entry.status = True, "failed"
        entry.errors.append(Failure(entry.name, "failed", cause_of(error)))

    def note_hosts(self, record: Record, machines: Sequence[Machine]) -> None:
        self.manifest.hosts = host_entries(record)
        addresses = {host.name: host.login.address for host in record.hosts}
        by_layer: dict[str, list[str]] = {}
        for machine in machines:
            by_layer.setdefault(machine.layer, []).append(addresses[machine.name])
        text = yaml.safe_dump(by_layer, sort_keys=False, allow_unicode=True)
        (self.folder / "layers_services-validate.yaml").write_text(text, encoding="utf-8")


def host_entries(record: Record) -> list[HostEntry]:
    return [
        HostEntry(
            name=host.name,
            provider=record.provider_of(host),
            address=host.login.address,
            ipv4=host.ipv4,
            ipv6=host.ipv6,
        )
        for host in record.hosts
    ]
