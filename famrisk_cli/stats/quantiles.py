"""A population's distribution, kept as the means of equal groups, and percentiles within it."""

from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.data.privacy import MIN_GROUP

MAX_QUANTILES = 1000
# Values this close, as a share of their size or of the whole range, differ only by rounding.
TIE = 1e-7


@dataclass(frozen=True, eq=False)
class Quantiles:
    """`values` rise, and `levels` are their percentiles."""

    values: Floats
    levels: Floats

    def __post_init__(self) -> None:
        if not self.values.size or not self.values.shape == self.levels.shape == (
            self.values.size,
        ):
            raise ValueError("quantiles need at least one value, and a percentile for each")

    @staticmethod
    def even(values: Floats) -> "Quantiles":
        """From the means of equal groups."""
        return Quantiles(np.sort(values), 100 * (np.arange(len(values)) + 0.5) / len(values))

    @staticmethod
    def fit(
        values: Floats, weights: Floats | None = None, most: int = MAX_QUANTILES
    ) -> "Quantiles":
        """`weights` make a sample stand for its population."""
        # Even a group of the heaviest people has MIN_GROUP of them.
        size = len(values) if weights is None else np.round((weights / weights.max()).sum())
        groups = int(np.clip(size // MIN_GROUP, 1, most))
        people, totals = np.arange(len(values) + 1.0), np.zeros(len(values) + 1)
        if weights is None:
            np.cumsum(ranked := np.sort(values), dtype=float, out=totals[1:])
        else:
            order = np.argsort(values)
            ranked, weights = values[order], weights[order]
            np.cumsum(weights, out=people[1:])
            np.cumsum(weights * ranked, out=totals[1:])
        edges = np.linspace(0, people[-1], groups + 1)
        means = np.diff(np.interp(edges, people, totals)) / np.diff(edges)
        # A mean lies within its group, so groups of people who tie get exactly their value.
        first = people.searchsorted(edges[:-1], "right") - 1
        last = people.searchsorted(edges[1:]) - 1
        return Quantiles.even(np.clip(means, ranked[first], ranked[last]))

    def between(self, lowest: float, highest: float) -> "Quantiles":
        """For values that have bounds, as risks do: percentiles go on to 0 and 100 there."""
        return Quantiles(np.r_[lowest, self.values, highest], np.r_[0, self.levels, 100])

    def shifted(self, offset: float) -> "Quantiles":
        return Quantiles(self.values + offset, self.levels)

    def _margin(self, values: Floats) -> Floats:
        return np.minimum(TIE * abs(values), TIE * np.ptp(self.values) + 1e-12 * abs(values))

    def percentiles(self, values: Floats, z_scores: bool = False) -> Floats:
        """From 0 to 100, and NaN for NaN. People who tie get the middle of their range.

        For `z_scores`, the distribution is normal in shape between and beyond the quantiles.
        """
        if z_scores:
            from scipy.special import ndtr, ndtri

            inside = np.clip(values, self.values[0], self.values[-1])
            probit = np.interp(inside, self.values, ndtri(self.levels / 100))
            found = 100 * ndtr(probit + values - inside)
        else:
            found = np.interp(values, self.values, self.levels)
            found[np.isnan(values)] = np.nan
        if (np.diff(self.values) <= self._margin(self.values[1:])).any():
            margin = self._margin(values)
            first = self.values.searchsorted(values - margin)
            last = self.values.searchsorted(values + margin, "right") - 1
            tied = last > first
            found[tied] = (self.levels[first[tied]] + self.levels[last[tied]]) / 2
        return found
