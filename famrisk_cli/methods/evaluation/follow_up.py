"""The figures for a disease in people who are followed in time.

docs/methods/follow-up.md has the formulas. Each replicate is one step from the estimate.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.caching import cached_property
from famrisk_cli.data.outcomes import TimeToEvent
from famrisk_cli.data.privacy import MIN_GROUP
from famrisk_cli.kernels.survival import count_lower
from famrisk_cli.methods.cox.hazards import log_hazard
from famrisk_cli.methods.evaluation.censoring import Followed
from famrisk_cli.methods.evaluation.measures import (
    Association,
    MeanVariance,
    Measure,
    Measures,
    linear_log,
)
from famrisk_cli.methods.evaluation.quantiles import (
    Table,
    band_edges,
    band_table,
    equal_groups,
    middle_band,
)
from famrisk_cli.stats.cox import CoxRegression, RiskSets
from famrisk_cli.stats.jackknife import Blocks, standard_error
from famrisk_cli.stats.logistic import expit, fit_logistic, log_odds

CURVE_POINTS = 20
MIN_CASES = 2


def supports(outcome: TimeToEvent, horizon: float) -> bool:
    """Whether enough people reach the horizon, and some have the event by then."""
    cases = np.count_nonzero((outcome.values == 1) & (outcome.time <= horizon))
    reaching = (outcome.time > horizon) | ((outcome.time == horizon) & (outcome.values == 0))
    return bool(cases >= MIN_CASES and reaching.sum() >= MIN_GROUP)


def _stable_order(values: Floats) -> Integers:
    """A stable argsort, by the two sorts that NumPy vectorises."""
    order = values.argsort()
    ranks = np.append(0, np.diff(values[order]) != 0).cumsum()
    return np.sort(ranks * len(values) + order) % len(values)


class FollowUp:
    """What every predictor of the same people shares. All is in order of time."""

    def __init__(self, outcome: TimeToEvent, blocks: Blocks, horizon: float) -> None:
        self.order, self.people = Followed.of(outcome, blocks, horizon)
        self.horizon, self.has_horizon = horizon, supports(outcome, horizon)
        self.event, time = outcome.values[self.order] == 1, self.people.time
        self.competing = int(outcome.competing.sum())
        self.sets = RiskSets.of(None, time, self.event)
        # Events at one time are no pair. Whoever else ends then counts as later.
        self.batches = np.append(0, (np.diff(time) > 0) | np.diff(self.event)).cumsum()
        self.shuffled = np.random.default_rng(0).permutation(len(time))


@dataclass(frozen=True, eq=False)
class Judged:
    """One predictor, whose `values` are in order of time."""

    follow_up: FollowUp
    values: Floats
    is_risk: bool

    @property
    def people(self) -> Followed:
        return self.follow_up.people

    @cached_property
    def _ascending(self) -> Integers:
        """Ties are in a random order, so that a band splits them without regard to the outcome."""
        shuffled = self.follow_up.shuffled
        return shuffled[_stable_order(self.values[shuffled])]

    @cached_property
    def _ranks(self) -> Integers:
        """From 1, with as few different ranks as keep each comparison with an event."""
        ranks, ordered = np.empty(len(self.values), np.int64), self.values[self._ascending]
        rivals = np.unique(self.values[self.follow_up.event])
        ranks[self._ascending] = (
            1 + rivals.searchsorted(ordered) + rivals.searchsorted(ordered, "right")
        )
        return ranks

    def _count_lower(self, direction: int, asks: Flags, joins: Flags) -> Integers:
        columns = (self._ranks, asks, joins, self.follow_up.batches)
        ranks, asks, joins, batches = (np.ascontiguousarray(own[::direction]) for own in columns)
        tree, found = np.zeros(ranks.max() + 1, np.int64), np.zeros((len(ranks), 2), np.int64)
        count_lower(ranks, asks, joins, batches, tree, found)
        return found[::direction].T

    def concordance(self) -> tuple[float, Integers, Integers]:
        """Harrell's C, and for each event the people followed on and twice those ranked below."""
        later, below = self._count_lower(-1, self.follow_up.event, np.ones(len(self.values), bool))
        return below.sum() / 2 / later.sum(), later, below

    def c_index(self) -> Floats:
        """A person is in pairs as the one with the event, and as the one followed on."""
        (estimate, later, below), event = self.concordance(), self.follow_up.event
        earlier, not_above = self._count_lower(1, np.ones(len(event), bool), event)
        agreeing = below / 2 + earlier - not_above / 2
        return self.people.replicates(
            estimate, (agreeing - estimate * (later + earlier)) / later.sum()
        )

    def _auc(self) -> Floats:
        people, ranks = self.people, self._ranks
        cases, controls = (
            np.bincount(ranks, people.weights * own) for own in (people.case, ~people.case)
        )
        lower = (controls.cumsum() - controls / 2) / controls.sum()
        higher = 1 - (cases.cumsum() - cases / 2) / cases.sum()
        estimate = float(cases @ lower / cases.sum())
        of_cases, of_controls = (
            (lower - estimate) / cases.sum(),
            (higher - estimate) / controls.sum(),
        )
        return people.weighted(estimate, np.where(people.case, of_cases[ranks], of_controls[ranks]))

    def accuracy(self) -> Measures:
        """The figures that predictors are compared on."""
        found = {"c_index": Measure.share(self.c_index(), 0.5)}
        if self.follow_up.has_horizon:
            found["auc"] = Measure.share(self._auc(), 0.5)
            if self.is_risk:
                found["brier"] = Measure(self.people.mean((self.people.case - self.values) ** 2))
        return found

    def hazard_ratio(self) -> Measure:
        """Per SD of a score, or of the log hazard behind a risk."""
        linear = log_hazard(self.values) if self.is_risk else self.values
        standard = (linear - linear.mean()) / linear.std() if np.ptp(linear) else 0 * linear
        regression = CoxRegression(standard[:, None], self.follow_up.sets)
        fit = regression.fit()
        slope = fit.coefficients[0] if fit.used[0] and not fit.separated else np.nan
        # The SD is itself estimated.
        influence = regression.influence(fit, 0) + slope * (standard**2 - 1) / 2 / len(standard)
        return Measure.ratio(self.people.replicates(slope, influence))

    def _logistic_line(self) -> Measures:
        people, design = self.people, np.array([np.ones(len(self.values)), log_odds(self.values)]).T
        fit = fit_logistic(design, people.case, weights=people.weights)
        line = fit.coefficients if fit.used.all() and not fit.separated else np.full(2, np.nan)
        influence = (fit.covariance @ design.T) * (people.case - expit(design @ fit.coefficients))
        intercept, slope = map(people.weighted, line, influence)
        return {
            "calibration_slope_logit": Measure(slope, slope - 1),
            "calibration_intercept_logit": Measure(intercept, intercept),
        }

    def calibration(self, thresholds: Sequence[float]) -> Measures:
        people, risk = self.people, self.values
        observed = people.mean(people.case)
        found = {"cumulative_incidence": Measure.share(observed)}
        if not self.is_risk:
            return found
        expected = people.replicates(risk.mean(), risk / len(risk) - risk.mean() / len(risk))
        centred = risk - risk[0]
        shift, square, product = map(people.mean, (centred, centred**2, centred * people.case))
        moments = MeanVariance.about(risk[0], shift, square), MeanVariance(observed, observed)
        found |= Association(*moments, product - shift * observed).calibration(tested=True)
        found |= self._logistic_line()
        found["mean_risk"] = Measure.share(expected)
        found["observed_to_expected"] = Measure.ratio(np.log(observed / expected))
        for threshold in thresholds:
            treated, harm = risk >= threshold, threshold / (1 - threshold)
            benefit = Measure(people.mean(treated * (people.case - harm * ~people.case)))
            found[f"net_benefit_{threshold:g}"] = benefit.splitting(len(risk), int(treated.sum()))
            found[f"net_benefit_treat_all_{threshold:g}"] = Measure(
                observed - harm * (1 - observed)
            )
        return found

    def _bands(self, edges: Floats) -> tuple[list[Followed], Floats]:
        """The people between each two percentiles, and their mean prediction."""
        cuts = (edges[1:-1] * len(self.values) / 100 + 1e-6).astype(np.int64)
        members = [np.sort(rows) for rows in np.split(self._ascending, cuts)]
        means = np.array([self.values[rows].mean() for rows in members])
        return [self.people.take(rows) for rows in members], means

    def _percentiles(self) -> Table:
        edges = np.linspace(0, 100, equal_groups(len(self.values), MIN_GROUP) + 1)
        bands, predicted = self._bands(edges)
        observed = np.array([band.mean(band.case) for band in bands])
        table = {"percentile_from": edges[:-1], "percentile_to": edges[1:], "predicted": predicted}
        return table | {"observed": observed[:, 0], "observed_se": standard_error(observed)}

    def _curves(self, edges: Floats, bands: Sequence[Followed]) -> Table:
        times = np.linspace(0, self.follow_up.horizon, CURVE_POINTS + 1)
        observed, followed = np.hstack([band.incidence_by(times) for band in bands])
        table = {
            "percentile_from": edges[:-1].repeat(len(times)),
            "percentile_to": edges[1:].repeat(len(times)),
            "years": np.tile(times, len(bands)),
            "observed": observed,
        }
        return {name: column[followed >= MIN_GROUP] for name, column in table.items()}

    def tables(self) -> dict[str, Table]:
        if not self.follow_up.has_horizon:
            return {"quantiles": {}}
        tables = {"percentiles": self._percentiles(), "quantiles": {}}
        if (edges := band_edges(len(self.values))) is not None:
            bands, predicted = self._bands(edges)
            observed = np.array([band.mean(band.case) for band in bands])
            ratios = map(
                Measure.ratio, linear_log(observed) - linear_log(observed[middle_band(edges)])
            )
            shares = [*map(Measure.share, observed)]
            tables["quantiles"] = band_table(edges, predicted, shares, "risk_ratio", [*ratios])
            tables["cumulative_incidence"] = self._curves(edges, bands)
        return tables
