"""How much of a round of virtual time is the server, the links and the devices."""

from e2cfl.reporting.content import Column, Figure, PageTable, Section
from e2cfl.reporting.drawing.figure import BLUE, Axis
from e2cfl.reporting.drawing.lanes import Bar, bar_chart
from e2cfl.reporting.reading.run import DetailedRun
from e2cfl.reporting.text import TIME, duration
from e2cfl.results.rounds import Training
from e2cfl.runtime.common.formats.round_parts import Parts, read_parts

_NAMES = ("The server", "The links", "The devices", "Replies that never came")
_NOTE = (
    "A round is followed along its last reply. The server's part is its work for the messages, the waits for "
    "their turn, and the ServerApp's own time. A device's is its computing and its work for the messages."
)


def round_parts(run: DetailedRun) -> Section:
    section = Section("What a round is made of")
    for training in (each for each in run.trainings if each.is_virtual):
        try:
            means = _mean_parts(training, read_parts(training.folder / "flower"))
        except (OSError, ValueError, KeyError):
            continue
        if whole := sum(means):
            rows = [
                (name, each, 100 * each / whole) for name, each in zip(_NAMES, means, strict=True) if each
            ]
            bars = [Bar(name, each, f"{duration(each)} ({share:.0f}%)", BLUE) for name, each, share in rows]
            svg = bar_chart(bars, Axis("Virtual time in a mean round", TIME, from_zero=True))
            columns = [
                Column("part", "Part"),
                Column("seconds", "Time", duration),
                Column("percent", "% of a round"),
            ]
            section.figures.append(Figure("round-parts", "The server, the links and the devices", svg, _NOTE))
            section.tables.append(PageTable("round-parts", "A mean round", columns, list(rows)))
    return section


def _mean_parts(training: Training, parts: dict[tuple[int, str], Parts]) -> list[float]:
    by_round: dict[int, list[Parts]] = {}
    for (number, _), own in parts.items():
        by_round.setdefault(number, []).append(own)
    totals, rounds = [0.0] * len(_NAMES), [each for each in training.rounds if each.number in by_round]
    for each in rounds:
        seconds = [sum(column) for column in zip(*by_round[each.number], strict=True)]
        # An asynchronous round's last reply was asked for in an earlier one.
        scale = each.length / sum(seconds) if sum(seconds) > each.length else 1
        seconds = [one * scale for one in seconds]
        seconds[0] = max(each.length - sum(seconds[1:]), 0)
        totals = [total + one / len(rounds) for total, one in zip(totals, seconds, strict=True)]
    return totals
