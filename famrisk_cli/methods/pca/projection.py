"""New people's components, from saved loadings. Each person's depend on their calls alone."""

from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.weights import Reason
from famrisk_cli.genotypes.coding import COPIES, MISSING
from famrisk_cli.genotypes.matching import Match
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.genotypes.panels import Panels
from famrisk_cli.messages import progress
from famrisk_cli.methods.pca.extent import DISTANCES

# A component is unknown for someone whose calls carry less of its weight.
MIN_WEIGHT = 0.25
# A rarer variant adds mostly noise to a component or a distance.
MIN_FREQUENCY = 0.01
# Of a standardised genotype, so that one rare homozygote makes nobody a stranger.
MAX_SQUARE = 50


@dataclass(frozen=True, eq=False)
class Loadings:
    """`values` is variants x components, per copy of the allele that has `frequency`."""

    values: Floats
    frequency: Floats

    def shares(self) -> Floats:
        """Each variant's share of each component: its squared loading per standard deviation."""
        squares = self.values**2 * (self.frequency * (1 - self.frequency))[:, None]
        return squares / np.maximum(squares.sum(axis=0), 1e-300)

    def signatures(self) -> Floats:
        """A number for each component that tells its loadings from others, in any row order."""
        lengths = np.linalg.norm(self.values, axis=0)
        return self.frequency @ self.values / np.maximum(lengths, 1e-300)

    def variances(self) -> Floats:
        """What a component of 1 adds to a new person's mean squared standardised genotype."""
        hets = 2 * self.frequency * (1 - self.frequency)
        return 1 / (len(hets) * np.maximum(hets @ self.values**2, 1e-300))

    def distance(self, components: Floats, excess: Floats) -> Floats:
        """People x DISTANCES, off the axes: what those leave of the `excess` of a projection."""
        return excess - (components**2 * self.variances()).sum(axis=1)[:, None] * [1, 0.5]


@dataclass(frozen=True, eq=False)
class Projected:
    """`excess` is people x DISTANCES, from the frequencies of the loadings."""

    components: Floats
    excess: Floats


def _terms(loadings: Loadings, rows: Integers, swapped: Flags, shares: Floats) -> Floats:
    """Variants x codes x columns: what a call adds to each sum, and then to each sum's weight."""
    frequency, count = loadings.frequency[rows, None], loadings.values.shape[1]
    copies = np.where(swapped[:, None], 2 - COPIES, COPIES)
    centred, variance = copies - 2 * frequency, 2 * frequency * (1 - frequency)
    terms = np.empty((len(rows), 4, 2 * shares.shape[1]))
    terms[:, :, shares.shape[1] :] = shares[rows, None]
    terms[:, :, :count] = centred[:, :, None] * loadings.values[rows, None]
    weights = shares[rows, -1:] / np.maximum(variance, 1e-300)
    squares = np.minimum(centred**2, MAX_SQUARE * variance)
    terms[:, :, count] = (squares - variance) * weights
    terms[:, :, count + 1] = (squares - (copies == 1)) * weights / 2
    terms[:, MISSING] = 0
    return terms


def project(matrix: GenotypeMatrix, loadings: Loadings, match: Match | None = None) -> Projected:
    """Without a `match`, the matrix has the variants of the loadings.

    A missing call would pull a person towards 0, so each sum is divided by the share of the
    component that the person has calls for.
    """
    if match is None:
        used = variants = rows = np.arange(len(loadings.frequency))
        swapped = np.zeros(len(used), bool)
    else:
        used, swapped = np.flatnonzero(match.reason == Reason.USED), match.swapped
        used = used[np.argsort(match.variant[used], kind="stable")]
        variants, rows = np.unique(match.variant[used], return_inverse=True)
    common = abs(loadings.frequency - 0.5) <= 0.5 - MIN_FREQUENCY
    shares = np.column_stack([loadings.shares(), *[common / max(common.sum(), 1)] * len(DISTANCES)])
    sums = Panels.zeros(matrix.shape[0], 2 * shares.shape[1])
    with progress("Projecting", len(variants)) as advance:
        # A variant that is used twice would shift the later groups of rows in a wide block.
        for span, block in matrix.select_variants(variants).blocks(wide=len(rows) == len(variants)):
            inside = slice(*np.searchsorted(rows, [span.start, span.stop]))
            terms = _terms(loadings, used[inside], swapped[used[inside]], shares)
            block.take(rows[inside] - span.start).add_products(terms, sums)
            advance(len(block))
    projected, called = np.split(sums.matrix(), 2, axis=1)
    projected = projected / np.where(called >= MIN_WEIGHT, called, np.nan)
    return Projected(*np.split(projected, [-len(DISTANCES)], axis=1))


def were_fitted(projected: Floats, fitted: Floats, shrinkage: Floats) -> Flags:
    """Who is the person who had these components in the fit, and not just someone with their ID.

    Those who shaped the loadings do not shrink, so for them the correction overshoots.
    """
    uncorrected = np.linalg.norm(projected * shrinkage - fitted, axis=1)
    return uncorrected < np.linalg.norm(projected - fitted, axis=1) / 2
