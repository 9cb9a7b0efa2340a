"""Changing resources that exist: starting, stopping, extending and removing them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from e2cfl.errors import ProviderError
from e2cfl.providers.base import Journal
from e2cfl.providers.scaleway import waiting
from e2cfl.providers.scaleway.failures import Refused, gone_is_fine
from e2cfl.providers.scaleway.inventory import Found, Inventory, tag
from e2cfl.providers.values import Label, Resource
from e2cfl.system.parallel import in_parallel, try_each

MOST_STARTS = 3


def start(inventory: Inventory, server: Resource) -> Any:
    """Return the running server."""
    starts = 0

    def step() -> Any:
        nonlocal starts
        item = inventory.require(server)
        _refuse_locked(server, item)
        if item.state == "running":
            return item
        if "poweron" in item.allowed_actions:
            # Without stock, a server may accept the order and then fall back to stopped.
            if starts == MOST_STARTS:
                message = f"{server} stopped each time it was started: {item.commercial_type} may be sold out"
                raise Refused(message, "out_of_stock")
            starts += _act(inventory, server, item, "poweron")
        return None

    return waiting.wait_for(f"{server} to start", step, waiting.POWER_SECONDS)


def stop(inventory: Inventory, server: Resource) -> None:
    """Power the server off. Standby ("stopped in place") is billed in full, so it does not count."""

    def step() -> bool:
        item = inventory.get(server)
        if item is None or item.state == "stopped":
            return True
        _refuse_locked(server, item)
        if "poweroff" in item.allowed_actions:
            _act(inventory, server, item, "poweroff")
        return False

    waiting.wait_for(f"{server} to stop", step, waiting.POWER_SECONDS)


def terminate(inventory: Inventory, server: Resource) -> None:
    def step() -> bool:
        item = inventory.get(server)
        if item is None:
            return True
        _refuse_locked(server, item)
        if item.state == "stopped":
            # `terminate` is refused for a stopped server.
            _change(
                inventory, server, item, lambda: inventory.kinds["server"].delete(server.location, item.id)
            )
        elif action := next(
            (each for each in ("terminate", "poweroff") if each in item.allowed_actions), None
        ):
            _act(inventory, server, item, action)
        return False

    waiting.wait_for(f"{server} to go", step, waiting.POWER_SECONDS)


def _act(inventory: Inventory, server: Resource, item: Any, action: str) -> bool:
    act = inventory.api.instance.server_action
    return _change(
        inventory, server, item, lambda: act(zone=server.location, server_id=item.id, action=action)
    )


def _change(inventory: Inventory, server: Resource, item: Any, call: Callable[[], object]) -> bool:
    """Make the call. Return False if the server is busy, or has moved on after an unanswered attempt."""
    try:
        call()
    except Refused as error:
        if error.reason != "transient_state":
            now = inventory.get(server)
            if now is not None and now.state == item.state:
                raise
        return False
    return True


def _refuse_locked(server: Resource, item: Any) -> None:
    if item.state == "locked":
        raise Refused(f"Scaleway has locked {server}", "locked")


def remove(inventory: Inventory, found: Found) -> None:
    resource = found.resource
    if resource.kind == "server":
        _claim_volume(inventory, found)
        terminate(inventory, resource)
        return
    if resource.kind == "gateway":
        _detach_networks(inventory, found)
    # A volume or a group stays in use for a while after its server has gone.
    _delete(
        f"{resource} to be free",
        lambda: inventory.kinds[resource.kind].delete(resource.location, found.item.id),
    )
    if resource.kind in ("volume", "gateway"):
        waiting.wait_for(f"{resource} to go", lambda: inventory.get(resource) is None, waiting.SETTLE_SECONDS)


def _claim_volume(inventory: Inventory, server: Found) -> None:
    """Tag the volume, which outlives its server and keeps billing: without tags nothing leads to it."""
    try:
        if volume := inventory.root_volume(server):
            inventory.stamp(volume)
    except ProviderError:
        # The server has to stay, as the only link to its volume, but it need not run.
        with suppress(ProviderError):
            stop(inventory, server.resource)
        raise


def _detach_networks(inventory: Inventory, gateway: Found) -> None:
    resource = gateway.resource
    detach = partial(inventory.api.gateway.delete_gateway_network, zone=resource.location)
    for link in gateway.item.gateway_networks:
        _delete(f"{resource} to be ready", partial(detach, gateway_network_id=link.id))

    def detached() -> bool:
        item = inventory.get(resource)
        return item is None or not item.gateway_networks

    waiting.wait_for(f"{resource} to leave its network", detached, waiting.SETTLE_SECONDS)


def _delete(what: str, call: Callable[[], object]) -> None:
    with gone_is_fine():
        waiting.once_settled(what, call)


def extend(inventory: Inventory, journal: Journal, until: datetime) -> None:
    def retag(entry: Resource) -> None:
        label = replace(entry.label, expires=until)
        for found in inventory.locate(entry):
            inventory.stamp(Found(replace(found.resource, label=label), found.item))
        journal.record(replace(entry, label=label))

    # The servers' tags are the deadline, so they move only once all the others have.
    entries = journal.resources()
    _for_each(retag, [entry for entry in entries if entry.kind != "server"])
    _for_each(retag, [entry for entry in entries if entry.kind == "server"])


def deadline(inventory: Inventory, journal: Journal, label: Label) -> datetime | None:
    """Read the servers' tags, which their timers obey, or else the journal's labels."""
    entries = journal.resources()
    zones = {entry.location for entry in entries if entry.kind == "server"}
    wanted = tag("deployment", label.deployment)
    tagged = [found.resource.label for zone in zones for found in inventory.search("server", zone, wanted)]
    labels = [each for each in tagged if each.expires] or [entry.label for entry in entries] or [label]
    return min((each.expires for each in labels if each.expires), default=None)


def stopped(inventory: Inventory, journal: Journal) -> dict[Resource, datetime]:
    entries = journal.resources()
    volumes = {each.name: each for each in entries if each.kind == "volume" and each.id}

    def since(server: Resource) -> datetime | None:
        if item := inventory.get(server):
            return item.modification_date if item.state == "stopped" else None
        # Its volume outlives it, and was detached as it went.
        volume = inventory.get(volumes[server.name]) if server.name in volumes else None
        return (volume and volume.last_detached_at) or datetime.now(UTC)

    servers = [each for each in entries if each.kind == "server" and each.id]
    return {each: moment for each, moment in zip(servers, in_parallel(since, servers), strict=True) if moment}


def power_off(inventory: Inventory, journal: Journal) -> None:
    def stop_entry(entry: Resource) -> None:
        for found in inventory.locate(entry):
            stop(inventory, found.resource)
        # Its dynamic address went with it. Its volume has an entry of its own, and still bills.
        journal.record(replace(entry, price_per_hour=0.0))

    _for_each(stop_entry, [entry for entry in journal.resources() if entry.kind == "server"])


def _for_each(work: Callable[[Resource], None], entries: Sequence[Resource]) -> None:
    """Try every entry, since one failure must not leave the other servers running, or expiring."""
    if failures := [error for _, error in try_each(work, entries)]:
        raise ProviderError("; ".join(error.message for error in failures), failures[0].hint)
