"""A person's liability given their score, parents and siblings, by Pearson-Aitken conditioning."""

from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.kernels.conditioning import (
    AT_LEAST_ONE,
    FATHER,
    MOTHER,
    PERSON,
    SCORE,
    SIBLING,
    condition_nuclear_families,
    empty_moments,
)
from famrisk_cli.resources import parallel_map, spans

__all__ = ["AT_LEAST_ONE", "Relative", "condition_on_history"]

PEOPLE_AT_ONCE = 1 << 14


@dataclass(frozen=True, eq=False)
class Relative:
    """One kind of relative, whose liability has mean 0 and variance 1.

    `affected` is 1, 0 or NaN (unknown) for a parent. For siblings it is the exact count,
    AT_LEAST_ONE or NaN. `covariance` is with the person's liability: half the pseudo-heritability.
    """

    affected: Floats
    threshold: Floats | float
    covariance: float


def _prior(mother: float, father: float, sibling: float, score_correlation: float) -> Floats:
    """The lower triangle of Equation 3 of Hujoel et al. 2022, for a score of variance 1."""
    prior = np.eye(SCORE + 1)
    prior[SIBLING, [PERSON, SIBLING]] = sibling
    prior[FATHER, [PERSON, SIBLING]] = father
    prior[MOTHER, [PERSON, SIBLING]] = mother
    prior[SCORE, [SIBLING, FATHER, MOTHER]] = score_correlation / 2
    prior[SCORE, PERSON] = score_correlation
    return prior


def condition_on_history(
    mother: Relative,
    father: Relative,
    siblings: Relative,
    n_siblings: Floats,
    score: Floats | None = None,
    score_correlation: float = 0.0,
    tail: float = 0.0,
) -> tuple[Floats, Floats]:
    """The mean and variance of each person's liability, which is N(0, 1) beforehand.

    `score` is standardised (NaN is unknown), and `score_correlation` is its correlation with
    liability: the square root of V, with its sign. The covariances must be valid together.
    With a `tail`, the moments are those of liability's normal part.
    """
    prior = _prior(mother.covariance, father.covariance, siblings.covariance, score_correlation)
    normal = [PERSON, FATHER, MOTHER]
    prior[normal, normal] -= tail**2
    noise = 1.0 - float(siblings.covariance) - tail**2

    def moments_of(span: slice) -> Floats:
        counts = np.ascontiguousarray(n_siblings[span], np.float64)
        known, thresholds = np.empty((2, SCORE + 1, len(counts)))
        known[SCORE] = np.nan if score is None else score[span]
        for row, relative in ((MOTHER, mother), (FATHER, father), (SIBLING, siblings)):
            known[row] = relative.affected[span]
            thresholds[row] = np.broadcast_to(relative.threshold, n_siblings.shape)[span]
        moments, scratch = np.empty((2, len(counts))), empty_moments(SCORE + 1)
        family = known, thresholds, counts
        condition_nuclear_families(prior, noise, float(tail), *family, *scratch, moments)
        return moments

    pieces = parallel_map(moments_of, spans(len(n_siblings), PEOPLE_AT_ONCE))
    mean, variance = np.hstack([np.empty((2, 0)), *pieces])
    return mean, variance
