"""What the hosts' kernels can do, and by which addresses and devices their traffic is told apart."""

import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from ipaddress import IPv6Address, ip_address

from e2cfl.deployment.journal import Journal, Record
from e2cfl.deployment.shaping import run_as_root
from e2cfl.errors import E2cflError, listing
from e2cfl.providers.values import Host
from e2cfl.scenario.machines import DEFAULT_PROVIDER

# netem is tried in a namespace of its own, so that the host keeps no trace of it.
_SCRIPT = """
command -v tc >/dev/null || { echo "tc is not installed" >&2; exit 1; }
echo "ssh $SSH_CONNECTION"
if unshare --net tc qdisc add dev lo root netem 2>/dev/null; then echo "has netem"; fi
if command -v nft >/dev/null; then echo "has nft"; fi
echo "tcp $(cat /proc/sys/net/ipv4/tcp_congestion_control)"
ip -o address show scope global && ip -o link show && tc qdisc show
"""


@dataclass(frozen=True)
class Survey:
    has_netem: bool
    has_nft: bool
    tcp: str
    addresses: tuple[str, ...]
    ssh_client: str  # where the controller's SSH seems to come from: itself, or the last jump host
    ssh_port: int
    mtus: dict[str, int]
    hooks: dict[str, str]
    """The `clsact` or `ingress` qdisc that a device already has, by device."""


def survey(journal: Journal, name: str) -> Survey:
    output = run_as_root(journal, name, _SCRIPT)
    ssh = re.search(r"(?m)^ssh ([0-9a-f.:]+)\S* \d+ \S+ (\d+)$", output)
    hooks = re.findall(r"(?m)^qdisc (clsact|ingress) \S+ dev (\S+)", output)
    mtus = re.findall(r"(?m)^\d+: ([^\s:@]+)\S* <\S*> mtu (\d+)", output)
    return Survey(
        has_netem="has netem" in output.splitlines(),
        has_nft="has nft" in output.splitlines(),
        tcp="".join(re.findall(r"(?m)^tcp (\S+)$", output)),
        addresses=tuple(map(plain, re.findall(r"(?m)^\d+: \S+\s+inet6? ([0-9a-f.:]+)", output))),
        ssh_client=plain(ssh[1]) if ssh else "",
        ssh_port=int(ssh[2]) if ssh else 22,
        mtus={device: int(mtu) for device, mtu in mtus},
        hooks={device: kind for kind, device in hooks},
    )


def devices_towards(journal: Journal, name: str, addresses: Collection[str]) -> dict[str, str]:
    """Map each address to the device that leads there. Those with no route are left out."""
    questions = shlex.join(f"route get {address}" for address in addresses)
    script = f"printf '%s\\n' {questions} | ip -o -force -batch - 2>/dev/null || true"
    routes = re.findall(r"(?m)^([0-9a-f.:]+) .*?\bdev (\S+)", run_as_root(journal, name, script))
    return {plain(address): device for address, device in routes}


def plain(address: str) -> str:
    """The one spelling of an address."""
    parsed = ip_address(address)
    return str(parsed.ipv4_mapped or parsed if isinstance(parsed, IPv6Address) else parsed)


class Addresses:
    def __init__(self, record: Record, surveys: Mapping[str, Survey]) -> None:
        self._hosts = {host.name: host for host in record.hosts}
        self._surveys = surveys
        self.provider = {host.name: record.provider_of(host) for host in record.hosts}
        self._announcers: dict[tuple[str, str], set[str]] = {}
        self._holders: dict[str, set[str]] = {}
        for name, host in self._hosts.items():
            for address in (*_announced(host), *host.egress):
                self._announcers.setdefault((self.provider[name], address), set()).add(name)
            for address in (*_announced(host), *(surveys[name].addresses if name in surveys else ())):
                self._holders.setdefault(address, set()).add(name)

    def of(self, name: str, seen_from: str) -> tuple[str, ...]:
        """Return a host's addresses as another sees them. Raise if some could be a third host's too."""
        host, provider = self._hosts[name], self.provider[name]
        is_near = provider == self.provider[seen_from]
        if provider == DEFAULT_PROVIDER and not is_near:
            message = f"{seen_from} cannot tell its traffic with {name} from that with this machine"
            raise E2cflError(message, "local hosts hide behind it: shape only the direction that leaves them")
        announced = _announced(host) if is_near or not host.egress else host.egress
        for address in announced:
            if others := sorted(self._announcers[provider, address] - {name}):
                message = f"{seen_from} cannot tell {name} from {listing(others)}: they share {address}"
                raise E2cflError(message, "a shaped link needs an address of its own at each end")
        # Such as a second network's. Those that several hosts have, as Docker's bridge, lead nowhere.
        further = [
            address
            for address in self._surveys[name].addresses
            if self._holders[address] == {name} and (is_near or ip_address(address).is_global)
        ]
        # Two providers may use one private range, and there the address is a neighbour's.
        found = dict.fromkeys([*announced, *further])
        own_provider = self.provider[seen_from]
        return tuple(each for each in found if is_near or (own_provider, each) not in self._announcers)

    def controller_ports(self, source: str, destination: str) -> tuple[tuple[str, int], ...]:
        """The TCP ports of the controller's SSH, if it runs between the two: one is it, or its jump host."""
        ends = (("sport", source, destination), ("dport", destination, source))
        return tuple(
            (side, self._surveys[server].ssh_port)
            for side, server, client in ends
            if client in self._holders.get(self._surveys[server].ssh_client, ())
        )


def _announced(host: Host) -> tuple[str, ...]:
    return tuple(plain(address) for address in (host.ipv4, host.ipv6) if address)
