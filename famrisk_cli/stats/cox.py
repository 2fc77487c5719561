"""Cox regression by Newton's method, with late entry and Efron's treatment of ties.

Maximises the sum over events of x'b - log(S - f E). S sums exp(x'b) over those at risk, E over the
d events at that time, and f runs through 0, 1/d, ..., (d - 1)/d. As in `logistic`, a column that
repeats others gets the coefficient 0, and a weak prior is added where there is no maximum.
"""

from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.caching import cached_property
from famrisk_cli.errors import ConvergenceError
from famrisk_cli.kernels.survival import add_values, add_weighted
from famrisk_cli.resources import parallel_map
from famrisk_cli.stats.columns import add_product, weighted_sums
from famrisk_cli.stats.logistic import PRIOR_SD, independent_columns, inverse_of
from famrisk_cli.stats.rows import by_rows, row_pieces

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

        def passed(moments: Floats) -> Integers:
            def piece(rows: slice) -> Integers:
                return times.searchsorted(moments[rows], "right").astype(np.int32)

            return np.concatenate(by_rows(piece, len(moments)))

        stop, events = passed(end), np.flatnonzero(event)
        first = None if entry is None or not entry.any() else passed(entry)
        return RiskSets(first, stop, events[stop[events].argsort(kind="stable")], len(times))

    def sums(self, weights: Floats, values: Floats | None = None) -> Floats:
        """At each event time, of the weights or the weighted values of those at risk."""

        def by(places: Integers) -> Floats:
            sums = np.zeros(self.times + 1)
            if values is None:
                add_values(places, weights, sums)
            else:
                add_weighted(places, weights, values, sums)
            return sums

        leaving = by(self.stop) if self.first is None else by(self.stop) - by(self.first)
        return leaving[:0:-1].cumsum()[::-1]

    def accrued(self, running: Floats, rows: slice) -> Floats:
        """These people's sums over the times at which they are at risk, from the sums from 0."""
        accrued = running.take(self.stop[rows])
        return accrued if self.first is None else accrued - running.take(self.first[rows])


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


class _Events:
    """The `rows` of the members' events, in order of their `times`, and each one's f."""

    def __init__(self, sets: RiskSets, members: Flags | None) -> None:
        self.rows = sets.events if members is None else sets.events[members[sets.events]]
        self.flags = np.zeros(len(sets.stop), bool)
        self.flags[self.rows] = True
        self.times = times = sets.stop[self.rows].astype(np.intp) - 1
        self.ties = ties = np.bincount(times, minlength=sets.times)
        self.fractions = (np.arange(len(times)) - (ties.cumsum() - ties)[times]) / ties[times]

    def by_time(self, values: Floats) -> Floats:
        add_values(self.times, values, sums := np.zeros(len(self.ties)))
        return sums

    def less_ties(self, at_risk: Floats, tied: Floats) -> Floats:
        """Each event's S - f E, from those sums at each time."""
        return at_risk.take(self.times) - self.fractions * tied.take(self.times)


class _Point:
    """The likelihood at some coefficients. Its derivatives are 0 in columns not `chosen`."""

    def __init__(self, regression: "CoxRegression", coefficients: Floats) -> None:
        self.design, self.sets = design, sets = regression.design, regression.sets
        self.coefficients, self.events = coefficients, regression.events
        self.weights, members, events = np.empty(len(design)), regression.members, self.events

        def weigh(rows: slice) -> None:
            add_product(design, rows, coefficients, linear := np.zeros(rows.stop - rows.start))
            weights = np.exp(linear.clip(-200, 200, out=linear), out=self.weights[rows])
            if members is not None:
                weights *= members[rows]

        by_rows(weigh, len(design))
        self._own_weights = self.weights.take(events.rows)
        tied = events.by_time(self._own_weights)
        # Differences of sums can round to less than the events' own weight.
        self.totals = events.less_ties(np.maximum(sets.sums(self.weights), tied), tied)
        self.likelihood = float(np.log(self._own_weights / self.totals).sum())

    def _exposure(self, values: Floats | float) -> Floats:
        """Each person's sum, over events, of a value times their share of that risk set."""
        events, shares, exposure = self.events, values / self.totals, np.empty(len(self.weights))
        running = np.append(0, events.by_time(shares).cumsum())

        def accrue(rows: slice) -> None:
            np.multiply(self.sets.accrued(running, rows), self.weights[rows], out=exposure[rows])

        by_rows(accrue, len(exposure))
        tied = events.by_time(events.fractions * shares).take(events.times)
        exposure[events.rows] -= self._own_weights * tied
        return exposure

    @cached_property
    def expected(self) -> Floats:
        return self._exposure(1.0)

    def gradient(self, chosen: Flags) -> Floats:
        flags, expected = self.events.flags, self.expected

        def piece(rows: slice) -> Floats:
            return weighted_sums(self.design, rows, flags[rows] - expected[rows], chosen)

        return np.sum(by_rows(piece, len(expected)), axis=0)

    def means(self, chosen: Flags | slice = slice(None)) -> Floats:
        """Events x chosen terms: the weighted mean of each risk set."""
        events, columns = self.events, np.arange(self.design.shape[1])[chosen]
        means = np.empty((len(columns), len(self.totals)))

        def fill(at: int) -> None:
            values = self.design[:, columns[at]]
            tied = events.by_time(self._own_weights * values.take(events.rows))
            means[at] = events.less_ties(self.sets.sums(self.weights, values), tied) / self.totals

        parallel_map(fill, range(len(columns)))
        return means.T

    def information(self, chosen: Flags) -> Floats:
        expected, means, columns = self.expected, self.means(chosen), self.design.T

        def square(rows: slice) -> Floats:
            piece = columns[chosen, rows]
            piece *= np.sqrt(expected[rows].clip(0))
            return np.asarray(np.dot(piece, piece.T))

        pieces = row_pieces(len(expected), max(1, means.shape[1]))
        squares = np.sum(parallel_map(square, pieces), axis=0)
        own, information = squares - np.dot(means.T, means), np.zeros((len(chosen), len(chosen)))
        varies = np.diag(own) > 1e-10 * np.diag(squares)
        information[np.ix_(chosen, chosen)] = own * np.outer(varies, varies)
        return information

    def scores(self, direction: Floats, means: Floats) -> Floats:
        """Each person's part of the gradient, along one direction."""
        own, means = self.design @ direction, means @ direction
        found = self._exposure(means) - self.expected * own
        events = self.events
        usual = events.by_time(means) / events.ties.clip(1)
        found[events.rows] += own[events.rows] - usual[events.times]
        return found


class CoxRegression:
    """`design` is people x terms, roughly centred and best in F order. `members` are fitted."""

    def __init__(self, design: Floats, sets: RiskSets, members: Flags | None = None) -> None:
        self.design, self.sets, self.members = np.asfortranarray(design), sets, members
        self.events = _Events(sets, members)

    def _at(self, coefficients: Floats) -> _Point:
        return _Point(self, coefficients)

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
        events, previous, used = len(self.events.rows), np.inf, columns
        # The curvature is most of the cost, so a warm start reuses it while steps shrink fast.
        reused = start.information * events / start.events if start else None
        for _ in range(MAX_STEPS if separated else STEPS_TO_DIVERGE):
            information = point.information(columns) if reused is None else reused
            curvature = information + np.diag(precision)
            if previous == np.inf:
                used = independent_columns(curvature * np.outer(columns, columns))
            gradient = point.gradient(columns)
            slope = gradient - precision * point.coefficients
            step = inverse_of(curvature, used) @ slope
            decrement = float(step @ slope)
            slow = decrement > previous / 20
            if decrement < (CONVERGED if reused is None else REUSED_CONVERGED):
                if slow and reused is None and not separated:
                    return None
                if not columns.all():
                    gradient += point.gradient(~columns)
                    information = point.information(columns | True) if reused is None else reused
                gradient -= information @ step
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
