"""The one renderer of plots: it chooses limits and ticks, and places panels and a legend."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from famrisk_cli.data.arrays import Floats
from famrisk_cli.report.drawing import Drawing, Shape, Text
from famrisk_cli.report.plot import BLACK, GREY, PALE, Axis, Panel, Plot, Series

LETTER_WIDTH, LINE_HEIGHT, MARGIN, INSET = 7, 18, 20, 6
MAX_LABEL, PANELS_PER_ROW = 40, 3


def shortened(name: str) -> str:
    shown = "".join(letter if letter.isprintable() else " " for letter in name)
    half = MAX_LABEL // 2
    return shown if len(shown) <= MAX_LABEL else f"{shown[: half - 1]}…{shown[-half:]}"


def _round_numbers(low: float, high: float, log: bool, most: int) -> Floats:
    if log:
        powers = 10.0 ** np.arange(math.floor(low), math.ceil(high) + 1)
        for multiples in ((1, 2, 5), (1, 3), (1,)):
            ticks = np.outer(powers, multiples).ravel()
            ticks = ticks[(low <= np.log10(ticks)) & (np.log10(ticks) <= high)]
            if len(ticks) <= most:
                break
        if len(ticks) > 2:
            return ticks[:: math.ceil(len(ticks) / most)]
        low, high = 10**low, 10**high
    unit = 10.0 ** math.floor(math.log10((high - low) / most))
    step = min(size * unit for size in (1, 2, 5, 10, 20) if (high - low) / (size * unit) <= most)
    return step * np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)


@dataclass(frozen=True)
class Scale:
    """An axis's limits, as logarithms if it is logarithmic, and the pixels where they fall."""

    axis: Axis
    low: float
    high: float
    ticks: dict[float, str]
    pixels: tuple[float, float] = (0, 1)

    @staticmethod
    def of(axis: Axis, data: Iterable[ArrayLike], max_ticks: int) -> "Scale":
        limits = [limit for limit in (axis.low, axis.high) if limit is not None]
        values = np.concatenate([np.ravel(each) for each in (limits, axis.guides, *data)])
        scaled = np.log10 if axis.log else np.asarray
        values = scaled(values[np.isfinite(values) & ((values > 0) | (not axis.log))])
        least, greatest = (values.min(), values.max()) if len(values) else (0, 1)
        is_flat = greatest - least <= 1e-9 * abs(greatest)
        margin = 0.04 * ((abs(greatest) or 1) if is_flat else greatest - least)
        low = float(least - margin if axis.low is None else scaled(axis.low))
        high = float(greatest + margin if axis.high is None else scaled(axis.high))
        high = high if high > low else low + margin
        numbers = _round_numbers(low, high, axis.log, max_ticks)
        ticks = {tick: f"{tick:,.9g}" for tick in numbers} if axis.ticks is None else axis.ticks
        return Scale(axis, low, high, {at: shortened(name) for at, name in ticks.items()})

    def place(self, values: ArrayLike, beyond: float | None = None) -> Floats:
        """Values past a limit go to that limit, or become `beyond`."""
        numbers = np.asarray(values, float)
        numbers = np.log10(numbers.clip(1e-300)) if self.axis.log else numbers
        pixels = self.pixels[::-1] if self.axis.reverse else self.pixels
        return np.interp(numbers, (self.low, self.high), pixels, beyond, beyond)


def _interval(series: Series) -> tuple[ArrayLike, ...]:
    from_zero = (np.zeros(np.shape(series.y)), series.y) if series.kind in ("band", "bars") else ()
    return series.interval or from_zero


def _scales(panel: Panel, series: Sequence[Series], size: tuple[float, float]) -> list[Scale]:
    """Across the page, and up it."""
    x = (panel.x, [each.x for each in series])
    y = (panel.y, [values for each in series for values in (each.y, *_interval(each))])
    across, up = (y, x) if panel.sideways else (x, y)
    return [Scale.of(*across, min(8, int(size[0] / 38))), Scale.of(*up, 6)]


def _segments(starts: Floats, ends: Floats) -> Floats:
    return np.stack([starts, ends, np.full_like(starts, np.nan)], axis=1).reshape(-1, 2)


def _one_per_pixel(points: Floats) -> Floats:
    """Bounds the size of a picture of millions of points."""
    if len(points) < 2000:
        return points.round(1)
    x, y = np.rint(np.nan_to_num(points, nan=0)).astype(int).T
    taken = np.zeros((x.max() + 1, y.max() + 1), bool)
    taken[x, y] = True
    return np.argwhere(taken[1:, 1:]) + 1.0


def _marks(series: Series, x: Scale, y: Scale, sideways: bool) -> Iterator[Shape]:
    def points(values: ArrayLike, beyond: float | None = None) -> Floats:
        both = [x.place(series.x, beyond), y.place(values, beyond)]
        return np.column_stack(both[::-1] if sideways else both)

    kind, colour, ends = series.kind, series.colour, [*map(points, _interval(series))]
    if kind == "band":
        yield Shape("area", np.vstack([ends[0], ends[1][::-1]]), colour, opacity=0.3)
    elif ends:
        yield Shape("line", _segments(*ends), colour, series.size if kind == "bars" else 1)
    if kind in ("line", "dashed", "joined"):
        stroke = Shape("line", points(series.y, np.nan), colour, 1.2 if kind == "joined" else 1.6)
        yield stroke._replace(kind="dashed") if kind == "dashed" else stroke
    if kind in ("dots", "joined"):
        yield Shape("dots", _one_per_pixel(points(series.y, np.nan)), colour, series.size)


def _draw_panel(drawing: Drawing, panel: Panel, across: Scale, up: Scale) -> None:
    left, right = across.pixels[0] - INSET, across.pixels[1]
    bottom, top = up.pixels[0] + INSET, up.pixels[1]

    def line(*points: tuple[float, float], colour: str = BLACK, dashed: bool = False) -> None:
        drawing.shapes.append(Shape("dashed" if dashed else "line", np.array(points), colour))

    for x, name in zip(across.place([*across.ticks]), across.ticks.values(), strict=True):
        line((x, bottom), (x, bottom + 4))
        drawing.texts.append(Text(x, bottom + 17, name))
    for y, name in zip(up.place([*up.ticks]), up.ticks.values(), strict=True):
        line((left, y), (right, y), colour=PALE)
        drawing.texts.append(Text(left - 5, y + 4, name, "end"))
    for x in across.place(across.axis.guides):
        line((x, bottom), (x, top), colour=GREY, dashed=True)
    for y in up.place(up.axis.guides):
        line((left, y), (right, y), colour=GREY, dashed=True)
    line((left, top), (left, bottom), (right, bottom))
    x_scale, y_scale = (up, across) if panel.sideways else (across, up)
    for series in panel.series:
        drawing.shapes += _marks(series, x_scale, y_scale, panel.sideways)
    drawing.texts += [
        Text(left, top - 8, shortened(panel.title), "start"),
        Text((left + right) / 2, bottom + 36, shortened(across.axis.title)),
        Text(left - _gutter(up) + LINE_HEIGHT, (top + bottom) / 2, up.axis.title, turned=True),
    ]


def _gutter(up: Scale) -> float:
    """The width of a vertical axis's labels and title."""
    longest = max(map(len, up.ticks.values()), default=0)
    return 12 + LETTER_WIDTH * longest + LINE_HEIGHT * bool(up.axis.title)


def _draw_legend(drawing: Drawing, series: Sequence[Series], left: float) -> float:
    """In rows along the top. Gives its height."""
    x, y = left, 0.0
    for name, each in {shortened(each.name): each for each in series if each.name}.items():
        width = 40 + LETTER_WIDTH * len(name)
        if y == 0 or x + width > drawing.width + MARGIN:
            x, y = left, y + LINE_HEIGHT
        kind, size = each.kind, min(each.size, 8)
        across = [0.5] if kind in ("dots", "bars") else [0, 1]
        up = [1 if kind in ("band", "bars") else 0.5] * len(across)
        sample = Series(kind, across, up, each.colour, size=size)
        box = (Scale(Axis(), 0, 1, {}, pixels) for pixels in ((x, x + 18), (y + 1, y - 9)))
        drawing.shapes += _marks(sample, next(box), next(box), sideways=False)
        drawing.texts.append(Text(x + 25, y, name, "start"))
        x += width
    return y


def draw(plot: Plot) -> Drawing:
    panels, (width, height) = plot.panels, plot.size
    every = [series for panel in panels for series in panel.series]
    scales = [_scales(each, every if plot.alike else each.series, plot.size) for each in panels]
    columns = 2 if len(panels) == 4 else min(PANELS_PER_ROW, len(panels))
    gutters = [max(_gutter(up) for _, up in scales[at::columns]) for at in range(columns)]
    rights = np.cumsum(np.add(gutters, INSET + width + MARGIN)) - MARGIN
    drawing = Drawing(rights[-1] + MARGIN, 0)
    legend = _draw_legend(drawing, every, min(gutters[0], 60))
    heading = 14 + LINE_HEIGHT * any(panel.title for panel in panels)
    for at, (panel, (across, up)) in enumerate(zip(panels, scales, strict=True)):
        right, top = (
            rights[at % columns],
            legend + heading + at // columns * (heading + height + 50),
        )
        across = replace(across, pixels=(right - width, right))
        _draw_panel(drawing, panel, across, replace(up, pixels=(top + height, top)))
        drawing.height = top + height + 50
    return drawing
