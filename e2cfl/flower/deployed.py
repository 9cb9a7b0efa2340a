"""A deployment's federations: which there are, and how each ran."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from e2cfl.deployment.journal import Journal
from e2cfl.flower.federation import Federation, Site, federations_of
from e2cfl.results.manifest import ClientDataEntry, FederationEntry, Manifest
from e2cfl.runtime.common.files import read
from e2cfl.runtime.protocol import Event, Noted, RoundAbandoned
from e2cfl.scenario.machines import DEFAULT_PROVIDER
from e2cfl.workflow.groupings import ResolvedEntry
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
        frozenset(
            host.name for host in journal.record.hosts if journal.record.provider_of(host) == DEFAULT_PROVIDER
        ),
    )
    return federations_of(entries, site)


def note_in_manifest(federations: Sequence[Federation], run: RunVariables, manifest: Manifest) -> None:
    """Note how each ran, from the description that finalize fetched: only the hosts know that."""
    for federation in federations:
        warnings: list[str] = []
        folder = run.output_dir / federation.subfolder / "flower"
        for notes in sorted(folder.glob("notes-*.jsonl")):
            host = notes.stem.removeprefix("notes-")
            for note in map(Event.decoded, notes.read_text(encoding="utf-8").splitlines()):
                if isinstance(note, RoundAbandoned):
                    manifest.unrecorded_failures = note.failed_replies
                    continue
                assert isinstance(note, Noted)
                text = note.text if host == federation.server.name else f"{host}: {note.text}"
                (warnings if note.is_warning else manifest.notes).append(text)
            notes.unlink()
        _note_client_data(folder, federation.entry.number, run.app_conf, manifest)
        file = folder / "federation.json"
        try:
            ran = FederationEntry.model_validate_json(file.read_bytes())
        except (FileNotFoundError, ValidationError):
            manifest.warnings += warnings
            continue
        ran.entry, ran.app_conf, ran.warnings = federation.entry.number, run.app_conf, warnings
        others = [
            each for each in manifest.federations if (each.entry, each.app_conf) != (ran.entry, ran.app_conf)
        ]
        manifest.federations = [*others, ran]


def _note_client_data(folder: Path, entry: int, app_conf: str | None, manifest: Manifest) -> None:
    for file in sorted(folder.glob("data-*.json")):
        place = {"host": file.stem.removeprefix("data-"), "entry": entry, "app_conf": app_conf}
        others = [each for each in manifest.client_data if each.model_dump(include=set(place)) != place]
        manifest.client_data = others + [
            ClientDataEntry.model_validate(each | place) for each in read(file).get("data", ())
        ]
        file.unlink()
