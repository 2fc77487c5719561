"""The figures for a disease. docs/methods/evaluation.md has the formulas."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, expit, ndtri

from famrisk_cli.data.arrays import Floats
from famrisk_cli.methods.evaluation.measures import (
    Association,
    Estimate,
    Measure,
    Measures,
    Moments,
)
from famrisk_cli.methods.evaluation.quadrature import Quadrature
from famrisk_cli.methods.evaluation.ranking import Ranked, bounded, log_odds
from famrisk_cli.methods.evaluation.single_regression import (
    Link,
    Points,
    logistic,
    probit,
    regress,
    summarise,
)
from famrisk_cli.stats.jackknife import Blocks, auc_replicates
from famrisk_cli.stats.metrics import TwoGaussians, liability_r2

Transform = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Scaled:
    """The predictor on one scale (as given, log-odds or probit), in cases and in controls."""

    ranked: Ranked
    transform: Transform
    points: list[Quadrature]
    cases: Moments
    controls: Moments

    @staticmethod
    def of(ranked: Ranked, is_risk: bool, of_risks: Transform = np.asarray) -> "Scaled":
        """A score stays as it is. Means and variances on the scale given are exact."""
        transform = of_risks if is_risk else np.asarray
        given = (part.as_risks if is_risk else part.as_scores for part in ranked.parts)
        points = [replace(each, values=transform(each.values)) for each in given]
        moments = (Moments.of(each.values, each.blocks, each.counts) for each in points)
        return Scaled(ranked, transform, points, *moments)

    @property
    def ascending(self) -> list[Floats]:
        return [self.transform(part.ascending) for part in self.ranked.parts]

    @property
    def population(self) -> Moments:
        return self.cases.mixed_with(self.controls, self.ranked.prevalence)

    def association(self, share: Floats) -> Association:
        """With status, among people of whom this share are cases."""
        status = Moments(share, share * (1 - share))
        covariance = status.variance * (self.cases.mean - self.controls.mean)
        return Association(self.cases.mixed_with(self.controls, share), status, covariance)

    def gaussians(self, replicates: slice = slice(None)) -> TwoGaussians:
        cases, controls = self.cases, self.controls
        fields = (cases.mean, cases.sd, controls.mean, controls.sd, self.ranked.prevalence)
        return TwoGaussians(*(field[replicates] for field in fields))

    def regress(self, link: Link, weights: Sequence[Floats]) -> Floats:
        """The replicates of the intercept and the slope of status on the predictor."""
        cases, controls = (part.ascending for part in self.ranked.parts)
        if not (cases[0] < controls[-1] and controls[0] < cases[-1]):
            return np.full((2, len(self.ranked.people)), np.nan)
        centre, unit = self.population.mean[0], self.population.sd[0]
        rough, exact = [], []
        for part, points, weight in zip(self.ranked.parts, self.points, weights, strict=True):
            means, counts = summarise(part.ascending)
            x = (self.transform(means) - centre) / unit
            rough.append(Points(x, Blocks(np.array([len(x)])), weight[:1], counts))
            x = (points.values - centre) / unit
            exact.append(Points(x, points.blocks, weight, points.counts))
        start = regress(link, rough[0], rough[1], np.zeros(2))[:, 0]
        intercept, slope = regress(link, exact[0], exact[1], start)
        return np.array([intercept - slope * centre / unit, slope / unit])


def on_linear_scale(ranked: Ranked, is_risk: bool) -> Scaled:
    """A score as it is, and a risk as log-odds."""
    return Scaled.of(ranked, is_risk, log_odds)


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
    scaled = Scaled.of(given.ranked, is_risk, lambda risks: ndtri(bounded(risks)))
    slope = scaled.regress(probit, given.ranked.weights)[1]
    spread = slope * scaled.population.sd
    correlation = spread / np.hypot(1, spread)
    return Measure(correlation.clip(0) ** 2, correlation, one_sided=True)


def accuracy(ranked: Ranked, is_risk: bool, prevalence: float | None) -> Measures:
    """The figures that predictors are compared on, and calibration on the scale of risk."""
    given = Scaled.of(ranked, is_risk)
    auc = auc_replicates(*ranked.parts)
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
    intercept, slope = linear.regress(logistic, [np.ones(1), np.ones(1)])
    per_sd = slope * linear.population.sd
    found = {"or_per_sd": Measure(np.exp(per_sd), per_sd)}
    if is_risk:
        case, control = linear.ranked.weights
        intercept = intercept + np.log(case / control)
        found["calibration_slope_logit"] = Measure(slope, slope - 1)
        found["calibration_intercept_logit"] = Measure(intercept, intercept)
    return found


def observed_ratios(ranked: Ranked, shares: Floats) -> dict[str, Floats]:
    """The highest shares of people against everyone, as in Lello et al."""
    margin = np.minimum(shares, 1 - shares) / 4
    found = ranked.top(np.concatenate([shares, shares + margin, shares - margin]))
    people, wider, narrower = np.split(found.people, 3)
    cases, in_wider, in_narrower = np.split(found.outcome, 3)
    # Without a block the cut moves to keep the share, past people who have the risk at the cut.
    at_cut = np.nan_to_num(
        (in_wider - in_narrower)[:, :1] / (wider - narrower)[:, :1], posinf=0, neginf=0
    )
    kept = people[:, :1] * (ranked.people / len(ranked))
    risk, overall = (cases + at_cut * (kept - people)) / kept, ranked.prevalence
    return {"odds_ratio": risk / (1 - risk) * (1 - overall) / overall, "risk_ratio": risk / overall}


def gaussian_ratios(gaussians: TwoGaussians, shares: Floats) -> dict[str, Floats]:
    cuts = gaussians.threshold(shares)
    return {
        "gaussian_odds_ratio": gaussians.odds_ratio(cuts),
        "gaussian_risk_ratio": gaussians.risk_ratio(cuts),
    }


def tail_measures(linear: Scaled, percents: Sequence[float]) -> Measures:
    shares = np.array(percents) / 100
    ratios = observed_ratios(linear.ranked, shares)
    ratios |= gaussian_ratios(linear.gaussians(), shares[:, None])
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
    selective = (treated.outcome - harm * (treated.people - treated.outcome)) / ranked.people
    return selective, ranked.prevalence - harm * (1 - ranked.prevalence)


def benefit_measures(ranked: Ranked, thresholds: Sequence[float]) -> Measures:
    found = {}
    for threshold, ours, of_all in zip(
        thresholds, *net_benefit(ranked, np.array(thresholds)), strict=True
    ):
        found[f"net_benefit_{threshold:g}"] = Measure(ours)
        found[f"net_benefit_treat_all_{threshold:g}"] = Measure(of_all)
    return found


def normality(ascending: Floats, moments: Moments, is_risk: bool) -> Estimate:
    """Pearson's chi-squared against the fitted Gaussian, in Sturges' number of equal-odds bins.

    The moments of risks are those of their log-odds.
    """
    bins = 1 + math.ceil(math.log2(len(ascending)))
    if len(ascending) < 5 * bins or not moments.sd[0] > 0:
        return Estimate(math.nan)
    edges = moments.mean[0] + moments.sd[0] * ndtri(np.arange(bins + 1) / bins)
    edges[1:-1] = expit(edges[1:-1]) if is_risk else edges[1:-1]
    expected = len(ascending) / bins
    statistic = float(((np.diff(ascending.searchsorted(edges)) - expected) ** 2).sum() / expected)
    return Estimate(statistic, p=float(chdtrc(bins - 3, statistic)))
