"""Weights become whole numbers, whose sums are exact: no order or grouping can change them."""

import math
from typing import NamedTuple

import numpy as np

from famrisk_cli.data.arrays import Floats

# A score of this many weights is summed in 32 bits, where 256 weights of the mean size fit.
MIN_LONG, MEAN_WEIGHT = 10_000, 2.0**23
# Doubles hold every whole number up to 2^53, and a person has up to two copies.
ALL_WEIGHTS = 2.0**51
# The largest weights, one in so many, count as the next: they must not coarsen the others.
OUTLIERS = 1000
# Their squares must not overflow.
SIZES = (1e-140, 1e140)


class Rounding(NamedTuple):
    """What a score's values, and their variances, are multiplied by before they are rounded."""

    value_scale: float
    variance_scale: float
    is_long: bool


def _decimal(limit: float) -> float:
    """Up to `limit`, 1, 2 or 5 times a power of ten: weights with few decimals then stay exact."""
    power = 10.0 ** math.floor(math.log10(limit))
    return power * (5 if limit >= 5 * power else 2 if limit >= 2 * power else 1)


def rounding_of(weight: Floats, per_copies: Floats) -> Rounding:
    """From a score's own weights alone, so it is the same for any people, shard or other scores."""
    sizes = np.abs(weight) * (np.abs(per_copies).max(axis=1) / 2)
    if not len(sizes := sizes[sizes > 0]):
        return Rounding(1.0, 1.0, False)
    sizes.clip(*SIZES, out=sizes)
    total, squares = float(sizes.sum()), float(np.square(sizes).sum())
    sizes.partition(last := max(0, len(sizes) - 2 - len(sizes) // OUTLIERS))
    sizes[last:] = sizes[last]
    mean, is_long = float(sizes.mean()), len(sizes) >= MIN_LONG
    return Rounding(
        _decimal(max(MEAN_WEIGHT / mean, 0 if is_long else ALL_WEIGHTS / total)),
        _decimal(max(MEAN_WEIGHT / mean / mean, ALL_WEIGHTS / squares)),
        is_long,
    )
