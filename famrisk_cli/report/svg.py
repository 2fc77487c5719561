"""Scatter plots written straight as SVG, for a run that is shorter than matplotlib's import."""

from collections.abc import Sequence
from html import escape

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.report.style import BLACK, GREY

LEFT, RIGHT, TOP, BOTTOM = 62, 14, 12, 46
INSET = 6
DOT = 4


def round_ticks(top: float) -> Floats:
    """About five round numbers from 0."""
    unit = 10 ** np.floor(np.log10(top / 4))
    step = min(size * unit for size in (1, 2, 5, 10) if top / (size * unit) <= 8)
    return np.arange(0, top * (1 + 1e-9), step)


class Scatter:
    """Axes from 0 to `x_top` and `y_top`, in a picture of so many pixels."""

    def __init__(self, width: int, height: int, x_top: float, y_top: float) -> None:
        self.width, self._height = width, height
        self._x_top, self._y_top = x_top, y_top
        self._parts: list[str] = []

    def _across(self, x: Floats) -> Floats:
        return LEFT + INSET + x / self._x_top * (self.width - LEFT - RIGHT - INSET)

    def _down(self, y: Floats) -> Floats:
        base = self._height - BOTTOM - INSET
        return base - y / self._y_top * (base - TOP)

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
        taken = np.zeros((self.width, self._height), bool)
        taken[np.rint(self._across(x)).astype(int), np.rint(self._down(y)).astype(int)] = True
        path = "".join(f"M{across} {down}h0" for across, down in np.argwhere(taken).tolist())
        style = f'stroke="{colour}" stroke-width="{DOT}" stroke-linecap="round"'
        self._parts.append(f'<path d="{path}" {style}/>')

    def guide(self, x: Sequence[float], y: Sequence[float]) -> None:
        outline = self._outline(np.array(x), np.array(y))
        self._parts.append(f'<path d="{outline}" stroke="{GREY}" stroke-dasharray="5 3"/>')

    def band(self, x: Floats, low: Floats, high: Floats) -> None:
        outline = self._outline(np.concatenate([x, x[::-1]]), np.concatenate([low, high[::-1]]))
        self._parts.append(f'<path d="{outline}Z" fill="#E6E6E6"/>')

    def axes(self, x_title: str, y_title: str, x_ticks: dict[float, str] | None = None) -> None:
        if x_ticks is None:
            x_ticks = {tick: f"{tick:g}" for tick in round_ticks(self._x_top)}
        base = self._height - BOTTOM
        lines = f"M{LEFT} {TOP}V{base}H{self.width - RIGHT}"
        for across, name in zip(
            self._across(np.array(list(x_ticks))), x_ticks.values(), strict=True
        ):
            lines += f"M{across:.1f} {base}v4"
            self._text(across, base + 17, "middle", name)
        y_ticks = round_ticks(self._y_top)
        for down, tick in zip(self._down(y_ticks), y_ticks, strict=True):
            lines += f"M{LEFT} {down:.1f}h-4"
            self._text(LEFT - 7, down + 4, "end", f"{tick:g}")
        self._parts.append(f'<path d="{lines}" stroke="{BLACK}" fill="none"/>')
        self._text((LEFT + self.width - RIGHT) / 2, base + 37, "middle", x_title)
        self._text(16, (TOP + base) / 2, "middle", y_title, -90)

    def svg(self) -> str:
        size = f'width="{self.width}" height="{self._height}"'
        opening = (
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {self.width} '
            f'{self._height}" font-family="sans-serif" font-size="12" fill="{BLACK}">'
        )
        return "\n".join([opening, f'<rect {size} fill="#fff"/>', *self._parts, "</svg>\n"])
