"""SNP heritability by randomised Haseman-Elston regression, in one pass.

With P the projection away from the covariates and K = PXX'P for standardised variants, scaled so
that tr K = tr P, the estimate is y'(K - P)y / tr (K - P)^2. Random vectors z give the denominator,
as the mean of |(K - P)z|^2.

Relatives are alike for more reasons than these variants, so only pairs from different families
count. With A = K - P and S a random sign for each family, A - SAS has twice A's entries for half of
those pairs, and none for any other.
"""

from collections.abc import Sequence

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.data.samples import Samples
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.genotypes.panels import Panels
from famrisk_cli.methods.mixture.blocks import OwnBlock, even_blocks
from famrisk_cli.methods.mixture.problem import MixtureProblem

# With the outcome they fill one panel.
PROBES = 7
# With families, the signs for the outcome and the probes that fill a panel of twice the width.
SIGNINGS, SIGNED_PROBES = 9, 3
SIGNED = [0] * SIGNINGS + [*range(1, 1 + SIGNED_PROBES)]
# Fewer are sites or populations, and leave too few random halves.
MIN_FAMILIES = 10
MIN_SEGMENTS, MIN_SEGMENTS_SHARE = 2000, 0.1


def is_sound(estimate: float, null_error: float, problem: MixtureProblem) -> bool:
    """The regression weighs a region by its linkage. If the genome is a few long segments, as in a
    cross of mice, a large effect in one of them can double the estimate, or halve it."""
    segments = (len(problem.everyone.people) * null_error) ** 2 / 2
    few = min(MIN_SEGMENTS, MIN_SEGMENTS_SHARE * np.count_nonzero(problem.variances))
    return estimate < 1 and segments >= few


class _Products:
    """XX' times the outcome and the probes, and its trace, summed block by block."""

    def __init__(
        self, problem: MixtureProblem, samples: Samples, families: Integers, seed: int
    ) -> None:
        self.design = design = problem.everyone
        people = len(design.people)
        order, random = samples.take(design.people).order(), np.random.default_rng(seed)
        _, first, family = np.unique(families[design.people][order], True, True)
        has_families = MIN_FAMILIES <= len(first) < people
        probes = np.empty((people, SIGNED_PROBES if has_families else PROBES))
        probes[order] = random.choice([-1.0, 1.0], probes.shape)
        self._vectors = design.project(np.column_stack([problem.outcome[design.people], probes]))
        self._signs = None
        if has_families:
            self._signs = np.empty((people, len(SIGNED)))
            self._signs[order] = random.choice([-1.0, 1.0], self._signs.shape)[first[family]]
            signed = design.project(self._signs * self._vectors[:, SIGNED])
            self._vectors = np.column_stack([self._vectors, signed])
        self._panels = Panels.of(self._vectors.astype(np.float32))
        self._sums = Panels.zeros(people, self._vectors.shape[1], np.float32)
        self._precisions = 1 / np.where(problem.variances > 0, problem.variances, np.inf)
        self._trace = np.where(problem.variances > 0, float(people), 0)

    def add(self, own: OwnBlock, loadings: Floats) -> None:
        precisions = self._precisions[own.variants]
        own.add(own.products(self._panels) * precisions[:, None], self._sums)
        self._trace[own.variants] -= precisions * (loadings**2).sum(axis=1)

    def estimate(self) -> tuple[float, float]:
        people, covariates = self.design.basis.shape
        products = self.design.project(self._sums.matrix())
        excess = products * (people - covariates) / max(self._trace.sum(), 1e-3) - self._vectors
        if self._signs is None:
            information = (excess[:, 1:] ** 2).sum() / PROBES
            return self._vectors[:, 0] @ excess[:, 0] / information, np.sqrt(2 / information)
        between = excess[:, SIGNED] - self._signs * excess[:, 1 + SIGNED_PROBES :]
        information = (between[:, SIGNINGS:] ** 2).sum() / (2 * SIGNED_PROBES)
        estimate = self._vectors[:, 0] @ between[:, :SIGNINGS].mean(axis=1) / information
        return estimate, np.sqrt(2 * (1 + 1 / SIGNINGS) / information)


def estimate_heritability(
    matrix: GenotypeMatrix, problems: Sequence[MixtureProblem], families: Integers, seed: int
) -> Floats:
    """For each trait, the estimate and the standard error that it would have without any signal."""
    sums = [_Products(problem, matrix.samples, families, seed) for problem in problems]
    for variants, block in even_blocks(matrix):
        for design in dict.fromkeys(each.design for each in sums):
            own = design.own(variants, block)
            # Without covariates, centring has already done the projection.
            has_covariates = design.basis.shape[1] > 1
            loadings = design.loadings(own) if has_covariates else np.zeros((len(block), 1))
            for each in sums:
                if each.design is design:
                    each.add(own, loadings)
    return np.array([each.estimate() for each in sums])
