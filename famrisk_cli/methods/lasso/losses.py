"""The linear and logistic losses, with the unpenalised terms fitted anew for every score.

The loss is a mean over the training people. Arrays are lanes x people, and cover everyone, so
those who are held out get their scores at no cost.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats
from famrisk_cli.resources import parallel_map, spans
from famrisk_cli.stats.basis import orthonormal
from famrisk_cli.stats.logistic import fit_logistic

MAX_NEWTON_STEPS = 50
LONGEST_NEWTON_STEP = 2.0
MAX_LOG_ODDS = 30.0
# Their lanes stay in the second-level cache.
PEOPLE_AT_ONCE = 7680


@dataclass(frozen=True, eq=False)
class Fitted:
    """`residuals` are divided by the number of training people, and are 0 for everyone else.

    X'residuals is thus minus the gradient. Shrinking the residuals by a factor s, to make them a
    feasible dual point, opens a duality gap in the loss of at most (1 - s)^2 `misfit`.
    """

    scores: Floats
    residuals: Floats
    misfit: Floats


def _basis(covariates: Floats, training: Flags) -> Floats:
    """Terms x people: the intercept and covariates, made orthonormal over the training people."""
    varying = covariates[:, np.ptp(covariates[training], axis=0) > 0]
    design = np.column_stack([np.ones(len(training)), varying - varying[training].mean(axis=0)])
    return np.ascontiguousarray(orthonormal(design, training / training.sum()).T)


class Loss(ABC):
    """The null model has no variants. `null` is its loss, `baseline` its prediction of everyone's
    outcome, and `curvature` the mean second derivative of the loss there."""

    null: float
    baseline: Floats
    curvature: float

    def __init__(self, outcome: Floats, covariates: Floats, training: Flags, dtype: np.dtype):
        basis, shares = _basis(covariates, training), training / training.sum()
        self._basis, self._shares = basis.astype(dtype), shares.astype(dtype)
        self._fit_null(np.nan_to_num(outcome), basis, shares)

    @abstractmethod
    def _fit_null(self, outcome: Floats, basis: Floats, shares: Floats) -> None: ...

    @abstractmethod
    def fit(self, scores: Floats) -> Fitted: ...

    def _summed(self, work: Callable[[slice], Floats]) -> Floats:
        return np.sum(parallel_map(work, spans(len(self._shares), PEOPLE_AT_ONCE)), axis=0)

    def _regression(self, scores: Floats) -> Floats:
        return self._summed(lambda at: (scores[:, at] * self._shares[at]) @ self._basis[:, at].T)

    def adjusted(self, scores: Floats) -> Floats:
        """Scores less their regression, in the training people, on the covariates."""
        return scores - np.dot(self._regression(scores), self._basis)


class LinearLoss(Loss):
    """Half the mean squared residual."""

    curvature = 1.0

    def _fit_null(self, outcome: Floats, basis: Floats, shares: Floats) -> None:
        # The covariates leave in double precision, since they may explain nearly everything.
        self.baseline = basis @ (shares * outcome) @ basis
        self._outcome = (outcome - self.baseline).astype(self._basis.dtype)
        self.null = float(shares @ (outcome - self.baseline) ** 2 / 2)

    def fit(self, scores: Floats) -> Fitted:
        coefficients, residuals = self._regression(scores), np.empty_like(scores)

        def misfit(at: slice) -> Floats:
            errors = self._outcome[at] - (scores[:, at] - np.dot(coefficients, self._basis[:, at]))
            np.multiply(errors, self._shares[at], out=residuals[:, at])
            return np.vecdot(errors, residuals[:, at]) / 2

        return Fitted(scores, residuals, self._summed(misfit))


def _risks(log_odds: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.maximum(log_odds, -MAX_LOG_ODDS)))


class LogisticLoss(Loss):
    """The mean negative log-likelihood.

    `stats.logistic` fits the null model. The refits of the covariates stay here, since they run in
    the solver's inner loop: for every penalty at once, in single precision, a step or two each.
    """

    def _fit_null(self, outcome: Floats, basis: Floats, shares: Floats) -> None:
        dtype = self._basis.dtype
        start = fit_logistic(basis.T[shares > 0], outcome[shares > 0]).coefficients
        self._outcome, self._coefficients = outcome.astype(dtype), start[None].astype(dtype)
        self._precision = 2 * float(np.finfo(dtype).eps) ** 0.9
        self.baseline = _risks(start @ basis)
        self.null = float(shares @ np.logaddexp(0, (1 - 2 * outcome) * (start @ basis)))
        self.curvature = float(shares @ (self.baseline * (1 - self.baseline)))

    def _newton_step(self, risks: Floats, gradient: Floats) -> Floats:
        def information_of(at: slice) -> Floats:
            weights = risks[:, at] * (1 - risks[:, at]) * self._shares[at]
            return np.array(
                [(self._basis[:, at] * lane) @ self._basis[:, at].T for lane in weights]
            )

        information = self._summed(information_of)
        # A covariate that separates cases from controls leaves no information.
        information += self._precision * np.eye(len(self._basis), dtype=information.dtype)
        step = np.linalg.solve(information, gradient[:, :, None])[:, :, 0]
        length = np.linalg.norm(step, axis=1, keepdims=True)
        return step * (LONGEST_NEWTON_STEP / np.maximum(length, LONGEST_NEWTON_STEP))

    def fit(self, scores: Floats) -> Fitted:
        """Newton's method for the unpenalised terms starts where the last call ended."""
        if len(self._coefficients) != len(scores):
            self._coefficients = np.tile(self._coefficients[0], (len(scores), 1))
        log_odds, risks, residuals = (np.empty_like(scores) for _ in range(3))

        def gradient_of(at: slice) -> Floats:
            log_odds[:, at] = scores[:, at] + np.dot(self._coefficients, self._basis[:, at])
            risks[:, at] = _risks(log_odds[:, at])
            residuals[:, at] = (self._outcome[at] - risks[:, at]) * self._shares[at]
            return residuals[:, at] @ self._basis[:, at].T

        def misfit(at: slice) -> Floats:
            """The gap is a Kullback-Leibler divergence, which Pearson's chi-square bounds."""
            against = np.minimum((1 - 2 * self._outcome[at]) * log_odds[:, at], MAX_LOG_ODDS)
            return np.exp(against) @ self._shares[at]

        for _ in range(MAX_NEWTON_STEPS):
            if np.abs(gradient := self._summed(gradient_of)).max() < self._precision:
                break
            self._coefficients += self._newton_step(risks, gradient)
        return Fitted(scores, residuals, self._summed(misfit))
