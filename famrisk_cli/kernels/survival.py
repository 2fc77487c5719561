"""Loops over people who are followed in time."""

import math
from typing import NamedTuple

import numpy as np

from famrisk_cli.data.arrays import Bytes, Floats, Integers
from famrisk_cli.kernels.compiler import inline, kernel


@kernel
def add_values(places: Integers, values: Floats, sums: Floats) -> None:
    """As `np.bincount`, which keeps other threads waiting."""
    for person in range(len(places)):
        sums[np.uint64(places[person])] += values[person]


@kernel
def add_weighted(places: Integers, weights: Floats, values: Floats, sums: Floats) -> None:
    """`sums[places] += weights * values`, where places repeat."""
    for person in range(len(places)):
        sums[np.uint64(places[person])] += weights[person] * values[person]


@kernel
def place_in_bins(
    values: Floats, weights: Floats, farthest: float, size: float, bins: Bytes, sums: Floats
) -> None:
    """The first bin's middle is -`farthest`. `sums` is bins x 2: weights, and weighted values."""
    for person in range(len(values)):
        value = min(max(values[person], -farthest), farthest)
        bins[person] = own = int((value + farthest) / size + 0.5)
        sums[own, 0] += weights[person]
        sums[own, 1] += weights[person] * value


@kernel
def add_last_years(times: Floats, bins: Bytes, weights: Floats, sums: Floats) -> None:
    """`sums` is years x bins x 2: the weights of times in that year, and the parts of it lived.

    The last year takes the later ones too.
    """
    for person in range(len(times)):
        year, own = min(int(times[person]), len(sums) - 1), bins[person]
        sums[year, own, 0] += weights[person]
        sums[year, own, 1] += weights[person] * (times[person] - year)


@inline
def _count_to(tree: Integers, rank: int) -> int:
    count = 0
    while rank > 0:
        count += tree[rank]
        rank -= rank & -rank
    return count


@kernel
def count_lower(
    ranks: Integers,
    asks: np.ndarray,
    joins: np.ndarray,
    batches: Integers,
    tree: Integers,
    found: Integers,
) -> None:
    """For whoever `asks`: of those who joined in earlier batches, how many, and the lower ranks.

    `found` is people x 2. A lower rank counts 2 and an equal one 1. Ranks start from 1, and `tree`
    is a Fenwick tree of zeros.
    """
    joined, waiting = 0, 0
    for person in range(len(ranks)):
        while batches[waiting] != batches[person]:
            if joins[waiting]:
                joined += 1
                rank = ranks[waiting]
                while rank < len(tree):
                    tree[rank] += 1
                    rank += rank & -rank
            waiting += 1
        if asks[person]:
            found[person, 0] = joined
            found[person, 1] = _count_to(tree, ranks[person] - 1) + _count_to(tree, ranks[person])


class Rates(NamedTuple):
    """Causes x years: the baseline hazard, its step, and the variance of that step's log.

    In each year, the first cause's relative hazard is raised to a `power`.
    """

    hazard: Floats
    step: Integers
    variance: Floats
    power: Floats


@inline
def _year(rates: Rates, year: int, length: float, relative: Floats) -> tuple[float, float, float]:
    """Both causes' hazards over part of a year, and the chance of surviving it."""
    power = rates.power[year]
    own = (relative[0] if power == 1 else relative[0] ** power) * rates.hazard[0, year] * length
    other = relative[1] * rates.hazard[1, year] * length
    return own, other, math.exp(-own - other)


@inline
def _mean_survival(total: float, survival: float) -> float:
    return (1 - survival) / total if total > 1e-6 else 1 - total / 2


@kernel
def cumulative_incidence(
    rates: Rates, relative: Floats, start: Floats, end: Floats, risks: Floats
) -> None:
    """The chance of the first cause from `start` to `end`. `relative` is people x causes."""
    for person in range(len(start)):
        well, risk = 1.0, 0.0
        for year in range(int(start[person]), math.ceil(end[person])):
            length = min(end[person], year + 1) - max(start[person], year)
            own, other, survival = _year(rates, year, length, relative[person])
            risk += well * own * _mean_survival(own + other, survival)
            well *= survival
        risks[person] = risk


@kernel
def incidence_errors(
    rates: Rates, relative: Floats, start: Floats, end: Floats, risks: Floats, found: Floats
) -> None:
    """`found` is people x 3: the risk's slope in each log hazard, and the baselines' variance."""
    for person in range(len(start)):
        well, later = 1.0, risks[person]
        first, second, last = 0.0, 0.0, math.ceil(end[person]) - 1
        for year in range(int(start[person]), last + 1):
            length = min(end[person], year + 1) - max(start[person], year)
            own, other, survival = _year(rates, year, length, relative[person])
            onset = well * own * _mean_survival(own + other, survival)
            later -= onset
            # More hazard takes from later years' onsets, and from about half of this year's.
            exposed = later + onset / (2 + (own + other) / 3 + (own + other) ** 2 / 18)
            first += onset - own * exposed
            second -= other * exposed
            if year == last or rates.step[0, year + 1] != rates.step[0, year]:
                found[person, 0] += first
                found[person, 2] += first * first * rates.variance[0, year]
                first = 0.0
            if year == last or rates.step[1, year + 1] != rates.step[1, year]:
                found[person, 1] += second
                found[person, 2] += second * second * rates.variance[1, year]
                second = 0.0
            well *= survival
