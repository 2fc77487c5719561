"""Variational updates of a block of effects under a mixture of two normals, a prior to a lane.

With u = x'r + x'x b, component k has mean u s_k, where s_k = v_k / (noise + x'x v_k), and a weight
proportional to its prior times exp(u^2 s_k / (2 noise)) / sqrt(noise + x'x v_k).
"""

from typing import NamedTuple

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.kernels.compiler import Lanes, inline, kernel
from famrisk_cli.kernels.compiler.vectors import Vector, load, store, total, width, zeros

WIDTH = 8
LANES = Lanes(WIDTH)
# The rows of `priors`, and of `terms`.
SMALL_VARIANCE, EXTRA_VARIANCE, SMALL_ODDS, NOISE, ALPHA, OMITTED = range(6)
SMALL_SHRINKAGE, EXTRA_SHRINKAGE, SPREAD, SHARPNESS, START, GRADIENT, STEP = range(TERMS := 7)
# Passes over a block end when one moves the fit by this share of what the first did.
SETTLED = 1e-2
# With few people, so many variants are updated at a time. Their sums stay in registers.
BAND = 8


class Update(NamedTuple):
    """Some blocks' `effects` (variants x columns), and their priors (panels x 6 x lanes).

    A variant gets no effect if its log variance is inf, or in a column that omits its group.
    `moved` and `sizes` (blocks x columns) gain |X step|^2 and sums of x'x b^2. `terms` is scratch.
    """

    effects: Floats
    priors: Floats
    log_variances: Floats
    groups: Integers
    block_size: int
    max_passes: int
    moved: Floats
    sizes: Floats
    terms: Floats
    lanes: Lanes


class Gram(NamedTuple):
    """Each variant's projected `products` with those that are updated with it; X'Q; and Q'R."""

    products: Floats
    loadings: Floats
    explained: Floats


@inline
def _exp(x: Vector) -> Vector:
    """exp(x) for x > -10, as a Taylor polynomial of x / 64 squared six times. It may be inf."""
    x = x * (1 / 64)
    power = (((((x * (1 / 720) + 1 / 120) * x + 1 / 24) * x + 1 / 6) * x + 0.5) * x + 1.0) * x + 1.0
    for _ in range(6):
        power = power * power
    return power


@inline
def _term(update: Update, term: int, j: int) -> Vector:
    return load(update.terms, term * update.terms.shape[1] + j * width(update.lanes), update.lanes)


@inline
def _set(update: Update, term: int, j: int, value: Vector) -> None:
    store(update.terms, term * update.terms.shape[1] + j * width(update.lanes), value)


@inline
def _prior(update: Update, panel: int, row: int) -> Vector:
    at = (panel * update.priors.shape[1] + row) * width(update.lanes)
    return load(update.priors, at, update.lanes)


@inline
def _prepare(update: Update, panel: int, gram: Floats, first: int, count: int) -> None:
    terms, step, noise = update.terms, width(update.lanes), _prior(update, panel, NOISE)
    effects, zero = update.effects, zeros(terms, update.lanes)
    for j in range(count):
        squares, log_variance = gram[first + j, j], update.log_variances[first + j]
        scale = zero
        if squares > 0 and log_variance < np.inf:
            # Groups are whole numbers, so `apart` over itself is 1, or 0 for the omitted one.
            apart = _prior(update, panel, OMITTED) - update.groups[first + j]
            scale = _exp(_prior(update, panel, ALPHA) * log_variance) * (apart / (apart + 1e-20))
        small = scale * _prior(update, panel, SMALL_VARIANCE)
        extra = scale * _prior(update, panel, EXTRA_VARIANCE)
        narrow = noise + small * squares
        wide = narrow + extra * squares
        inverse = (zero + 1.0) / narrow
        sharpness = extra * inverse / wide
        _set(update, SMALL_SHRINKAGE, j, small * inverse)
        _set(update, EXTRA_SHRINKAGE, j, sharpness * noise)
        _set(update, SPREAD, j, wide * inverse)
        _set(update, SHARPNESS, j, sharpness * 0.5)
        _set(update, STEP, j, zero)
        at = (first + j) * effects.shape[1] + panel * step
        if (panel + 1) * step <= effects.shape[1]:
            _set(update, START, j, load(effects, at, update.lanes))
        else:
            for lane in range(step):
                column = min(panel * step + lane, effects.shape[1] - 1)
                terms[START, j * step + lane] = effects[first + j, column]
    for at in range(count * step):
        terms[SPREAD, np.uint64(at)] = np.sqrt(terms[SPREAD, np.uint64(at)])


@inline
def _explained(update: Update, gram: Floats, j: int, count: int) -> Vector:
    """Row j of the Gram matrix times the first `count` steps. Four sums hide the latency of one."""
    row = np.uint64(j)
    a = b = c = d = zeros(gram, update.lanes)
    for k in range(0, count - 3, 4):
        a += _term(update, STEP, k) * gram[row, np.uint64(k)]
        b += _term(update, STEP, k + 1) * gram[row, np.uint64(k + 1)]
        c += _term(update, STEP, k + 2) * gram[row, np.uint64(k + 2)]
        d += _term(update, STEP, k + 3) * gram[row, np.uint64(k + 3)]
    for k in range(count // 4 * 4, count):
        a += _term(update, STEP, k) * gram[row, np.uint64(k)]
    return (a + b) + (c + d)


@inline
def _posterior_mean(update: Update, u: Vector, odds: Vector, j: int) -> Vector:
    against = odds * _term(update, SPREAD, j) / _exp(u * u * _term(update, SHARPNESS, j))
    extra = _term(update, EXTRA_SHRINKAGE, j) / (against + 1.0)
    return u * (_term(update, SMALL_SHRINKAGE, j) + extra)


@inline
def _finish(update: Update, panel: int, gram: Floats, first: int, count: int) -> None:
    effects, step = update.effects, width(update.lanes)
    at = first // update.block_size * update.moved.shape[1] + panel * step
    moved, sizes = load(update.moved, at, update.lanes), load(update.sizes, at, update.lanes)
    for j in range(count):
        change, squares = _term(update, STEP, j), gram[first + j, j]
        effect = _term(update, START, j) + change
        moved += change * (change * squares + _explained(update, gram, first + j, j) * 2.0)
        sizes += effect * effect * squares
        if (panel + 1) * step <= effects.shape[1]:
            store(effects, (first + j) * effects.shape[1] + panel * step, effect)
        else:
            _set(update, START, j, effect)
            for lane in range(effects.shape[1] - panel * step):
                effects[first + j, panel * step + lane] = update.terms[START, j * step + lane]
    store(update.moved, at, moved)
    store(update.sizes, at, sizes)


@inline
def _settle(update: Update, panel: int, gram: Floats, first: int, count: int) -> None:
    """Update `count` effects from `first` in turn, given their GRADIENT, and leave their STEP."""
    _prepare(update, panel, gram, first, count)
    odds, enough = _prior(update, panel, SMALL_ODDS), 0.0
    for number in range(update.max_passes):
        movement = zeros(gram, update.lanes)
        for j in range(count):
            start, step = _term(update, START, j), _term(update, STEP, j)
            u = _term(update, GRADIENT, j) + (start + step) * gram[first + j, j]
            u -= _explained(update, gram, first + j, count if number else j)
            revised = _posterior_mean(update, u, odds, j) - start
            _set(update, STEP, j, revised)
            movement += (revised - step) * (revised - step) * gram[first + j, j]
        enough = SETTLED * total(movement) if number == 0 else enough
        if total(movement) <= enough:
            break
    _finish(update, panel, gram, first, count)


@inline
def settle_block(
    update: Update, panel: int, gram: Gram, first: int, count: int, gradients: Floats
) -> None:
    """`gradients` (tiles x variants x lanes) add up to X'R. The first tile gets the steps."""
    lanes, step = update.lanes, width(update.lanes)
    loadings, explained = gram.loadings, gram.explained[panel]
    for j in range(count):
        gradient = zeros(gradients, lanes)
        for tile in range(len(gradients)):
            gradient += load(gradients, (tile * gradients.shape[1] + j) * step, lanes)
        for term in range(len(explained)):
            gradient -= load(explained, term * step, lanes) * loadings[first + j, term]
        _set(update, GRADIENT, j, gradient)
    _settle(update, panel, gram.products, first, count)
    for j in range(count):
        store(gradients, j * step, _term(update, STEP, j))
    for term in range(len(explained)):
        change = zeros(gradients, lanes)
        for j in range(count):
            change += _term(update, STEP, j) * loadings[first + j, term]
        store(explained, term * step, load(explained, term * step, lanes) - change)


@kernel
def update_by_gram(gram: Gram, gradients: Floats, update: Update) -> None:
    """One block. `gradients` is as for `settle_block`, for each panel."""
    for panel in range(len(gradients)):
        settle_block(update, panel, gram, 0, len(gram.products), gradients[panel])


@inline
def _band_rows(x: Floats, first: int) -> tuple[Floats, ...]:
    """The last row stands in for absent ones."""
    last = len(x) - 1
    front = x[first], x[min(first + 1, last)], x[min(first + 2, last)], x[min(first + 3, last)]
    middle = x[min(first + 4, last)], x[min(first + 5, last)]
    return (*front, *middle, x[min(first + 6, last)], x[min(first + 7, last)])


@inline
def _add_gradient(
    update: Update, x: Floats, people: Integers, first: int, r: Floats, sign: float
) -> None:
    rows, step = _band_rows(x, first), width(update.lanes)
    a = b = c = d = e = f = g = h = zeros(r, update.lanes)
    for person in range(len(people)):
        i, own = np.uint64(people[person]), load(r, person * step, update.lanes)
        a, b = a + own * rows[0][i], b + own * rows[1][i]
        c, d = c + own * rows[2][i], d + own * rows[3][i]
        e, f = e + own * rows[4][i], f + own * rows[5][i]
        g, h = g + own * rows[6][i], h + own * rows[7][i]
    for j, product in enumerate((a, b, c, d, e, f, g, h)):
        _set(update, GRADIENT, j, _term(update, GRADIENT, j) + product * sign)


@inline
def _subtract_steps(
    x: Floats, people: Integers, first: int, steps: Floats, r: Floats, lanes: Lanes
) -> None:
    rows, step = _band_rows(x, first), width(lanes)
    a, b = load(steps, 0, lanes), load(steps, step, lanes)
    c, d = load(steps, 2 * step, lanes), load(steps, 3 * step, lanes)
    e, f = load(steps, 4 * step, lanes), load(steps, 5 * step, lanes)
    g, h = load(steps, 6 * step, lanes), load(steps, 7 * step, lanes)
    for person in range(len(people)):
        i, own = np.uint64(people[person]), load(r, person * step, lanes)
        own = own - a * rows[0][i] - b * rows[1][i] - c * rows[2][i] - d * rows[3][i]
        own = own - e * rows[4][i] - f * rows[5][i] - g * rows[6][i] - h * rows[7][i]
        store(r, person * step, own)


class Rows(NamedTuple):
    """Some `places` of `x` (variants x places), and a row of `panels` for each."""

    x: Floats
    places: Integers
    panels: Floats


@kernel
def subtract_products(rows: Rows, weights: Floats, lanes: Lanes) -> None:
    """panels -= X W. `weights` (panels x variants x lanes) is padded with zeros to whole bands."""
    for panel in range(len(weights)):
        for first in range(0, len(rows.x), BAND):
            _subtract_steps(
                rows.x, rows.places, first, weights[panel, first:], rows.panels[panel], lanes
            )


@kernel
def update_by_people(people: Rows, covariates: Rows, band: Floats, update: Update) -> None:
    """Update `BAND` effects at a time, with X and R of `people` and X'Q and Q'R of `covariates`.

    `band` has each variant's projected products with those that are updated with it.
    """
    zero, steps = zeros(band, update.lanes), update.terms[STEP]
    for panel in range(len(people.panels)):
        residuals, explained = people.panels[panel], covariates.panels[panel]
        for first in range(0, len(band), BAND):
            for j in range(BAND):
                _set(update, GRADIENT, j, zero)
                _set(update, STEP, j, zero)
            _add_gradient(update, people.x, people.places, first, residuals, 1.0)
            _add_gradient(update, covariates.x, covariates.places, first, explained, -1.0)
            _settle(update, panel, band, first, min(BAND, len(band) - first))
            _subtract_steps(people.x, people.places, first, steps, residuals, update.lanes)
            _subtract_steps(covariates.x, covariates.places, first, steps, explained, update.lanes)
