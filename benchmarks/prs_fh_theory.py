"""What the PRS-FH paper's design should give, by theory that shares nothing with famrisk's fits.

With unlinked variants, a regression sees each effect through independent normal noise of variance
(1 - explained) / people. The best possible score is the posterior mean under the true prior.
"""

import numpy as np
from scipy.stats import norm

STEPS = 30


def observed_per_liability(prevalence: float) -> float:
    """The share of a 0/1 outcome's variance that liability explains linearly."""
    return norm.pdf(norm.isf(prevalence)) ** 2 / (prevalence * (1 - prevalence))


def _recovered(strength: float, causal_share: float, effect_sizes: str) -> float:
    """The share of the effects' variance in their posterior means. Noise has variance 1, and a
    causal effect has mean square `strength`."""
    z, step = np.linspace(-15, 15, 3001, retstep=True)
    if effect_sizes == "equal":
        up, down = (norm.pdf(z, sign * np.sqrt(strength)) / 2 for sign in (1, -1))
        causal, mean_by_density = up + down, np.sqrt(strength) * (up - down)
    else:
        causal = norm.pdf(z, scale=np.sqrt(1 + strength))
        mean_by_density = causal * z * strength / (1 + strength)
    density = causal_share * causal + (1 - causal_share) * norm.pdf(z)
    return causal_share * step * (mean_by_density**2 / density).sum() / strength


def best_accuracy(
    people: int, variants: int, causal: int, h2_snp: float, prevalence: float, effect_sizes: str
) -> float:
    """The best score's squared correlation with the genotyped part of liability."""
    heritability, accuracy = h2_snp * observed_per_liability(prevalence), 0.0
    for _ in range(STEPS):
        strength = people * heritability / causal / (1 - heritability * accuracy)
        accuracy = _recovered(strength, causal / variants, effect_sizes)
    return accuracy


def correlation_with_history(liability_r2: float, prevalence: float) -> float:
    """Between a score and the number of affected parents, each of whom shares half of it."""
    return np.sqrt(liability_r2 * observed_per_liability(prevalence) / 2)
