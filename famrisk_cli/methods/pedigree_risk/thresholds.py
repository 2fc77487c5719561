"""The liability above which a person has the disease, by age, sex and birth cohort."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.incidence import SEX_CODES, Incidence, birth_cohorts
from famrisk_cli.data.pedigree import OLDEST_AGE, Pedigree
from famrisk_cli.data.samples import UNKNOWN_SEX
from famrisk_cli.kernels.conditioning import ABOVE, BELOW, EXACTLY
from famrisk_cli.kernels.relatives import UNKNOWN

# No chance is taken as smaller, so a case at an age with no incidence is rare, not impossible.
LEAST_CHANCE = 1e-5
# A group's estimate is drawn toward the whole cohort's by this many imagined cases.
PRIOR_CASES = 5.0
FEWEST_WITH_AGE = 10
COHORT_YEARS = 20
EM_STEPS = 60
SMOOTHING_YEARS = 2.0


@dataclass(frozen=True, eq=False)
class Thresholds:
    """`prevalence[sex, is a parent]` serves people of unknown age, and all if there are no ages."""

    incidence: Incidence | None
    prevalence: Floats

    @staticmethod
    def from_document(document: Mapping[str, Any]) -> "Thresholds":
        incidence = document["incidence"] and Incidence.from_document(document["incidence"])
        prevalence = np.array(document["prevalence"], float).reshape(SEX_CODES, 2)
        return Thresholds(incidence, prevalence)

    def at(self, pedigree: Pedigree, rows: Integers, age: Floats) -> Floats:
        """Some people's thresholds at the given ages; NaN for a sex that has no incidence."""
        sex = pedigree.sex[rows]
        chance = self.prevalence[sex, pedigree.is_parent[rows].astype(np.int8)]
        if self.incidence:
            by_age = self.incidence.cumulative(sex, pedigree.birth_year[rows], age)
            has_no_rates = np.isnan(self.incidence.rates[:, 0, 0])[sex]
            chance = np.where(np.isnan(age) & ~has_no_rates, chance, by_age)
        return -ndtri(np.clip(chance, LEAST_CHANCE, 1 - LEAST_CHANCE))

    def evidence(self, pedigree: Pedigree, status: Floats) -> tuple[Integers, Floats]:
        """Whether each liability is BELOW, ABOVE or EXACTLY a bound, or UNKNOWN; and the bound."""
        rows = np.flatnonzero(~np.isnan(status))
        age, is_onset = _telling_ages(pedigree, status, rows)
        kind, bound = np.full(len(status), UNKNOWN, np.int8), np.full(len(status), np.nan)
        bound[rows] = self.at(pedigree, rows, age)
        is_exact = is_onset & (self.incidence is not None)
        kind[rows] = np.select([is_exact, status[rows] == 1], [EXACTLY, ABOVE], BELOW)
        kind[np.isnan(bound)] = UNKNOWN
        return kind, bound


def _telling_ages(pedigree: Pedigree, status: Floats, rows: Integers) -> tuple[Floats, Flags]:
    """A case's age at onset where it is known, else the person's age; and which it is."""
    onset = pedigree.onset_age[rows]
    is_onset = (status[rows] == 1) & ~np.isnan(onset)
    return np.where(is_onset, onset, pedigree.age[rows]), is_onset


def _smoother(spread: float) -> Floats:
    years = np.arange(OLDEST_AGE)
    weights = np.exp(-0.5 * ((years[:, None] - years) / spread) ** 2)
    return weights / weights.sum(axis=1, keepdims=True)


def _onward(counts: Floats) -> Floats:
    """The sum over each age and all later ones."""
    return np.cumsum(counts[..., ::-1], axis=-1)[..., ::-1]


def _hazards(spared: Floats, by_then: Floats, onsets: Floats) -> Floats:
    """Rates from cohorts x ages counts of the unaffected, cases of unknown onset, and onsets.

    Smoothed EM (Turnbull 1976; Silverman et al. 1990), with a factor for each cohort. The middle
    of a year stands for every age in it.
    """
    factor, baseline = np.ones((len(spared), 1)), np.full(OLDEST_AGE, 1e-3)
    light, final = _smoother(0.7), _smoother(SMOOTHING_YEARS)
    for step in range(EM_STEPS, 0, -1):
        reached = -np.expm1(-np.cumsum(factor * baseline, axis=1))
        struck = np.diff(reached, axis=1, prepend=0)
        per_chance = by_then / np.maximum(reached - struck / 2, 1e-12)
        events = onsets + struck * (_onward(per_chance) - per_chance / 2)
        exposure = _onward(spared + events) - (spared + events) / 2
        smoother = light if step > 1 else final
        # Where nobody is left to observe, one imagined person keeps the rate at its average.
        average = events.sum() / exposure.sum()
        at_risk = (factor * exposure).sum(axis=0) @ smoother + 1
        baseline = (events.sum(axis=0) @ smoother + average) / at_risk
        if len(spared) > 1:
            factor = (events.sum(axis=1) + PRIOR_CASES) / (exposure @ baseline + PRIOR_CASES)
            factor = factor[:, None]
    # That a birth year is missing must not tell of the status: cohort 0 gets everyone's average.
    factor[0] = np.average(factor[:, 0], weights=exposure @ baseline)
    return factor * baseline


def _estimate_incidence(pedigree: Pedigree, status: Floats, weights: Floats) -> Incidence | None:
    """None if too few cases, or too few others, have an age."""
    rows = np.flatnonzero(weights)
    age, is_onset = _telling_ages(pedigree, status, rows)
    has_age = age > 0
    rows, age, is_onset = rows[has_age], age[has_age], is_onset[has_age]
    kind = status[rows].astype(np.int64) + is_onset
    if min((kind == 0).sum(), (kind > 0).sum()) < FEWEST_WITH_AGE:
        return None
    born = pedigree.birth_year[rows]
    first_years = np.unique(born[~np.isnan(born)] // COHORT_YEARS) * COHORT_YEARS
    shape = (SEX_CODES, 3, len(first_years) + 1, OLDEST_AGE)
    year = np.minimum(age.astype(np.int64), OLDEST_AGE - 1)
    place = (pedigree.sex[rows], kind, birth_cohorts(first_years, born), year)
    counts = np.bincount(np.ravel_multi_index(place, shape), weights[rows], np.prod(shape))
    counts = counts.reshape(shape)
    rates = np.array([_hazards(*counts.sum(axis=0))] * SEX_CODES)
    for sex in range(UNKNOWN_SEX + 1, SEX_CODES):
        if PRIOR_CASES * FEWEST_WITH_AGE <= counts[sex].sum() < counts.sum():
            rates[sex] = _hazards(*counts[sex])
    return Incidence(rates, first_years, float(np.ceil(np.quantile(age, 0.99))))


def estimate_thresholds(
    pedigree: Pedigree, status: Floats, weights: Floats, incidence: Incidence | None
) -> Thresholds:
    """From the people of known status who have a weight; by age from `incidence` if it is given."""
    weights = np.where(np.isnan(status), 0, weights)
    incidence = incidence or _estimate_incidence(pedigree, status, weights)
    rows = np.flatnonzero(weights)
    group = pedigree.sex[rows] * 2 + pedigree.is_parent[rows]

    def totals(values: Floats) -> Floats:
        return np.bincount(group, values * weights[rows], 2 * SEX_CODES).reshape(SEX_CODES, 2)

    def drawn_to(prior: Floats | float, counted: Floats) -> Floats:
        cases = totals(counted * status[rows]) + PRIOR_CASES
        return cases / (totals(counted) + PRIOR_CASES / prior)

    overall = max(float(np.average(status[rows], weights=weights[rows])), LEAST_CHANCE)
    prevalence = drawn_to(overall, np.ones(len(rows)))
    if incidence:
        prevalence = drawn_to(prevalence, np.isnan(_telling_ages(pedigree, status, rows)[0]) * 1.0)
    return Thresholds(incidence, prevalence)
