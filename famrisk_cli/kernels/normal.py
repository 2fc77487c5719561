"""The normal distribution function and its inverse, without the wait for SciPy's import."""

import math

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.kernels.compiler import kernel
from famrisk_cli.kernels.conditioning import density, upper_tail

MILLS_CENTRE = 4.0
# So many people's terms stay in the first-level cache.
PEOPLE_AT_ONCE = 512


@kernel
def normal_cdf(values: Floats, below: Floats) -> None:
    for at in range(len(values)):
        below[at] = upper_tail(-values[at])


@kernel
def normal_cuts(tails: Floats, cuts: Floats) -> None:
    """The points with these upper tails: Abramowitz and Stegun 26.2.23, then Taylor's series."""
    for at in range(len(tails)):
        smaller = 1.0 - tails[at] if tails[at] > 0.5 else tails[at]
        root = math.sqrt(-2.0 * math.log(smaller))
        near = root - (2.515517 + root * (0.802853 + root * 0.010328)) / (
            1.0 + root * (1.432788 + root * (0.189269 + root * 0.001308))
        )
        step = (upper_tail(near) - smaller) / density(near)
        cut = near + step * (1.0 + step * (0.5 * near + step * (1.0 + 2.0 * near * near) / 6.0))
        cuts[at] = -cut if tails[at] > 0.5 else cut


@kernel
def probit_terms(
    mills: Floats,
    values: Floats,
    densities: Floats,
    logs: Floats,
    factors: Floats,
    slopes: Floats,
    curvatures: Floats,
) -> None:
    """log F(t) = log(factor) + log, with its slope and minus its second derivative.

    `logs` start as those of the `densities`. With c = MILLS_CENTRE, the upper tail at z >= 0 over
    the density is the polynomial `mills` in (z - c) / (z + c), over z + c (Shepherd and Laframboise
    1981). Unlike erfc, that runs in vectors and does not underflow.
    """
    for start in range(0, len(values), PEOPLE_AT_ONCE):
        first, stop = np.uint64(start), np.uint64(min(start + PEOPLE_AT_ONCE, len(values)))
        for at in range(first, stop):
            slopes[at], factors[at] = 1 / (abs(values[at]) + MILLS_CENTRE), 0.0
            curvatures[at] = 1 - 2 * MILLS_CENTRE * slopes[at]
        for power in range(len(mills) - 1, -1, -1):
            coefficient = mills[power]
            for at in range(first, stop):
                factors[at] = factors[at] * curvatures[at] + coefficient
        for at in range(first, stop):
            value, height, ratio = values[at], densities[at], factors[at] * slopes[at]
            factor = ratio if value < 0 else 1 - height * ratio
            slope = (1.0 if value < 0 else height) / factor
            factors[at], slopes[at], curvatures[at] = factor, slope, slope * (slope + value)
        for at in range(first, stop):
            log, curvature = logs[at], curvatures[at]
            logs[at] = log if values[at] < 0 else 0.0
            curvatures[at] = 0.0 if curvature < 0 else 1.0 if curvature > 1 else curvature
