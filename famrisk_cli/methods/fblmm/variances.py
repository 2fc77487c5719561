"""The part of the bound that holds the family and residual variances, and its maximisation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.methods.fblmm.covariance import Projection

# A weak Dirichlet prior on the shares of kinship, household and residual. It settles designs that
# cannot tell them apart, and keeps each above zero.
SHARE_PRIOR = 0.1
DIFFERENCE = 1e-2
LONGEST_STEP = 1.5
LARGEST_RATIO = 1e3


@dataclass(frozen=True)
class Likelihood:
    """`scale` is the residual variance where it is fixed: by the user, or by the probit link."""

    scale: float | None

    def best_scale(self, projection: Projection, squares: float) -> float:
        return self.scale or squares / projection.degrees_of_freedom

    def value(self, projection: Projection, squares: float) -> float:
        """The expected restricted log likelihood, where `squares` is E[r'Pr], and the log prior."""
        scale, parts = self.best_scale(projection, squares), np.append(projection.family.ratios, 1)
        volume = projection.degrees_of_freedom * np.log(2 * np.pi * scale)
        prior = SHARE_PRIOR * np.log(parts / parts.sum()).sum()
        return float(prior - (volume + projection.log_determinant() + squares / scale) / 2)


def _derivatives(
    value: Callable[[Floats], float], at: Floats, here: float
) -> tuple[Floats, Floats]:
    steps = DIFFERENCE * np.eye(len(at))
    up, down = (np.array([value(at + sign * step) for step in steps]) for sign in (1, -1))
    curvature = np.diag(up + down - 2 * here)
    for one, other in zip(*np.triu_indices(len(at), 1), strict=True):
        both = value(at + steps[one] + steps[other])
        curvature[one, other] = curvature[other, one] = both - up[one] - up[other] + here
    return (up - down) / (2 * DIFFERENCE), curvature / DIFFERENCE**2


def newton_step(
    likelihood: Likelihood, projection: Projection, squares: Callable[[Projection], float]
) -> tuple[Projection, float]:
    """One step uphill on the log variance ratios, and what it gains."""

    def value(log_ratios: Floats) -> float:
        trial = projection.with_ratios(np.exp(log_ratios))
        return likelihood.value(trial, squares(trial))

    at = np.log(projection.family.ratios)
    if not len(at):
        return projection, 0.0
    here = likelihood.value(projection, squares(projection))
    slope, curvature = _derivatives(value, at, here)
    sizes, axes = np.linalg.eigh(curvature)
    along = axes.T @ slope / np.maximum(np.abs(sizes), 1e-6)
    step = axes @ np.clip(along, -LONGEST_STEP, LONGEST_STEP)
    for halvings in range(6):
        moved = np.minimum(at + step / 2**halvings, np.log(LARGEST_RATIO))
        if (gain := value(moved) - here) > 0:
            return projection.with_ratios(np.exp(moved)), gain
    return projection, 0.0
