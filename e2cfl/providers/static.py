"""Machines that the user already has. They are never destroyed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Annotated, Any

from pydantic import Field, model_validator

from e2cfl.errors import ProviderError, suggest
from e2cfl.providers.base import Journal, Provider, ProviderSettings, Shell
from e2cfl.providers.capabilities import Capabilities
from e2cfl.providers.values import Host, Login, Request, Resource
from e2cfl.scenario.document import Where
from e2cfl.scenario.machines import Machine
from e2cfl.scenario.problems import Problem
from e2cfl.scenario.section import Many, Port, Section, matching

_USER = r"\w[\w.@-]*"
_ADDRESS = r"\w[\w.-]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*"
_SHORTHAND = re.compile(
    rf"(?:(?P<user>{_USER})@)?(?:(?P<address>{_ADDRESS})|\[(?P<bracketed>{_ADDRESS})\])(?::(?P<port>\d+))?"
)


User = Annotated[str, matching(_USER, "a user name", "ada")]


class Endpoint(Section):
    address: Annotated[str, matching(_ADDRESS, "a host name or an address", "gpu1.example.org")] = Field(
        description="A name, an IP address, or an alias from ~/.ssh/config."
    )
    user: User | None = Field(None, description="The SSH user.")
    port: Port | None = Field(None, description="The SSH port.")
    key: str | None = Field(None, description="The private key's path.")

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, data: Any) -> Any:
        if not isinstance(data, str):
            return data
        match = _SHORTHAND.fullmatch(data)
        if not match:
            raise ValueError(f"{data!r} is not a host; write address, user@address or user@address:port")
        return {
            "address": match["address"] or match["bracketed"],
            "user": match["user"],
            "port": match["port"],
        }


class StaticHost(Endpoint):
    jump: Endpoint | None = Field(None, description="The host to go through.")
    ipv4: IPv4Address | None = Field(None, description="Where other hosts reach it; detected by default.")
    ipv6: IPv6Address | None = Field(None, description="Where other hosts reach it; detected by default.")


class StaticSettings(ProviderSettings):
    hosts: Many[StaticHost] = Field(min_length=1, description="Given to the services in order.")
    user: User | None = Field(None, description="The default SSH user.")
    port: Port | None = Field(None, description="The default SSH port.")
    key: str | None = Field(None, description="The default private key's path.")
    jump: Endpoint | None = Field(None, description="The default host to go through.")
    shared: bool = Field(True, description="Other people can log in to them, and must be kept out of Flower.")


class StaticProvider(Provider[StaticSettings]):
    settings_model = StaticSettings
    capabilities = Capabilities(overlapping_hosts=True, fields=())
    boot_seconds = 10

    def problems(self, machines: Sequence[Machine], block: Where) -> Iterator[Problem]:
        ours = [machine for machine in machines if machine.provider == "static"]
        known = [host.address for host in self.settings.hosts]
        for machine, host in zip(ours, self._assign(ours), strict=True):
            if host is None and machine.server:
                message = f"'{machine.server}' is not among the static hosts"
                yield (machine.where / "servers").error(
                    "no-such-host", message, suggest(machine.server, known, "Hosts")
                )
            elif host is None:
                message = f"the services need more than the {len(known)} listed here"
                yield (block / "hosts").error("too-few-hosts", message, "add hosts, or lower quantity", True)

    def create(self, request: Request, journal: Journal) -> list[Host]:
        hosts = []
        for machine, host in zip(request.machines, self._assign(request.machines), strict=True):
            if host is None:
                raise ProviderError(f"no static host is left for {machine.name}", "add one under `hosts`")
            defaults = self.settings
            jump = host.jump or defaults.jump
            login = replace(
                self._login(host),
                user=host.user or defaults.user,
                port=host.port or defaults.port,
                jump=self._login(jump) if jump else None,
            )
            ipv4, ipv6 = (str(address) if address else None for address in (host.ipv4, host.ipv6))
            hosts.append(Host(machine.name, login, ipv4, ipv6, is_shared=self.settings.shared))
        return hosts

    def configure(self, host: Host, shell: Shell) -> Host:
        # The address that the user gave is the likeliest to be reachable; then the default route's.
        script = """
            PATH=$PATH:/usr/sbin:/sbin
            for device in $(ip route show default | sed -n 's/.* dev \\([^ ]*\\).*/\\1/p'); do
                ip -o address show dev "$device" scope global
            done
            ip -o address show scope global || true
        """
        lines = [
            line for line in shell(script, 30).splitlines() if not re.search("temporary|deprecated", line)
        ]
        candidates = [host.login.address, *re.findall(r" inet6? ([0-9a-f.:]+)", "\n".join(lines))]
        return replace(host, ipv4=host.ipv4 or _first(candidates, 4), ipv6=host.ipv6 or _first(candidates, 6))

    def discover(self) -> list[Resource]:
        return []

    def release(self, resource: Resource) -> None:
        """Do nothing, since nothing was created."""

    def _assign(self, machines: Sequence[Machine]) -> list[StaticHost | None]:
        by_address = {host.address: host for host in reversed(self.settings.hosts)}
        named = {machine.server for machine in machines}
        free = (host for host in self.settings.hosts if host.address not in named)
        return [
            by_address.get(machine.server) if machine.server else next(free, None) for machine in machines
        ]

    def _login(self, endpoint: Endpoint) -> Login:
        key = endpoint.key or self.settings.key
        keys = (self.context.path(key),) if key else ()
        if keys and not keys[0].is_file():
            raise ProviderError(f"the key {keys[0]} does not exist", "correct `key` under `static`")
        return Login(endpoint.address, endpoint.user, endpoint.port, keys, lasting=True)


def _first(candidates: list[str], version: int) -> str | None:
    for candidate in candidates:
        try:
            address = ip_address(candidate)
        except ValueError:
            continue
        if address.version == version and not address.is_loopback:
            return str(address)
    return None
