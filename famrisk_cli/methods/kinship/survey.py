"""What a sample of people tells of the variants: which to screen on, and how noisy kinship is."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.data.related import chance_errors, min_kinship
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.kernels.king import CALLED
from famrisk_cli.methods.kinship.planes import held_calls, kinships, sharing

SAMPLED_PEOPLE, SAMPLED_VARIANTS = 256, 131_072
SCREEN_VARIANTS, BEST_OF_RUN = 16_384, 4
# Of 2pq: a rarer variant adds more noise than signal to the screen, or is taken only to fill it.
MIN_SCREEN_HETS, GOOD_HETS = 0.04, 0.1
# With fewer people, the sample's pairs cannot measure noise.
MIN_PEOPLE = 30
PARTNERS = 3
# Of the heterozygotes that the frequencies imply: with fewer, these are inbred lines.
INBRED_SHARE = 0.25
# Variants cover the genome if they lie on so many chromosomes, and number some thousands.
MIN_CHROMOSOMES, MAX_UNLINKED_NOISE = 10, 0.013


@dataclass(frozen=True, eq=False)
class Survey:
    """`screen` has informative variants from all along the genome, with `hets` their 2pq.

    `noise` is the standard deviation of an unrelated pair's kinship, on the `called` variants
    that a typical pair has, and `screen_error` that of the screen's variants about it. A kinship
    above `noise_ceiling` is not taken for chance.
    `inbred_hets` is as in `kinship_of`. `sibling_opposite` is the ratio of opposite homozygotes
    to one person's heterozygotes that siblings are expected to have.
    """

    people: int
    screen: Integers
    hets: Floats
    noise: float
    noise_ceiling: float
    called: float
    screen_error: float
    inbred_hets: float
    sibling_opposite: float


def evenly(total: int, most: int) -> Integers:
    count = min(total, most)
    return np.arange(count) * total // max(count, 1)


def _best_of_each_run(worth: Floats) -> Integers:
    """The best of all lie in clumps of linkage, which would stand in badly for the genome."""
    count = max(SCREEN_VARIANTS, np.count_nonzero(worth >= GOOD_HETS))
    good = np.sort(np.argsort(-worth, kind="stable")[:count])
    runs = np.arange(len(good)) * (SCREEN_VARIANTS // BEST_OF_RUN) // len(good)
    ranked = good[np.lexsort((-worth[good], runs))]
    is_best = np.arange(len(good)) - np.searchsorted(runs, runs) < BEST_OF_RUN
    return np.sort(ranked[is_best])


def _spread(values: Floats) -> float:
    """A standard deviation about 0 that a few relatives do not move."""
    sizes = np.sort(np.abs(values[np.isfinite(values)]))
    return float(sizes[int(0.8 * len(sizes))] / NormalDist().inv_cdf(0.9)) if len(sizes) else 0.0


def _independent_noise(hets: Floats) -> float:
    """Of KING-robust, if the variants were not linked."""
    return float(np.sqrt(0.75 * hets @ hets) / hets.sum()) if hets.any() else np.inf


def _distant_pairs(people: int) -> Integers:
    """Neighbours by ID are often relatives, so each person's partners are taken from afar."""
    first = np.repeat(np.arange(people), PARTNERS)
    gaps = np.arange(1, PARTNERS + 1) * people // (2 * PARTNERS + 1)
    return np.column_stack([first, (first + np.tile(gaps, people)) % people]).astype(np.int32)


def _noise_ceiling(sample: GenotypeMatrix, people: int, noise: float, unlinked: float) -> float:
    """In a population with few founders, such as a stock of mice, the sharing of whole genomes
    varies widely. That is true sharing, so it does not hide the first degree."""
    chromosomes = len(set(sample.variants.chrom.tolist()))
    covers_genome = chromosomes >= MIN_CHROMOSOMES and unlinked < MAX_UNLINKED_NOISE
    return min(chance_errors(people) * noise, min_kinship(1) if covers_genome else np.inf)


def survey_of(matrix: GenotypeMatrix) -> Survey:
    people, variants = matrix.shape
    chosen = matrix.samples.order()[evenly(people, SAMPLED_PEOPLE)]
    spaced = evenly(variants, SAMPLED_VARIANTS)
    sample = held_calls(matrix.select_people(chosen).select_variants(spaced))
    moments = sample.moments()
    hets, call_rate = moments.mean * (1 - moments.mean / 2), moments.called / len(chosen)
    worth = hets * call_rate**2
    best = _best_of_each_run(worth)
    best = best[hets[best] >= min(MIN_SCREEN_HETS, hets[best].mean())]
    # The variance of a genotype is 2pq (1 + F).
    variance = moments.squares / np.maximum(moments.called, 1)
    is_inbred = variance @ call_rate > (2 - INBRED_SHARE) * hets @ call_rate
    inbred_hets = float(np.average(variance, weights=call_rate)) if is_inbred else 0.0

    pairs = _distant_pairs(len(chosen))
    middle = int(np.searchsorted(np.cumsum(worth), worth.sum() / 2))
    left, right, screen_left, screen_right = (
        sharing(sample.select_variants(part), pairs)
        for part in (slice(middle), slice(middle, None), best[best < middle], best[best >= middle])
    )
    share = len(spaced) / variants
    noise = unlinked = _independent_noise(worth) * float(np.sqrt(share))
    screen_error = _independent_noise(worth[best]) if len(best) < variants else 0.0
    if people >= MIN_PEOPLE:
        # Ancestry and true kinship are the same in both halves of the genome. Noise is not.
        scale = inbred_hets and float(np.average(variance[best], weights=call_rate[best]))
        with np.errstate(invalid="ignore"):
            errors = (kinships(left, inbred_hets) - kinships(right, inbred_hets)) / 2
            screen_errors = (kinships(screen_left, scale) - kinships(screen_right, scale)) / 2
            unseen = _spread(errors) * np.sqrt(1 - share)
            screen_error = np.hypot(_spread(screen_errors - errors), unseen)
        noise = max(noise, _spread(errors))
    return Survey(
        people,
        spaced[best],
        hets[best],
        float(noise),
        _noise_ceiling(sample, people, float(noise), unlinked),
        float(np.sort((left + right)[:, CALLED])[len(pairs) // 2]) / share,
        float(screen_error),
        inbred_hets,
        float(hets @ worth / (8 * worth.sum())) if worth.any() else 0.0,
    )
