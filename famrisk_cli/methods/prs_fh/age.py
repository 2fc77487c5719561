"""What a cohort teaches about age: its spline, and how family history grows with it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.caching import cached_property
from famrisk_cli.data.privacy import MIN_GROUP, spaced_cuts
from famrisk_cli.methods.prs_fh.inputs import Reports, RiskSample
from famrisk_cli.stats.logistic import Regression
from famrisk_cli.stats.rows import by_rows, cell_totals
from famrisk_cli.stats.shrinkage import CURVE_SD, TermGroup
from famrisk_cli.stats.spline import Spline

# Relatives' thresholds are constant within a band: so many span the spline, and more lie beyond.
BANDS_WITHIN, BANDS_BEYOND = 40, 12
BANDS = BANDS_WITHIN + 2 * BANDS_BEYOND
GROUPS = 10
# The log odds are expected to change by about this much from one end of the spline to the other.
RISE_SD = 5.0


def age_bands(spline: Spline, ages: Floats) -> Integers:
    """-1 for NaN."""

    def piece(rows: slice) -> Integers:
        bands = np.clip(spline.position(ages[rows]) * BANDS_WITHIN + BANDS_BEYOND, 0, BANDS - 1)
        return np.fmax(bands, -1, out=bands).astype(np.int8)

    return np.concatenate(by_rows(piece, len(ages)))


def age_design(spline: Spline, ages: Floats) -> Floats:
    """An intercept, age from -1/2 to 1/2, and the spline's curves."""
    return np.column_stack([np.ones(len(ages)), spline.position(ages) - 0.5, spline.columns(ages)])


def age_priors(spline: Spline) -> list[TermGroup]:
    """For `age_design`."""
    return [TermGroup([1], RISE_SD), TermGroup(range(2, 2 + spline.curves), CURVE_SD, shared=True)]


@dataclass(frozen=True, eq=False)
class Ageing:
    """`term` is the covariate that is age. The population is cut into groups by it.

    Each has a mean of `ages`, its part of `shares`, and a share with each kind of `history`.
    """

    term: str
    spline: Spline
    ages: Floats
    shares: Floats
    history: Mapping[str, Floats]

    def __post_init__(self) -> None:
        rates = [self.shares, *self.history.values()]
        if any(
            own.shape != self.ages.shape or not ((own >= 0) & (own <= 1)).all() for own in rates
        ):
            raise ValueError("age needs shares from 0 to 1 for each of its ages")

    @staticmethod
    def learn(cohort: RiskSample, term: str, spline: Spline) -> "Ageing":
        ages = cohort.inputs.columns()[term]
        bands = age_bands(spline, ages) + 1

        def totals(values: Floats | Flags) -> Floats:
            """Running over the bands. The first has the unknown ages."""
            sums = cell_totals(lambda rows: (bands[rows], values[rows]), len(bands), BANDS + 1)
            return np.append(0, np.cumsum(sums[1:]))

        people = totals(cohort.weights > 0)
        cuts = np.unique([*people.searchsorted(np.arange(GROUPS) * people[-1] / GROUPS), BANDS])
        cuts = cuts[kept] if len(kept := spaced_cuts(people[cuts])) else cuts[[0, -1]]

        def in_groups(values: Floats | Flags) -> Floats:
            return np.diff(totals(values)[cuts])

        everyone = np.diff(people[cuts]), in_groups(cohort.weights)

        def means(values: Floats) -> Floats:
            (known, weight), weights, filled = everyone, cohort.weights, values
            if (unknown := np.isnan(values)).any():
                weights, filled = weights * ~unknown, np.nan_to_num(values)
                known, weight = in_groups(weights > 0), in_groups(weights)
            mean = in_groups(weights * filled) / weight.clip(1e-300)
            return np.where(known < MIN_GROUP, cohort.mean(values), mean)

        shares = everyone[1] + 1e-300
        affected = cohort.inputs.reports.affected
        history = {name: means(flags).clip(0, 1) for name, flags in affected.items()}
        return Ageing(term, spline, means(ages), shares / shares.sum(), history)

    @cached_property
    def band_design(self) -> Floats:
        middles = (np.arange(BANDS) - BANDS_BEYOND + 0.5) / BANDS_WITHIN
        low, high = self.spline.low, self.spline.high
        return age_design(self.spline, low + middles * (high - low))

    def band_prevalences(self, cohort: RiskSample, bands: Integers) -> Floats:
        """The population's, smoothed."""

        def cells(rows: slice) -> tuple[Floats, Floats]:
            return 2 * (bands[rows] + 1.0) + cohort.status[rows], weights[rows]

        # Scaled so that the cases count for as many as they are.
        weights, scale = cohort.weights, cohort.case_share / cohort.population_prevalence
        counts = cell_totals(cells, len(bands), 2 * BANDS + 2)[2:] * scale + 1e-4
        design, status = np.repeat(self.band_design, 2, axis=0), np.arange(2 * BANDS) % 2 == 1
        fit = Regression(design, status, weights=counts).fit_shrunk(age_priors(self.spline))
        return 1 / (1 + np.exp(-np.clip(self.band_design @ fit.coefficients, -15, 15)))

    def given_history(self, reports: Reports) -> Floats:
        """Groups x people: the chance of each age, by Bayes' rule over the known relatives."""
        chances = np.repeat(self.shares[:, None], len(reports.count), axis=1)
        for name in sorted(reports.affected.keys() & self.history.keys()):
            flags, rates = reports.affected[name], self.history[name].clip(1e-3, 0.999)[:, None]
            chances *= np.where(np.isnan(flags), 1, np.where(flags == 1, rates, 1 - rates))
        return chances / chances.sum(axis=0)
