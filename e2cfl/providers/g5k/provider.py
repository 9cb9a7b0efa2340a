"""Nodes of Grid'5000: one OAR job on each site that the scenario uses."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from e2cfl.errors import ProviderError, listing
from e2cfl.providers.base import Context, Journal, Provider, Shell
from e2cfl.providers.capabilities import Cannot, Capabilities, Opening
from e2cfl.providers.g5k.placement import ClusterRequest, cluster_of, demands, ipv6_name
from e2cfl.providers.g5k.problems import scenario_problems
from e2cfl.providers.g5k.settings import DEFAULT_WALLTIME, G5kService, G5kSettings
from e2cfl.providers.values import Check, Host, Label, Login, Offer, Request, Resource
from e2cfl.scenario.document import Where
from e2cfl.scenario.machines import Machine
from e2cfl.scenario.problems import Problem

# What needs the API is imported where it is used, so that `validate` stays quick.
if TYPE_CHECKING:
    from e2cfl.providers.g5k.api import Api
    from e2cfl.providers.g5k.catalog import Catalog
    from e2cfl.providers.g5k.jobs import Job, SiteJobs
    from e2cfl.providers.g5k.submission import SiteRequest

# Carries the deployment's key from `create` to `configure`, on a node that does not accept it yet.
_PENDING_KEY = "__g5k_pending_key__"


class G5kProvider(Provider[G5kSettings]):
    settings_model = G5kSettings
    service_model = G5kService
    release_order = ("job",)
    queues = True
    boot_seconds = 180

    def __init__(self, settings: G5kSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._home = Path.home()

    @cached_property
    def _api(self) -> "Api":
        from e2cfl.providers.g5k.api import Api
        from e2cfl.providers.g5k.credentials import read_account

        return Api(read_account(self._home))

    @cached_property
    def _catalog(self) -> "Catalog":
        from e2cfl.providers.g5k.catalog import Catalog

        return Catalog(self._api)

    def problems(self, machines: Sequence[Machine], block: Where) -> Iterable[Problem]:
        return scenario_problems(self.settings, machines, block)

    @cached_property
    def capabilities(self) -> Capabilities:
        return Capabilities(
            root=True,
            shaping=True,
            ipv6=self.settings.ipv6 or Cannot("it is off", "set `ipv6: true` under `g5k`"),
            inbound_ipv4=Cannot(
                "Grid'5000 admits only IPv6 from outside", "set `ipv6: true` for both providers"
            ),
            inbound_ipv6=True,
            own_network=True,
            openings=tuple(
                Opening(rule.applies_to, None if rule.proto == "all" else rule.ports, rule.src_addr)
                for rule in self.settings.firewall_rules
                if rule.proto != "udp"
            ),
            closed_port_hint="add {{services: [{service}], ports: [{port}]}} to `firewall_rules` under `g5k`",
            shared_file_system=True,
            power_sensors=True,
            fields=("__g5k_ipv6_address__",),
        )

    def describe(self, machine: Machine) -> str:
        return cluster_of(machine, self.settings.cluster) or ""

    def adjustable_settings(self, ready: bool) -> Collection[str]:
        return ("firewall_rules", "queue_timeout", *(() if ready else ("env_name", "key_name")))

    def is_set_up(self) -> bool:
        from e2cfl.providers.g5k.credentials import FILE_NAME, inside_grid5000

        return (self._home / FILE_NAME).exists() or inside_grid5000()

    def account(self) -> str:
        return f"user {self._api.account.username}"

    def checks(self) -> list[Check]:
        name = "Grid'5000 credentials"
        try:
            sites = self._api.sites()
        except ProviderError as error:
            return [Check(name, False, error.message, error.hint)]
        return [Check(name, True, f"{self._api.account.username} sees {len(sites)} sites")]

    def quote(self, request: Request) -> list[Offer]:
        from e2cfl.providers.g5k import submission
        from e2cfl.providers.g5k.quote import offer

        self._users_keys()
        offers = []
        for order in self._orders(request):
            lapsed = submission.lapsed_reservation(self.settings)
            if lapsed and any(
                job.label.deployment == request.label.deployment for job in order.jobs.resources()
            ):
                lapsed = ""
            for demand, cluster in zip(order.demands, order.clusters, strict=True):
                made = offer(
                    self._catalog, demand, cluster, self.settings, request.walltime or DEFAULT_WALLTIME
                )
                offers.append(replace(made, obstacle=f"{lapsed}; change or remove it") if lapsed else made)
        return offers

    def create(self, request: Request, journal: Journal) -> list[Host]:
        from e2cfl.providers.g5k import discovery, submission
        from e2cfl.providers.g5k.api import CALLS_AT_ONCE
        from e2cfl.providers.g5k.imaging import Imaging
        from e2cfl.system.parallel import in_parallel

        settings, progress = self.settings, self.context.progress
        keys = [request.public_key, *self._users_keys()]
        orders = self._orders(request)
        for order in orders:
            discovery.mark_in_use(self.context, order.site)
        jobs = [submission.hold(order, request, settings, journal, progress) for order in orders]
        jobs = submission.wait_until_running(orders, jobs, settings, progress)
        nodes: dict[str, str] = {}
        imagings = []
        for order, job in zip(orders, jobs, strict=True):
            nodes |= (here := order.nodes(job))
            if settings.env_name:
                imagings.append(Imaging(order.jobs, job, [*here.values()], settings.env_name, keys, progress))
        in_parallel(Imaging.ensure, imagings)
        jump = self._api.account.jump()
        return in_parallel(
            lambda machine: self._host(machine.name, nodes[machine.name], jump, request.private_key),
            request.machines,
            CALLS_AT_ONCE,
        )

    def configure(self, host: Host, shell: Shell) -> Host:
        from e2cfl.providers.g5k import node_setup
        from e2cfl.providers.g5k.credentials import read_public_keys

        ipv6 = node_setup.bring_ipv6_up(host, shell) if self.settings.ipv6 else None
        fields, login = dict(host.fields), host.login
        if key := fields.pop(_PENDING_KEY, None):
            node_setup.let_root_in(host, shell, [*read_public_keys(Path(f"{key}.pub")), *self._users_keys()])
            login = replace(login, user="root", keys=(Path(key),))
        elif self.settings.key_name and (keys := self._users_keys()):
            # A node that an earlier attempt installed has the `key_name` of that time.
            node_setup.let_root_in(host, shell, keys)
        return replace(host, login=login, ipv6=ipv6, fields=fields)

    def admit(self, request: Request, journal: Journal, hosts: Sequence[Host]) -> None:
        from e2cfl.providers.g5k import firewall

        rules = self.settings.firewall_rules
        services = {machine.name: machine.service for machine in request.machines}
        by_node = {host.login.address: services[host.name] for host in hosts if host.name in services}
        outsiders = [host for host in hosts if host.name not in services]
        if rules and (cut_off := [host.name for host in outsiders if not firewall.ipv6_sources(host)]):
            self.context.progress.warn(
                f"Grid'5000's firewall cannot admit {listing(cut_off)}: no IPv6 address"
            )
        for job in journal.resources():
            here = {node: service for node, service in by_node.items() if node.split(".")[1] == job.location}
            if here and job.id and firewall.is_ours_to_set(self.context, job, bool(rules)):
                wanted = firewall.openings(rules, here, outsiders)
                firewall.replace_openings(self._api, job.location, job.id, wanted)

    def deadline(self, label: Label, journal: Journal) -> datetime | None:
        return _first_end(job for _, job in self._journaled(journal))

    def extend(self, label: Label, journal: Journal, until: datetime) -> datetime | None:
        from e2cfl.providers.g5k.jobs import extend_job
        from e2cfl.system.parallel import in_parallel

        progress = self.context.progress
        return _first_end(
            in_parallel(lambda held: extend_job(*held, until, progress), self._journaled(journal))
        )

    def discover(self) -> list[Resource]:
        from e2cfl.providers.g5k import discovery

        return discovery.list_everywhere(self._api, self.context)

    def release(self, resource: Resource) -> None:
        from e2cfl.providers.g5k import firewall
        from e2cfl.providers.g5k.jobs import SiteJobs

        SiteJobs(self._api, resource.location).release(resource)
        firewall.forget(self.context, resource)

    def _users_keys(self) -> list[str]:
        from e2cfl.providers.g5k.credentials import default_public_keys, read_public_keys

        if self.settings.key_name:
            file = self.context.path(self.settings.key_name)
            # Scenarios that were written for E2Clab spell its default out, and few users still have that key.
            if file.exists() or file != self._home / ".ssh" / "id_rsa.pub":
                return read_public_keys(file)
        return default_public_keys(self._home, self._api.account)

    def _orders(self, request: Request) -> list["SiteRequest"]:
        from e2cfl.providers.g5k import submission
        from e2cfl.providers.g5k.jobs import SiteJobs

        cluster = self._catalog.cluster
        by_site: dict[str, list[ClusterRequest]] = {}
        for demand in demands(request.machines, self.settings.cluster):
            by_site.setdefault(cluster(demand.cluster).site, []).append(demand)
        return [
            submission.SiteRequest(
                SiteJobs(self._api, site), (*wanted,), (*(cluster(d.cluster) for d in wanted),)
            )
            for site, wanted in by_site.items()
        ]

    def _host(self, name: str, node: str, jump: Login | None, key: Path) -> Host:
        (adapter, gpus), account = self._catalog.adapter_and_gpus(node), self._api.account
        fields = {"__g5k_ipv6_address__": ipv6_name(node)}
        if self.settings.deploys:
            login = Login(node, keys=(key,), jump=jump)
        else:
            login = Login(node, account.username, keys=account.keys, jump=jump)
            fields[_PENDING_KEY] = str(key)
        ipv6 = str(adapter.ip6) if adapter.ip6 and self.settings.ipv6 else None
        return Host(name, login, str(adapter.ip) if adapter.ip else None, ipv6, fields, has_gpu=bool(gpus))

    def _journaled(self, journal: Journal) -> list[tuple["SiteJobs", "Job"]]:
        from e2cfl.providers.g5k.jobs import SiteJobs

        places = [(SiteJobs(self._api, each.location), each) for each in journal.resources()]
        return [(jobs, job) for jobs, resource in places if (job := jobs.find(resource))]


def _first_end(jobs: Iterable["Job"]) -> datetime | None:
    return min((job.end for job in jobs if job.end), default=None)
