"""A word as PDF drawing commands, for a LaTeX that has no font with its letters."""

from dataclasses import dataclass

from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D

from e2cfl.reporting.drawing.fonts import families_for


@dataclass(frozen=True)
class Outline:
    commands: str
    width: float


def outline_of(text: str, points: float) -> Outline:
    font = FontProperties(family=families_for(text), size=points)
    commands, here = [], (0.0, 0.0)
    vertices, codes = text_to_path.get_text_path(font, text)
    # A letter such as the zero-width space has no outline.
    path = Path(vertices, codes) if len(vertices) else Path([(0, 0)], [Path.MOVETO])
    for values, code in path.iter_segments(Affine2D().scale(points / text_to_path.FONT_SCALE)):
        numbers = list(values)
        if code == Path.CURVE3:
            # PDF has only cubic curves.
            control, end = numbers[:2], numbers[2:]
            numbers = [
                (a + 2 * b) / 3 for point in (here, end) for a, b in zip(point, control, strict=True)
            ] + end
        operator = {Path.MOVETO: "m", Path.LINETO: "l", Path.CLOSEPOLY: "h"}.get(code, "c")
        commands.append(" ".join([f"{each:.2f}" for each in numbers if operator != "h"] + [operator]))
        here = numbers[-2], numbers[-1]
    return Outline(
        " ".join(["q", *commands, "f Q"]), text_to_path.get_text_width_height_descent(text, font, False)[0]
    )
