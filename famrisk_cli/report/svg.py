"""Scatter plots written straight as SVG, for a run that is shorter than matplotlib's import."""

import base64
from collections.abc import Sequence
from html import escape

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.report.page import Page
from famrisk_cli.report.style import BLACK, GREY

LEFT, RIGHT, TOP, BOTTOM = 68, 22, 12, 46
INSET = 6
DOT = 4


Range = tuple[float, float]


def round_ticks(low: float, high: float) -> Floats:
    """About five round numbers in the range."""
    unit = 10 ** np.floor(np.log10((high - low) / 4))
    step = min(size * unit for size in (1, 2, 5, 10) if (high - low) / (size * unit) <= 7)
    return step * np.arange(int(np.ceil(low / step)), int(np.floor(high / step)) + 1)


class Scatter:
    """A pair of axes in a picture of so many pixels."""

    def __init__(self, width: int, height: int, x_range: Range, y_range: Range) -> None:
        self._width, self._height = width, height
        self._x_range, self._y_range = x_range, y_range
        self._parts: list[str] = []

    def _across(self, x: Floats) -> Floats:
        return np.interp(x, self._x_range, (LEFT + INSET, self._width - RIGHT))

    def _down(self, y: Floats) -> Floats:
        return np.interp(y, self._y_range, (self._height - BOTTOM - INSET, TOP))

    def _outline(self, x: Floats, y: Floats) -> str:
        corners = zip(self._across(x).tolist(), self._down(y).tolist(), strict=True)
        return "M" + "L".join(f"{across:.1f} {down:.1f}" for across, down in corners)

    def _text(self, across: float, down: float, anchor: str, text: str, turn: int = 0) -> None:
        place = f"translate({across:.1f} {down:.1f}) rotate({turn})"
        self._parts.append(
            f'<text transform="{place}" text-anchor="{anchor}">{escape(text)}</text>'
        )

    def dots(self, x: Floats, y: Floats, colour: str) -> None:
        """One dot for each pixel that has any, so that the file's size is bounded."""
        taken = np.zeros((self._width, self._height), bool)
        taken[np.rint(self._across(x)).astype(int), np.rint(self._down(y)).astype(int)] = True
        path = "".join(f"M{across} {down}h0" for across, down in np.argwhere(taken).tolist())
        style = f'stroke="{colour}" stroke-width="{DOT}" stroke-linecap="round"'
        self._parts.append(f'<path d="{path}" {style}/>')

    def guide(self, x: Sequence[float], y: Sequence[float]) -> None:
        outline = self._outline(np.array(x), np.array(y))
        self._parts.append(
            f'<path d="{outline}" stroke="{GREY}" fill="none" stroke-dasharray="5 3"/>'
        )

    def band(self, x: Floats, low: Floats, high: Floats) -> None:
        outline = self._outline(np.concatenate([x, x[::-1]]), np.concatenate([low, high[::-1]]))
        self._parts.append(f'<path d="{outline}Z" fill="#E6E6E6"/>')

    def axes(self, x_title: str, y_title: str, x_ticks: dict[float, str] | None = None) -> None:
        if x_ticks is None:
            x_ticks = {tick: f"{tick:g}" for tick in round_ticks(*self._x_range)}
        base = self._height - BOTTOM
        lines = f"M{LEFT} {TOP}V{base}H{self._width - RIGHT}"
        for across, name in zip(
            self._across(np.array(list(x_ticks))), x_ticks.values(), strict=True
        ):
            lines += f"M{across:.1f} {base}v4"
            self._text(across, base + 17, "middle", name)
        y_ticks = round_ticks(*self._y_range)
        for down, tick in zip(self._down(y_ticks), y_ticks, strict=True):
            lines += f"M{LEFT} {down:.1f}h-4"
            self._text(LEFT - 7, down + 4, "end", f"{tick:g}")
        self._parts.append(f'<path d="{lines}" stroke="{BLACK}" fill="none"/>')
        self._text((LEFT + self._width - RIGHT) / 2, base + 37, "middle", x_title)
        self._text(16, (TOP + base) / 2, "middle", y_title, -90)

    def svg(self) -> str:
        size = f'width="{self._width}" height="{self._height}"'
        opening = (
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {self._width} '
            f'{self._height}" font-family="sans-serif" font-size="12" fill="{BLACK}">'
        )
        return "\n".join([opening, f'<rect {size} fill="#fff"/>', *self._parts, "</svg>\n"])


class ScatterPage(Page):
    def scatter(self, name: str, caption: str, plot: Scatter) -> None:
        """The plot joins the page, and is saved as `name`.svg."""
        svg = plot.svg().encode()
        self._path(f"{name}.svg").write_bytes(svg)
        source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
        self._figure(f'<img alt="{escape(caption)}" src="{source}">', caption)
