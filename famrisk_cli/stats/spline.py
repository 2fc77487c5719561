"""A natural cubic spline of age, as age itself plus columns whose coefficients are its curvature.

Shrinking those coefficients toward 0 (`stats.shrinkage`) is the second-difference penalty of Eilers
and Marx 1996. The curve is straight beyond its ends.
"""

from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.data.privacy import MIN_GROUP
from famrisk_cli.stats.rows import by_rows

CURVES = 5
MIN_DISTINCT = 4
# The share of people beyond each end, so that a few stray ages cannot stretch the knots.
TAIL = 0.005


@dataclass(frozen=True)
class Spline:
    """Knots are evenly spaced from `low` to `high`, with `curves` of them between."""

    low: float
    high: float
    curves: int = CURVES

    def __post_init__(self) -> None:
        if not self.low < self.high:
            raise ValueError("a spline's low must be below its high")

    @staticmethod
    def covering(ages: Floats) -> "Spline | None":
        """None for too few people or ages. Each end is a mean of at least MIN_GROUP people."""
        known = np.sort(ages[~np.isnan(ages)])
        if len(known) < 4 * MIN_GROUP or np.count_nonzero(np.diff(known)) + 1 < MIN_DISTINCT:
            return None
        inner = known[int(TAIL * len(known)) : len(known) - int(TAIL * len(known))]
        low, high = float(inner[:MIN_GROUP].mean()), float(inner[-MIN_GROUP:].mean())
        return Spline(low, high) if low < high else None

    def names(self, term: str) -> list[str]:
        return [f"{term}:curve{knot}" for knot in range(1, self.curves + 1)]

    def position(self, ages: Floats) -> Floats:
        """0 at `low` and 1 at `high`."""
        return (ages - self.low) / (self.high - self.low)

    def columns(self, ages: Floats) -> Floats:
        """People x curves; NaN for NaN. Each bends at one knot, and is 0 at both ends.

        So age's own coefficient is the mean slope from `low` to `high`. A curve's coefficient is
        the second difference of the fitted function at its knot.
        """
        last = self.curves + 1
        columns = np.empty((len(ages), self.curves), order="F")

        def fill(rows: slice) -> None:
            steps = self.position(ages[rows]) * last
            for knot in range(1, last):
                near = np.maximum(1 - abs(steps - knot), 0)
                hinge = np.maximum(steps - knot, 0) + near * near * near / 6
                columns[rows, knot - 1] = hinge - steps * (1 - knot / last)

        by_rows(fill, len(ages))
        return columns
