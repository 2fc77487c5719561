"""Exact inner products between variants, by popcounts.

A row of calls becomes three planes of one bit per person: homozygous, no copies, and missing. With
x = copies - 1 (0 if missing), x'x' is the number of people homozygous at both variants, less twice
the number of those whose homozygotes are opposite.
"""

import numpy as np

from famrisk_cli.data.arrays import Bytes, Floats, Integers
from famrisk_cli.kernels.calls import LOW_BITS, WORDS
from famrisk_cli.kernels.jit import inline, kernel
from famrisk_cli.kernels.vectors import Vector, load_words, popcount, store, total

VECTOR_PEOPLE = 256
PLANES = 3
VECTOR_WORDS = 4 * PLANES


@inline
def _split_bits(rows: Bytes, at: int) -> tuple[Vector, Vector]:
    """The low and the high bits of the 256 calls from byte `at`, in one shared order."""
    first, second = load_words(rows, at, WORDS), load_words(rows, at + 32, WORDS)
    low = (first & LOW_BITS) | ((second & LOW_BITS) << 1)
    return low, ((first >> 1) & LOW_BITS) | (second & (LOW_BITS << 1))


@inline
def _sum(counts: Vector) -> int:
    return np.int64(total(counts))  # type: ignore[return-value]


@kernel
def split_planes(
    calls: Bytes, offsets: Integers, present: Bytes, planes: Integers, sums: Integers
) -> None:
    """Fill each row's planes, and `sums` with its total of x and its number of missing calls.

    `present` is a row of whole vectors with both bits set for each person, and clear after them.
    """
    vectors = len(present) // 64
    for row in range(len(offsets)):
        x_total = gaps = load_words(present, 0, WORDS) & 0
        for vector in range(vectors):
            low, high = _split_bits(calls, offsets[row] + 64 * vector)
            people = _split_bits(present, 64 * vector)[0]
            homozygous, none = ~(low ^ high) & people, low & high & people
            missing = low & ~high & people
            to = (row * vectors + vector) * VECTOR_WORDS
            store(planes, to, homozygous)
            store(planes, to + 4, none)
            store(planes, to + 8, missing)
            x_total += popcount(homozygous) - (popcount(none) << 1)
            gaps += popcount(missing)
        sums[row, 0], sums[row, 1] = _sum(x_total), _sum(gaps)


@inline
def _product(planes: Integers, first: int, second: int, size: int) -> int:
    """x'x' of the rows that start at these words."""
    same = opposite = load_words(planes, 0, WORDS) & 0
    for at in range(0, size, VECTOR_WORDS):
        both = load_words(planes, first + at, WORDS) & load_words(planes, second + at, WORDS)
        signs = load_words(planes, first + at + 4, WORDS)
        signs ^= load_words(planes, second + at + 4, WORDS)
        same += popcount(both)
        opposite += popcount(both & signs)
    return _sum(same) - 2 * _sum(opposite)


@inline
def _over_gaps(planes: Integers, first: int, second: int, size: int) -> tuple[int, int, int]:
    """Each row's total of x over the other's missing calls, and the calls missing from both."""
    of_first = of_second = shared = load_words(planes, 0, WORDS) & 0
    for at in range(0, size, VECTOR_WORDS):
        first_gaps = load_words(planes, first + at + 8, WORDS)
        second_gaps = load_words(planes, second + at + 8, WORDS)
        of_first += popcount(load_words(planes, first + at, WORDS) & second_gaps)
        of_first -= popcount(load_words(planes, first + at + 4, WORDS) & second_gaps) << 1
        of_second += popcount(load_words(planes, second + at, WORDS) & first_gaps)
        of_second -= popcount(load_words(planes, second + at + 4, WORDS) & first_gaps) << 1
        shared += popcount(first_gaps & second_gaps)
    return _sum(of_first), _sum(of_second), _sum(shared)


@kernel
def fill_gram(
    planes: Integers, sums: Integers, mean: Floats, people: int, rows: Integers, gram: Floats
) -> None:
    """gram[j, k] = gram[k, j] for j in `rows` and k <= j, centred, with missing calls at 0."""
    size = planes.shape[1]
    for j in rows:
        for k in range(j + 1):
            lost_j = lost_k = shared = 0
            if sums[j, 1] or sums[k, 1]:
                lost_j, lost_k, shared = _over_gaps(planes, j * size, k * size, size)
            centre_j, centre_k = mean[j] - 1, mean[k] - 1
            gram[j, k] = gram[k, j] = (
                _product(planes, j * size, k * size, size)
                - centre_k * (sums[j, 0] - lost_j)
                - centre_j * (sums[k, 0] - lost_k)
                + centre_j * centre_k * (people - sums[j, 1] - sums[k, 1] + shared)
            )
