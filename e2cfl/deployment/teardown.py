"""Giving resources back, and checking that they are gone."""

import shlex
import shutil
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from e2cfl.deployment.billing import note_stopped, settle
from e2cfl.deployment.journal import Journal, ProviderJournal
from e2cfl.deployment.shaping import restore_lasting_hosts
from e2cfl.deployment.ssh import Ssh
from e2cfl.errors import E2cflError, cause_of
from e2cfl.progress import Progress
from e2cfl.providers.base import Provider
from e2cfl.providers.values import Host, Resource
from e2cfl.system.parallel import in_parallel

# Releasing one resource can bring another to light, as a server does its volume.
_PASSES = 3
_SECONDS = 90


def destroy(journal: Journal, progress: Progress) -> None:
    """Free everything, and raise unless every provider has confirmed that nothing is left."""
    _end_each(journal, list(journal.record.providers), partial(release_provider, journal, progress=progress))


def stop_billing(journal: Journal, progress: Progress) -> None:
    """End all that is paid for by the hour, and keep the hosts' files wherever that is possible."""
    _end_each(journal, journal.record.paid_providers, partial(power_off_provider, journal, progress=progress))


def _end_each(journal: Journal, names: list[str], end: Callable[[str], list[str]]) -> None:
    def attempt(name: str) -> list[str]:
        try:
            return end(name)
        except Exception as error:
            # One provider's failure must not leave another's machines billing.
            return [f"{name}: {cause_of(error)}"]

    with journal.freeing():
        Ssh(journal).close()
        if lines := [line for each in in_parallel(attempt, names) for line in each]:
            message = "\n  ".join(["some resources may be left:", *lines])
            raise E2cflError(message, "run `e2cfl destroy` again")
        forget_if_empty(journal)


def power_off_provider(journal: Journal, name: str, progress: Progress) -> list[str]:
    """Power its machines off, or release them if it cannot do that. Returns what went wrong."""
    provider = journal.provider(name, progress)
    _settle_bill(journal, name, provider)
    if not provider.power_off(journal.record.label, journal.provider_journal(name)):
        return release_provider(journal, name, progress)
    with journal.editing() as record:
        held = record.providers[name]
        held.powered_off, held.ready, held.deadline = True, False, None
    journal.note_extension(name, None)
    return []


def _settle_bill(journal: Journal, name: str, provider: Provider[Any]) -> None:
    deadline = journal.record.providers[name].deadline
    if deadline and deadline < datetime.now(UTC):
        with suppress(E2cflError):
            note_stopped(journal, name, provider)
    settle(journal)


def forget_if_empty(journal: Journal) -> None:
    if not journal.record.providers:
        Ssh(journal).close()
        shutil.rmtree(journal.state.folder, ignore_errors=True)


def release_provider(
    journal: Journal, name: str, progress: Progress, spare: frozenset[tuple[str, str, str]] = frozenset()
) -> list[str]:
    """Release one provider's resources, but for the keys to spare. Returns what went wrong."""
    record = journal.record

    def ours(resource: Resource) -> bool:
        return resource.label.deployment == record.label.deployment and resource.key not in spare

    with journal.editing():
        record.providers[name].ready = False
    try:
        provider = journal.provider(name, progress)
    except E2cflError as error:
        return [f"{name}: {cause_of(error)}"]
    _settle_bill(journal, name, provider)
    # A machine that bills goes with all that is on it, and must not wait.
    if not provider.bills and not spare:
        restore_lasting_hosts(journal, record.providers[name].hosts, progress)
        clear_host_folders(journal, record.providers[name].hosts, progress)
    failures = release_matching(provider, ours, journal.provider_journal(name))
    if not failures and not spare:
        with journal.editing():
            del record.providers[name]
    return [f"{name}: {failure}" for failure in failures]


def release_matching(
    provider: Provider[Any],
    wanted: Callable[[Resource], bool],
    provider_journal: ProviderJournal | None = None,
) -> list[str]:
    """Release the union of the journal's resources and the provider's own list, and list again."""

    def release(resource: Resource) -> str | None:
        try:
            provider.release(resource)
        except Exception as error:
            # Even a provider's bug must not stop the rest from being freed.
            return f"{resource}: {cause_of(error)}"
        if provider_journal:
            provider_journal.forget(resource)
        return None

    failures: list[str] = []
    for remaining in reversed(range(_PASSES + 1)):
        try:
            listed, unverified = list(filter(wanted, provider.discover())), []
        except Exception as error:
            listed, unverified = [], [f"cannot list what is left: {cause_of(error)}"]
        keys = {resource.key for resource in listed}
        targets = listed + [
            each
            for each in (provider_journal.resources() if provider_journal else [])
            if wanted(each) and each.key not in keys
        ]
        if not targets and not unverified:
            return []
        if not remaining or (unverified and remaining < _PASSES - 1):
            return (failures or [f"{resource} is still there" for resource in targets]) + unverified
        failures = []
        for kind in dict.fromkeys([*provider.release_order, *(resource.kind for resource in targets)]):
            failures += filter(None, in_parallel(release, [each for each in targets if each.kind == kind]))
    raise AssertionError("the last pass returns")


def clear_host_folders(journal: Journal, hosts: list[Host], progress: Progress) -> None:
    """Remove what e2cfl keeps on the hosts. A host that is gone gives only a warning."""

    def clear(host: Host) -> None:
        script = " && ".join(
            f"if [ -x {folder}/control ]; then {folder}/control stop; fi && rm -rf {folder}"
            for folder in map(shlex.quote, journal.record.host_folders[host.name])
        )
        try:
            Ssh(journal).run(host.name, script, _SECONDS)
        except E2cflError as error:
            if host.login.lasting:
                progress.warn(
                    f"e2cfl's processes may be left on {host.login.address}: {error.message}\n"
                    f"Run there: {script}"
                )
        with journal.editing() as record:
            del record.host_folders[host.name]

    in_parallel(clear, [host for host in hosts if host.name in journal.record.host_folders])
