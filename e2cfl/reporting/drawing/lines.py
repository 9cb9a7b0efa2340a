"""Line charts. Curves differ in their dashes and markers too, so that they can be told apart in grey."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from e2cfl.reporting.drawing.figure import (
    COLOURS,
    FONT_SIZE,
    LETTER_WIDTH,
    MUTED,
    NARROW,
    SHADE,
    Axis,
    add_legend,
    new_figure,
    shortened,
    to_pdf,
    to_svg,
)

MOST_POINTS = 400
COLUMN_POINTS, _COLUMN_FONT_SIZE = 3.25 * 72, 8
_MOST_MARKERS = 12
_DASHES = ("solid", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)))
_MARKERS = "os^Dx"


class Sample(NamedTuple):
    x: float
    y: float
    """NaN breaks the line."""
    low: float
    high: float


@dataclass(frozen=True)
class Curve:
    label: str
    samples: Sequence[Sample]
    style: int
    """The curve's place among all the page's curves, so that it looks the same in every figure."""


@dataclass(frozen=True)
class Span:
    label: str
    start: float
    end: float


@dataclass(frozen=True)
class LineChart:
    curves: Sequence[Curve]
    x_axis: Axis
    y_axis: Axis
    spans: Sequence[Span] = ()
    marked: bool = False
    level: float | None = None
    """A value to rule a line at."""
    title: str = ""

    def svg(self) -> str:
        return to_svg(self._draw(NARROW, 250, 1), f"{self.y_axis.label} by {self.x_axis.label}")

    def pdf(self) -> bytes:
        """Draw it as wide as a paper's column, with letters that need no scaling there."""
        return to_pdf(self._draw(COLUMN_POINTS, 160, _COLUMN_FONT_SIZE / FONT_SIZE))

    def _draw(self, width: float, height: float, scale: float) -> Any:
        figure, axes = new_figure(width, height, layout=None)
        thin = [_thinned(curve.samples) for curve in self.curves]
        samples = [sample for each in thin for sample in each]
        x_unit = self.x_axis.apply(axes.xaxis, (each.x for each in samples), width / scale - 60)
        heights = (each.high for each in samples if not math.isnan(each.y))
        y_unit = self.y_axis.apply(axes.yaxis, heights, height / scale - 40)
        axes.tick_params(labelsize=FONT_SIZE * scale, length=3 * scale)
        for axis in (axes.xaxis, axes.yaxis):
            axis.label.set_fontsize(FONT_SIZE * scale)
        keys: dict[Any, str] = {}
        for curve, own in zip(self.curves, thin, strict=True):
            x = [each.x / x_unit for each in own]
            y, low, high = ([each[part] / y_unit for each in own] for part in (1, 2, 3))
            colour, step = COLOURS[curve.style % len(COLOURS)], -(-len(own) // _MOST_MARKERS) or 1
            if any(each.high > each.low for each in own):
                axes.fill_between(x, low, high, color=colour, alpha=0.13, linewidth=0.4 * scale)
            (line,) = axes.plot(x, y, color=colour, linewidth=1.6 * scale, gid=f"curve_{curve.style}")
            if self.marked or len(own) == 1:
                # Hollow and staggered, so that curves which coincide can all be seen.
                line.set(marker=_MARKERS[curve.style % len(_MARKERS)], markerfacecolor="none")
                line.set(
                    markersize=6 * scale, markeredgewidth=1.2 * scale, markevery=(curve.style % step, step)
                )
                line.set_linestyle(_DASHES[curve.style % len(_DASHES)])
            keys |= {line: curve.label} if curve.label else {}
        if self.level is not None:
            axes.axhline(self.level / y_unit, color=MUTED, linewidth=0.7 * scale, zorder=1)
        axes.set_xlim(left=0 if self.x_axis.from_zero else None)
        axes.set_ylim(bottom=0 if self.y_axis.from_zero else None)
        means = [each.y / y_unit for each in samples if not math.isnan(each.y)]
        if self.marked and not self.y_axis.from_zero and means and (margin := (max(means) - min(means)) / 4):
            # A few seeds give wide bands, which may run off the figure rather than flatten its lines.
            bottom, top = axes.get_ylim()
            shown = [*means, *([] if self.level is None else [self.level / y_unit])]
            axes.set_ylim(max(bottom, min(shown) - margin), min(top, max(shown) + margin))
        left, right = axes.get_xlim()
        for span in self.spans:
            start, end = max(span.start / x_unit, left), min(span.end / x_unit, right)
            if end > start:
                axes.axvspan(start, end, facecolor=SHADE, edgecolor="white", zorder=0)
            if (end - start) / (right - left) * (width - 80) > len(span.label) * LETTER_WIDTH:
                on_top = axes.get_xaxis_transform()
                axes.text((start + end) / 2, 1.02, span.label, ha="center", color=MUTED, transform=on_top)
        if self.title:
            axes.set_title(
                shortened(self.title, width / scale - 70), fontsize=FONT_SIZE * scale, pad=3 * scale
            )
        if keys:
            add_legend(figure, [*keys], [*keys.values()], scale)
        # matplotlib's own layout would draw the figure twice, and every run waits for its report.
        ticks = axes.yaxis.get_major_formatter().format_ticks(axes.get_yticks())
        side, below = (28 + max(map(len, ticks)) * (LETTER_WIDTH + 0.6)) * scale, 40 * scale
        whole, after, above = figure.get_figheight() * 72, 16 * scale, 18 * scale
        axes.set_position(
            (side / width, below / whole, 1 - (side + after) / width, (height - below - above) / whole)
        )
        return figure


def _thinned(samples: Sequence[Sample]) -> Sequence[Sample]:
    """Average neighbours, down to `MOST_POINTS`."""
    size = math.ceil(len(samples) / MOST_POINTS)
    if size <= 1:
        return samples
    windows = (samples[start : start + size] for start in range(0, len(samples), size))
    kept = ([each for each in window if not math.isnan(each.y)] or window for window in windows)
    return [Sample(*(sum(part) / len(window) for part in zip(*window, strict=True))) for window in kept]
