"""The figures for a disease. docs/methods/evaluation.md has the formulas."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtri

from famrisk_cli.data.arrays import Floats
from famrisk_cli.methods.evaluation import single_regression
from famrisk_cli.methods.evaluation.measures import (
    Association,
    Estimate,
    Measure,
    Measures,
    Moments,
)
from famrisk_cli.methods.evaluation.ranking import SMALLEST_RISK, Ranked, Slices, log_odds
from famrisk_cli.stats.jackknife import auc_replicates
from famrisk_cli.stats.metrics import TwoGaussians, liability_r2


@dataclass(frozen=True, eq=False)
class Scaled:
    """The predictor on one scale (as given, log-odds or probit), in cases and in controls."""

    ranked: Ranked
    values: tuple[Floats, Floats]
    cases: Moments
    controls: Moments

    @staticmethod
    def of(ranked: Ranked, cases: Floats, controls: Floats) -> "Scaled":
        in_cases = Moments.of(cases, ranked.cases.blocks, ranked.cases.people)
        in_controls = Moments.of(controls, ranked.controls.blocks, ranked.controls.people)
        return Scaled(ranked, (cases, controls), in_cases, in_controls)

    @property
    def population(self) -> Moments:
        return self.cases.mixed_with(self.controls, self.ranked.prevalence)

    def association(self, share: Floats) -> Association:
        """With status, among people of whom this share are cases."""
        status = Moments(share, share * (1 - share))
        covariance = status.variance * (self.cases.mean - self.controls.mean)
        return Association(self.cases.mixed_with(self.controls, share), status, covariance)

    def gaussians(self) -> TwoGaussians:
        cases, controls = self.cases, self.controls
        return TwoGaussians(
            cases.mean, cases.sd, controls.mean, controls.sd, self.ranked.prevalence
        )

    def regress(self, link: single_regression.Link, weights: Sequence[Floats]) -> Floats:
        """The replicates of the intercept and the slope of status on the predictor."""
        centre, unit = self.population.mean[0], self.population.sd[0]
        parts = (self.ranked.cases, self.ranked.controls)
        sides = (
            single_regression.Side((values - centre) / unit, part.blocks, weight)
            for values, part, weight in zip(self.values, parts, weights, strict=True)
        )
        intercept, slope = single_regression.regress(link, *sides)
        return np.array([intercept - slope * centre / unit, slope / unit])


def on_linear_scale(ranked: Ranked, is_risk: bool) -> Scaled:
    """A score as it is, and a risk as log-odds."""
    values = (ranked.cases.values, ranked.controls.values)
    return Scaled.of(ranked, *(map(log_odds, values) if is_risk else values))


def _variance_explained(given: Scaled, prevalence: float | None) -> Measures:
    share = given.ranked.case_share
    correlation = given.association(share).correlation
    observed = correlation.clip(0) ** 2
    figures = {"r2_liability": liability_r2(observed, prevalence or share, share)}
    if prevalence:
        figures["r2_liability_uncorrected"] = liability_r2(observed, share, share)
    figures["r2_observed"] = observed
    found = {name: Measure(r2, correlation, one_sided=True) for name, r2 in figures.items()}
    return {**found, "pearson_r": Measure(correlation, correlation)}


def _probit_r2(given: Scaled, is_risk: bool) -> Measure:
    scaled = given
    if is_risk:
        clipped = (risks.clip(SMALLEST_RISK, 1 - SMALLEST_RISK) for risks in given.values)
        scaled = Scaled.of(given.ranked, *map(ndtri, clipped))
    slope = scaled.regress(single_regression.probit, given.ranked.class_weights)[1]
    spread = slope * scaled.population.sd
    correlation = spread / np.hypot(1, spread)
    return Measure(correlation.clip(0) ** 2, correlation, one_sided=True)


def accuracy(ranked: Ranked, is_risk: bool, prevalence: float | None) -> Measures:
    """The figures that predictors are compared on, and calibration on the scale of risk."""
    cases, controls = ranked.cases, ranked.controls
    given = Scaled.of(ranked, cases.values, controls.values)
    auc = auc_replicates(cases.values, cases.blocks, controls.values, controls.blocks)
    found = {
        "auc": Measure(auc, auc - 0.5),
        **_variance_explained(given, prevalence),
        "r2_probit": _probit_r2(given, is_risk),
        **given.association(ranked.prevalence).calibration(tested=is_risk),
    }
    if is_risk:
        share = ranked.prevalence
        in_cases = given.cases.variance + (1 - given.cases.mean) ** 2
        in_controls = given.controls.variance + given.controls.mean**2
        ratio = share / given.population.mean
        found["brier"] = Measure(share * in_cases + (1 - share) * in_controls)
        found["observed_to_expected"] = Measure(ratio, np.log(ratio))
    return found


def log_odds_line(linear: Scaled, is_risk: bool) -> Measures:
    """Sampling by status moves only the intercept of a logistic fit, so it needs no weights."""
    intercept, slope = linear.regress(single_regression.logistic, [np.ones(1), np.ones(1)])
    per_sd = slope * linear.population.sd
    found = {"or_per_sd": Measure(np.exp(per_sd), per_sd)}
    if is_risk:
        case, control = linear.ranked.class_weights
        intercept = intercept + np.log(case / control)
        found["calibration_slope_logit"] = Measure(slope, slope - 1)
        found["calibration_intercept_logit"] = Measure(intercept, intercept)
    return found


def tail_ratios(linear: Scaled, tails: Slices, shares: Floats) -> dict[str, Floats]:
    """Against everyone, as in Lello et al.: observed, and predicted from two Gaussians."""
    risk, overall = tails.observed, linear.ranked.prevalence
    gaussians = linear.gaussians()
    cuts = gaussians.threshold(shares[:, None])
    return {
        "odds_ratio": risk / (1 - risk) * (1 - overall) / overall,
        "risk_ratio": risk / overall,
        "gaussian_odds_ratio": gaussians.odds_ratio(cuts),
        "gaussian_risk_ratio": gaussians.risk_ratio(cuts),
    }


def tail_measures(linear: Scaled, percents: Sequence[float]) -> Measures:
    shares = np.array(percents) / 100
    ratios = tail_ratios(linear, linear.ranked.top(shares), shares)
    auc = linear.gaussians().auc()
    found = {"gaussian_auc": Measure(auc, auc - 0.5)}
    for name, moments in (("cases", linear.cases), ("controls", linear.controls)):
        found |= {f"mean_{name}": Measure(moments.mean), f"sd_{name}": Measure(moments.sd)}
    for row, percent in enumerate(percents):
        for name, ratio in ratios.items():
            found[f"{name}_top_{percent:g}"] = Measure(ratio[row], np.log(ratio[row]))
    return found


def net_benefit(ranked: Ranked, thresholds: Floats) -> tuple[Floats, Floats]:
    """Of treating those at or above each risk, and of treating all (Vickers and Elkin 2006)."""
    treated, harm = ranked.at_least(thresholds), (thresholds / (1 - thresholds))[:, None]
    everyone = ranked.cases.people + ranked.controls.people
    selective = (treated.outcome - harm * (treated.people - treated.outcome)) / everyone
    return selective, ranked.prevalence - harm * (1 - ranked.prevalence)


def benefit_measures(ranked: Ranked, thresholds: Sequence[float]) -> Measures:
    found = {}
    for threshold, ours, of_all in zip(
        thresholds, *net_benefit(ranked, np.array(thresholds)), strict=True
    ):
        found[f"net_benefit_{threshold:g}"] = Measure(ours)
        found[f"net_benefit_treat_all_{threshold:g}"] = Measure(of_all)
    return found


def normality(ascending: Floats, moments: Moments) -> Estimate:
    """Pearson's chi-squared against the fitted Gaussian, in Sturges' number of equal-odds bins."""
    bins = 1 + math.ceil(math.log2(len(ascending)))
    if len(ascending) < 5 * bins or not moments.sd[0] > 0:
        return Estimate(math.nan)
    edges = moments.mean[0] + moments.sd[0] * ndtri(np.arange(bins + 1) / bins)
    expected = len(ascending) / bins
    statistic = float(((np.diff(ascending.searchsorted(edges)) - expected) ** 2).sum() / expected)
    return Estimate(statistic, p=float(chdtrc(bins - 3, statistic)))
