"""The scripts that shape one host's links, and that take it all off again.

Filters on each device hand the shaped packets, and no others, to a device of our own that holds the queues.
So the machine's own root qdisc is never replaced, and the sender sees a full queue as it would a router's.
"""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

from e2cfl.network.rules import Shape

OUR_DEVICES = re.compile("e2cfl[0-9a-f]{10}")

_UNLIMITED_BITS_PER_SECOND = 1e12
# Enough to make up for a timer that fires late.
_BURST_SECONDS = 0.002
_QUEUE_SECONDS = 0.1
# Twice the largest packet that the kernel hands over before it is cut into frames.
_LEAST_QUEUE_BYTES = 2 * 65536
_FRAME_BYTES = 1514
_MILLION = 1_000_000
_OUR_ROUTES = 226
_NEIGHBOUR_DISCOVERY = (135, 136)
# A match with no action ends the search, and the packet goes on its way.
_PASS = "classid 1:1"


@dataclass(frozen=True)
class QueuedLink:
    """A link at the host that queues its packets: its source, unless several share the way to one host."""

    devices: Mapping[str, str]  # by address of the other end
    mtu: int
    shape: Shape
    round_trip_ms: float
    spared: tuple[tuple[str, int], ...]
    """`sport` or `dport`, and a TCP port whose packets pass untouched."""
    hook: Literal["egress", "ingress"] = "egress"


@dataclass(frozen=True)
class IncomingLink:
    """A link as its destination sees it, which drops packets for a source that lacks netem."""

    addresses: tuple[str, ...]
    loss_percent: float
    spared: tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Scripts:
    apply: str
    undo: str
    """The script that succeeds after all of `apply`, a part of it, or none."""


def scripts_for(
    deployment: str,
    queued: Sequence[QueuedLink],
    incoming: Sequence[IncomingLink],
    hooked: Collection[str],
    tcp_routes: Sequence[tuple[str, str, str]] = (),
) -> Scripts:
    """Write one host's scripts. `hooked` are the devices with a clsact qdisc of the machine's own.

    `tcp_routes` has an address, its device, and the congestion control for the connections to it.
    """
    name = f"e2cfl{deployment[:10]}"
    # Below those that tc picks by itself, so that ours come first.
    priority = 1000 + 2 * (int(deployment, 16) % 20_000)
    apply, undo = ["set -e"], ["set -e"]
    if queued:
        devices = sorted({device for link in queued for device in link.devices.values()})
        hooks = sorted({(device, link.hook) for link in queued for device in link.devices.values()})
        commands = [
            *_queues(name, queued),
            *(f"qdisc add dev {device} clsact" for device in devices if device not in hooked),
            *(line for device, hook in hooks for line in _neighbours_spared(device, hook, priority)),
            *_redirect_filters(name, priority, queued),
        ]
        apply += [f"ip link add name {name} txqueuelen 10000 up type ifb", _fed("tc -batch -", commands)]
        for device in devices:
            undo += _without_filters(
                shlex.quote(device),
                [hook for each, hook in hooks if each == device],
                priority,
                device in hooked,
            )
        undo.append(f"if ip link show dev {name} >/dev/null 2>&1; then ip link delete dev {name}; fi")
    if tcp_routes:
        # Unlike the setting for a whole host, a route's may be any that the kernel has.
        routes = [
            f"route replace {to} dev {device} proto {_OUR_ROUTES} congctl {tcp}"
            for to, device, tcp in tcp_routes
        ]
        apply.append(_fed("ip -batch -", routes))
        undo += [f"ip {family} route flush proto {_OUR_ROUTES}" for family in ("-4", "-6")]
    if incoming:
        chain = ["type filter hook prerouting priority raw;", *_drops(incoming)]
        apply.append(_fed("nft -f -", [f"table inet {name} {{", "chain loss {", *chain, "}", "}"]))
        # Declaring it first makes deleting it succeed when it is not there.
        undo.append(f"nft 'table inet {name}; delete table inet {name}'")
    return Scripts("\n".join(apply), "; ".join(undo))


def _queues(name: str, queued: Sequence[QueuedLink]) -> Iterator[str]:
    yield f"qdisc add dev {name} root handle 1: htb"
    sharers, parents = Counter(link.shape.shared for link in queued), dict[str, str]()
    for number, link in enumerate(queued, 1):
        shape, leaf = link.shape, f"1:{number:x}"
        rate = shape.bits_per_second or _UNLIMITED_BITS_PER_SECOND
        burst = max(round(rate / 8 * _BURST_SECONDS), link.mtu + 100)
        speed = f"rate {rate:.0f}bit burst {burst}"
        parent, quantum, add = "1:", 65536, f"class add dev {name} parent"
        if shape.shared:
            parent, quantum = parents.get(shape.shared, f"1:{len(queued) + number:x}"), link.mtu + 100
            if shape.shared not in parents:
                parents[shape.shared] = parent
                yield f"{add} 1: classid {parent} htb {speed} cburst {burst} quantum 65536"
            # Each is sure of its part, and borrows what the others leave.
            part = max(rate / sharers[shape.shared], 8)
            speed = f"rate {part:.0f}bit ceil {rate:.0f}bit burst {link.mtu + 100}"
        yield f"{add} {parent} classid {leaf} htb {speed} cburst {burst} quantum {quantum}"
        for address in link.devices:
            yield f"filter add dev {name} parent 1: {_match(address, link.hook, 1)} classid {leaf}"
        queue_seconds = max(_QUEUE_SECONDS, link.round_trip_ms / 1000)
        if shape.bits_per_second:
            # TCP hands over up to 64 kB at a time, which htb would let through in one go. tbf cuts that up.
            handle, limit = f"{number + 1:x}:", _queue_bytes(rate, queue_seconds)
            cutter = f"tbf rate {2 * rate:.0f}bit burst {burst} limit {limit}"
            yield f"qdisc add dev {name} parent {leaf} handle {handle} {cutter}"
            leaf = f"{handle}1"
        if shape.delay_ms or shape.loss_percent:
            # netem counts packets, and among them those that are only waiting out their delay.
            packets = _queue_bytes(rate, queue_seconds + shape.delay_ms / 1000) // _FRAME_BYTES
            delay = f"delay {shape.delay_ms * 1000:.0f}us {shape.jitter_ms * 1000:.0f}us"
            netem = f"netem limit {packets} {delay} loss {shape.loss_percent:f}%"
            yield f"qdisc add dev {name} parent {leaf} {netem}"


def _queue_bytes(rate: float, seconds: float) -> int:
    return min(max(round(rate / 8 * seconds), _LEAST_QUEUE_BYTES), 2**30)


def _neighbours_spared(device: str, hook: str, priority: int) -> Iterator[str]:
    """Spare IPv6's neighbour discovery, whose packets, unlike ARP's, would be shaped."""
    start = f"filter add dev {device} {hook} protocol ipv6 priority {priority + 1} u32"
    for kind in _NEIGHBOUR_DISCOVERY:
        yield f"{start} match ip6 protocol 58 0xff match ip6 icmp_type {kind} 0xff {_PASS}"


def _redirect_filters(name: str, priority: int, queued: Sequence[QueuedLink]) -> Iterator[str]:
    for link in queued:
        for address, device in link.devices.items():
            start = f"filter add dev {device} {link.hook} {_match(address, link.hook, priority)}"
            header = "ip6" if ":" in address else "ip"
            for side, port in link.spared:
                is_ssh = f"match {header} protocol 6 0xff match {header} {side} {port} 0xffff"
                yield f"{start} {is_ssh} {_PASS}"
            yield f"{start} action mirred egress redirect dev {name}"


def _match(address: str, hook: str, priority: int) -> str:
    """Match packets to the address, or those that arrive from it. Each family needs a priority of its own."""
    end = "dst" if hook == "egress" else "src"
    if ":" in address:
        return f"protocol ipv6 priority {priority + 1} u32 match ip6 {end} {address}/128"
    return f"protocol ip priority {priority} u32 match ip {end} {address}/32"


def _without_filters(device: str, hooks: Sequence[str], priority: int, keeps_hook: bool) -> Iterator[str]:
    for hook, each in product(hooks, (priority, priority + 1)):
        place = f"dev {device} {hook} priority {each}"
        yield f'if [ -n "$(tc filter show {place} 2>/dev/null)" ]; then tc filter delete {place}; fi'
    if not keeps_hook:
        others = f"$(tc filter show dev {device} egress; tc filter show dev {device} ingress)"
        is_there = f"tc qdisc show dev {device} 2>/dev/null | grep -q clsact"
        yield f'if {is_there} && [ -z "{others}" ]; then tc qdisc delete dev {device} clsact; fi'


def _drops(incoming: Sequence[IncomingLink]) -> Iterator[str]:
    """Drop on arrival, since a sender is told of its own firewall's drops and sees no loss."""
    yield from (f"icmpv6 type {kind} accept" for kind in _NEIGHBOUR_DISCOVERY)
    for link in incoming:
        share = round(link.loss_percent / 100 * _MILLION)
        chance = f"numgen random mod {_MILLION} < {share} " if share < _MILLION else ""
        for address in link.addresses:
            origin = f"{'ip6' if ':' in address else 'ip'} saddr {address}"
            yield from (f"{origin} tcp {side} {port} accept" for side, port in link.spared)
            yield f"{origin} {chance}drop"


def _fed(command: str, lines: Sequence[str]) -> str:
    return "\n".join([f"{command} <<'END'", *lines, "END"])
