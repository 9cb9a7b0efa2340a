"""Hosts that dial others across providers, where a firewall or a gateway is in the way."""

from collections.abc import Iterator
from dataclasses import dataclass

from e2cfl.checks.peers import Peers
from e2cfl.deployment.plan import Plan
from e2cfl.providers.capabilities import Cannot
from e2cfl.scenario.machines import Machine
from e2cfl.scenario.problems import Position, Problem
from e2cfl.scenario.workflow import Entry
from e2cfl.workflow.peer_addresses import PeerAddress, peer_addresses_in

_NETWORK_KEYS = {
    "architecture",
    "environment",
    "firewall_rules",
    "ports",
    "services",
    "proto",
    "ports_to_open",
}


@dataclass(frozen=True)
class Obstacle:
    code: str
    message: str
    hint: str
    is_sure: bool = True

    def at(self, position: Position, is_needed: bool = True) -> Problem:
        problem = Problem(position, self.code, self.message, self.hint, "warning")
        return problem.stopping_deploy(is_needed and self.is_sure)


def obstacles(
    plan: Plan, source: Machine, target: Machine, port: int, family: int | None = None
) -> Iterator[Obstacle]:
    """Find what keeps the source from that port. With no `family`, whichever works is used."""
    if source.provider == target.provider or plan.lost & _NETWORK_KEYS:
        return
    here, there = plan.capabilities(source), plan.capabilities(target)
    if not isinstance(no_ipv4 := there.inbound_ipv4, Cannot):
        return
    if isinstance(there.inbound_ipv6, Cannot):
        message = f"{source.name} cannot reach {target.name}: {no_ipv4.reason}"
        yield Obstacle("unreachable", message, no_ipv4.hint, here.own_network)
        return
    # The user's own hosts may be within the target's network, or on its VPN.
    if not here.own_network:
        return
    if family == 4:
        message = f"{source.name} cannot reach {target.name} over IPv4: {no_ipv4.reason}"
        yield Obstacle("unreachable", message, f"use its `url6`, and {no_ipv4.hint}")
        return
    # The check of fields tells of a target whose IPv6 address is asked for.
    for machine in (source,) if family else (target, source):
        if isinstance(no_ipv6 := plan.capabilities(machine).ipv6, Cannot) and "ipv6" not in plan.lost:
            message = f"{machine.name} gets no IPv6 address, and {no_ipv4.reason}"
            yield Obstacle("unreachable", message, no_ipv6.hint)
    if there.closed_port_hint and not any(each.opens(target, port) for each in there.openings):
        message = f"{source.name} dials port {port} of {target.name}, and no firewall rule opens it"
        hint = there.closed_port_hint.format(service=target.service, port=port)
        yield Obstacle("closed-port", message, hint)


def reachability_warnings(plan: Plan, entry: Entry, peers: Peers) -> Iterator[Problem]:
    if not entry.section.depends_on or plan.lost & _NETWORK_KEYS:
        return
    addresses = list(peer_addresses_in(entry))
    for source in {each.provider: each for each in peers.services(entry.section.hosts)}.values():
        if cut_off := list(_with_no_route(plan, entry, source, peers, addresses)):
            yield from cut_off
            continue
        for address in (each for each in addresses if each.prefix != "_self"):
            binding, family = peers.binding(entry, address.prefix), 6 if "6" in address.field else 4
            if not (binding and address.port):
                continue
            pattern = rf"\b({address.prefix})\W+{address.field}\b\W+{address.port}"
            for peer in binding.services:
                for obstacle in obstacles(plan, source, peer, address.port, family):
                    yield obstacle.at(address.where.position_of(pattern), _is_sure(entry, address, peers))


def _with_no_route(
    plan: Plan, entry: Entry, source: Machine, peers: Peers, addresses: list[PeerAddress]
) -> Iterator[Problem]:
    """Report the dependencies of a host that sits behind an IPv4 gateway, on hosts that admit only IPv6."""
    here = plan.capabilities(source)
    if not (here.own_network and isinstance(here.ipv6, Cannot) and isinstance(here.inbound_ipv4, Cannot)):
        return
    for index, each in enumerate(entry.section.depends_on):
        for peer in peers.services(each.service_selector):
            there = plan.capabilities(peer)
            admits_only_ipv6 = there.inbound_ipv6 is True and isinstance(there.inbound_ipv4, Cannot)
            if admits_only_ipv6 and peer.provider != source.provider:
                message = f"{source.name} has no IPv6, so cannot reach {peer.name}, which admits nothing else"
                is_needed = any(
                    use.prefix == each.prefix and _is_sure(entry, use, peers) for use in addresses
                )
                where = entry.where / "depends_on" / index
                yield where.warning("unreachable", message, here.ipv6.hint).stopping_deploy(is_needed)
                break


def _is_sure(entry: Entry, address: PeerAddress, peers: Peers) -> bool:
    """Tell whether each host of the entry needs that port, of a peer whose provider is known."""
    binding = peers.binding(entry, address.prefix)
    alike = {(each.provider, each.service) for each in binding.services} if binding else set()
    return bool(address.certain and address.port and len(alike) == 1)
