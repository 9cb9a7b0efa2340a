"""What shaped links really give: round trip and loss over UDP, throughput over TCP."""

from collections.abc import Callable, Iterator, Sequence
from math import inf

from e2cfl.deployment.journal import Journal
from e2cfl.deployment.ssh import Ssh
from e2cfl.errors import E2cflError
from e2cfl.network import figures
from e2cfl.network.probes import Flow, Probes, flows_of
from e2cfl.results.links import LinkEntry

TRIES = 3
# Links are loaded together only while they are far from filling a network card, or a core.
_TOGETHER_BITS_PER_SECOND = 300e6
_DATAGRAM_BITS = 800
_CONNECT_SECONDS = 5

Gauge = Callable[[Probes, list[Flow], int], list[str | None]]
"""Measures one quality of each flow, with so much effort, and returns the warnings."""


def measure(links: Sequence[LinkEntry], journal: Journal) -> None:
    """Fill in `measured` for a sample of the links. What cannot be measured becomes a warning there."""
    flows = list(flows_of(links, {host.name: host for host in journal.record.hosts}))
    with Probes(Ssh(journal).script_command) as probes:
        measure_flows(probes, flows)


def measure_flows(probes: Probes, flows: list[Flow]) -> None:
    try:
        opened = _open_sockets(probes, flows)
        _measure_until_sound(_round_trips, probes, [flow for flow in opened if not flow.is_cut])
        _measure_until_sound(_losses, probes, [flow for flow in opened if flow.is_cut or flow.is_answered])
        for wave in _waves([flow for flow in opened if flow.is_answered]):
            _measure_until_sound(_throughputs, probes, wave)
    except E2cflError as error:
        for flow in flows:
            if flow.measured.bits_per_second is None:
                flow.measured.warnings.append(f"not measured: {error.message}")


def _measure_until_sound(gauge: Gauge, probes: Probes, flows: list[Flow]) -> None:
    """Take a figure outside the tolerance again for longer, since a busy host can spoil a short one."""
    for attempt in range(1, TRIES + 1):
        warned = [each for each in zip(flows, gauge(probes, flows, attempt), strict=True) if each[1]]
        flows = [flow for flow, _ in warned]
        if not flows:
            return
    for flow, warning in warned:
        flow.measured.warnings.append(str(warning))


def _open_sockets(probes: Probes, flows: list[Flow]) -> list[Flow]:
    near = probes.run([flow.at_source("open", flow.addresses[1]) for flow in flows])
    far = probes.run([flow.at_destination("open", flow.addresses[0]) for flow in flows])
    opened = []
    for flow, source, destination in zip(flows, near, far, strict=True):
        error = source.error or destination.error
        if not error:
            calls = [
                flow.at_source("set_peer_ports", *destination.value),
                flow.at_destination("set_peer_ports", *source.value),
            ]
            error = probes.run(calls)[0].error
        if error:
            flow.measured.warnings.append(f"not measured: {error}")
        else:
            opened.append(flow)
    return opened


def _round_trips(probes: Probes, flows: list[Flow], effort: int) -> list[str | None]:
    calls = []
    for flow in flows:
        # Both families of both directions share the link, and must not queue behind each other.
        gap = max(0.005, 8 * _DATAGRAM_BITS / min(flow.rate, flow.back.bits_per_second or inf))
        count = min((200 if flow.jitters else 40) * effort, max(round(3 / gap), 10))
        calls.append(flow.at_source("ping", count, gap, 0.5 * effort + 2 * flow.round_trip))
    warnings = []
    for flow, reply in zip(flows, probes.run(calls, 60), strict=True):
        flow.measured.round_trip_ms = reply.value and round(reply.value, 3)
        cause = reply.error or "no UDP packet came back; a firewall may be in the way"
        warnings.append(
            figures.round_trip_warning(flow.link.asked, reply.value)
            if flow.is_answered
            else f"not measured: {cause}"
        )
    return warnings


def _losses(probes: Probes, flows: list[Flow], effort: int) -> list[str | None]:
    counts, calls = [], []
    for flow in flows:
        gap = max(0.0005, 4 * _DATAGRAM_BITS / flow.rate)
        is_random = flow.link.asked.loss_percent not in (None, 100)
        counts.append(min(2000 if is_random else 200, round(3 / gap)) * effort)
        calls.append(flow.at_source("send_datagrams", counts[-1], gap, 2 * flow.round_trip))
    sent = probes.run(calls, 60)
    tallies = probes.run([flow.at_destination("count_datagrams") for flow in flows])
    warnings: list[str | None] = []
    for flow, count, reply, arrived in zip(flows, counts, sent, tallies, strict=True):
        if reply.error:
            warnings.append(f"loss not measured: {reply.error}")
            continue
        lost = max(count - arrived.value, 0)
        flow.measured.loss_percent, flow.measured.packets = round(100 * lost / count, 3), count
        warnings.append(figures.loss_warning(flow.link.asked, lost, count))
    return warnings


def _waves(flows: list[Flow]) -> Iterator[list[Flow]]:
    """Group the flows, never two on one pair of hosts: families share a queue, and ACKs flow back."""
    while flows:
        wave, rest = flows[:1], []
        for flow in flows[1:]:
            is_free = all(flow.hosts != other.hosts and not _share_a_rate(flow, other) for other in wave)
            if is_free and sum(each.rate for each in (*wave, flow)) <= _TOGETHER_BITS_PER_SECOND:
                wave.append(flow)
            else:
                rest.append(flow)
        yield wave
        flows = rest


def _share_a_rate(one: Flow, other: Flow) -> bool:
    return any(
        own.shared and own.shared in (other.link.asked.shared, other.back.shared)
        for own in (one.link.asked, one.back)
    )


def _throughputs(probes: Probes, flows: list[Flow], effort: int) -> list[str | None]:
    if effort > 1 and len(flows) > 1:
        # They may have been in each other's way.
        return [_throughputs(probes, [flow], effort)[0] for flow in flows]
    errors = _connect(probes, flows)
    connected, calls, longest = ([flow for flow in flows if flow.name not in errors], [], 0.0)
    for flow in connected:
        # Long enough for slow start to end, and then for 60 full frames.
        warm_up = min(0.2 + 15 * flow.round_trip, 10) * effort
        seconds = min(max(0.8, 60 * 12_000 / flow.rate), 10) * effort
        longest = max(longest, warm_up + seconds + _CONNECT_SECONDS)
        calls += [
            flow.at_source("send_stream", warm_up, seconds),
            flow.at_destination("receive_stream", longest),
        ]
    for flow, reply in zip(connected, probes.run(calls, longest)[::2], strict=True):
        if reply.error:
            errors[flow.name] = reply.error
        else:
            flow.measured.bits_per_second = round(reply.value)
    return [
        f"throughput not measured: {errors[flow.name]}"
        if flow.name in errors
        else figures.rate_warning(flow.link.asked, flow.measured.bits_per_second or 0, flow.is_clean)
        for flow in flows
    ]


def _connect(probes: Probes, flows: list[Flow]) -> dict[str, str]:
    """Connect, from the destination if a firewall keeps the source out. Return the errors by name."""
    errors: dict[str, str] = {}
    for caller, listener in ((Flow.at_source, Flow.at_destination), (Flow.at_destination, Flow.at_source)):
        patience = _CONNECT_SECONDS + 4 * max((flow.round_trip for flow in flows), default=0)
        calls = [
            end(each, action, patience)
            for each in flows
            for end, action in ((caller, "connect"), (listener, "accept"))
        ]
        replies = probes.run(calls, 2 * patience)
        causes = [one.error or other.error for one, other in zip(replies[::2], replies[1::2], strict=True)]
        errors = {flow.name: cause for flow, cause in zip(flows, causes, strict=True) if cause}
        flows = [flow for flow in flows if flow.name in errors]
    return errors
