"""Cox regression by Newton's method, with late entry and Efron's treatment of ties.

Maximises the sum over events of x'b - log(S - f E). S sums exp(x'b) over those at risk, E over the
d events at that time, and f runs through 0, 1/d, ..., (d - 1)/d. As in `logistic`, a column that
repeats others gets the coefficient 0, and a weak prior is added where there is no maximum.
"""

from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.errors import ConvergenceError
from famrisk_cli.kernels.survival import add_rows, add_values
from famrisk_cli.resources import parallel_map
from famrisk_cli.stats.logistic import (
    PRIOR_SD,
    independent_columns,
    inverse_of,
    product,
    row_pieces,
)

# Convergence is quadratic, unless a coefficient is on its way to infinity.
STEPS_TO_DIVERGE, MAX_STEPS = 16, 100
# Of the squared length, in standard errors, of the last step. It leaves far less than that.
CONVERGED = 1e-8
REUSED_CONVERGED = 1e-6


@dataclass(frozen=True, eq=False)
class RiskSets:
    """A person is at risk at the event times from `first` up to, but not at, `stop`.

    `events` are the rows of those with the event, in order of time.
    """

    first: Integers | None
    stop: Integers
    events: Integers
    times: int

    @staticmethod
    def of(entry: Floats | None, end: Floats, event: Flags) -> "RiskSets":
        times = np.unique(end[event])
        stop, events = times.searchsorted(end, "right"), np.flatnonzero(event)
        first = None if entry is None or not entry.any() else times.searchsorted(entry, "right")
        return RiskSets(first, stop, events[stop[events].argsort(kind="stable")], len(times))

    def sums(self, weights: Floats, rows: Floats | None = None) -> Floats:
        """At each event time, of the weights or the weighted rows of those at risk."""

        def by(places: Integers) -> Floats:
            if rows is None:
                add_values(places, weights, sums := np.zeros(self.times + 1))
                return sums
            add_rows(places, weights, rows, sums := np.zeros((self.times + 1, rows.shape[1])))
            return sums

        leaving = by(self.stop) if self.first is None else by(self.stop) - by(self.first)
        return leaving[:0:-1].cumsum(axis=0)[::-1]

    def accrued(self, at_times: Floats) -> Floats:
        """Each person's sum over the times at which they are at risk."""
        running = np.insert(at_times.cumsum(axis=0), 0, 0, axis=0)
        return (
            running[self.stop] if self.first is None else running[self.stop] - running[self.first]
        )


@dataclass(frozen=True, eq=False)
class CoxFit:
    """`gradient` and `information` are of the likelihood alone, in every column, used or not."""

    coefficients: Floats
    gradient: Floats
    information: Floats
    precision: Floats
    used: Flags
    events: int
    separated: bool

    @property
    def covariance(self) -> Floats:
        return inverse_of(self.information + np.diag(self.precision), self.used)


class _Point:
    """The likelihood at some coefficients, among the `members`."""

    def __init__(
        self, design: Floats, sets: RiskSets, members: Flags | None, coefficients: Floats
    ) -> None:
        self.design, self.sets, self.coefficients = design, sets, coefficients
        self.events = sets.events if members is None else sets.events[members[sets.events]]
        self.times = times = sets.stop[self.events] - 1
        linear = product(design, coefficients).clip(-200, 200)
        self.weights = weights = np.exp(linear) if members is None else np.exp(linear) * members
        self.ties = np.bincount(times, minlength=sets.times)
        self.fractions = (np.arange(len(times)) - (self.ties.cumsum() - self.ties)[times]) / (
            self.ties[times]
        )
        tied = self._by_time(weights[self.events])
        # Differences of sums can round to less than the events' own weight.
        at_risk = np.maximum(sets.sums(weights), tied)
        self.totals = at_risk[times] - self.fractions * tied[times]
        self.likelihood = float(linear[self.events].sum() - np.log(self.totals).sum())
        self.expected = self._exposure(np.ones(len(times)))
        # Unlike @, dot lets other threads run when its result is short.
        self.gradient = design[self.events].sum(axis=0) - np.dot(self.expected, design)

    def _by_time(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.times, values, self.sets.times), float)

    def _exposure(self, values: Floats) -> Floats:
        """Each person's sum, over events, of a value times their share of that risk set."""
        shares = values / self.totals
        accrued = self.sets.accrued(self._by_time(shares))
        accrued[self.events] -= self._by_time(self.fractions * shares)[self.times]
        return self.weights * accrued

    def means(self) -> Floats:
        """Events x terms: the weighted mean of each risk set."""
        tied = np.zeros((self.sets.times, self.design.shape[1]))
        add_rows(self.times, self.weights[self.events], self.design[self.events], tied)
        at_risk = self.sets.sums(self.weights, self.design)
        sums = at_risk[self.times] - self.fractions[:, None] * tied[self.times]
        return sums / self.totals[:, None]

    def information(self) -> Floats:
        roots, means = np.sqrt(self.expected.clip(0))[:, None], self.means()

        def square(rows: slice) -> Floats:
            piece = self.design[rows] * roots[rows]
            return np.asarray(np.dot(piece.T, piece))

        squares = np.sum(parallel_map(square, row_pieces(*self.design.shape)), axis=0)
        information = squares - means.T @ means
        varies = np.diag(information) > 1e-10 * np.diag(squares)
        return information * np.outer(varies, varies)

    def scores(self, direction: Floats, means: Floats) -> Floats:
        """Each person's part of the gradient, along one direction."""
        own, means = self.design @ direction, means @ direction
        found = self._exposure(means) - self.expected * own
        found[self.events] += (
            own[self.events] - (self._by_time(means) / self.ties.clip(1))[self.times]
        )
        return found


@dataclass(frozen=True, eq=False)
class CoxRegression:
    """`design` is people x terms, in C order and roughly centred. Only `members` are fitted."""

    design: Floats
    sets: RiskSets
    members: Flags | None = None

    def _at(self, coefficients: Floats) -> _Point:
        return _Point(self.design, self.sets, self.members, coefficients)

    def _step(self, point: _Point, step: Floats, precision: Floats) -> _Point:
        """The point a step away, or a fraction of it if the whole would overshoot."""
        before = point.likelihood - precision @ point.coefficients**2 / 2
        for halvings in range(60):
            reached = self._at(point.coefficients + step / 2**halvings)
            after = reached.likelihood - precision @ reached.coefficients**2 / 2
            if after >= before - 1e-11 * (1 + abs(before)):
                break
        return reached

    def _maximise(
        self, columns: Flags, precision: Floats, start: CoxFit | None, separated: bool
    ) -> CoxFit | None:
        point = self._at(start.coefficients * columns if start else np.zeros(len(columns)))
        events, previous, used = len(point.events), np.inf, columns
        # The curvature is most of the cost, so a warm start reuses it while steps shrink fast.
        reused = start.information * events / start.events if start else None
        for _ in range(MAX_STEPS if separated else STEPS_TO_DIVERGE):
            information = point.information() if reused is None else reused
            curvature = information + np.diag(precision)
            if previous == np.inf:
                used = independent_columns(curvature * np.outer(columns, columns))
            slope = point.gradient - precision * point.coefficients
            step = inverse_of(curvature, used) @ slope
            decrement = float(step @ slope)
            slow = decrement > previous / 20
            if decrement < (CONVERGED if reused is None else REUSED_CONVERGED):
                if slow and reused is None and not separated:
                    return None
                gradient = point.gradient - information @ step
                coefficients = point.coefficients + step
                return CoxFit(
                    coefficients, gradient, information, precision, used, events, separated
                )
            point, previous = self._step(point, step, precision), decrement
            reused = None if slow else reused
        return None

    def fit(
        self,
        columns: Flags | None = None,
        precision: Floats | None = None,
        start: CoxFit | None = None,
    ) -> CoxFit:
        """Of some `columns`, under normal priors of this `precision`.

        `start`, a fit to about the same people, saves time. Its curvature may be reused, so take
        standard errors from a fit without one.
        """
        terms = self.design.shape[1]
        columns = np.ones(terms, bool) if columns is None else columns
        precision = np.zeros(terms) if precision is None else precision
        if found := self._maximise(columns, precision, start, separated=False):
            return found
        rows = self.design if self.members is None else self.design[self.members]
        weak = (np.maximum(2 * rows.std(axis=0), np.ptp(rows, axis=0) / 4) / PRIOR_SD) ** 2
        if found := self._maximise(columns, precision + weak, None, separated=True):
            return found
        raise ConvergenceError(
            f"A Cox regression did not converge in {MAX_STEPS} steps. Look for extreme values in "
            "the scores and covariates, or use fewer of them."
        )

    def influence(self, fit: CoxFit, column: int) -> Floats:
        """How far each person moves one coefficient."""
        point = self._at(fit.coefficients)
        return point.scores(fit.covariance[column], point.means())

    def robust_covariance(self, fit: CoxFit, clusters: Integers) -> Floats:
        """The sandwich estimate, for people who come in families."""
        point = self._at(fit.coefficients)
        means = point.means()
        each = np.array([np.bincount(clusters, point.scores(row, means)) for row in fit.covariance])
        return each @ each.T
