"""A deployment's federations: which there are, and how each ran."""

from collections.abc import Sequence

from pydantic import ValidationError

from e2cfl.deployment.journal import Journal
from e2cfl.flower.federation import Federation, Site, federations_of
from e2cfl.flower.plays import TRAINING_TASKS
from e2cfl.results.manifest import FederationEntry, Manifest
from e2cfl.workflow.groupings import ResolvedEntry
from e2cfl.workflow.outcome import Failure
from e2cfl.workflow.render import RunVariables


def federations_on(entries: Sequence[ResolvedEntry], journal: Journal) -> list[Federation]:
    addresses = [
        each for host in journal.record.hosts for each in (host.ipv4, host.ipv6, *host.egress) if each
    ]
    site = Site(
        journal.record.label.deployment,
        journal.state.folder / "flower",
        tuple(sorted({*addresses})),
        any(host.is_shared for host in journal.record.hosts),
    )
    return federations_of(entries, site)


def leaves_training_running(failure: Failure) -> bool:
    """Tell whether it is a dropped connection to a server whose training goes on."""
    return failure.status == "unreachable" and failure.task in TRAINING_TASKS


def note_in_manifest(federations: Sequence[Federation], run: RunVariables, manifest: Manifest) -> None:
    """Note how each ran, from the description that finalize fetched: only the hosts know that."""
    for federation in federations:
        file = run.output_dir / federation.subfolder / "flower" / "federation.json"
        try:
            ran = FederationEntry.model_validate_json(file.read_bytes())
        except (FileNotFoundError, ValidationError):
            continue
        ran.entry, ran.app_conf = federation.entry.number, run.app_conf
        others = [
            each for each in manifest.federations if (each.entry, each.app_conf) != (ran.entry, ran.app_conf)
        ]
        manifest.federations = [*others, ran]
