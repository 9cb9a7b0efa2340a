"""Openings in the reconfigurable firewall, which filters IPv6 that comes from outside Grid'5000."""

from collections.abc import Iterable, Mapping, Sequence
from ipaddress import ip_network
from pathlib import Path
from typing import Any

from e2cfl.providers.base import Context
from e2cfl.providers.g5k.api import Api, Refused
from e2cfl.providers.g5k.placement import ipv6_name
from e2cfl.providers.g5k.settings import FirewallRule
from e2cfl.providers.values import Host, Resource
from e2cfl.system.files import private_folder


def ipv6_sources(host: Host) -> list[str]:
    networks = (ip_network(address, strict=False) for address in (host.ipv6, *host.egress) if address)
    return [str(network) for network in networks if network.version == 6]


def openings(
    rules: Iterable[FirewallRule], service_by_node: Mapping[str, str], outsiders: Sequence[Host]
) -> list[dict[str, Any]]:
    own = [source for host in outsiders for source in ipv6_sources(host)]
    wanted = []
    for rule in rules:
        targets = [ipv6_name(node) for node, service in service_by_node.items() if rule.covers(service)]
        sources = list(dict.fromkeys([*own, *rule.src_addr]))
        # An opening with no source would admit the whole Internet.
        if targets and sources:
            ports = {"port": list(rule.ports)} if rule.ports else {}
            wanted.append({"addr": targets, "src_addr": sources, "proto": rule.proto, **ports})
    return wanted


def is_ours_to_set(context: Context, job: Resource, has_rules: bool) -> bool:
    """Take the firewall over at the first rule, and keep it. Until then, openings made by hand stay."""
    if has_rules:
        private_folder(context.state_dir)
        _mark(context, job).touch()
    return _mark(context, job).exists()


def forget(context: Context, job: Resource) -> None:
    _mark(context, job).unlink(missing_ok=True)


def _mark(context: Context, job: Resource) -> Path:
    return context.state_dir / f"{job.location}-{job.label.deployment}.firewall"


def replace_openings(api: Api, site: str, job: str, wanted: list[dict[str, Any]]) -> None:
    """Delete the old openings first, since they only add up and their addresses may be a stranger's."""
    path = f"/sites/{site}/firewall/{job}"
    try:
        api.send("DELETE", path)
    except Refused as refusal:
        if refusal.status != 404:
            raise
    if wanted:
        api.send("POST", path, wanted)
