"""Shapes and text at places in a picture, in pixels from its top left corner."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.report.plot import BLACK

FONT_SIZE = 12
PIXELS_PER_INCH, PNG_DOTS_PER_INCH = 120, 200
DASHES = (5, 3)


class Shape(NamedTuple):
    """`points` has a row of x and y for each. A row of NaN breaks a line."""

    kind: Literal["dots", "line", "dashed", "area"]
    points: Floats
    colour: str = BLACK
    width: float = 1
    opacity: float = 1


class Text(NamedTuple):
    """`y` is the baseline. Text that is `turned` reads upwards."""

    x: float
    y: float
    text: str
    anchor: Literal["start", "middle", "end"] = "middle"
    turned: bool = False


def _svg_shape(shape: Shape) -> str:
    known = ~np.isnan(shape.points).any(axis=1)
    points = shape.points[known].tolist()
    style = f'fill="none" stroke="{shape.colour}" stroke-width="{shape.width:g}"'
    if shape.kind == "dots":
        path = "".join(f"M{x:g} {y:g}h0" for x, y in points)
        return f'<path d="{path}" {style} stroke-linecap="round"/>'
    moves = np.where(np.append(False, known)[:-1], "L", "M")[known]
    path = "".join(f"{move}{x:.1f} {y:.1f}" for move, (x, y) in zip(moves, points, strict=True))
    if shape.kind == "area":
        style = f'fill="{shape.colour}" fill-opacity="{shape.opacity:g}"'
    elif shape.kind == "dashed":
        style += f' stroke-dasharray="{DASHES[0]} {DASHES[1]}"'
    return f'<path d="{path}" {style}/>'


def _svg_text(text: Text) -> str:
    place = f"translate({text.x:.1f} {text.y:.1f})" + " rotate(-90)" * text.turned
    return f'<text transform="{place}" text-anchor="{text.anchor}">{escape(text.text)}</text>'


@dataclass
class Drawing:
    width: float
    height: float
    shapes: list[Shape] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)

    def svg(self) -> str:
        size = f'width="{self.width:g}" height="{self.height:g}"'
        opening = (
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {self.width:g} '
            f'{self.height:g}" font-family="sans-serif" font-size="{FONT_SIZE}" fill="{BLACK}">'
        )
        parts = [*map(_svg_shape, self.shapes), *map(_svg_text, self.texts)]
        return "\n".join([opening, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])

    def export(self, paths: Sequence[Path]) -> None:
        """Save as PNG or PDF. Matplotlib only encodes the shapes, and is slow to import."""
        # With no handler, Python would print its remarks on an unwritable home to stderr.
        logging.getLogger("matplotlib").addHandler(logging.NullHandler())
        import matplotlib.style
        from matplotlib.figure import Figure
        from matplotlib.lines import Line2D
        from matplotlib.patches import Polygon

        pixel = 72 / PIXELS_PER_INCH
        settings = {"text.parse_math": False, "lines.scale_dashes": False}
        with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
            # A plot with letters that the font lacks is still worth having.
            warnings.simplefilter("ignore", UserWarning)
            figure = Figure(figsize=(self.width / PIXELS_PER_INCH, self.height / PIXELS_PER_INCH))
            for kind, points, colour, width, opacity in self.shapes:
                places = points / (self.width, -self.height) + (0, 1)
                line = Line2D(*places.T, color=colour, lw=width * pixel, solid_capstyle="butt")
                if kind == "dots":
                    line.set(ls="", marker="o", ms=width * pixel, mew=0)
                elif kind == "dashed":
                    line.set_dashes([length * pixel for length in DASHES])
                area = kind == "area" and Polygon(places, fc=colour, alpha=opacity, zorder=2)
                figure.add_artist(area or line)
            for x, y, text, anchor, turned in self.texts:
                side = {"start": "left", "middle": "center", "end": "right"}[anchor]
                label = figure.text(x / self.width, 1 - y / self.height, text, ha=side, c=BLACK)
                label.set(size=0.94 * FONT_SIZE * pixel, rotation=90 * turned)
                label.set_rotation_mode("anchor")
            for path in paths:
                undated = {"CreationDate": None} if path.suffix == ".pdf" else None
                figure.savefig(path, dpi=PNG_DOTS_PER_INCH, metadata=undated)
