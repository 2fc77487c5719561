"""The one solver for logistic and probit regression: Newton's method (IRLS).

Maximises sum_i w_i log F(s_i (offset_i + x_i'b) / scale_i), where s_i is +1 for a case and -1 for
a control. A column that repeats earlier ones gets the coefficient 0. Where the data are separated
there is no maximum, and a weak normal prior on the slopes is added. `fit_shrunk` learns its priors.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.errors import ConvergenceError
from famrisk_cli.resources import parallel_map
from famrisk_cli.stats.columns import LARGE_SAMPLE, add_product, weighted_sums
from famrisk_cli.stats.rows import row_pieces
from famrisk_cli.stats.shrinkage import TermGroup, prior_precision

# People x terms, whole or as blocks of columns that stand side by side.
Design = Floats | Sequence[Floats]
# From the signed predictor t: log F(t), its derivative, and minus its second derivative.
Link = Callable[[Floats], tuple[Floats, Floats, Floats]]

THINNING = 16
SAMPLED_ROWS = 4096
MAX_STEPS = 200
# Of the Newton decrement, the squared length of the next step in standard errors.
CONVERGED = 1e-12
# Of the decrement that a large sample is expected to have left after its last step.
LARGE_CONVERGED = 1e-10
NEARLY_CONVERGED = 1e-4
# A shrunk fit has no exact answer to match, and stops within about 0.01 standard errors.
SHRUNK_SLACK = 1e6
COLLINEAR = 1e-11
PRIOR_SD = 2.5
SMALLEST_RISK = 1e-9
UNCONVERGED = (
    f"A regression did not converge in {MAX_STEPS} steps. Look for extreme values in the scores "
    "and covariates, or use fewer of them."
)
# A shrunk coefficient this large, in the units of its prior, would be infinite without it.
SEPARATING = 7.0


def expit(linear: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.maximum(linear, -700)))


def bounded(risks: Floats | float) -> Floats:
    return np.clip(risks, SMALLEST_RISK, 1 - SMALLEST_RISK)


def log_odds(risks: Floats | float) -> Any:
    risks = bounded(risks)
    return np.log(risks / (1 - risks))


def logit_link(signed: Floats) -> tuple[Floats, Floats, Floats]:
    bounded = np.maximum(signed, -700)
    odds_against = np.exp(-bounded)
    fitted = 1 / (1 + odds_against)
    missed = odds_against * fitted
    return np.log(fitted) + (signed - bounded), missed, missed * fitted


@dataclass(frozen=True, eq=False)
class LogisticFit:
    """`used` is False for constant and collinear columns. `information` includes the `prior`'s."""

    coefficients: Floats
    information: Floats
    used: Flags
    separated: bool
    total_weight: float
    prior: Floats

    @property
    def covariance(self) -> Floats:
        """Of the coefficients; 0 for columns that were not used."""
        return inverse_of(self.information, self.used)


def independent_columns(gram: Floats) -> Flags:
    """Which columns of X are no combination of those before them, given X'WX."""
    left = gram.copy()
    used = np.zeros(len(gram), bool)
    for column in range(len(gram)):
        if left[column, column] > max(COLLINEAR * gram[column, column], 1e-290):
            used[column] = True
            left -= np.outer(left[column], left[column] / left[column, column])
    return used


def inverse_of(information: Floats, used: Flags) -> Floats:
    kept = information[np.ix_(used, used)]
    scale = np.sqrt(np.maximum(np.diag(kept), 1e-150))
    scales = np.outer(scale, scale)
    inverse = np.zeros_like(information)
    inverse[np.ix_(used, used)] = np.linalg.inv(kept / scales + 1e-15 * np.eye(len(kept))) / scales
    return inverse


@dataclass(frozen=True, eq=False)
class _Point:
    coefficients: Floats
    objective: float
    gradient: Floats
    information: Floats | None


class Regression:
    """The data of one fit. Put the intercept, a column of ones, first in `design`.

    `sampling` is the log of how much likelier a case was to be sampled than a control. The
    likelihood is then that of the sample, and the coefficients are the population's.
    """

    def __init__(
        self,
        design: Design,
        status: Floats | Flags,
        *,
        weights: Floats | None = None,
        offset: Floats | None = None,
        scale: Floats | None = None,
        link: Link = logit_link,
        sampling: Floats | None = None,
    ) -> None:
        self._blocks = [design] if isinstance(design, np.ndarray) else list(design)
        self._edges = np.cumsum([0, *(block.shape[1] for block in self._blocks)])
        sign = 2.0 * status - 1
        self._sign = sign if scale is None else sign / scale
        self._weights = np.ones(len(status)) if weights is None else weights
        self._offset, self._link = offset, link
        self._sampling = None if sampling is None else sign * sampling
        self._pieces = row_pieces(len(status), self._edges[-1])

    def _derivatives(self, coefficients: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        signed = np.zeros(rows.stop - rows.start)
        if self._offset is not None:
            signed += self._offset[rows]
        for block, start, end in zip(self._blocks, self._edges, self._edges[1:], strict=False):
            add_product(block, rows, coefficients[start:end], signed)
        signed *= self._sign[rows]
        if self._sampling is None:
            return self._link(signed)
        if self._link is logit_link:
            return logit_link(signed + self._sampling[rows])
        # The curvature is its expectation, as in Fisher's scoring.
        (own, rise, _), (other, fall, _) = self._link(signed), self._link(-signed)
        log_fit, first, second = logit_link(own - other + self._sampling[rows])
        return log_fit, first * (rise + fall), second * (rise + fall) ** 2

    def _scaled_rows(self, rows: slice, factors: Floats) -> Floats:
        scaled = np.empty((len(factors), self._edges[-1]), order="F")
        for block, start, end in zip(self._blocks, self._edges, self._edges[1:], strict=False):
            np.multiply(block[rows], factors[:, None], out=scaled[:, start:end])
        return scaled

    def _evaluate(self, coefficients: Floats, prior: Floats, curvature: bool) -> _Point:
        def piece(rows: slice) -> tuple[float, Floats, Floats | float]:
            log_fit, first, second = self._derivatives(coefficients, rows)
            weights, sign = self._weights[rows], self._sign[rows]
            residual = weights * sign * first
            gradient = np.concatenate([weighted_sums(own, rows, residual) for own in self._blocks])
            objective = float(np.dot(weights, log_fit))
            if not curvature:
                return objective, gradient, 0.0
            root = self._scaled_rows(rows, np.sqrt(weights * second) * sign)
            return objective, gradient, np.dot(root.T, root)

        # Only the curvature needs a copy of the rows.
        pieces = self._pieces if curvature else row_pieces(len(self._sign), 1)
        found = parallel_map(piece, pieces)
        objective, gradient, information = (sum(part) for part in zip(*found, strict=True))
        return _Point(
            coefficients,
            float(objective - prior @ coefficients**2 / 2),
            gradient - prior * coefficients,
            information + np.diag(prior) if curvature else None,
        )

    def _prior_precision(self) -> Floats:
        """A slope's prior SD is PRIOR_SD per step of a two-valued column, else per two SDs."""
        precision = []
        for column in (column for block in self._blocks for column in block.T):
            values = column[self._weights > 0].astype(float)
            low, high = values.min(), values.max()
            two_valued = ((values == low) | (values == high)).all()
            precision.append(((high - low if two_valued else 2 * values.std()) / PRIOR_SD) ** 2)
        return np.array(precision)

    def _step(self, point: _Point, step: Floats, prior: Floats, curvature: bool) -> _Point:
        """The point a step away, or a fraction of it if the whole would overshoot."""
        for halvings in range(60):
            reached = self._evaluate(point.coefficients + step / 2**halvings, prior, curvature)
            if reached.objective >= point.objective - 1e-11 * (1 + abs(point.objective)):
                break
        return reached

    def _spans_the_same(self, start: LogisticFit) -> bool:
        """Whether a sample of the rows proves that no column of `start` has become redundant."""
        rows = slice(None, None, 1 + len(self._sign) // SAMPLED_ROWS)
        sample = self._scaled_rows(rows, np.sqrt(self._weights[rows]))
        return bool((independent_columns(sample.T @ sample) == start.used).all())

    def _thinned(self) -> "Regression | None":
        """A few of many rows. A fit to them saves the first steps on all."""
        if len(self._sign) < LARGE_SAMPLE:
            return None
        thin, rows = copy(self), slice(None, None, THINNING)
        thin._blocks = [np.asfortranarray(block[rows]) for block in self._blocks]
        thin._sign, thin._weights = self._sign[rows], self._weights[rows]
        thin._offset = None if self._offset is None else self._offset[rows]
        thin._sampling = None if self._sampling is None else self._sampling[rows]
        thin._pieces = row_pieces(len(thin._sign), self._edges[-1])
        return thin

    def _first_point(self, guess: LogisticFit | None, prior: Floats) -> tuple[_Point, Flags]:
        """With the columns to use. A guess that used others is no good."""
        point = self._evaluate(guess.coefficients if guess else np.zeros(len(prior)), prior, True)
        assert point.information is not None
        used = independent_columns(point.information - np.diag(prior))
        return (
            self._first_point(None, prior)
            if guess and (used != guess.used).any()
            else (point, used)
        )

    def _is_last(self, decrement: float, previous: float, slack: float = 1.0) -> bool:
        """Whether the next step will do. A large sample trusts it to gain as much as the last."""
        if len(self._sign) < LARGE_SAMPLE or previous == np.inf:
            return decrement < CONVERGED
        left = decrement * min(1, decrement / previous)
        return left < slack * LARGE_CONVERGED and decrement < NEARLY_CONVERGED * slack**0.5

    def _maximise(self, start: LogisticFit | None, separated: bool) -> LogisticFit | None:
        """None if the likelihood has no maximum."""
        total = float(self._weights.sum())
        prior = self._prior_precision() if separated else np.zeros(self._edges[-1])
        if start and self._spans_the_same(start):
            point = self._evaluate(start.coefficients, prior, curvature=False)
            used, information = start.used, start.information * total / start.total_weight
        else:
            thin = None if start else self._thinned()
            point, used = self._first_point(thin._maximise(None, False) if thin else start, prior)
            if start and (used != start.used).any():
                return self.fit()
        previous, was_exact = np.inf, False
        for _ in range(MAX_STEPS):
            exact = point.information is not None
            if point.information is not None:
                information = point.information
            step = inverse_of(information, used) @ point.gradient
            decrement = float(step @ point.gradient)
            # Convergence is quadratic, unless a coefficient is on its way to infinity.
            diverging = max(previous / 10, CONVERGED) < decrement < NEARLY_CONVERGED
            if diverging and exact and was_exact and not separated:
                return None
            if self._is_last(decrement, previous):
                best = point.coefficients + step
                return LogisticFit(best, information, used, separated, total, prior)
            # The curvature is most of the cost, so a warm start reuses it while steps shrink fast.
            reuse = start is not None and decrement < previous / 50
            point = self._step(point, step, prior, not reuse)
            previous, was_exact = decrement, exact
        if separated:
            raise ConvergenceError(UNCONVERGED)
        return None

    def fit(self, start: LogisticFit | None = None) -> LogisticFit:
        """`start`, a fit of the same terms to more people or with another offset, saves time.

        Its curvature may be reused, so take standard errors from a fit without a start.
        """
        found = None if start and start.separated else self._maximise(start, separated=False)
        found = found or self._maximise(start if start and start.separated else None, True)
        assert found is not None
        return found

    def fit_shrunk(
        self, groups: Sequence[TermGroup], start: LogisticFit | None = None
    ) -> LogisticFit:
        """The posterior mode under priors that are learnt along with it. Group every slope.

        A large sample reuses the curvature of `start`, a fit of the same terms to more people.
        """
        large, total = len(self._sign) >= LARGE_SAMPLE, float(self._weights.sum())
        none, thin = np.zeros(self._edges[-1]), None if start else self._thinned()
        guess = thin.fit_shrunk(groups) if thin else start
        point = self._evaluate(guess.coefficients if guess else none, none, not (large and start))
        if point.information is None:
            assert start is not None
            information = (start.information - np.diag(start.prior)) * total / start.total_weight
            used = start.used
        else:
            information, used = point.information, independent_columns(point.information)
            for group in (group for group in groups if group.shared):
                used[list(group.columns)] = np.diag(information)[list(group.columns)] > 0
            if point.coefficients[~used].any():
                point = self._evaluate(point.coefficients * used, none, True)
        prior, previous = guess.prior if guess else None, np.inf
        for steps in range(MAX_STEPS):
            information = information if point.information is None else point.information
            at = point.coefficients
            if steps < MAX_STEPS // 4:
                score = point.gradient + information @ at
                prior = prior_precision(groups, information, score, used, prior)
            assert prior is not None
            gradient = point.gradient - prior * at
            step = inverse_of(information + np.diag(prior), used) @ gradient
            if self._is_last(decrement := float(step @ gradient), previous, SHRUNK_SLACK):
                sizes = (abs((at + step)[list(own.columns)] * own.units) for own in groups)
                separated = any((size > SEPARATING).any() for size in sizes)
                information = information + np.diag(prior)
                return LogisticFit(at + step, information, used, separated, total, prior)
            reuse = large and decrement < previous / 50 and (start is not None or decrement < 1)
            for halvings in range(60):
                reached = self._evaluate(moved := at + step / 2**halvings, none, not reuse)
                gain = reached.objective - point.objective - prior @ (moved**2 - at**2) / 2
                if gain >= -1e-11 * (1 + abs(point.objective)):
                    break
            point, previous = reached, decrement
        raise ConvergenceError(UNCONVERGED)

    def robust_covariance(self, fit: LogisticFit, clusters: Integers | None = None) -> Floats:
        """The sandwich estimate, for sampling weights and for people who come in families."""

        def scores(rows: slice) -> Floats:
            first = self._derivatives(fit.coefficients, rows)[1]
            return self._scaled_rows(rows, self._weights[rows] * self._sign[rows] * first)

        each = np.concatenate(parallel_map(scores, self._pieces))
        if clusters is not None:
            each = np.column_stack([np.bincount(clusters, column) for column in each.T])
        # What the prior leaves unknown is added, so that intervals allow for the shrinkage.
        unknown = 0 if fit.separated else np.diag(fit.prior)
        return fit.covariance @ (each.T @ each + unknown) @ fit.covariance


def fit_logistic(
    design: Design,
    status: Floats | Flags,
    *,
    weights: Floats | None = None,
    offset: Floats | None = None,
    start: LogisticFit | None = None,
) -> LogisticFit:
    """Logistic regression. `design` is people x terms, and its first column is all ones."""
    return Regression(design, status, weights=weights, offset=offset).fit(start)
