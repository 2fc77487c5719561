"""A kind of relative's prevalence and pseudo-heritability, by maximum likelihood.

A person and their n relatives of one kind share a factor u, so that any two liabilities have the
correlation rho, half the pseudo-heritability. The likelihood is of the relatives' statuses given
the person's own, and so holds in a case-control sample. With n = 1 it is the tetrachoric one.

Older people have older relatives. Where ages are known, both thresholds therefore follow the
person's age, and rho is the resemblance of relatives at a given age.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.family_history import MAX_SIBLINGS
from famrisk_cli.methods.prs_fh.inputs import RiskSample
from famrisk_cli.methods.prs_fh.liability import Resemblance, affected_siblings
from famrisk_cli.resources import parallel_map
from famrisk_cli.stats.conditioning import AT_LEAST_ONE
from famrisk_cli.stats.rows import cell_totals

# The paper caps pseudo-heritability at 1.8. An estimate that ends at MIN_RHO is 0.
MIN_RHO, MAX_RHO = 0.001, 0.9
FACTOR = np.linspace(-7, 7, 71)
DELTA = 1e-4
STENCIL = DELTA * np.array([(first, second) for first in (-1, 0, 1) for second in (-1, 0, 1)])
MAX_THRESHOLD = 6.0
# The SDs of the normal priors on a threshold's change over all ages, and on its curves.
RISE_SD, CURVE_SD = 3.0, 0.1


@dataclass(frozen=True, eq=False)
class AgeBands:
    """Each person's band, or -1. Each band has a row of `design`, and people's own threshold."""

    bands: Integers
    design: Floats
    own_thresholds: Floats


@dataclass(frozen=True, eq=False)
class _Tally:
    """`people` is answers x (controls, cases). An answer is a band, relatives, and affected.

    The relatives' threshold in each band is `design` times all parameters but the last, rho.
    """

    band: Integers
    relatives: Floats
    affected: Floats
    people: Floats
    design: Floats
    own_thresholds: Floats

    @property
    def prior(self) -> Floats:
        terms = self.design.shape[1]
        return np.append([0, RISE_SD**-2, *[CURVE_SD**-2] * terms][:terms], 0)

    def thresholds(self, point: Floats) -> Floats:
        return self.design @ point[:-1]

    def _log_likelihoods(self, point: Floats, moves: Floats) -> Floats:
        """Moves of (threshold, rho) x answers, up to a constant."""
        threshold = self.thresholds(point)[:, None] + moves[:, 0, None, None]
        rho = point[-1] + moves[:, 1, None, None]
        shared, noise = np.sqrt(rho) * FACTOR, np.sqrt(1 - rho)
        own = (shared - self.own_thresholds[:, None]) / noise
        density = np.exp(-(FACTOR**2) / 2) * ndtr(np.stack([-own, own], axis=2))
        density /= density.sum(axis=3, keepdims=True)
        ill, well = (log_ndtr(side * (shared - threshold) / noise) for side in (1, -1))
        exact = np.maximum(self.affected, 0)[:, None]
        chance = (self.relatives[:, None] - exact) * well[:, self.band] + exact * ill[:, self.band]
        some = self.affected == AT_LEAST_ONE
        chance[:, some], chance[:, ~some] = -np.expm1(chance[:, some]), np.exp(chance[:, ~some])
        given_status = np.einsum("masf,maf->mas", density[:, self.band], chance)
        return (np.log(given_status + 1e-300) * self.people).sum(axis=2)

    def objective(self, point: Floats) -> float:
        return self._log_likelihoods(point, np.zeros((1, 2))).sum() - self.prior @ point**2 / 2

    def derivatives(self, point: Floats) -> tuple[float, Floats, Floats]:
        """The objective, its gradient and the information, by central differences."""
        near, design = (
            self._log_likelihoods(point, STENCIL).reshape(3, 3, -1),
            self.design[self.band],
        )
        first = np.append((near[2, 1] - near[0, 1]) @ design, (near[1, 2] - near[1, 0]).sum())
        second = np.empty((len(point), len(point)))
        second[:-1, :-1] = design.T * np.diff(near[:, 1], 2, axis=0) @ design
        cross = (near[2, 2] - near[2, 0] - near[0, 2] + near[0, 0]) / 4
        second[-1] = second[:, -1] = np.append(cross @ design, np.diff(near[1], 2, axis=0).sum())
        return (
            near[1, 1].sum() - self.prior @ point**2 / 2,
            first / (2 * DELTA) - self.prior * point,
            np.diag(self.prior) - second / DELTA**2,
        )


def _maximise(tally: _Tally, point: Floats, max_rho: float) -> tuple[Floats, Floats]:
    """Newton's method within bounds. Returns the best point and the information there."""
    high = np.append(np.full(len(point) - 1, 2 * MAX_THRESHOLD), max_rho)
    low = np.append(-high[:-1], MIN_RHO)
    point = np.clip(point, low, high)
    for _ in range(100):
        current, gradient, information = tally.derivatives(point)
        free = np.where(gradient > 0, point < high, point > low)
        curvatures, axes = np.linalg.eigh(information * np.outer(free, free))
        step = axes @ (axes.T @ (gradient * free) / np.maximum(abs(curvatures), 1e-6))
        if step @ gradient < 1e-7:
            return np.clip(point + step * (abs(step).max() < 0.01), low, high), information
        step /= max(1, abs(step).max(), 2 * abs(step[-1]))
        trials = (np.clip(point + step / 3**cuts, low, high) for cuts in range(8))
        if (
            better := next((own for own in trials if tally.objective(own) > current), None)
        ) is None:
            break
        point = better
    return point, information


def _tally(
    cohort: RiskSample, relatives: Floats, affected: Floats, ages: AgeBands | None
) -> _Tally:
    known = (relatives > 0) & ~np.isnan(affected) & (cohort.counts > 0)
    if ages is None:
        share = cohort.mean(cohort.status, known)
        threshold = -ndtri(share if 0 < share < 1 else cohort.population_prevalence)
        ages = AgeBands(np.zeros(len(known), np.int8), np.ones((1, 1)), np.array([threshold]))
    known &= ages.bands >= 0
    base = min(int(np.max(relatives, where=known, initial=0)), MAX_SIBLINGS) + 2
    bands = ages.bands

    def answers(rows: slice) -> tuple[Floats, Flags]:
        answer = (bands[rows] * float(base) + relatives[rows]) * base + affected[rows] + 1
        return np.fmax(answer * 2 + cohort.status[rows], 0) * known[rows], known[rows]

    people = cell_totals(answers, len(known), 2 * len(ages.design) * base**2)
    given = np.flatnonzero(people.reshape(-1, 2).any(axis=1))
    band, number, ill = given // base**2, given // base % base, given % base - 1
    return _Tally(
        band,
        number.astype(float),
        ill.astype(float),
        people.reshape(-1, 2)[given] * 1.0,
        ages.design,
        ages.own_thresholds,
    )


def estimate_resemblance(
    cohort: RiskSample,
    relatives: Floats,
    affected: Floats,
    ages: AgeBands | None = None,
    start: Resemblance | None = None,
) -> Resemblance:
    """`affected` is how many of each person's `relatives` are: a count, AT_LEAST_ONE or NaN."""
    tally = _tally(cohort, relatives, affected, ages)
    people = tally.people.sum(axis=1)
    ill, everyone = people @ abs(tally.affected), people @ tally.relatives
    if ill in (0, everyone):
        return Resemblance(1 - 1 / cohort.size if ill else 1 / cohort.size, 0.0)
    concordant = (tally.people[:, 1] * tally.affected).any() and tally.people[:, 0].any()
    point = np.r_[-ndtri(ill / everyone), np.zeros(tally.design.shape[1] - 1), 0.2]
    if start and start.thresholds is not None:
        point = np.append(np.linalg.lstsq(tally.design, start.thresholds)[0], start.pseudo_h2 / 2)
    point, information = _maximise(tally, point, MAX_RHO if concordant else MIN_RHO)
    rho, thresholds = point[-1], tally.thresholds(point).clip(-MAX_THRESHOLD, MAX_THRESHOLD)
    # The prevalence is the mean over the population's ages.
    shares: Floats = np.ones(1)
    if ages:
        bands, weights = ages.bands, cohort.weights
        totals = cell_totals(
            lambda rows: (bands[rows] + 1, weights[rows] * (relatives[rows] > 0)),
            len(bands),
            len(thresholds) + 1,
        )
        shares = totals[1:] / totals[1:].sum()
    errors = np.full(2, np.nan)
    if MIN_RHO < rho < MAX_RHO and np.linalg.eigvalsh(information)[0] > 1e-6:
        covariance = np.linalg.inv(information)
        gradient = shares * np.exp(-(thresholds**2) / 2) / np.sqrt(2 * np.pi) @ tally.design
        errors = np.sqrt([gradient @ covariance[:-1, :-1] @ gradient, 4 * covariance[-1, -1]])
    return Resemblance(
        float(shares @ ndtr(-thresholds)),
        float(2 * rho * (rho > MIN_RHO)),
        float(errors[0]),
        float(errors[1]),
        thresholds if ages else None,
    )


def estimate_relatives(
    cohort: RiskSample,
    relatives: Sequence[str],
    counted: bool,
    ages: AgeBands | None = None,
    starts: Mapping[str, Resemblance] | None = None,
) -> dict[str, Resemblance]:
    reports = cohort.inputs.reports

    def estimate(name: str) -> Resemblance:
        if name == "sibling" and counted:
            affected = affected_siblings(reports)
            number = np.maximum(reports.count, np.nan_to_num(affected))
        else:
            number, affected = np.broadcast_to(1.0, len(cohort.status)), reports.flag(name)
        return estimate_resemblance(cohort, number, affected, ages, (starts or {}).get(name))

    return dict(zip(relatives, parallel_map(estimate, relatives), strict=True))
