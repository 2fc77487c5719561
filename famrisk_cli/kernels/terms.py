"""From a score's terms to the four values per variant that the products take."""

from typing import NamedTuple

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.kernels.compiler import kernel


class ScaledTerms(NamedTuple):
    """In the order of their variants. `per_copies` and `frequency` may have one row for all."""

    variant: Integers
    swapped: Flags
    weight: Floats
    per_copies: Floats
    frequency: Floats
    value_scale: float
    variance_scale: float


@kernel
def add_terms(
    terms: ScaledTerms,
    variants: Integers,
    counted: Floats,
    lane: int,
    values: Floats,
    variances: Floats,
) -> None:
    """Add the terms at `variants`, scaled and rounded, to values[row, code, lane] and `variances`.

    A missing call gets the mean under Hardy-Weinberg proportions. A term whose frequency is NaN
    takes it from that of its variant's `counted` allele, and without either gets nothing for it.
    """
    first, stop, row = 0, len(terms.variant), 0
    while first < stop:
        middle = (first + stop) >> 1
        first, stop = (middle + 1, stop) if terms.variant[middle] < variants[0] else (first, middle)
    for term in range(first, len(terms.variant)):
        variant, swapped, weight = terms.variant[term], terms.swapped[term], terms.weight[term]
        if variant > variants[-1]:
            break
        while variants[row] < variant:
            row += 1
        shape, scale = min(term, len(terms.per_copies) - 1), terms.value_scale
        none, one = weight * terms.per_copies[shape, 0], weight * terms.per_copies[shape, 1]
        two = weight * terms.per_copies[shape, 2]
        values[row, 3 * swapped, lane] += np.rint(scale * two)
        values[row, 2, lane] += np.rint(scale * one)
        values[row, 3 - 3 * swapped, lane] += np.rint(scale * none)
        p = terms.frequency[min(term, len(terms.frequency) - 1)]
        if p != p:
            p = 1 - counted[variant] if swapped else counted[variant]
        if p == p:
            of_none, of_one, of_two = (1 - p) ** 2, 2 * p * (1 - p), p**2
            mean = of_none * none + of_one * one + of_two * two
            variance = of_none * (none - mean) ** 2 + of_one * (one - mean) ** 2
            variance += of_two * (two - mean) ** 2
            values[row, 1, lane] += np.rint(scale * mean)
            variances[row, lane] += np.rint(terms.variance_scale * variance)
