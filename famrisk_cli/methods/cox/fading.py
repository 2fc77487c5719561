"""Hazard ratios that fade with time and level off at the top, as under a liability threshold.

Cox's predictor x becomes the log hazard ratio exp(a - f (t - pivot)) (1 - exp(-k x)) / k, which
keeps people's order. With a = f = k = 0 hazards are proportional.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import exprel

from famrisk_cli.data.arrays import Floats

# The predictor is fitted in bins of this width, out to this far from the events' mean.
BIN, FARTHEST = 0.1, 8.0
BINS = 2 * round(FARTHEST / BIN) + 1
# Chi-squared with two degrees of freedom, at p = 0.01.
FADES = 9.2
# Of a, f (a year) and k: wide, to hold still what the data can't tell, as k for a single flag.
PRECISION = np.diag(np.array([1.0, 0.05, 0.5]) ** -2)
LIMITS = np.array([[-2, -0.1, 0], [2, 0.1, 1]])
MAX_STEPS, CONVERGED, DIFFERENCE = 30, 1e-4, 1e-6


@dataclass(frozen=True, eq=False)
class Fading:
    """`point` is a, f and k. `covariance` is that of f and k, flattened."""

    point: Floats
    pivot: float
    covariance: Floats

    def __post_init__(self) -> None:
        if (len(self.point), len(self.covariance)) != (3, 4):
            raise ValueError("fading needs a point of 3 numbers and a covariance of 4")

    def power(self, times: Floats) -> Floats:
        return np.exp(self.point[0] - self.point[1] * (times - self.pivot))

    def bent(self, linear: Floats) -> Floats:
        return linear * exprel(-self.point[2] * linear.clip(-FARTHEST, None))

    def log_ratio(self, times: Floats, linear: Floats) -> Floats:
        return (self.power(times) * self.bent(linear)).clip(-200, 200)

    def slopes(self, times: Floats, linear: Floats) -> Floats:
        """Of the log ratio, by a, f and k."""
        own = self.log_ratio(times, linear)
        moved = replace(self, point=self.point + np.array([0, 0, DIFFERENCE]))
        by_bend = (moved.log_ratio(times, linear) - own) / DIFFERENCE
        return np.array([own, own * (self.pivot - times), by_bend])

    def variance(self, times: Floats, linear: Floats, of_linear: Floats) -> Floats:
        """Of the log ratio. That of the predictor, `of_linear`, already holds the error of a."""
        slopes = self.slopes(times, linear)[1:]
        rise = self.power(times) * np.exp(-self.point[2] * linear.clip(-FARTHEST, None))
        return rise**2 * of_linear + (self.covariance.reshape(2, 2) @ slopes * slopes).sum(axis=0)

    @staticmethod
    def fit(
        times: Floats, linear: Floats, events: Floats, exposure: Floats, is_expected: bool
    ) -> "Fading | None":
        """From years x bins, by Fisher's scoring. None unless expected or found by a test."""
        yearly = events.sum(axis=1, keepdims=True)
        fading = Fading(np.zeros(3), float(np.average(times, weights=yearly[:, 0])), np.zeros(4))
        for steps in range(MAX_STEPS):
            shares = exposure * np.exp(fading.log_ratio(times[:, None], linear))
            shares /= shares.sum(axis=1, keepdims=True).clip(1e-300)
            slopes = fading.slopes(times[:, None], linear)
            slopes = (slopes - (slopes * shares).sum(axis=2, keepdims=True)).reshape(3, -1)
            expected = (shares * yearly).ravel()
            gradient = slopes @ (events.ravel() - expected) - PRECISION @ fading.point
            information = (slopes * expected) @ slopes.T + PRECISION
            covariance = np.linalg.inv(information)
            step = covariance @ gradient
            if fading.point[2] + step[2] < 0:
                step[2] = -fading.point[2]
                left = gradient[:2] - information[:2, 2] * step[2]
                step[:2] = np.linalg.solve(information[:2, :2], left)
            # A shrunk fit leaves a gradient in a, which is no sign of fading.
            evidence = gradient @ step - gradient[0] ** 2 / information[0, 0]
            if not steps and not is_expected and evidence < FADES:
                return None
            point = (fading.point + step).clip(*LIMITS)
            step, fading = (
                point - fading.point,
                replace(fading, point=point, covariance=covariance[1:, 1:].ravel()),
            )
            if step @ information @ step < CONVERGED:
                return fading
        return None
