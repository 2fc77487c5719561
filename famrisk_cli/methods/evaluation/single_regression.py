"""Logistic and probit regression of status on one predictor, with jackknife replicates.

Newton's method first runs on a few thousand means of neighbours in the sorted predictor, so that
one pass over everyone finishes it. That pass also yields each block's gradient and curvature, and
one Newton step without a block is that block's replicate.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, expit

from famrisk_cli.data.arrays import Floats
from famrisk_cli.stats.jackknife import Blocks

SUMMARY_POINTS = 2048
MOST_STEPS = 60
# The step that follows a step this small would be about its square.
TOLERANCE = 1e-4

# The log-likelihood's first derivative and negated second derivative, for a case.
Link = Callable[[Floats], tuple[Floats, Floats]]


def logistic(linear: Floats) -> tuple[Floats, Floats]:
    miss = expit(-linear)
    return miss, miss * (1 - miss)


def probit(linear: Floats) -> tuple[Floats, Floats]:
    mills = np.sqrt(2 / np.pi) / erfcx(linear * -np.sqrt(0.5))
    return mills, mills * (mills + linear)


@dataclass(frozen=True, eq=False)
class Side:
    """The cases or the controls: their ascending predictor, their blocks and their weight."""

    values: Floats
    blocks: Blocks
    weight: Floats


Total = Callable[[Floats], Floats]


def _summary(side: Side) -> tuple[Floats, Total]:
    starts = np.arange(0, len(side.values), -(-len(side.values) // SUMMARY_POINTS))
    sizes = np.diff(starts, append=len(side.values))
    means = np.add.reduceat(side.values, starts) / sizes
    return means, lambda terms: side.weight[:1] * (sizes @ terms)


def _exact(side: Side) -> tuple[Floats, Total]:
    return side.values, lambda terms: side.weight * side.blocks.sums(terms)


def _newton(link: Link, sides: Sequence[tuple[Floats, Total]], start: Floats) -> Floats:
    """The replicates of the intercept and the slope; NaN if they do not settle."""
    current = start
    for _ in range(MOST_STEPS):
        sums = []
        for sign, (x, total) in zip((1, -1), sides, strict=True):
            pull, curve = link(sign * current[0] + sign * current[1] * x)
            bent = curve * x
            gradient = [sign * total(pull), sign * total(pull * x)]
            sums.append([*gradient, total(curve), total(bent), total(bent * x)])
        g0, g1, h00, h01, h11 = np.sum(sums, axis=0)
        steps = np.array([h11 * g0 - h01 * g1, h00 * g1 - h01 * g0]) / (h00 * h11 - h01**2)
        size = np.abs(steps[:, 0]).max()
        if size < TOLERANCE or not np.isfinite(size):
            return current[:, None] + steps
        current = current + steps[:, 0] * min(1, (1 + abs(current[1])) / size)
    return np.full_like(steps, np.nan)


def regress(link: Link, cases: Side, controls: Side) -> Floats:
    """The replicates of the intercept and the slope on a predictor of about unit variance."""
    overlap = cases.values[0] < controls.values[-1] and controls.values[0] < cases.values[-1]
    if not overlap:
        return np.full((2, cases.blocks.count + 1), np.nan)
    rough = _newton(link, [_summary(cases), _summary(controls)], np.zeros(2))[:, 0]
    return _newton(
        link, [_exact(cases), _exact(controls)], np.nan_to_num(rough, posinf=0, neginf=0)
    )
