"""Who held each round up, and how evenly the kinds of device took part."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from e2cfl.reporting.content import Cell, Column, Figure, PageTable, Section
from e2cfl.reporting.drawing.figure import BLUE, GREEN, ORANGE, SKY, Axis
from e2cfl.reporting.drawing.lanes import Bar, Block, Paint, bar_chart, timeline
from e2cfl.reporting.reading.clients import PARTS, Clients
from e2cfl.reporting.reading.run import DetailedRun
from e2cfl.reporting.text import TIME, duration
from e2cfl.results.rounds import Training
from e2cfl.runtime.common.formats.client_table import ClientRow

_MOST_LANES, _MOST_BARS = 20, 24
_PAINTS = {
    "download": Paint(SKY),
    "computing": Paint(GREEN, "#fff"),
    "upload": Paint(ORANGE),
    "no reply": Paint("#c4c9d0"),
}
PART_COLUMNS = [Column(f"{part}_seconds", part.capitalize(), duration) for part in PARTS]


def clients(run: DetailedRun) -> Section:
    section = Section("Clients")
    for training in run.trainings:
        if not (found := run.clients_of(training)) or not any(each.outcomes for each in found.groups):
            continue
        name = " ".join(filter(None, [training.app_conf, f"entry {training.entry}" * bool(training.entry)]))
        holders = _holders(found, training)
        figures = [*_holder_figures(holders), *_participation_figures(found)]
        tables = [_devices_table(found), _holders_table(holders)]
        section.figures += [
            replace(each, title=f"{each.title} ({name})") if name else each for each in figures
        ]
        section.tables += [replace(each, title=f"{each.title} ({name})") if name else each for each in tables]
    is_virtual = any(each.is_virtual for each in run.trainings)
    section.note = (
        f"Times are {'virtual' if is_virtual else 'measured'}. flower/clients.csv has every message."
    )
    return section


def _holders(found: Clients, training: Training) -> list[ClientRow]:
    """An asynchronous round ends without the clients that it asked, so none of them held it up."""
    lengths = {each.number: each.length for each in training.rounds}
    rows = [row for row in found.last_awaited if row.round in lengths]
    kept = [
        row for row in rows if row.waited_seconds <= lengths[row.round] + 0.01 and row.outcome != "unfinished"
    ]
    return kept if len(kept) > 0.9 * len(rows) else []


def _holder_figures(holders: Sequence[ClientRow]) -> Iterator[Figure]:
    lanes = [(f"round {row.round}: client {row.client}", [*_blocks(row)]) for row in holders[:_MOST_LANES]]
    if any(blocks for _, blocks in lanes):
        svg = timeline(lanes, _PAINTS, Axis("Time since the message was sent", TIME, from_zero=True))
        note = "The table has the other rounds." * (len(holders) > _MOST_LANES)
        yield Figure("round-holders", "Who held each round up", svg, note, wide=True)


def _blocks(row: ClientRow) -> Iterator[Block]:
    start = 0.0
    for part, seconds in zip((*PARTS, "no reply"), (*row[7:10], row.waited_seconds), strict=True):
        is_last = part == "no reply"
        end = row.waited_seconds if seconds is None and row.outcome == "late" else start + (seconds or 0)
        if (end := min(end, row.waited_seconds)) > start and not (is_last and row.outcome == "answered"):
            label = row.outcome if is_last else row.device if part == "computing" else ""
            yield Block(label, start, end, part, f"{row.device}, {part}: {duration(end - start)}")
            start = end


def _holders_table(holders: Sequence[ClientRow]) -> PageTable:
    columns = [Column(key, key.capitalize()) for key in ("round", "client", "device", "outcome")]
    columns += [Column("waited_seconds", "Waited for", duration), *PART_COLUMNS]
    rows = [(row.round, row.client, row.device, row.outcome, *row[6:10]) for row in holders]
    return PageTable("round-holders", "The last client of each round", columns, rows)


def _participation_figures(found: Clients) -> Iterator[Figure]:
    if 1 < len(found.groups) <= _MOST_BARS:
        rates = [each.outcomes["answered"] / each.clients for each in found.groups]
        bars = [
            Bar(each.name, rate, f"{rate:.3g}", BLUE) for each, rate in zip(found.groups, rates, strict=True)
        ]
        svg = bar_chart(bars, Axis("Updates from a client", from_zero=True))
        yield Figure("participation", "How evenly devices took part", svg, "Equal bars mean equal parts.")


def _devices_table(found: Clients) -> PageTable:
    everyone = sum(each.clients for each in found.groups)
    updates = sum(each.outcomes["answered"] for each in found.groups)
    missed = ("late", "dropped", "offline", "failed")
    columns = [Column("device", "Device"), Column("clients", "Clients")]
    columns += [Column("clients_percent", "% of clients"), Column("updates_percent", "% of updates")]
    columns += [Column("never_heard", "Never heard")]
    columns += [Column(key, key.capitalize()) for key in ("answered", *missed)]
    columns += [*PART_COLUMNS, Column("joules", "Energy (J)")]
    rows: list[Sequence[Cell]] = [
        (
            each.name,
            each.clients,
            100 * each.clients / everyone,
            100 * each.outcomes["answered"] / updates if updates else None,
            each.clients - len(each.heard_from),
            each.outcomes["answered"],
            *(each.outcomes[key] or None for key in missed),
            *each.median_seconds(),
            each.joules,
        )
        for each in found.groups
    ]
    note = (
        "Times are medians over the answered messages. Energy is from the stated watts, idle time included."
    )
    return PageTable("devices", "By kind of device", columns, rows, note)
