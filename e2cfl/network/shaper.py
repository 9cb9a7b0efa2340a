"""Putting link rules on hosts: all of them, or none."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from e2cfl.deployment.journal import Journal
from e2cfl.deployment.shaping import remove_rules, run_as_root
from e2cfl.errors import E2cflError, listing
from e2cfl.network.addresses import Addresses, devices_towards, survey
from e2cfl.network.commands import OUR_DEVICES, IncomingLink, QueuedLink, scripts_for
from e2cfl.network.rules import Pair, Shape
from e2cfl.progress import Progress
from e2cfl.providers.base import ExternalDelay
from e2cfl.scenario.machines import DEFAULT_PROVIDER
from e2cfl.system import interrupts
from e2cfl.system.parallel import in_parallel

Links = Mapping[Pair, Shape]


@dataclass
class _Work:
    queued: dict[str, list[QueuedLink]] = field(default_factory=dict)
    incoming: dict[str, list[IncomingLink]] = field(default_factory=dict)
    external_delays: dict[str, list[ExternalDelay]] = field(default_factory=dict)  # by provider


def apply_rules(links: Links, later: Sequence[Links], tcp: str, journal: Journal, progress: Progress) -> None:
    """Apply the rules on hosts that have none. The `later` ones are only checked."""
    record = journal.record
    with interrupts.allowed():
        ends = _LinkEnds([pair for each in (links, *later) for pair in each], journal, progress)
        work = ends.assign(links)
        routes = ends.tcp_routes(links, tcp)
        for each in later:
            ends.assign(each)
    scripts = {
        name: scripts_for(
            record.label.deployment,
            work.queued.get(name, ()),
            work.incoming.get(name, ()),
            ends.surveys[name].hooks,
            routes.get(name, ()),
        )
        for name in [*work.queued, *work.incoming, *routes]
    }
    with journal.editing():
        record.shaping.undo = {name: each.undo for name, each in scripts.items()}
        record.shaping.external_delays = list(work.external_delays)
    try:
        with interrupts.allowed():
            in_parallel(lambda name: run_as_root(journal, name, scripts[name].apply), scripts)
        for name, delays in work.external_delays.items():
            journal.provider(name, progress).set_external_delays(record.label, delays)
    except BaseException:
        try:
            remove_rules(journal, progress)
        except E2cflError as error:
            progress.warn(f"{error.message}\n{error.hint}")
        raise


class _LinkEnds:
    """What is known of the hosts at the ends of some links."""

    def __init__(self, pairs: Sequence[Pair], journal: Journal, progress: Progress) -> None:
        self._journal, self._progress = journal, progress
        names = list(dict.fromkeys(name for pair in pairs for name in pair))
        self.surveys = dict(zip(names, in_parallel(lambda name: survey(journal, name), names), strict=True))
        for name, found in self.surveys.items():
            for device in filter(OUR_DEVICES.fullmatch, found.mtus):
                progress.warn(f"another deployment shapes links of {name} too, on the device {device}")
        self._addresses = Addresses(journal.record, self.surveys)
        wanted: dict[str, set[str]] = {}
        for source, destination in pairs:
            wanted.setdefault(source, set()).update(self._addresses.of(destination, source))
            # The way back matters only to some rules, which then tell why there is none.
            with suppress(E2cflError):
                wanted.setdefault(destination, set()).update(self._addresses.of(source, destination))
        routes = in_parallel(lambda name: devices_towards(journal, name, wanted[name]), wanted)
        self._routes = dict(zip(wanted, routes, strict=True))

    def assign(self, links: Links) -> _Work:
        """Decide where each rule is applied, and raise if one cannot be honoured."""
        work, senders = _Work(), dict[str, set[str]]()
        for (source, _), shape in links.items():
            senders.setdefault(shape.shared, set()).add(source)
        for (source, destination), shape in links.items():
            devices = self._devices(source, destination)
            spared = self._addresses.controller_ports(source, destination)
            round_trip_ms = shape.delay_ms + links.get((destination, source), Shape()).delay_ms
            if shape.shared and len(senders[shape.shared]) > 1:
                rate = Shape(shape.bits_per_second, shared=shape.shared)
                back = self._devices(destination, source)
                arriving = QueuedLink(
                    back, self._mtu(destination, back), rate, round_trip_ms, spared, "ingress"
                )
                work.queued.setdefault(destination, []).append(arriving)
                shape = replace(shape, bits_per_second=0, shared="")
            if not self.surveys[source].has_netem:
                if shape.delay_ms:
                    delay = ExternalDelay(source, tuple(devices), shape.delay_ms, shape.jitter_ms)
                    work.external_delays.setdefault(self._addresses.provider[source], []).append(delay)
                if shape.loss_percent:
                    link = IncomingLink(self._origins(source, destination), shape.loss_percent, spared)
                    work.incoming.setdefault(destination, []).append(link)
                shape = replace(shape, delay_ms=0, jitter_ms=0, loss_percent=0)
            if shape != Shape():
                work.queued.setdefault(source, []).append(
                    QueuedLink(devices, self._mtu(source, devices), shape, round_trip_ms, spared)
                )
        for name, delays in work.external_delays.items():
            self._journal.provider(name, self._progress).check_external_delays(delays)
        return work

    def tcp_routes(self, links: Links, tcp: str) -> dict[str, list[tuple[str, str, str]]]:
        """Local hosts would have this machine's TCP. Other hosts' routes are not ours to change."""
        routes, others = {}, []
        for name in dict.fromkeys(name for pair in links for name in pair if self.surveys[name].tcp != tcp):
            if self._addresses.provider[name] != DEFAULT_PROVIDER:
                others.append(f"{name} ({self.surveys[name].tcp})")
                continue
            peers = [each for each in self.surveys if self._addresses.provider[each] == DEFAULT_PROVIDER]
            local = self._routes.get(name, {}).keys() & {
                one for each in peers for one in self.surveys[each].addresses
            }
            routes[name] = [(address, self._routes[name][address], tcp) for address in sorted(local)]
        if others:
            self._progress.warn(f"a simulation takes `tcp` to be {tcp}, unlike that of {listing(others, 3)}")
        return routes

    def _devices(self, source: str, destination: str) -> dict[str, str]:
        addresses, routes = self._addresses.of(destination, source), self._routes[source]
        if devices := {address: routes[address] for address in addresses if address in routes}:
            return devices
        message = f"{source} has no route to {destination} ({', '.join(addresses) or 'it has no address'})"
        raise E2cflError(message, "leave that pair out of the link rules")

    def _origins(self, source: str, destination: str) -> tuple[str, ...]:
        if not self.surveys[destination].has_nft:
            message = f"{source} lacks netem, so {destination} must drop its packets, and has no nft"
            raise E2cflError(message, f"install nftables on {destination}")
        return self._addresses.of(source, destination)

    def _mtu(self, source: str, devices: Mapping[str, str]) -> int:
        """Return the devices' largest, unless they cannot take our filters."""
        for device in devices.values():
            if self.surveys[source].hooks.get(device) == "ingress":
                message = f"{device} of {source} has an `ingress` qdisc, in the place that link rules need"
                raise E2cflError(message, "move its filters to a `clsact` qdisc, which e2cfl shares")
        return max(self.surveys[source].mtus[device] for device in devices.values())
