"""Services in a row, within their layers, and each link on a level of its own below them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from matplotlib.patches import Rectangle

from e2cfl.errors import counted
from e2cfl.reporting.drawing.figure import LETTER_WIDTH, MUTED, SHADE, WIDE, new_figure, shortened, to_svg

_LEAST_SLOT, _MOST_SLOT = 130, 350
_BOX_TOP, _BOX_BOTTOM, _LEVEL = 26, 84, 28


@dataclass(frozen=True)
class Service:
    layer: str
    name: str
    provider: str
    hosts: Sequence[str]


@dataclass(frozen=True)
class Link:
    source: int
    target: int  # both are places among the services
    label: str
    both_ways: bool
    colour: str


def topology(services: Sequence[Service], links: Sequence[Link]) -> str:
    slot = min(_MOST_SLOT, max(_LEAST_SLOT, WIDE / len(services)))
    whole, height = max(WIDE, slot * len(services)), _BOX_BOTTOM + 16 + _LEVEL * len(links)
    figure, axes = new_figure(whole, height, layout=None)
    axes.set(position=(0, 0, 1, 1), xlim=(0, whole), ylim=(height, 0), xticks=[], yticks=[], frame_on=False)
    margin = (whole - slot * len(services)) / 2
    for layer, group in groupby(range(len(services)), lambda place: services[place].layer):
        places = list(group)
        left, width = margin + slot * places[0] + 8, slot * len(places) - 16
        axes.add_patch(Rectangle((left, 0), width, _BOX_BOTTOM + 10, color=SHADE))
        axes.text(left + 10, 17, shortened(layer, width - 30), weight="bold")
    for place, service in enumerate(services):
        _draw_service(axes, service, margin + slot * place + 18, slot - 36)

    ends = Counter(place for link in links for place in (link.source, link.target))
    used: Counter[tuple[int, int]] = Counter()

    def port(place: int, side: int) -> float:
        """Fill the ports from each side inwards, so that later links pass round the earlier ones."""
        used[place, side] += 1
        share = 0.5 - used[place, side] / (ends[place] + 1)
        return margin + slot * (place + 0.5) + side * share * (slot - 36)

    for level, link in enumerate(links, 1):
        side, y = 1 if link.target > link.source else -1, _BOX_BOTTOM + 10 + _LEVEL * level
        start, end, tip = port(link.source, side), port(link.target, -side), _BOX_BOTTOM + 5
        arrows = {"marker": "^", "markevery": [0, 3] if link.both_ways else [3]}
        axes.plot([start, start, end, end], [tip, y, y, tip], color=link.colour, **arrows)
        label = shortened(link.label, WIDE - 20)
        half = len(label) * LETTER_WIDTH / 2
        backing = {"color": "white", "alpha": 0.85, "pad": 1}
        axes.text(min(max((start + end) / 2, half), whole - half), y - 7, label, ha="center", bbox=backing)
    return to_svg(figure, "Topology")


def _draw_service(axes: Any, service: Service, left: float, width: float) -> None:
    axes.add_patch(Rectangle((left, _BOX_TOP), width, _BOX_BOTTOM - _BOX_TOP, fc="white", ec=MUTED))
    middle = left + width / 2
    axes.text(middle, _BOX_TOP + 18, shortened(service.name, width - 16), ha="center", weight="bold")
    axes.text(middle, _BOX_TOP + 34, shortened(service.provider, width - 6), ha="center", color=MUTED)
    axes.text(middle, _BOX_TOP + 50, counted(len(service.hosts), "host"), ha="center", color=MUTED)
