"""The heterozygotes that a cohort lacks through ancestry or inbreeding (Wahlund 1928).

Genotypes are given as 3 x variants: people with two, one and no copies.
"""

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats

DEFAULT_P = 1e-6
# Chi-squared with one degree of freedom: at that p, and its median.
LIMIT, MEDIAN = 23.93, 0.455
SAMPLED, MIN_SAMPLED, MIN_FREQUENCY = 20_000, 20, 0.05
# The standard error of a median, over that of a mean; and how many of them are chance.
MEDIAN_ERROR, CHANCE = 1.25, 3


def _frequency(genotypes: Floats) -> Floats:
    return (genotypes[0] + genotypes[1] / 2) / genotypes.sum(axis=0).clip(1)


def median_inbreeding(genotypes: Floats) -> float:
    """Wright's F in the median common variant, less what chance would give."""
    genotypes = genotypes[:, :: 1 + genotypes.shape[1] // SAMPLED]
    genotypes = genotypes[:, abs(_frequency(genotypes) - 0.5) < 0.5 - MIN_FREQUENCY]
    if genotypes.shape[1] < MIN_SAMPLED:
        return 0.0
    people, p = genotypes.sum(axis=0), _frequency(genotypes)
    inbreeding = 1 - genotypes[1] / (2 * p * (1 - p) * people) * (1 - 0.5 / people)
    return max(0.0, float(np.median(inbreeding) - CHANCE * MEDIAN_ERROR / people.sum() ** 0.5))


def explained(genotypes: Floats, inbreeding: float) -> Flags:
    """Which variants lack heterozygotes, but no more than the cohort's `inbreeding` allows.

    Between two populations a variant's F is the mean F times a chi-squared (Lewontin and Krakauer
    1973). The limit is put on F p q, since a minority's own alleles are rare and have a larger F.
    """
    if not inbreeding:
        return np.zeros(genotypes.shape[1], bool)
    people, p = genotypes.sum(axis=0), _frequency(genotypes)
    product = p * (1 - p)
    lost = np.minimum(product, inbreeding * LIMIT / MEDIAN / 4)
    expected = people * np.array([p**2 + lost, 2 * (product - lost), (1 - p) ** 2 + lost])
    ratios = genotypes.clip(1e-9) / expected.clip(1e-9)
    is_within = 2 * (genotypes * np.log(ratios)).sum(axis=0) < LIMIT
    return (genotypes[1] < 2 * product * people) & (is_within | (genotypes[1] >= expected[1]))
