"""V, the variance of liability that a score explains, and its permutation test."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.methods.prs_fh.inputs import RiskSample

SIGNIFICANT = 0.05
MAX_SCORE_VARIANCE = 0.9


@dataclass(frozen=True)
class ScoreVariance:
    """`weights` combine standardised scores into one of variance 1 that rises with liability."""

    weights: dict[str, float]
    variance: float
    se: float = np.nan
    p: float = np.nan


def permutation_p(
    scores: Floats, status: Floats, permutations: int, seed: int, verdict_only: bool = False
) -> float:
    """The share of shuffles of `status` whose R^2 on the scores is at least the one observed.

    With `verdict_only`, the result is only sure to lie on the right side of SIGNIFICANT.
    """
    people, rarer = len(status), np.flatnonzero(status == (status.mean() < 0.5))
    centred = scores - scores.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    kept = variances > 1e-10 * variances.max()
    whitened = centred @ (axes[:, kept] / np.sqrt(variances[kept]))
    observed = (whitened[rarer].sum(axis=0) ** 2).sum()
    # The shuffles' mean is known exactly, so Markov's inequality can settle the test unaided.
    expected = kept.sum() * len(rarer) * (people - len(rarer)) / (people * (people - 1))
    if expected < observed * (SIGNIFICANT if verdict_only else 1 / (permutations + 1)):
        return 1 / (permutations + 1)
    random, as_large = np.random.default_rng(seed), 1
    for _ in range(permutations):
        drawn = random.choice(people, len(rarer), replace=False, shuffle=False)
        as_large += (whitened[drawn].sum(axis=0) ** 2).sum() >= observed
        if verdict_only and as_large > SIGNIFICANT * (permutations + 1):
            break
    return float(as_large / (permutations + 1))


def estimate_score_variance(
    cohort: RiskSample,
    standardised: Floats,
    coefficients: Floats,
    p: float,
    by_age: float | None = None,
) -> ScoreVariance:
    """Equation 4 for scores combined by `coefficients`; 0 if the test's `p` is not significant.

    `by_age` is the mean normal density at people's thresholds, where those follow age.
    """
    names, prevalence = cohort.inputs.score_names, cohort.population_prevalence
    combined = np.dot(standardised, coefficients)
    sd = cohort.mean(combined**2) ** 0.5
    if sd < 1e-12:
        return ScoreVariance(dict.fromkeys(names, 0.0), 0.0, p=p)
    score, excess = np.divide(combined, sd, out=combined), cohort.status - prevalence
    threshold = -NormalDist().inv_cdf(prevalence)
    density, covariance = by_age or NormalDist().pdf(threshold), cohort.mean(score * excess)
    weights = dict(
        zip(names, (np.copysign(1, covariance) * coefficients / sd).tolist(), strict=True)
    )
    if p > SIGNIFICANT:
        return ScoreVariance(weights, 0.0, p=p)
    # Each person's influence on covariance / density, through the score's SD and K as well.
    influence = (score - covariance * threshold / density) * excess
    del excess
    influence -= (score**2 + 1) * (covariance / 2)
    if cohort.prevalence:
        for stratum in (cohort.status == 0, cohort.status == 1):
            influence[stratum] -= cohort.mean(influence, stratum)
    error = np.linalg.norm(cohort.weights * influence) / cohort.size / density
    correlation = abs(covariance) / density
    return ScoreVariance(
        weights, min(correlation**2, MAX_SCORE_VARIANCE), float(2 * correlation * error), p
    )
