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
SCORE, ROTATED, MEAN, SPREAD, SHARE, SCRATCH_ROWS = range(6)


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


class Components(NamedTuple):
    """Scratch for what no start or pass changes, for each prior variance.

    `variances` is terms x columns x components: the posterior's, along each axis. `log_weights` is
    units x components: the log posterior weight, but for the data's fit.
    """

    variances: Floats
    log_weights: Floats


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
def _prepare(units: Integers, eigenvalues: Floats, prior: UnitPrior, out: Components) -> None:
    for unit in range(len(units)):
        term, first = units[unit, TERM], units[unit, FIRST]
        for component in range(prior.variances.shape[1]):
            variance, log_inflation, inflation = prior.variances[term, component], 0.0, 1.0
            for column in range(first, first + units[unit, SIZE]):
                ratio = 1 + eigenvalues[term, column] * variance / prior.scale
                out.variances[term, column, component] = variance / ratio
                inflation *= ratio
                # A logarithm is slow, so only a large product is moved into the exponent.
                if inflation > 1e30:
                    log_inflation, inflation = log_inflation + math.log(inflation), 1.0
            log_inflation += math.log(inflation)
            out.log_weights[unit, component] = (
                prior.log_weights[term, component] - log_inflation / 2
            )


@inline
def _posterior_means(
    variances: Floats, size: int, log_weights: Floats, work: Floats
) -> tuple[float, float]:
    """Fill in each prior variance's share, and the mean along each axis.

    The Bayes factor of them all is the first result's exponential times the second.
    """
    components, axes = np.uint64(len(log_weights)), np.uint64(size)
    best, total = -math.inf, 0.0
    for component in range(components):
        fit = 0.0
        for axis in range(axes):
            fit += work[ROTATED, axis] ** 2 * variances[axis, component]
        work[SHARE, component] = log_weights[component] + fit / 2
        best = max(best, work[SHARE, component])
    for component in range(components):
        work[SHARE, component] = math.exp(max(work[SHARE, component] - best, -200.0))
        total += work[SHARE, component]
    per_total = 1 / total
    for component in range(components):
        work[SHARE, component] *= per_total
    for axis in range(axes):
        variance = 0.0
        for component in range(components):
            variance += work[SHARE, component] * variances[axis, component]
        work[MEAN, axis] = work[ROTATED, axis] * variance
    return best, total


@inline
def _add_to_totals(
    values: Floats, variances: Floats, size: int, scale: float, work: Floats, totals: Floats
) -> float:
    """Also fill in the variance along each axis, and give the inclusion probability."""
    components = np.uint64(variances.shape[1])
    included = 1 - work[SHARE, 0] if components > 1 else 1.0
    for component in range(components):
        totals[COUNTS + np.int64(component)] += work[SHARE, component]
    divergence = trace = squares = 0.0
    for axis in range(np.uint64(size)):
        mean, rotated, square = work[MEAN, axis], work[ROTATED, axis], 0.0
        for component in range(components):
            variance = variances[axis, component]
            square += work[SHARE, component] * ((rotated * variance) ** 2 + variance)
        divergence += rotated * mean - values[axis] * square / (2 * scale)
        work[SPREAD, axis] = max(square - mean * mean, 0.0)
        trace += values[axis] * work[SPREAD, axis]
        squares += square
    totals[DIVERGENCE] += divergence
    totals[TRACE] += trace
    totals[SQUARES] += squares
    totals[DIMENSIONS] += included * size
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
    components: Components,
    work: Floats,
) -> None:
    """Update the block's units in the starts before `last_start`, each in its own order.

    `scores` is starts x columns of X'P r, and `means` is terms x starts x all columns. A unit's
    effects are its basis times its coordinates. `changes` gains what was added to each column's
    effect.
    """
    units, orders, offset, passes = block
    gram, bases, eigenvalues = geometry
    spreads, inclusion, totals = sums
    columns, local, rotated = scores.shape[1], work[SCORE], work[ROTATED]
    _prepare(units, eigenvalues, prior, components)
    per_scale = 1 / prior.scale
    for visit in range(first_start * passes, last_start * passes):
        start, is_last = visit // passes, visit % passes == passes - 1
        score = scores[start]
        for unit in orders[start]:
            term, first, size = units[unit, TERM], units[unit, FIRST], units[unit, SIZE]
            basis, effects = units[unit, BASIS], means[term, start, offset + first :]
            for member in range(size):
                local[member], rotated[member] = score[first + member], 0.0
            for member in range(size):
                _add_row(local, 0, gram, (first + member) * columns + first, size, effects[member])
            for member in range(size):
                _add_row(rotated, 0, bases, basis + member * size, size, local[member] * per_scale)
            variances = components.variances[term, first:]
            best, total = _posterior_means(variances, size, components.log_weights[unit], work)
            if is_last:
                own = totals[start, term]
                own[DIVERGENCE] -= best + math.log(total)
                inclusion[start, units[unit, NUMBER]] = _add_to_totals(
                    eigenvalues[term, first:], variances, size, prior.scale, work, own
                )
                for member in range(size):
                    spreads[start, term, offset + first + member] = work[SPREAD, member]
            for member in range(size):
                effect, column = 0.0, first + member
                for axis in range(size):
                    effect += bases[np.uint64(basis + member * size + axis)] * work[MEAN, axis]
                change = effect - effects[member]
                _add_row(score, 0, gram, column * columns, columns, -change)
                effects[member] = effect
                changes[start, column] += change
