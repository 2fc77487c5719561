"""FBLMM's coordinate ascent inside one block of variants, on the block's Gram matrix.

A unit is a single variant or a region. In the eigenbasis of its Gram matrix its effects are
independent given their prior variance, which is one of a few values. Unless there is only one, the
first is that of a unit that is not selected.
"""

import math
from typing import NamedTuple

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.kernels.compiler import inline, kernel

# Columns of a unit's row.
TERM, FIRST, SIZE, BASIS, NUMBER = range(5)
# Columns of a term's totals; the expected number of units with each prior variance follows.
DIVERGENCE, TRACE, SQUARES, DIMENSIONS, COUNTS = range(5)
# Rows of the scratch array.
SCORE, ROTATED, MEAN, SPREAD, SHARE, SHRINKAGE, SCRATCH_ROWS = range(7)


class BlockUnits(NamedTuple):
    """A block's units, each start's order of them, its first column among all, and their visits."""

    units: Integers
    orders: Integers
    offset: int
    passes: int


class BlockGram(NamedTuple):
    """X'PX, flattened, and its units' eigenvectors and eigenvalues."""

    gram: Floats
    bases: Floats
    eigenvalues: Floats


class UnitPrior(NamedTuple):
    """Terms x components of variances and log weights, and the residual variance."""

    variances: Floats
    log_weights: Floats
    scale: float


class PosteriorSums(NamedTuple):
    """Each has a row for every start."""

    spreads: Floats
    inclusion: Floats
    totals: Floats


@inline
def _add_row(to: Floats, start: int, source: Floats, at: int, size: int, times: float) -> None:
    for step in range(size):
        to[np.uint64(start + step)] += times * source[np.uint64(at + step)]


@inline
def _weigh_components(
    values: Floats, size: int, variances: Floats, log_weights: Floats, scale: float, work: Floats
) -> float:
    """Fill in each prior variance's posterior share, and give the log Bayes factor of them all."""
    best = -math.inf
    for component in range(len(variances)):
        variance, fit, inflation = variances[component], 0.0, 1.0
        if variance > 0:
            for axis in range(size):
                ratio = 1 + values[axis] * variance / scale
                fit += work[ROTATED, axis] ** 2 * variance / ratio
                inflation *= ratio
                # A logarithm is slow, so only a large product is moved into the exponent.
                if inflation > 1e30:
                    fit -= math.log(inflation)
                    inflation = 1.0
        work[SHARE, component] = log_weights[component] + fit / 2
        work[SHRINKAGE, component] = 1 / math.sqrt(inflation)
        best = max(best, work[SHARE, component])
    total = 0.0
    for component in range(len(variances)):
        work[SHARE, component] = math.exp(max(work[SHARE, component] - best, -200.0))
        work[SHARE, component] *= work[SHRINKAGE, component]
        total += work[SHARE, component]
    for component in range(len(variances)):
        work[SHARE, component] /= total
    return best + math.log(total)


@inline
def _posterior(
    values: Floats,
    size: int,
    variances: Floats,
    log_weights: Floats,
    scale: float,
    work: Floats,
    totals: Floats,
    counted: float,
) -> float:
    """Fill in the mean and variance along each axis, and give the inclusion probability.

    `counted` is 1 to add the unit to the `totals`, and else 0.
    """
    divergence = -_weigh_components(values, size, variances, log_weights, scale, work)
    for axis in range(size):
        work[MEAN, axis] = work[SPREAD, axis] = 0.0
    included = 1 - work[SHARE, 0] if len(variances) > 1 else 1.0
    for component in range(len(variances)):
        share, prior = work[SHARE, component], variances[component]
        totals[COUNTS + component] += counted * share
        if prior > 0:
            for axis in range(size):
                variance = prior * scale / (scale + values[axis] * prior)
                mean = work[ROTATED, axis] * variance
                work[MEAN, axis] += share * mean
                work[SPREAD, axis] += share * (mean * mean + variance)
    trace = squares = 0.0
    for axis in range(size):
        mean, square = work[MEAN, axis], work[SPREAD, axis]
        divergence += work[ROTATED, axis] * mean - values[axis] * square / (2 * scale)
        work[SPREAD, axis] = max(square - mean * mean, 0.0)
        trace += values[axis] * work[SPREAD, axis]
        squares += square
    totals[DIVERGENCE] += counted * divergence
    totals[TRACE] += counted * trace
    totals[SQUARES] += counted * squares
    totals[DIMENSIONS] += counted * included * size
    return included


@kernel
def update_units(
    block: BlockUnits,
    geometry: BlockGram,
    prior: UnitPrior,
    first_start: int,
    last_start: int,
    scores: Floats,
    means: Floats,
    sums: PosteriorSums,
    changes: Floats,
    work: Floats,
) -> None:
    """Update the block's units in the starts before `last_start`, each in its own order.

    `scores` is starts x columns of X'P r, and `means` is terms x starts x all columns. A unit's
    effects are its basis times its coordinates. `changes` gains what was added to each column's
    effect.
    """
    units, orders, offset, passes = block
    gram, bases, eigenvalues = geometry
    variances, log_weights, scale = prior
    spreads, inclusion, totals = sums
    columns, local, rotated = scores.shape[1], work[SCORE], work[ROTATED]
    for visit in range(first_start * passes, last_start * passes):
        start, counted = visit // passes, 1.0 * (visit % passes == passes - 1)
        score = scores[start]
        for unit in orders[start]:
            term, first, size = units[unit, TERM], units[unit, FIRST], units[unit, SIZE]
            basis, effects = units[unit, BASIS], means[term, start, offset + first :]
            for member in range(size):
                local[member], rotated[member] = score[first + member], 0.0
            for member in range(size):
                _add_row(local, 0, gram, (first + member) * columns + first, size, effects[member])
            for member in range(size):
                _add_row(rotated, 0, bases, basis + member * size, size, local[member] / scale)
            inclusion[start, units[unit, NUMBER]] = _posterior(
                eigenvalues[term, first:],
                size,
                variances[term],
                log_weights[term],
                scale,
                work,
                totals[start, term],
                counted,
            )
            for member in range(size):
                effect, column = 0.0, first + member
                for axis in range(size):
                    effect += bases[np.uint64(basis + member * size + axis)] * work[MEAN, axis]
                change = effect - effects[member]
                _add_row(score, 0, gram, column * columns, columns, -change)
                effects[member] = effect
                changes[start, column] += change
                spreads[start, term, offset + column] = work[SPREAD, member]
