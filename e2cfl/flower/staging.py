"""The files that a `flower` entry's prepare phase sends."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from e2cfl.deployment.journal import Journal
from e2cfl.deployment.ssh import Ssh
from e2cfl.errors import listing
from e2cfl.flower.bundle import write_bundle
from e2cfl.flower.entry import app_of, literal_environment, resolver_of
from e2cfl.flower.environment.installation import Installations, plan_installations
from e2cfl.flower.environment.lock import LOCK_NAME
from e2cfl.flower.environment.resolver import Resolver
from e2cfl.flower.environment.survey import Survey
from e2cfl.flower.federation import Federation
from e2cfl.flower.releases import OLDEST_DEPLOYED, import_hint
from e2cfl.flower.secrets import note_sent_secrets, secrets_of, without_credentials
from e2cfl.progress import Progress
from e2cfl.system.files import Withheld, private_folder, write_atomically
from e2cfl.system.parallel import in_parallel

_SURVEY_SECONDS = 300
_WORTH_TELLING_BYTES = 10**6


def stage(
    federations: Sequence[Federation],
    journal: Journal,
    artifacts_dir: Path,
    copy_of: Callable[[Path], Path],
    withheld: Withheld,
    results_dir: Path,
    progress: Progress,
    locked_by: Path | None,
) -> None:
    """Write the files that the prepare phase sends: the bundle, and each host's order of installation."""
    for federation in federations:
        settings, app = (
            federation.settings,
            replace(app_of(federation.settings, artifacts_dir), withheld=withheld),
        )
        private_folder(federation.site.private_folder)
        if settings.python:
            code, libraries = app.code(), [settings.python]
        else:
            resolver = replace(resolver_of(federation.entry, artifacts_dir, progress), app=app)
            if locked_by and (kept := locked_by / federation.subfolder / "flower" / LOCK_NAME).exists():
                resolver = replace(resolver, kept=kept.parent)
            with progress.step("Checking what the hosts need for the app"):
                planned = _plan(federation, journal, resolver)
            lock, own = planned.lock, planned.own
            hint = "" if settings.flwr or not lock.flower else import_hint(app, lock.flower, OLDEST_DEPLOYED)
            code, libraries = app.code(hint, own.app_is_compiled), [lock.text, *map(str, own.files)]
            _write_orders(federation, planned, progress)
            planned.keep(results_dir / federation.subfolder / "flower")
        note_sent_secrets(app, [settings.run_config, dict(federation.overrides)], journal.state)
        with without_credentials(app, copy_of(app.folder), progress) as folder:
            write_bundle(
                federation, replace(app, folder=folder), code, libraries, secrets_of(app), app.withholds
            )
        with journal.editing() as record:
            for member in federation.members:
                known = record.host_folders.get(member.host.name, [])
                record.host_folders[member.host.name] = sorted({*known, federation.home(member)})


def _plan(federation: Federation, journal: Journal, resolver: Resolver) -> Installations:
    survey = Survey(resolver, federation.settings.folder, literal_environment(federation.entry))
    members, ssh = federation.members, Ssh(journal)
    answers = in_parallel(
        lambda member: ssh.run(member.host.name, survey.script, _SURVEY_SECONDS, shared=True), members
    )
    facts = {member.name: survey.read(answer) for member, answer in zip(members, answers, strict=True)}
    planned = plan_installations(resolver, facts)
    # The user's own folder may be on each node's disk.
    return planned if federation.settings.folder else sent_once(planned, journal)


def sent_once(planned: Installations, journal: Journal) -> Installations:
    """Send each file to only one of the hosts that share a cache. All are sent before any is installed."""
    record, by_host = journal.record, {}
    sharing = {name for name in record.providers if journal.capabilities(name).shared_file_system}
    provider_of = {host.name: record.provider_of(host) for host in record.hosts if host.folder}
    sent: dict[str, set[Path]] = {}
    for name, installation in planned.by_host.items():
        by_host[name] = installation
        if provider_of.get(name) in sharing:
            there = sent.setdefault(provider_of[name], set())
            by_host[name] = replace(installation, files=[f for f in installation.files if f not in there])
            there.update(installation.files)
    return replace(planned, by_host=by_host)


def _write_orders(federation: Federation, planned: Installations, progress: Progress) -> None:
    """Write each host's order apart, since Ansible reads a file anew for each host."""
    for name, installation in planned.by_host.items():
        write_atomically(federation.installation_file(name), json.dumps(installation.for_ansible()))
    sizes = {name: sum(file.stat().st_size for file in each.files) for name, each in planned.by_host.items()}
    if receivers := [name for name, size in sizes.items() if size > _WORTH_TELLING_BYTES]:
        progress.note(
            f"Sending up to {max(sizes.values()) / 1e6:,.0f} MB of packages to {listing(receivers, 3)}"
        )
