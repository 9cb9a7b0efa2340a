"""The topology, and each shaped link as asked and as measured."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from e2cfl.errors import counted
from e2cfl.reporting.content import Cell, Column, Figure, PageTable, Section
from e2cfl.reporting.drawing.figure import BLUE, MUTED
from e2cfl.reporting.drawing.topology import Link, Service, topology
from e2cfl.reporting.reading.run import DetailedRun
from e2cfl.reporting.text import BIT_RATE, amount, number
from e2cfl.results.links import Asked, Measured

_MOST_LINKS = 12
_RATE = partial(amount, units=BIT_RATE)


def service_of(host: str) -> str:
    """Return `edge.client` for `edge.client.1.2`."""
    return host.rsplit(".", 2)[0]


def network(run: DetailedRun) -> Section:
    section = Section("Hosts and links")
    by_service: dict[tuple[str, str], list[str]] = {}
    for host in run.manifest.hosts:
        by_service.setdefault((service_of(host.name), host.provider), []).append(host.name)
    if not by_service:
        return section
    services = [
        Service(name.partition(".")[0], name.partition(".")[2], provider, hosts)
        for (name, provider), hosts in by_service.items()
    ]
    places = {host: place for place, service in enumerate(services) for host in service.hosts}
    links = [*_shaped(run, places, services), *_federations(run, places)]
    note = f"{len(links) - _MOST_LINKS} more links are not drawn." if len(links) > _MOST_LINKS else ""
    section.figures.append(
        Figure("topology", "Topology", topology(services, links[:_MOST_LINKS]), note, True)
    )
    section.tables.append(_links_table(run))
    return section


def _federations(run: DetailedRun, places: dict[str, int]) -> Iterator[Link]:
    links = []
    for federation in run.manifest.federations:
        if (server := run.server_of(federation)) is not None:
            clients = Counter(places[node["host"]] for node in federation.nodes if node.get("host") in places)
            for place, how_many in clients.items():
                label = f"Flower, {counted(how_many, 'client')}{', TLS' * federation.tls}"
                links.append(Link(place, places[server], label, True, MUTED))
    yield from dict.fromkeys(links)


def _shaped(run: DetailedRun, places: dict[str, int], services: Sequence[Service]) -> Iterator[Link]:
    """Yield one link for the pairs of hosts that have the same services and qualities."""
    pairs: dict[tuple[int, int, str], set[tuple[str, str]]] = {}
    for link in run.links:
        if link.src in places and link.dst in places and (qualities := _qualities(link.asked)):
            label = f"{link.app_conf}: {qualities}" if link.app_conf else qualities
            pairs.setdefault((places[link.src], places[link.dst], label), set()).add((link.src, link.dst))
    for (source, target, label), hosts in pairs.items():
        both_ways = pairs.get((target, source, label)) == {(dst, src) for src, dst in hosts}
        if both_ways and source > target:
            continue
        possible = len(services[source].hosts) * (len(services[target].hosts) - (source == target))
        share = f" ({len(hosts)} of {possible} pairs)" if len(hosts) < possible else ""
        yield Link(source, target, label + share, both_ways, BLUE)


def _qualities(asked: Asked) -> str:
    parts = [
        _RATE(asked.bits_per_second) if asked.bits_per_second else "",
        f"{number(asked.delay_ms)} ms" if asked.delay_ms else "",
        f"{number(asked.jitter_ms)} ms jitter" if asked.jitter_ms else "",
        f"{number(asked.loss_percent)}% loss" if asked.loss_percent else "",
    ]
    return ", ".join(filter(None, parts))


def _links_table(run: DetailedRun) -> PageTable:
    columns = [
        Column("app_conf", "app_conf"),
        Column("src", "From"),
        Column("dst", "To"),
        Column("family", "Over"),
        Column("asked_bits_per_second", "Rate asked", _RATE),
        Column("measured_bits_per_second", "Rate measured", _RATE),
        Column("asked_round_trip_ms", "Round trip asked (ms)"),
        Column("measured_round_trip_ms", "Round trip measured (ms)"),
        Column("asked_loss_percent", "Loss asked (%)"),
        Column("measured_loss_percent", "Loss measured (%)"),
        Column("asked_delay_ms"),
        Column("asked_jitter_ms"),
        Column("warnings", "Outside the tolerance"),
    ]
    rows: list[Sequence[Cell]] = []
    for link in sorted(run.links, key=lambda link: not link.measured):
        measured: Sequence[Measured | None] = link.measured
        for got in measured or [None]:
            row: list[Cell] = [link.app_conf, link.src, link.dst, got.family if got else "not measured"]
            for quality in ("bits_per_second", "round_trip_ms", "loss_percent"):
                row += [getattr(link.asked, quality), getattr(got, quality, None)]
            rows.append(
                [*row, link.asked.delay_ms, link.asked.jitter_ms, "; ".join(got.warnings if got else [])]
            )
    return PageTable("links", "Links, as asked and as measured", columns, rows)
