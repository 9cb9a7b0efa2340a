"""Charts with a labelled lane for each thing: bars, and timelines."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from e2cfl.reporting.drawing.figure import (
    INK,
    LETTER_WIDTH,
    NARROW,
    WIDE,
    Axis,
    add_legend,
    new_figure,
    shortened,
    to_svg,
)

MOST_LANES = 128
_ROOMY_LANES = 16
_LABEL_WIDTH = 200


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    text: str
    colour: str
    spread: float = 0


@dataclass(frozen=True)
class Block:
    label: str
    start: float
    end: float
    kind: str
    tip: str


@dataclass(frozen=True)
class Paint:
    fill: str
    ink: str = INK


def bar_chart(bars: Sequence[Bar], axis: Axis) -> str:
    figure, axes = _lanes([bar.label for bar in bars], NARROW, 28 if len(bars) <= _ROOMY_LANES / 2 else 17)
    highest = max([axis.at_least or 0, *(bar.value + bar.spread for bar in bars)])
    unit = axis.apply(axes.xaxis, [highest], NARROW - _LABEL_WIDTH)
    spreads = [bar.spread / unit for bar in bars] if any(bar.spread for bar in bars) else None
    widths, colours = [bar.value / unit for bar in bars], [bar.colour for bar in bars]
    drawn = axes.barh(range(len(bars)), widths, 0.7, xerr=spreads, color=colours, capsize=3)
    axes.bar_label(drawn, [bar.text for bar in bars], padding=5)
    axes.set_xlim(0, 1.05 * highest / unit or 1)
    return to_svg(figure, axis.label)


def timeline(lanes: Sequence[tuple[str, Sequence[Block]]], paints: Mapping[str, Paint], axis: Axis) -> str:
    figure, axes = _lanes([label for label, _ in lanes], WIDE, 24 if len(lanes) <= _ROOMY_LANES else 16)
    last = max(block.end for _, lane in lanes for block in lane) or 1
    unit, pixel = axis.apply(axes.xaxis, [last], WIDE), last / (WIDE - _LABEL_WIDTH - 30)
    blocks = [(y, block) for y, (_, lane) in enumerate(lanes) for block in _merged(lane, 3 * pixel)]
    boxes = []
    for y, block in blocks:
        left, right = block.start / unit, max(block.end - pixel, block.start + 2 * pixel) / unit
        boxes.append([(left, y - 0.45), (right, y - 0.45), (right, y + 0.45), (left, y + 0.45)])
        room = int(((block.end - block.start) / pixel - 6) / LETTER_WIDTH)
        label = shortened(block.label, 10**4)
        # Among many hosts, the first lanes name the tasks for all.
        if label and room >= min(len(label), 8) and y < _ROOMY_LANES:
            label = label if len(label) <= room else f"{label[: room - 1].rstrip()}…"
            colour = paints[block.kind].ink
            axes.text(left + 3 * pixel / unit, y, label, va="center", color=colour, in_layout=False)
    fills = [paints[block.kind].fill for _, block in blocks]
    axes.add_collection(PolyCollection(boxes, facecolors=fills, urls=[*map(str, range(len(blocks)))]))
    axes.set_xlim(0, last * 1.005 / unit)
    kinds = [kind for kind in paints if any(block.kind == kind for _, block in blocks)]
    add_legend(figure, [Patch(color=paints[kind].fill) for kind in kinds], kinds)
    return to_svg(figure, "Timeline", [block.tip for _, block in blocks])


def _lanes(labels: Sequence[str], width: float, height: float) -> tuple[Any, Any]:
    figure, axes = new_figure(width, 50 + height * len(labels))
    axes.set_yticks(range(len(labels)), [shortened(label, _LABEL_WIDTH) for label in labels])
    axes.set_ylim(len(labels) - 0.45, -0.55)
    axes.tick_params(axis="y", length=0)
    return figure, axes


def _merged(blocks: Sequence[Block], least: float) -> Iterator[Block]:
    """Merge neighbours of one kind that are too short to tell apart."""
    held, how_many = None, 0
    for block in blocks:
        is_short = block.end - block.start < least
        if held and is_short and block.kind == held.kind and 0 <= block.start - held.start < 2 * least:
            how_many += 1
            held = replace(held, end=max(held.end, block.end), label="", tip=f"{how_many} short ones")
            continue
        if held:
            yield held
        held, how_many = block if is_short else None, 1
        if not is_short:
            yield block
    if held:
        yield held
