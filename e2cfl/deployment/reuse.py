"""How much of a plan an earlier command has already deployed."""

from collections.abc import Iterator
from typing import Any

from e2cfl.deployment.billing import note_stopped, settle
from e2cfl.deployment.early_end import note_ending
from e2cfl.deployment.journal import Journal, ProviderState, Record
from e2cfl.deployment.plan import Plan, ProviderPlan
from e2cfl.errors import E2cflError, listing
from e2cfl.progress import Progress

Keys = frozenset[tuple[str, str, str]]


def listed_keys(part: ProviderPlan, journal: Journal) -> Keys:
    """Ask the provider which resources it has for this deployment."""
    found = part.provider.discover() if part.name in journal.record.providers else []
    return frozenset(each.key for each in found if each.label.deployment == journal.record.label.deployment)


def parts_to_create(plan: Plan, journal: Journal, progress: Progress) -> list[ProviderPlan]:
    """List the parts that have no hosts yet. Raise if the live deployment is not the one planned."""
    for part in plan.parts:
        _notice_losses(part, journal, progress)
    if changes := list(_differences(plan, journal.record)):
        undo = "e2cfl destroy --local" if plan.rehearsal else "e2cfl destroy"
        message = "\n  ".join(["the scenario no longer matches its live hosts:", *changes[:12]])
        raise E2cflError(message, f"undo the change, or free them with `{undo}` and deploy again")
    providers = journal.record.providers
    return [part for part in plan.parts if part.name not in providers or not providers[part.name].ready]


def _notice_losses(part: ProviderPlan, journal: Journal, progress: Progress) -> None:
    """Forget what is gone: a reboot ends local hosts, and a walltime ends a job."""
    held = journal.record.providers.get(part.name)
    if held is None:
        return
    held.check_account(part.provider)
    if part.provider.capabilities.ends_early:
        entries = journal.provider_journal(part.name)
        if not held.ended and (cause := part.provider.why_ended(journal.record.label, entries, 0)):
            if held.ready:
                progress.warn(f"{cause}; its hosts will be made again")
            note_ending(journal, part.name, cause)
        return
    # Another zone or profile would not list them, though they are there.
    if not held.ready or (part.provider.bills and any(_setting_changes(part, held))):
        return
    note_stopped(journal, part.name, part.provider)
    if held.stopped:
        settle(journal)
        with journal.editing():
            # Those that still run keep their deadline, and stay under the watchdog.
            held.ready, held.powered_off = False, held.has_all_stopped
    alive = listed_keys(part, journal)
    if lost := [resource for resource in held.resources if resource.key not in alive]:
        progress.warn(f"{part.name} no longer has {listing(map(str, lost))}; its hosts will be made again")
        with journal.editing():
            held.ready, held.hosts = False, []
            held.resources = [resource for resource in held.resources if resource not in lost]
            if not held.resources:
                del journal.record.providers[part.name]


def _differences(plan: Plan, record: Record) -> Iterator[str]:
    planned = {part.name: part for part in plan.parts}
    for name, held in record.providers.items():
        part = planned.get(name)
        if part and held.ended:
            # The next job can differ, as when this one ran out of memory.
            continue
        asked = part.asked() if part else {}
        if gone := [host for host in held.machines if host not in asked]:
            yield f"no longer asked of {name}: {listing(gone)}"
        if part is None:
            continue
        if added := [host for host in asked if host not in held.machines]:
            yield f"newly asked of {name}: {listing(added)}"
        yield from _setting_changes(part, held)
        for host in (host for host in asked if host in held.machines):
            for key in sorted(asked[host].keys() | held.machines[host].keys()):
                if asked[host].get(key) != held.machines[host].get(key):
                    yield _change(host, key, held.machines[host], asked[host])


def _setting_changes(part: ProviderPlan, held: ProviderState) -> Iterator[str]:
    """Compare the settings by meaning, and report changes in the user's own words."""
    before, after = part.provider.settings_model.model_validate(held.settings), part.provider.settings
    adjustable = part.provider.adjustable_settings(held.ready)
    for key in type(after).model_fields:
        if key not in adjustable and getattr(before, key) != getattr(after, key):
            yield _change(part.name, key, held.settings, part.settings)


def _change(subject: str, key: str, before: dict[str, Any], after: dict[str, Any]) -> str:
    return f"{subject}: {key} was {before.get(key, 'unset')}, and is now {after.get(key, 'unset')}"
