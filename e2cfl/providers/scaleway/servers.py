"""Renting a request's servers, or taking up again those that an earlier call left."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from scaleway.instance.v1 import VolumeServerTemplate

from e2cfl.errors import ProviderError
from e2cfl.progress import Progress
from e2cfl.providers.scaleway import lifecycle, waiting
from e2cfl.providers.scaleway.api import Api
from e2cfl.providers.scaleway.creation import Creator, priced
from e2cfl.providers.scaleway.failures import Refused
from e2cfl.providers.scaleway.firewall import Firewall
from e2cfl.providers.scaleway.gateway import Network, join
from e2cfl.providers.scaleway.inventory import Found
from e2cfl.providers.scaleway.lifecycle import remove
from e2cfl.providers.scaleway.market import Market, Placement
from e2cfl.providers.scaleway.prices import disk_price, server_price
from e2cfl.providers.scaleway.settings import ScalewaySettings, ServerSpec
from e2cfl.providers.scaleway.timer import user_data
from e2cfl.providers.values import Host, Login, Request
from e2cfl.scenario.machines import Machine
from e2cfl.system.parallel import in_parallel


@dataclass(frozen=True)
class Servers:
    creator: Creator
    firewall: Firewall
    settings: ScalewaySettings
    request: Request
    builds: Mapping[str, ServerSpec]  # by host name
    placements: Mapping[ServerSpec, Sequence[Placement]]
    network: Network | None
    timer_api: Api | None
    progress: Progress

    def start_all(self) -> list[Host]:
        unplaced: list[str] = []

        def provide(machine: Machine) -> Host:
            try:
                return self._provide(machine)
            except Refused as error:
                if error.no_room:
                    unplaced.append(self.builds[machine.name].type)
                raise

        try:
            return in_parallel(provide, self.request.machines)
        except Refused as error:
            if error.no_room:
                error.hint += f". {Market(self.creator.api, self.settings.zone).stock_report(unplaced[0])}"
            raise

    def _provide(self, machine: Machine) -> Host:
        if server := self.creator.existing("server", machine.name):
            # Its disk may hold results, so it is never traded for a server in another zone.
            self.firewall.group_for(machine, server.resource.location)
            self.creator.existing("ip", machine.name, server.resource.location)
            return self._start(machine, server)
        *earlier, last = self.placements[self.builds[machine.name]]
        for placement in earlier:
            server = None
            try:
                server = self._create(machine, placement)
                return self._start(machine, server)
            except Refused as error:
                if not error.no_room:
                    raise
                self.progress.note(f"{machine.name}: no room in {placement.zone}, trying the next zone")
                self._leave(machine, placement.zone, server)
        return self._start(machine, self._create(machine, last))

    def _create(self, machine: Machine, placement: Placement) -> Found:
        creator, zone, build = self.creator, placement.zone, self.builds[machine.name]
        instance = creator.api.instance
        group = self.firewall.group_for(machine, zone)
        addresses = None
        if self.settings.routed_ipv6:
            ip = creator.ensure(
                "ip",
                machine.name,
                zone,
                lambda tags: instance.create_ip(zone=zone, type_="routed_ipv6", tags=tags).ip,
            )
            addresses = [ip.item.id]
        root = VolumeServerTemplate(volume_type="sbs_volume", size=build.gigabytes * 10**9, boot=None)
        key = "_".join(self.request.public_key.split()[:2])
        return creator.create(
            creator.plan("server", machine.name, zone, server_price(placement.price, self.settings.private)),
            lambda tags: (
                instance.create_server(
                    zone=zone,
                    name=_host_name(self.request.job_name, machine),
                    commercial_type=build.type,
                    image=placement.image_id,
                    volumes={"0": root},
                    # A dynamic address goes with its server, so it cannot be left billing.
                    dynamic_ip_required=not self.network,
                    public_ips=addresses,
                    security_group=group,
                    tags=[*tags, f"AUTHORIZED_KEY={key}"],
                ).server
            ),
            creator.plan("volume", machine.name, zone, disk_price(build.gigabytes)),
        )

    def _start(self, machine: Machine, server: Found) -> Host:
        creator, zone = self.creator, server.resource.location
        if volume := creator.inventory.root_volume(server):
            price = disk_price(int(volume.item.size) / 10**9)
            creator.adopt(Found(priced(volume.resource, price), volume.item))
        private_address = join(creator, server, self.network) if self.network else None
        if self.timer_api and server.item.state != "running":
            _install_timer(self.timer_api, server)
        self.progress.waiting(f"{machine.name} to start in {zone}")
        item = self._power_on(server)
        keys, has_gpu = (self.request.private_key,), self.builds[machine.name].has_gpu
        if self.network and private_address:
            bastion = self.network.bastion
            login = Login(private_address, keys=keys, jump=bastion)
            return Host(machine.name, login, private_address, egress=(bastion.address,), has_gpu=has_gpu)
        ipv4 = _address(item, "inet") or waiting.wait_for(
            f"{server.resource} to get its IPv4 address",
            lambda: _address(creator.inventory.require(server.resource), "inet"),
            waiting.SETTLE_SECONDS,
        )
        ipv6 = _address(item, "inet6")
        if self.settings.routed_ipv6 and not ipv6:
            raise ProviderError(f"{server.resource} has no IPv6 address", "destroy, then deploy again")
        return Host(machine.name, Login(ipv4, keys=keys), ipv4, ipv6, has_gpu=has_gpu)

    def _power_on(self, server: Found) -> Any:
        """Return the running server. Its billing begins anew each time that it starts."""
        journal, resource = self.creator.journal, server.resource
        if server.item.state == "stopped":
            journal.record(replace(resource, billed_since=datetime.now(UTC)))
        try:
            return lifecycle.start(self.creator.inventory, resource)
        except Refused as error:
            if error.no_room:
                journal.record(replace(resource, price_per_hour=0.0))
            raise

    def _leave(self, machine: Machine, zone: str, server: Found | None) -> None:
        """Give back what was made for a server that never ran. Its group is free, and may serve others."""
        creator = self.creator
        volume = creator.inventory.root_volume(server) if server else None
        for found in filter(None, [server, volume, creator.existing("ip", machine.name, zone)]):
            remove(creator.inventory, found)
        for kind in ("server", "volume", "ip"):
            creator.journal.forget(creator.plan(kind, machine.name, zone))


def _install_timer(api: Api, server: Found) -> None:
    """Send it with the timer's own key, which proves that the key may change this server."""
    zone, credentials = server.resource.location, api.credentials
    content = user_data(credentials.api_url, zone, server.item.id, credentials.secret_key)
    try:
        api.instance.set_server_user_data(server.item.id, "cloud-init", content, zone)
    except Refused as error:
        message = f"the key of {credentials.source} could not terminate {server.resource}. {error.message}"
        raise ProviderError(message, error.hint) from None


def _address(server: Any, family: str) -> str | None:
    # `public_ip` may be of either family.
    return next((ip.address for ip in server.public_ips if ip.family == family), None)


def _host_name(job_name: str, machine: Machine) -> str:
    """Name the server, and so the machine's own host name."""
    return re.sub("[^a-z0-9]+", "-", f"{job_name}-{machine.name}".lower())[-63:].strip("-")
