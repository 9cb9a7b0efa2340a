"""The provider's methods. Those that need the API import it themselves, so that `validate` stays quick."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from e2cfl.errors import ProviderError
from e2cfl.providers.base import Journal, Provider, Shell
from e2cfl.providers.capabilities import Ability, Cannot, Capabilities, Opening
from e2cfl.providers.scaleway.credentials import any_configured, load_credentials, with_key_of_profile
from e2cfl.providers.scaleway.estimate import estimate
from e2cfl.providers.scaleway.problems import block_problems, port_problems, service_problems
from e2cfl.providers.scaleway.settings import (
    NAME,
    ZONES,
    ScalewayService,
    ScalewaySettings,
    ServerSpec,
    region_of,
)
from e2cfl.providers.values import Check, Host, Label, Offer, Request, Resource
from e2cfl.scenario.document import Where
from e2cfl.scenario.machines import Machine
from e2cfl.scenario.problems import Problem

if TYPE_CHECKING:
    from e2cfl.providers.scaleway.api import Api
    from e2cfl.providers.scaleway.inventory import Inventory


class ScalewayProvider(Provider[ScalewaySettings]):
    settings_model = ScalewaySettings
    service_model = ScalewayService
    release_order = (
        "server",
        "volume",
        "ip",
        "security_group",
        "gateway",
        "private_network",
        "job",
        "secret",
        "policy",
        "application",
    )
    bills = True
    boot_seconds = 600
    deadline_hint = "`deadline_job` or `terminate_timer_profile` would stop them without it"
    _job_lacks: Sequence[str] | None = None
    """The permission sets that the key lacks to make the deadline job; None until IAM has been asked."""

    def problems(self, machines: Sequence[Machine], block: Where) -> Iterator[Problem]:
        ours = [machine for machine in machines if machine.provider == NAME]
        yield from block_problems(self.settings, block)
        yield from port_problems(self.settings, ours, block)
        for machine in {machine.where.path: machine for machine in ours}.values():
            yield from service_problems(machine, self._build(machine), block)

    @cached_property
    def capabilities(self) -> Capabilities:
        settings = self.settings
        ipv6: Ability = settings.ipv6 or Cannot("it is off", f"set `ipv6: true` under `{NAME}`")
        inbound: Ability = True
        if settings.private:
            hint = f"set `architecture: standalone` and `ipv6: true` under `{NAME}`"
            ipv6 = Cannot("`private_network` hosts have no IPv6", hint)
            inbound = Cannot("it has a private address", "use `architecture: standalone`")
        return Capabilities(
            root=True,
            shaping=True,
            extension=True,
            ipv6=ipv6,
            inbound_ipv4=inbound,
            inbound_ipv6=inbound,
            own_network=True,
            openings=tuple(
                Opening(rule.applies_to, (rule.private,), rule.src_addr)
                for rule in settings.ports_to_open
                if rule.protocol != "udp"
            ),
            fields=(),
        )

    def describe(self, machine: Machine) -> str:
        return self._build(machine).type

    def adjustable_settings(self, ready: bool) -> list[str]:
        # Not `zone`: what was made in a zone that is no longer listed would escape `discover`.
        return ["ports_to_open", "ssh_src_addr"]

    def is_set_up(self) -> bool:
        return bool(self.settings.config_file or self.settings.profile) or any_configured()

    def account(self) -> str:
        return f"project {self._inventory.api.credentials.project}"

    def checks(self) -> list[Check]:
        try:
            notes = self._check_keys(None)
        except ProviderError as error:
            return [Check("Scaleway credentials", False, error.message, error.hint)]
        source = self._inventory.api.credentials.source
        return [Check("Scaleway credentials", True, "; ".join([f"from {source}", *notes]))]

    def estimate(self, request: Request) -> list[Offer]:
        return estimate(self.settings, self._builds(request))

    def quote(self, request: Request) -> list[Offer]:
        from e2cfl.providers.scaleway.quote import quote

        # These fail now rather than after hours in another provider's queue.
        notes = self._check_keys(request.label.expires)
        if request.walltime and not self._can_make_job() and self._job_lacks:
            lacking = " and ".join(self._job_lacks)
            notes.append(f"the API key cannot make the job that stops the servers, as it lacks {lacking}")
        self._bastion_keys()
        api, builds = self._inventory.api, self._builds(request)
        offers = quote(api, self.settings, self._zones(), request.label, builds)
        return [replace(offer, notes=(*offer.notes, *notes)) for offer in offers]

    def create(self, request: Request, journal: Journal) -> list[Host]:
        from e2cfl.providers.scaleway.creation import Creator
        from e2cfl.providers.scaleway.deadline_job import ensure_deadline_job, prove_deadline_job
        from e2cfl.providers.scaleway.firewall import Firewall
        from e2cfl.providers.scaleway.gateway import ensure_network
        from e2cfl.providers.scaleway.market import Market
        from e2cfl.providers.scaleway.servers import Servers

        settings, zones, builds = self.settings, self._zones(), self._builds(request)
        creator = Creator(self._inventory, journal, request.label)
        timer_api = self._timer_api()
        market = Market(creator.api, zones)
        placements = {build: market.placements(build) for build in dict.fromkeys(builds.values())}
        if request.label.expires and self._can_make_job():
            self.context.progress.waiting("the job that stops the servers at the deadline")
            ensure_deadline_job(creator, zones)
            prove_deadline_job(creator)
        network = (
            ensure_network(creator, settings, zones[0], self._bastion_keys()) if settings.private else None
        )
        return Servers(
            creator=creator,
            firewall=Firewall(creator, settings),
            settings=settings,
            request=request,
            builds=builds,
            placements=placements,
            network=network,
            timer_api=timer_api,
            progress=self.context.progress,
        ).start_all()

    def configure(self, host: Host, shell: Shell) -> Host:
        from e2cfl.providers.scaleway.readiness import wait_until_ready

        wait_until_ready(host.name, shell, bool(self.settings.terminate_timer_profile), self.context.progress)
        return host

    def admit(self, request: Request, journal: Journal, hosts: Sequence[Host]) -> None:
        from e2cfl.providers.scaleway.creation import Creator
        from e2cfl.providers.scaleway.firewall import Firewall
        from e2cfl.providers.scaleway.gateway import open_gateway

        creator = Creator(self._inventory, journal, request.label)
        if self.settings.private:
            # Security groups see public traffic only, and these servers have none.
            open_gateway(creator, self.settings, request.machines, hosts)
        else:
            Firewall(creator, self.settings).admit(request.machines, hosts)

    def deadline(self, label: Label, journal: Journal) -> datetime | None:
        from e2cfl.providers.scaleway.lifecycle import deadline

        return deadline(self._inventory, journal, label)

    def enforces_deadline(self) -> bool:
        return bool(
            self.settings.terminate_timer_profile or (self.settings.deadline_job and not self._job_lacks)
        )

    def stopped(self, journal: Journal) -> dict[Resource, datetime]:
        from e2cfl.providers.scaleway.lifecycle import stopped

        return stopped(self._inventory, journal)

    def extend(self, label: Label, journal: Journal, until: datetime) -> datetime:
        from e2cfl.providers.scaleway.creation import Creator
        from e2cfl.providers.scaleway.deadline_job import ensure_deadline_job
        from e2cfl.providers.scaleway.lifecycle import extend
        from e2cfl.providers.scaleway.permissions import check_expiry

        for api in filter(None, [self._inventory.api, self._timer_api()]):
            check_expiry(api, self._inventory.api, until)
        # First: servers whose tags had moved past the job's runs would never be stopped.
        if any(each.kind == "job" for each in journal.resources()):
            ensure_deadline_job(
                Creator(self._inventory, journal, replace(label, expires=until)), self._zones()
            )
        extend(self._inventory, journal, until)
        return until

    def power_off(self, label: Label, journal: Journal) -> bool:
        from e2cfl.providers.scaleway.lifecycle import power_off

        power_off(self._inventory, journal)
        return True

    def discover(self) -> list[Resource]:
        zones = self.settings.zone or (*ZONES, *self._zones())
        return self._inventory.discover(list(dict.fromkeys(zones)), self._zones(), self.settings.private)

    def release(self, resource: Resource) -> None:
        from e2cfl.providers.scaleway.lifecycle import remove

        for found in self._inventory.locate(resource):
            remove(self._inventory, found)

    @cached_property
    def _inventory(self) -> "Inventory":
        credentials = load_credentials(self._config_file(), self.settings.profile)

        from e2cfl.providers.scaleway.api import Api
        from e2cfl.providers.scaleway.inventory import Inventory

        return Inventory(Api(credentials))

    def _zones(self) -> tuple[str, ...]:
        """List the zones to rent in, in order."""
        if self.settings.zone:
            return tuple(dict.fromkeys(self.settings.zone))
        profile, region = self._inventory.api.credentials, self.settings.region
        if profile.zone and region in (None, region_of(profile.zone)):
            return (profile.zone,)
        return (f"{region or profile.region or 'fr-par'}-1",)

    def _build(self, machine: Machine) -> ServerSpec:
        return self.settings.build(self.options(machine))

    def _builds(self, request: Request) -> dict[str, ServerSpec]:
        return {machine.name: self._build(machine) for machine in request.machines}

    def _config_file(self) -> Path | None:
        return self.context.path(self.settings.config_file) if self.settings.config_file else None

    def _can_make_job(self) -> bool:
        from e2cfl.providers.scaleway.permissions import lacks_for_deadline_job

        if self.settings.terminate_timer_profile or not self.settings.deadline_job:
            return False
        if self._job_lacks is None:
            self._job_lacks = lacks_for_deadline_job(self._inventory.api)
        return not self._job_lacks

    def _timer_api(self) -> "Api | None":
        from e2cfl.providers.scaleway.api import Api

        main, profile = self._inventory.api.credentials, self.settings.terminate_timer_profile
        return Api(with_key_of_profile(main, self._config_file(), profile)) if profile else None

    def _check_keys(self, until: datetime | None) -> list[str]:
        """Raise unless the keys will do, and return notes on what could not be checked."""
        api, zone = self._inventory.api, self._zones()[0]

        from e2cfl.providers.scaleway.permissions import check_key

        products = ["instance", "block", *(["vpc", "vpc-gw", "ipam"] if self.settings.private else [])]
        can_write = check_key(api, api, products, zone, until)
        if timer_api := self._timer_api():
            check_key(timer_api, api, ["instance"], zone, until)
        note = "the API key may read all that e2cfl needs; IAM does not confirm that it may also write"
        return [] if can_write else [note]

    def _bastion_keys(self) -> tuple[Path, ...]:
        if not (self.settings.private and self.settings.bastion_key):
            return ()
        key = self.context.path(self.settings.bastion_key)
        if not key.is_file():
            raise ProviderError(f"the key {key} does not exist", "correct 'bastion_key'")
        return (key,)
