"""The style that all figures share, and their files. Sizes are in points, which a page shows as pixels."""

import io
import logging
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import matplotlib
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.patheffects import Normal
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from e2cfl.reporting.drawing.fonts import families_for
from e2cfl.reporting.text import TIME, Units, unit_for, writable

# Okabe and Ito's colours for colour-blind readers, without the yellow, which is faint on white.
COLOURS = BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, BLACK = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#000000",
)
INK, MUTED, RULE, SHADE = "#1c2128", "#57606a", "#dfe3e8", "#f1f3f5"
NARROW, WIDE = 520, 1064
FONT_SIZE = 12
LETTER_WIDTH = 0.59 * FONT_SIZE
"""The mean of DejaVu Sans, which is the widest of the usual fonts."""
_SVG, _XLINK = "http://www.w3.org/2000/svg", "http://www.w3.org/1999/xlink"

# The user's own matplotlibrc might ask for LaTeX, or for a font that the page's reader lacks.
_STYLE: dict[str, Any] = {
    "font.size": FONT_SIZE,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "e2cfl",
    # Publishers refuse the default, which is Type 3.
    "pdf.fonttype": 42,
    "path.simplify": False,
    "axes.axisbelow": True,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 7),
    "axes.formatter.useoffset": False,
    "axes.unicode_minus": False,
    "grid.color": RULE,
    "legend.frameon": False,
}
logging.getLogger("matplotlib").setLevel(logging.ERROR)
# A browser finds a font for the letters that DejaVu Sans lacks.
warnings.filterwarnings("ignore", "Glyph .* missing from")
ElementTree.register_namespace("", _SVG)
ElementTree.register_namespace("xlink", _XLINK)


@contextmanager
def our_style() -> Iterator[None]:
    """Hold while figures are drawn, and leave a notebook's own settings as they were."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        yield


@dataclass(frozen=True)
class Axis:
    label: str
    units: Units = ()
    from_zero: bool = False
    whole_numbers: bool = False
    at_least: float | None = None
    """A value that the axis reaches, whatever the data."""

    def apply(self, axis: Any, values: Iterable[float], room: float) -> float:
        """Label matplotlib's axis in a unit that suits the values, and return that unit's size."""
        highest = max([*values, self.at_least or 0])
        # 100 s reads better than 1.67 min.
        size, unit = unit_for(highest / (4 if self.units is TIME else 1), self.units or ((1, ""),))
        axis.set_label_text(shortened(f"{self.label} ({unit})" if unit else self.label, room))
        ticks = max(int(room / 75), 6)
        axis.set_major_locator(
            MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=self.whole_numbers, min_n_ticks=1)
        )
        axis.grid(True)
        return size


def new_figure(width: float, height: float, layout: Any = "constrained") -> tuple[Figure, Any]:
    figure = Figure((width / 72, height / 72), dpi=72, layout=layout)
    FigureCanvasSVG(figure)
    return figure, figure.add_subplot()


def shortened(text: str, width: float) -> str:
    """Cut in the middle, because names often differ only at their end."""
    text, room = " ".join(writable(text).split()), max(int(width / LETTER_WIDTH), 3)
    return text if len(text) <= room else f"{text[: room // 2]}…{text[-((room - 1) // 2) :]}"


def add_legend(figure: Figure, keys: Sequence[Any], labels: Sequence[str], scale: float = 1) -> None:
    """Put it above the axes, in as many columns as fit, and make the figure that much taller."""
    room = figure.get_figwidth() * 72 / scale
    labels = [shortened(label, room - 70) for label in labels]
    columns = max(int(room / (max(map(len, labels)) * LETTER_WIDTH + 50)), 1)
    style = {"fontsize": FONT_SIZE * scale, "columnspacing": 1, "handletextpad": 0.5, "borderaxespad": 0}
    place = "outside upper center" if figure.get_layout_engine() else "upper center"
    figure.legend(keys, labels, loc=place, ncols=columns, **style)
    figure.set_figheight(figure.get_figheight() + -(-len(labels) // columns) * 18 * scale / 72)


def to_svg(figure: Figure, description: str, tips: Sequence[str] = ()) -> str:
    """Return an element for a page. A shape whose URL is a number gets that one of the `tips`."""
    figure.savefig(text := io.StringIO(), format="svg", transparent=True)
    root = ElementTree.fromstring(text.getvalue())
    root.remove(next(root.iter(f"{{{_SVG}}}metadata")))
    for link in list(root.iter(f"{{{_SVG}}}a")):
        tip = tips[int(link.attrib[f"{{{_XLINK}}}href"])]
        link.tag, link.attrib = f"{{{_SVG}}}g", {}
        ElementTree.SubElement(link, f"{{{_SVG}}}title").text = writable(tip)
    for element in root.iter():
        element.text, element.tail = element.text and element.text.strip(), None
        if element.tag == f"{{{_SVG}}}text":
            element.set("pointer-events", "none" if tips else "auto")
        elif element.tag == f"{{{_SVG}}}g" and (name := element.attrib.pop("id", None)):
            # A page has many figures, and an id may occur only once.
            element.set("class", name.rstrip("_0123456789"))
    sizes = {side: root.attrib[side].removesuffix("pt") for side in ("width", "height")}
    root.attrib |= sizes | {"role": "img", "aria-label": writable(description)}
    return ElementTree.tostring(root, encoding="unicode")


def to_pdf(figure: Figure) -> bytes:
    for text in figure.findobj(Text):
        if len(families := families_for(text.get_text())) > 1:
            # As outlines, since not every font can be embedded as TrueType.
            text.set(fontfamily=families, path_effects=[Normal()])
    figure.savefig(content := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
    return content.getvalue()
