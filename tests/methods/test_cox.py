"""Cox regression, absolute risk and the censored figures, against slow twins."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import ndtr, ndtri

from benchmarks.known_risks import Liability
from famrisk_cli.data.outcomes import TimeToEvent
from famrisk_cli.kernels.survival import place_in_bins
from famrisk_cli.methods.association.scan import Associations, minus_log10_p
from famrisk_cli.methods.association.skewed import allowing_for_skew
from famrisk_cli.methods.cox.fading import BIN, BINS, FARTHEST
from famrisk_cli.methods.cox.fitting import AGEING, CoxStudy
from famrisk_cli.methods.cox.hazards import AbsoluteRisk, Baseline, Clock, Hazard
from famrisk_cli.methods.cox.liability import expected_liability
from famrisk_cli.methods.evaluation.cohort import EvaluationSample, evaluate_cohort
from famrisk_cli.methods.evaluation.ranking import Predictor
from famrisk_cli.stats.cox import CoxRegression, RiskSets
from famrisk_cli.stats.jackknife import Blocks
from tests.reference.evaluation import jackknife
from tests.reference.survival import aalen_johansen, censored_figures, efron_likelihood


def tied_cohort(people=300):
    random = np.random.default_rng(1)
    design, entry = random.normal(size=(people, 2)), random.integers(0, 4, people) * 1.0
    end = entry + np.ceil(random.exponential(4 * np.exp(-design @ [0.7, -0.3])))
    return design, entry, end, random.random(people) < 0.7


def test_the_fit_maximises_efrons_likelihood_with_late_entry():
    design, *follow_up = tied_cohort()
    sets, members = RiskSets.of(*follow_up), np.arange(300) % 5 > 0
    whole = CoxRegression(design, sets).fit()
    part = CoxRegression(design, sets, members).fit(start=whole)
    for fit, rows in ((whole, slice(None)), (part, members)):
        own = [each[rows] for each in (design, *follow_up)]
        best = minimize(lambda b, own=own: -efron_likelihood(b, *own), [0, 0], jac="3-point")
        np.testing.assert_allclose(fit.coefficients, best.x, atol=1e-5)
    steps = [whole.coefficients + np.array([side * 1e-3, 0]) for side in (-1, 0, 1)]
    curvature = np.diff([efron_likelihood(each, design, *follow_up) for each in steps], 2) / 1e-6
    assert whole.information[0, 0] == pytest.approx(-curvature[0], rel=1e-4)


def test_copies_of_people_do_not_narrow_robust_errors():
    design, entry, end, event = tied_cohort()
    end = end + np.linspace(0, 0.5, 300)
    alone = CoxRegression(design, RiskSets.of(entry, end, event)).fit()
    rows = np.tile(np.arange(300), 4)
    copies = CoxRegression(design[rows], RiskSets.of(entry[rows], end[rows], event[rows]))
    robust = copies.robust_covariance(copies.fit(), rows)
    np.testing.assert_allclose(np.diag(robust), np.diag(alone.covariance), rtol=0.3)


def test_repeated_and_separating_columns():
    design, entry, end, event = tied_cohort()
    sets = RiskSets.of(entry, end, event)
    fit = CoxRegression(np.column_stack([design, design[:, 0], np.ones(300)]), sets).fit()
    assert (fit.used.tolist(), fit.separated) == ([True, True, False, False], False)
    fit = CoxRegression(np.column_stack([design, ~event & (design[:, 1] > 0)]), sets).fit()
    assert fit.separated
    assert -8 < fit.coefficients[2] < -1


def test_constant_hazards_give_the_closed_form_and_its_error():
    def hazard(rate, events):
        baseline = Baseline(np.array([0, 20]), np.array([events]), np.array([20 * rate]), 1.0)
        return Hazard(np.zeros(1), np.zeros(1), baseline, np.zeros((1, 1)))

    def closed(own, other):
        return own / (own + other) * -np.expm1(-7.5 * (own + other))

    start = np.array([2.25, 15])
    found = AbsoluteRisk([hazard(0.03, 50), hazard(0.1, 20)], np.zeros((2, 2)), start, start + 7.5)
    np.testing.assert_allclose(found.risk, [closed(0.03, 0.1), np.nan])
    slopes = np.array([closed(0.03 * 1.0001, 0.1), closed(0.03, 0.1 * 1.0001)]) - found.risk[0]
    high = found.interval(np.zeros((2, 1)), 1e-3)[1][0]
    error = np.sqrt((slopes / 1e-4) ** 2 @ [1 / 50, 1 / 20])
    assert (high - found.risk[0]) / 1e-3 == pytest.approx(error, rel=2e-3)


def test_censored_figures_equal_a_jackknife_by_brute_force():
    random, people = np.random.default_rng(2), 600
    risk = random.beta(2, 6, people).round(2)
    times = random.exponential([np.full(people, 9), 2 / (risk + 0.01), np.full(people, 20)])
    time, cause = np.ceil(times.min(axis=0) * 4) / 4, times.argmin(axis=0)
    outcome = TimeToEvent("y", 1.0 * (cause == 1), time, 1.0 * (cause == 2), 0 * time)
    predictors, blocks = [Predictor("risk", risk, True)], Blocks(np.full(20, 30))
    sample = EvaluationSample("all", np.arange(people), outcome, predictors, blocks, None, 5.0)
    found = evaluate_cohort(sample, [], [], [0.2]).findings["risk"]
    labels = np.arange(people) // 30
    slow = jackknife(lambda *own: censored_figures(*own, 5), labels, risk, time, cause)
    for name, (value, se) in slow.items():
        assert found.estimates[name].value == pytest.approx(value), name
        assert found.estimates[name].se == pytest.approx(se, rel=0.03), name

    risk = risk + np.linspace(0, 1e-3, people)
    sample.predictors[0], top = Predictor("risk", risk, True), risk >= np.quantile(risk, 0.95)
    tables = evaluate_cohort(sample, [], [], []).findings["risk"].tables
    assert tables["quantiles"]["observed"][-1] == pytest.approx(
        aalen_johansen(time[top], cause[top], 5)
    )
    curves, middle = tables["cumulative_incidence"], np.argsort(risk)[240:360]
    at = (curves["percentile_from"] == 40) & (curves["years"] == 2.5)
    assert curves["observed"][at] == pytest.approx(
        [aalen_johansen(time[middle], cause[middle], 2.5)]
    )


def test_liability_given_onset_is_the_truth_and_its_rare_variant_tests_keep_their_size():
    random, people = np.random.default_rng(3), 20_000
    truth, end = random.normal(size=people), random.uniform(40, 80, people)
    onset = 20 + np.maximum(3.6 - truth, 0.01) * 30
    event = onset < end
    clock = Clock(np.zeros(people), np.minimum(onset, end))
    found = expected_liability(clock, event, np.zeros(people, int))
    assert np.median(abs(found - truth)[event]) < 0.05
    assert np.polyfit(found, truth, 1)[0] == pytest.approx(1, abs=0.06)

    tests, carriers = 200_000, 20
    residuals = (found - found.mean()) / found.std()
    z = residuals[random.integers(people, size=(tests, carriers))].sum(axis=1) / carriers**0.5
    ones, normal = np.ones(tests), minus_log10_p(z, np.inf)
    plain = Associations(people * ones, carriers / 2 / people * ones, z, ones, normal, 20 * ones)
    assert (normal > 4).sum() > 200
    assert (allowing_for_skew(plain, residuals).minus_log10_p > 4).sum() < 30


def test_the_old_with_high_scores_get_within_a_fifth_of_their_true_risk(monkeypatch):
    """Under a liability threshold ratios fall with age, which a few hundred events seldom show."""
    years, incidence = np.arange(len(Liability(0.2).incidence)), Liability(0.2).incidence
    effect, sd, people, found = 0.2**0.5, 0.8**0.5, 5000, []
    new = {"age": np.array([72.0]), "prs": np.array([2.4])}
    for random in map(np.random.default_rng, range(16)):
        age, prs = random.uniform(30, 75, people), random.normal(size=people)
        chance = ndtr(-effect * prs - sd * random.normal(size=people))
        onset = np.interp(chance, incidence, years, right=200) - age
        end, well = random.uniform(3, 16, people), onset > 0
        clock = Clock(np.zeros(well.sum()), np.minimum(onset, end)[well])
        inputs = {"age": age[well], "prs": prs[well]}
        study = CoxStudy(clock, [(onset < end)[well]], inputs, ["age"], "age")
        for ageing in (AGEING, 0):
            monkeypatch.setattr("famrisk_cli.methods.cox.fitting.AGEING", ageing)
            hazard = study.fit(inputs)[0].hazard
            linear = hazard.linear(study.design.matrix(new, 1))[:, None]
            found.append(AbsoluteRisk([hazard], linear, np.zeros(1), np.full(1, 10.0)).risk)
    now, later = ndtr((-ndtri(incidence[[72, 82]]) - effect * 2.4) / sd)
    error, uncentred = np.abs(np.reshape(found, (-1, 2)).mean(axis=0) / (1 - later / now) - 1)
    assert error < min(0.2, uncentred - 0.02)


def test_person_years_by_bin_are_each_persons_overlap_with_each_year():
    random = np.random.default_rng(1)
    entry, linear, weights = random.uniform(0, 5, 400), random.normal(0, 5, 400), random.random(400)
    clock = Clock(entry, entry + random.exponential(3, 400))
    bins, sums = np.empty(400, np.uint8), np.zeros((BINS, 2))
    place_in_bins(linear, weights, FARTHEST, BIN, bins, sums)
    clipped = linear.clip(-FARTHEST, FARTHEST)
    nearest = abs(clipped[:, None] - np.linspace(-FARTHEST, FARTHEST, BINS)).argmin(axis=1)
    members = np.eye(BINS)[nearest] * weights[:, None]
    np.testing.assert_allclose(sums, members.T @ np.column_stack([np.ones(400), clipped]))
    years = np.arange(*clock.span)[:, None]
    lived = (np.minimum(clock.end, years + 1) - np.maximum(entry, years)).clip(0)
    np.testing.assert_allclose(clock.exposure(weights, bins), lived @ members, atol=1e-12)
    np.testing.assert_allclose(clock.exposure(weights), lived @ weights)
