"""Percentiles among people of the same age and sex.

People are grouped by sex and in bands of age. Within a band, all are compared as if they were of
its mean age, so that being a little older than the rest moves nobody's percentile.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.data.privacy import MIN_GROUP, spaced_cuts
from famrisk_cli.resources import parallel_map
from famrisk_cli.stats.quantiles import Quantiles

PEOPLE_PER_BAND, MAX_BANDS = 1000, 10
QUANTILES_PER_GROUP = 200
# Each person's value if they were of the given age.
ValuesAt = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Peers:
    """Band k ends at `band_ends[k]`, and has the mean age `ages[k]`. Without ages there is none.

    `groups` are the means of equal parts of each band: for either sex, then for each of `sexes`.
    A group of too few people is empty.
    """

    band_ends: Floats
    ages: Floats
    sexes: Floats
    groups: Sequence[Floats]

    def __post_init__(self) -> None:
        bands = len(self.band_ends) + 1
        if len(self.groups) != bands * (len(self.sexes) + 1) or len(self.ages) not in (0, bands):
            raise ValueError("peers need an age for each band, and a group for each band and sex")

    @staticmethod
    def fit(
        age: Floats, sex: Floats, values_at: ValuesAt, weights: Floats | None = None
    ) -> "Peers | None":
        """NaN is unknown, and `sex` may have any two codes. None if neither tells people apart."""
        codes, counts = np.unique(sex[~np.isnan(sex)], return_counts=True)
        sexes, ends, ages = codes[counts >= MIN_GROUP], np.empty(0), np.empty(0)
        sexes = sexes if len(sexes) == 2 else np.empty(0)
        if len(known := np.sort(age[~np.isnan(age)])) >= MIN_GROUP and known[0] < known[-1]:
            bands = min(max(len(known) // PEOPLE_PER_BAND, 1), MAX_BANDS)
            firsts = np.arange(1, bands) * len(known) // bands
            # An end is a mean of many people, and nobody's own age.
            ends = np.unique([known[at - MIN_GROUP : at + MIN_GROUP].mean() for at in firsts])
            cuts = np.r_[0, known.searchsorted(ends), len(known)]
            kept = spaced_cuts(cuts)
            ends = ends[kept[1:-1] - 1]
            ages = np.array([own.mean() for own in np.split(known, cuts[kept[1:-1]])])
        if not (len(ages) or len(sexes)):
            return None
        count = (len(ends) + 1) * (len(sexes) + 1)
        band, values = Peers(ends, ages, sexes, [np.empty(0)] * count)._placed(age, values_at)
        order = band.argsort(kind="stable")
        starts = band[order].searchsorted(np.arange(len(ends) + 2, dtype=band.dtype))

        def quantiles(rows: Integers) -> Floats:
            if len(rows) < MIN_GROUP:
                return np.empty(0)
            theirs = None if weights is None else weights.take(rows)
            return Quantiles.fit(values.take(rows), theirs, QUANTILES_PER_GROUP).values

        def groups_of(rows: Integers) -> list[Floats]:
            own = sex[rows]
            return [quantiles(rows), *(quantiles(rows.compress(own == code)) for code in sexes)]

        by_band = parallel_map(groups_of, np.split(order, starts)[1:-1])
        return Peers(ends, ages, sexes, [*chain.from_iterable(zip(*by_band, strict=True))])

    def _placed(self, age: Floats, values_at: ValuesAt) -> tuple[Integers, Floats]:
        """Each person's band, or -1, and their value at its age."""
        if not len(self.ages):
            values = values_at(age)
            return np.where(np.isnan(values), -1, 0), values
        # For so few ends, counting is quicker than a search.
        band = np.zeros(len(age), np.int16)
        for end in self.band_ends:
            band += age >= end
        values = values_at(self.ages.take(band))
        return np.where(np.isnan(age + values), -1, band), values

    def percentiles(
        self, age: Floats, sex: Floats, values_at: ValuesAt, otherwise: Floats, risks: bool = False
    ) -> Floats:
        """`otherwise` serves for an unknown age. With `risks`, values run from 0 to 1."""
        (band, values), found = self._placed(age, values_at), otherwise.copy()
        bands, group = len(self.band_ends) + 1, band.copy()
        filled = np.array([len(own) > 0 for own in self.groups])
        for at, code in enumerate(self.sexes, 1):
            group[(sex == code) & (band >= 0) & filled[at * bands + band]] += at * bands
        for own in np.flatnonzero(filled).tolist():
            if len(rows := np.flatnonzero(group == own)):
                quantiles = Quantiles.even(self.groups[own])
                quantiles = quantiles.between(0, 1) if risks else quantiles
                found[rows] = quantiles.percentiles(values[rows])
        return found


@dataclass(frozen=True, eq=False)
class LinearPeers:
    """For a predictor that is linear in covariates. `age` and `sex` are columns of those."""

    peers: Peers
    age: int | None = None
    sex: int | None = None

    @staticmethod
    def fit(
        predictor: Floats,
        covariates: Floats,
        effects: Floats,
        columns: tuple[int | None, int | None],
        weights: Floats | None = None,
    ) -> "LinearPeers | None":
        peers = Peers.fit(*_traits(predictor, covariates, effects, *columns), weights)
        return LinearPeers(peers, *columns) if peers else None

    def percentiles(
        self, predictor: Floats, covariates: Floats, effects: Floats, otherwise: Floats
    ) -> Floats:
        """`covariates` are NaN where they are unknown."""
        traits = _traits(predictor, covariates, effects, self.age, self.sex)
        return self.peers.percentiles(*traits, otherwise)


def _traits(
    predictor: Floats, covariates: Floats, effects: Floats, age: int | None, sex: int | None
) -> tuple[Floats, Floats, ValuesAt]:
    unknown = np.full(len(predictor), np.nan)
    ages, sexes = (unknown if column is None else covariates[:, column] for column in (age, sex))
    slope = 0.0 if age is None else effects[age]
    return ages, sexes, lambda others: predictor + slope * np.nan_to_num(others - ages)
