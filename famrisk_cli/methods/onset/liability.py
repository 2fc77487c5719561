"""A liability of variance 1 that spans the threshold model and proportional hazards.

Onset comes when a threshold, which falls with age, meets the liability. What families share of it
is normal. A person's own part is normal in the threshold model, and Gumbel under proportional
hazards. Here it is normal plus an exponential tail, whose third cumulant is `proportionality` (0 to
1) times that of the Gumbel distribution's own exponential tail.
"""

from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.data.caching import cached_property
from famrisk_cli.kernels import skewed
from famrisk_cli.kernels.conditioning import ABOVE, EXACTLY
from famrisk_cli.kernels.normal import normal_cdf, normal_cuts

# A Gumbel variable is an exponential one of variance 1 plus a nearly normal rest, pi^2 / 6 in all.
GUMBEL_TAIL = 6 / np.pi**2
QUANTILES = np.linspace(-skewed.WIDEST, skewed.WIDEST, 321)
FARTHEST_QUANTILE = 6.0
# A stretch of the thresholds leaves this one in place.
PIVOT = 1.5
# No chance is taken as smaller, so a case at an age with no incidence is rare, not impossible.
MIN_CHANCE = 1e-5
NODES = np.linspace(-7, 7, 71)
WEIGHTS = np.exp(-(NODES**2) / 2)


def quantiles_of(chances: Floats, smallest: float = MIN_CHANCE) -> Floats:
    """The points that a standard normal exceeds with these chances."""
    chances = np.clip(chances, smallest, 1 - smallest)
    normal_cuts(chances.ravel(), quantiles := np.empty(chances.size))
    return quantiles.reshape(chances.shape)


def chances_of(quantiles: Floats) -> Floats:
    normal_cdf(-quantiles.ravel(), chances := np.empty(quantiles.size))
    return chances.reshape(quantiles.shape)


def weigh(gaps: Floats, sds: Floats | float, tail: float, kinds: Integers | int = ABOVE) -> Floats:
    """For thresholds that lie `gaps` above the means, with `sds` those of the normal parts.

    The rows are the chance, and the first and minus the second derivative of its log by the mean.
    """
    found = np.empty((3, len(gaps)))
    sds, kinds = np.full(len(gaps), sds, float), np.full(len(gaps), kinds, np.int8)
    skewed.weigh_each(np.ascontiguousarray(gaps), sds, tail, kinds, found)
    return found


@dataclass(frozen=True)
class Scale:
    """From the normal quantile of a cumulative incidence to the threshold of this liability.

    `shift` and `stretch` first take the incidence in the families at hand to the population's.
    """

    tail: float
    shift: float = 0.0
    stretch: float = 0.0

    @cached_property
    def cuts(self) -> Floats:
        moved = QUANTILES + self.shift + self.stretch * (QUANTILES - PIVOT)
        if self.tail == 0:
            return moved
        inside = np.clip(moved, -FARTHEST_QUANTILE, FARTHEST_QUANTILE)
        skewed.skewed_cuts(inside, self.tail, cuts := np.empty(len(moved)))
        return cuts + moved - inside

    def thresholds(self, quantiles: Floats) -> Floats:
        skewed.cuts_at(self.cuts, np.ravel(quantiles), found := np.empty(quantiles.size))
        return found.reshape(quantiles.shape)

    def log_likelihoods(
        self, kinds: Integers, quantiles: Floats, mean: Floats, variance: Floats
    ) -> Floats:
        """An onset's density is per unit of its quantile, which no parameter changes."""
        chances = weigh(self.thresholds(quantiles) - mean, np.sqrt(variance), self.tail, kinds)[0]
        exact = np.flatnonzero(kinds == EXACTLY)
        chances[exact] *= np.interp(quantiles[exact], QUANTILES, np.gradient(self.cuts, QUANTILES))
        return np.log(np.maximum(chances, 1e-300))


@dataclass(frozen=True)
class Shares:
    """h2, c2 and r, as shares of this liability; the rest is as in `Scale`."""

    heritability: float
    environment: float
    score_correlation: float = 0.0
    threshold_shift: float = 0.0
    threshold_stretch: float = 0.0
    proportionality: float = 0.0

    @staticmethod
    def of(point: Floats) -> "Shares":
        return Shares(*point.tolist())

    @cached_property
    def scale(self) -> Scale:
        own = GUMBEL_TAIL * (1 - self.heritability - self.environment)
        tail = own**0.5 * self.proportionality ** (1 / 3)
        return Scale(tail, self.threshold_shift, self.threshold_stretch)


def tetrachoric(covariances: Floats, tail: float, prevalence: float) -> Floats:
    """The correlations of normal liabilities that give two relatives the same chance of both
    being affected as these `covariances` do.
    """

    def both(shared: Floats, tail: float) -> Floats:
        threshold = Scale(tail).thresholds(quantiles_of(np.array([prevalence])))
        gaps = threshold - np.sqrt(shared)[:, None] * NODES
        sds = np.repeat(np.sqrt(1 - shared - tail**2), len(NODES))
        return weigh(gaps.ravel(), sds, tail)[0].reshape(gaps.shape) ** 2 @ WEIGHTS

    grid = np.linspace(0, 0.96, 97)
    return np.interp(both(covariances, tail), both(grid, 0.0), grid) if tail else covariances
