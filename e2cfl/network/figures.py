"""Asked against measured: the warnings for a link that is too far off, links.json, and the table."""

from collections.abc import Mapping, Sequence
from math import exp, fsum, lgamma, log
from pathlib import Path

from pydantic import ValidationError

from e2cfl.errors import E2cflError
from e2cfl.network.rules import Pair, Shape
from e2cfl.results.links import FILE, Asked, LinkEntry, Links
from e2cfl.system.files import write_atomically

RATE = 0.10
ROUND_TRIP = 0.15
LEAST_ROUND_TRIP_MS = 2.0
# A sound link is called unsound once in so many measurements.
FALSE_ALARM = 1 / 1000


def entries_of(links: Mapping[Pair, Shape], app_conf: str | None) -> list[LinkEntry]:
    entries = []
    for (source, destination), shape in links.items():
        round_trip_ms = shape.delay_ms + links.get((destination, source), Shape()).delay_ms
        qualities = vars(shape) | {"round_trip_ms": round_trip_ms}
        asked = Asked.model_validate({name: value or None for name, value in qualities.items()})
        entries.append(LinkEntry(app_conf=app_conf, src=source, dst=destination, asked=asked))
    return entries


def save(results: Path, app_conf: str | None, entries: Sequence[LinkEntry]) -> None:
    """Save the entries in place of that app_conf's earlier ones."""
    file = results / FILE
    if not entries and not file.exists():
        return
    try:
        earlier = Links.model_validate_json(file.read_bytes()).links if file.exists() else []
    except ValidationError as error:
        raise E2cflError(f"{file} is damaged", "move it away, and run `e2cfl network`") from error
    kept = [entry for entry in earlier if entry.app_conf != app_conf]
    file.parent.mkdir(exist_ok=True)
    write_atomically(file, Links(links=[*kept, *entries]).model_dump_json(indent=1) + "\n", mode=0o644)


def table(entries: Sequence[LinkEntry]) -> str:
    rows = [("Link", "", "Rate", "Round trip", "Loss")]
    sample = [entry for entry in entries if entry.measured]
    for entry in sample:
        asked = entry.asked
        figures = _figures(asked.bits_per_second, asked.round_trip_ms, asked.loss_percent)
        rows.append((f"{entry.src} → {entry.dst}", "shared" if asked.shared else "asked", *figures))
        for each in entry.measured:
            figures = _figures(each.bits_per_second, each.round_trip_ms, each.loss_percent)
            rows.append(("", f"IP{each.family[2:]}", *figures))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if len(sample) < len(entries):
        lines.append(f"  That is a sample: {len(sample)} of {len(entries):,} links were measured.")
    return "\n".join(lines)


def _figures(rate: float | None, round_trip_ms: float | None, loss: float | None) -> tuple[str, str, str]:
    return (
        "-" if rate is None else rate_text(rate),
        "-" if round_trip_ms is None else f"{round(round_trip_ms, 1 if round_trip_ms >= 1 else 2):g} ms",
        "-" if loss is None else f"{round(loss, 2):g}%",
    )


def rate_warning(asked: Asked, bits_per_second: float, is_clean: bool) -> str | None:
    """Check a rate. TCP slows down on a link that loses or reorders packets, so there only more is wrong."""
    wanted = asked.bits_per_second
    if wanted and not (1 - RATE) * wanted * is_clean <= bits_per_second <= (1 + RATE) * wanted:
        return f"TCP carried {rate_text(bits_per_second)}, over {RATE:.0%} from the {rate_text(wanted)} asked"
    return None


def round_trip_warning(asked: Asked, milliseconds: float) -> str | None:
    wanted = asked.round_trip_ms
    if wanted and abs(milliseconds - wanted) > max(ROUND_TRIP * wanted, LEAST_ROUND_TRIP_MS):
        return (
            f"the round trip takes {milliseconds:.1f} ms, over {ROUND_TRIP:.0%} from the {wanted:g} ms asked"
        )
    return None


def loss_warning(asked: Asked, lost: int, sent: int) -> str | None:
    """Check a loss. Where none was asked, up to one packet in a hundred may go."""
    wanted = (asked.loss_percent or 0) / 100
    if not wanted:
        is_likely = lost <= sent / 100
    elif wanted == 1:
        is_likely = lost == sent
    else:
        tail = range(lost + 1) if lost < wanted * sent else range(lost, sent + 1)
        is_likely = fsum(_chance(count, sent, wanted) for count in tail) >= FALSE_ALARM / 2
    if is_likely:
        return None
    return f"{lost} of {sent} packets were lost ({lost / sent:.1%}), where {100 * wanted:g}% was asked"


def rate_text(bits_per_second: float) -> str:
    size, unit = next(
        ((size, unit) for size, unit in ((1e9, "G"), (1e6, "M")) if bits_per_second >= size), (1e3, "k")
    )
    return f"{bits_per_second / size:.4g} {unit}bit/s"


def _chance(lost: int, sent: int, each: float) -> float:
    ways = lgamma(sent + 1) - lgamma(lost + 1) - lgamma(sent - lost + 1)
    return exp(ways + lost * log(each) + (sent - lost) * log(1 - each))
