"""Security groups: one for each service in each zone, since `ports_to_open` tells services apart."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_network

from scaleway.instance.v1 import SetSecurityGroupRulesRequestRule

from e2cfl.errors import ProviderError
from e2cfl.providers.scaleway import waiting
from e2cfl.providers.scaleway.api import every
from e2cfl.providers.scaleway.creation import Creator, resource_name
from e2cfl.providers.scaleway.settings import ScalewaySettings
from e2cfl.providers.values import Host, Resource
from e2cfl.scenario.machines import Machine
from e2cfl.system.parallel import in_parallel

_PROTOCOLS = {"tcp": ["TCP"], "udp": ["UDP"], "both": ["TCP", "UDP"]}


@dataclass(frozen=True)
class _Rule:
    source: str
    protocol: str = "ANY"
    port: int | None = None


class Firewall:
    def __init__(self, creator: Creator, settings: ScalewaySettings) -> None:
        self._creator = creator
        self._settings = settings
        self._groups: dict[tuple[str, str], str] = {}
        self._locks: dict[tuple[str, str], threading.Lock] = {}

    def group_for(self, machine: Machine, zone: str) -> str:
        """The id of a group that admits SSH. Any thread may ask."""
        key = (_purpose(machine), zone)
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._groups:
                self._groups[key] = self._ensure_group(*key)
            return self._groups[key]

    def admit(self, machines: Sequence[Machine], hosts: Sequence[Host]) -> None:
        addresses = [address for host in hosts for address in (host.ipv4, host.ipv6, *host.egress) if address]
        peers = [_Rule(str(ip_network(address))) for address in addresses]

        def open_groups(machine: Machine) -> None:
            opened = [
                _Rule(source, protocol, port.private)
                for port in self._settings.ports_to_open
                if port.applies_to(machine)
                for source in port.src_addr
                for protocol in _PROTOCOLS[port.protocol]
            ]
            for group in self._creator.written("security_group", _purpose(machine)):
                if group.id:
                    self._set_rules(group, [*self._ssh_rules(), *peers, *opened])

        in_parallel(open_groups, {_purpose(machine): machine for machine in machines}.values())

    def _ensure_group(self, purpose: str, zone: str) -> str:
        instance = self._creator.api.instance
        group = self._creator.ensure(
            "security_group",
            purpose,
            zone,
            lambda tags: (
                instance.create_security_group(
                    zone=zone,
                    name=resource_name(self._creator.label, purpose),
                    description="Made by e2cfl, which replaces its rules",
                    tags=tags,
                    stateful=True,
                    inbound_default_policy="drop",
                    outbound_default_policy="accept",
                ).security_group
            ),
        )
        # The rules that it has may be serving a running experiment; `admit` drops those that are stale.
        current = [
            _Rule(
                str(ip_network(rule.ip_range, strict=False)),
                str(rule.protocol).upper(),
                rule.dest_port_from or None,
            )
            for rule in every(
                instance.list_security_group_rules, "rules", zone=zone, security_group_id=group.item.id
            )
            if rule.editable and (rule.direction, rule.action) == ("inbound", "accept")
        ]
        if not set(self._ssh_rules()) <= set(current):
            self._set_rules(group.resource, [*self._ssh_rules(), *current])
        return str(group.item.id)

    def _ssh_rules(self) -> list[_Rule]:
        return [_Rule(source, "TCP", 22) for source in self._settings.ssh_src_addr]

    def _set_rules(self, group: Resource, rules: Sequence[_Rule]) -> None:
        sent = [
            SetSecurityGroupRulesRequestRule(
                action="accept",
                direction="inbound",
                protocol=rule.protocol,
                ip_range=rule.source,
                dest_port_from=rule.port,
                dest_port_to=None,
                position=position,
                # The API ignores a rule that says False, which is the SDK's default.
                editable=None,
            )
            for position, rule in enumerate(dict.fromkeys(rules), 1)
        ]
        set_rules = self._creator.api.instance.set_security_group_rules
        waiting.once_settled(
            f"{group} to take rules",
            lambda: set_rules(zone=group.location, security_group_id=group.id, rules=sent),
        )

        def applied() -> bool:
            state = str(self._creator.inventory.require(group).state)
            if state == "syncing_error":
                raise ProviderError(f"Scaleway could not apply the rules of {group}", "deploy again")
            return state == "available"

        waiting.wait_for(f"{group} to apply its rules", applied, waiting.SETTLE_SECONDS)


def _purpose(machine: Machine) -> str:
    return machine.name.rpartition(".")[0]
