"""The Pearson-Aitken step: a normal vector's moments, given what is known of one coordinate.

A liability may be that coordinate plus an exponential variable of mean `tail`, its person's own.
"""

import math

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.kernels.compiler import Lanes, inline, kernel
from famrisk_cli.kernels.compiler.vectors import load, store

BELOW, ABOVE, EXACTLY = 0, 1, 2
AT_LEAST_ONE = -1.0
# Coordinates are conditioned on from the last to the first.
PERSON, SIBLING, FATHER, MOTHER, SCORE = range(5)

# The normal tail underflows a little beyond this.
FAR_TAIL = 30.0
# A coordinate with less variance is already known, like the score of an identical twin.
NO_VARIANCE = 1e-9
# A covariance's rows are padded to whole vectors.
VECTOR = 8
LANES = Lanes(VECTOR)


def empty_moments(coordinates: int) -> tuple[Floats, Floats]:
    """Outside kernels: room for a mean and a covariance."""
    columns = -(-coordinates // VECTOR) * VECTOR
    memory = np.zeros(coordinates * columns + VECTOR)
    aligned = memory[-memory.ctypes.data // 8 % VECTOR :][: coordinates * columns]
    return np.empty(coordinates), aligned.reshape(coordinates, columns)


@inline
def upper_tail(cut: float) -> float:
    return 0.5 * math.erfc(cut * math.sqrt(0.5))


@inline
def density(value: float) -> float:
    return math.exp(-0.5 * value * value) * (1.0 / math.sqrt(2.0 * math.pi))


@inline
def mean_above(cut: float) -> float:
    """E[z | z > cut] for a standard normal; far out, by Laplace's continued fraction."""
    if cut > FAR_TAIL:
        return cut + 1.0 / (cut + 2.0 / (cut + 3.0 / (cut + 4.0 / (cut + 5.0 / cut))))
    return density(cut) / upper_tail(cut)


@inline
def weigh(cut: float, tail: float, kind: int) -> tuple[float, float, float]:
    """The chance (or density) that z + tail E is BELOW, ABOVE or EXACTLY `cut`, for z standard
    normal and E standard exponential; the mean of z given that; and the variance that z loses.
    """
    cut = min(max(cut, -FAR_TAIL), FAR_TAIL)
    height, side = density(cut), 1.0 if kind == ABOVE else -1.0
    if tail == 0.0:
        if kind == EXACTLY:
            return height, cut, 1.0
        chance = upper_tail(side * cut)
        shift = side * height / chance
        return chance, shift, shift * (shift - cut)
    # `carried` is the chance that z is below the cut, and the tail takes the sum above it.
    rate = 1.0 / tail
    gap = rate - cut
    inverse_mills = mean_above(gap)
    if gap > 0:
        carried = height / inverse_mills
    else:
        carried = math.exp(rate * (0.5 * rate - cut)) * upper_tail(gap)
    if kind == EXACTLY:
        return rate * carried, rate - inverse_mills, inverse_mills * (inverse_mills - gap)
    chance = upper_tail(side * cut) + side * carried
    shift = side * rate * carried / chance
    return chance, shift, shift * shift + side * rate * (height - rate * carried) / chance


@inline
def move(mean: Floats, covariance: Floats, on: int, size: int, step: float, loss: float) -> None:
    """With c the covariances of coordinate `on`: mean += step c; covariance -= loss c c'.

    Only the first `size` coordinates, at most `on` + 1, and the lower triangle are kept up.
    """
    stride, source = covariance.shape[1], np.uint64(on)
    for row in range(size):
        link = covariance[source, np.uint64(row)]
        mean[np.uint64(row)] += step * link
        for column in range(0, row + 1, VECTOR):
            at, change = row * stride + column, load(covariance, on * stride + column, LANES)
            store(covariance, at, load(covariance, at, LANES) - change * (loss * link))


@inline
def condition(
    mean: Floats,
    covariance: Floats,
    on: int,
    size: int,
    noise: float,
    tail: float,
    kind: int,
    value: float,
) -> None:
    """Learn that coordinate `on`, plus noise of its own, is BELOW, ABOVE or EXACTLY `value`."""
    variance = covariance[on, on] + noise
    if variance < NO_VARIANCE:
        return
    precision = 1.0 / variance
    if tail > 0:
        scale = math.sqrt(precision)
        _, shift, lost = weigh((value - mean[on]) * scale, tail * scale, kind)
        step, loss = shift * scale, lost * precision
    elif kind == EXACTLY:
        step, loss = (value - mean[on]) * precision, precision
    else:
        scale = math.sqrt(precision) if kind == ABOVE else -math.sqrt(precision)
        cut = (value - mean[on]) * scale
        shift = mean_above(cut)
        step, loss = shift * scale, shift * (shift - cut) * precision
    move(mean, covariance, on, size, step, loss)


@inline
def _some_sibling_affected(
    mean: Floats, covariance: Floats, noise: float, tail: float, threshold: float, siblings: int
) -> None:
    """Mix over which sibling is the first affected; unlike 1 - P(none), nothing cancels."""
    none_yet, total, first, second = 1.0, 0.0, 0.0, 0.0
    for _ in range(siblings):
        scale = 1.0 / math.sqrt(covariance[SIBLING, SIBLING] + noise)
        cut, link = (threshold - mean[SIBLING]) * scale, covariance[SIBLING, PERSON] * scale
        above, shift, lost = weigh(cut, tail * scale, ABOVE)
        centre = mean[PERSON] + link * shift
        spread = covariance[PERSON, PERSON] - link * link * lost
        total += none_yet * above
        first += none_yet * above * centre
        second += none_yet * above * (spread + centre * centre)
        below, shift, lost = weigh(cut, tail * scale, BELOW)
        none_yet *= below
        move(mean, covariance, SIBLING, 2, shift * scale, lost * scale * scale)
    mean[PERSON] = first / total
    covariance[PERSON, PERSON] = second / total - mean[PERSON] ** 2


@kernel
def condition_nuclear_families(
    prior: Floats,
    noise: float,
    tail: float,
    known: Floats,
    thresholds: Floats,
    siblings: Floats,
    mean: Floats,
    covariance: Floats,
    moments: Floats,
) -> None:
    """Siblings are exchangeable, so one coordinate holds what they share and `noise` the rest.

    `known` and `thresholds` have a row per coordinate, and a column per person.
    """
    for person in range(len(siblings)):
        for row in range(SCORE + 1):
            mean[row] = 0.0
            for column in range(row + 1):
                covariance[row, column] = prior[row, column]
        if not math.isnan(known[SCORE, person]):
            condition(mean, covariance, SCORE, SCORE, 0.0, 0.0, EXACTLY, known[SCORE, person])
        for parent in (MOTHER, FATHER):
            if not math.isnan(known[parent, person]):
                kind = ABOVE if known[parent, person] else BELOW
                threshold = thresholds[parent, person]
                condition(mean, covariance, parent, parent, 0.0, tail, kind, threshold)
        affected, threshold = known[SIBLING, person], thresholds[SIBLING, person]
        if siblings[person] >= 1 and affected == AT_LEAST_ONE:
            _some_sibling_affected(mean, covariance, noise, tail, threshold, int(siblings[person]))
        elif siblings[person] >= 1 and affected >= 0:
            for sibling in range(int(siblings[person])):
                kind = ABOVE if sibling < affected else BELOW
                condition(mean, covariance, SIBLING, 2, noise, tail, kind, threshold)
        moments[0, person], moments[1, person] = mean[PERSON], covariance[PERSON, PERSON]
