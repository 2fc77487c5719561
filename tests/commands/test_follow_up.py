"""`--time-col` in evaluate, fit-fh, predict, train and gwas."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri
from sklearn.metrics import brier_score_loss, roc_auc_score

import famrisk_cli
from benchmarks.followed_cohort import EFFECTS, simulate, true_risks
from benchmarks.known_risks import YEARS, Liability
from famrisk_cli.errors import InputError, PartialFailure, UsageError
from famrisk_cli.stats.cox import CoxRegression, RiskSets

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
EXAMPLES = Path(__file__).parents[2] / "example_data"
TIMED = {"time_col": "years", "competing_col": "died"}


@pytest.fixture(scope="module")
def people():
    return simulate(20_000)


def inputs(table):
    return {"fh": table, "scores": table, "score_col": "prs", "covar": table}


def fit(table, **options):
    options = {"covar_cols": "sex", "folds": 3, **TIMED, **options}
    return famrisk_cli.fit_fh(pheno=table, **inputs(table), **options)


def predict(model, table, **options):
    return famrisk_cli.predict(model=model, **inputs(table), **options)


def judge(pred, table, **options):
    return famrisk_cli.evaluate(pred=pred, pheno=table, **{"plots": False, **TIMED, **options})


def figures(result, predictor, column="estimate"):
    return result.table("metrics").query("predictor == @predictor").set_index("metric")[column]


def effects(result, method):
    return result.table("coefficients").query("method == @method").set_index("term")


@pytest.fixture(scope="module")
def fitted(people, tmp_path_factory):
    return fit(people, out=tmp_path_factory.mktemp("cox") / "fit")


def test_out_of_fold_risks_are_the_truth_at_every_age_and_in_the_tail(people, fitted):
    found, truth = fitted.table("cv"), true_risks(people)
    assert list(found)[2:] == ["covariates", "prs", "fh_cox", "prs_fh_cox"]
    for group in (
        people.age // 10,
        truth > np.quantile(truth, 0.99),
        people.mother + people.father,
    ):
        means = found.assign(truth=truth).groupby(group)[["prs_fh_cox", "truth"]].mean()
        np.testing.assert_allclose(means.prs_fh_cox, means.truth, rtol=0.15)
    assert not re.search("not proportional in .*prs_fh_cox", fitted.log)
    own = effects(fitted, "prs_fh_cox")
    assert (abs(own.estimate - pd.Series(EFFECTS | {"competing:sex": -0.4})) / own.se).max() < 3


@pytest.mark.parametrize("clock", ["age", "follow-up"])
def test_risks_hold_in_the_tail_when_onset_is_a_liability_meeting_a_threshold(clock):
    random, count, share = np.random.default_rng(1), 50_000, 0.2
    incidence = Liability(0.2).incidence
    score, age = random.normal(size=count), random.uniform(30, 75, count)
    liability = share**0.5 * score + random.normal(0, (1 - share) ** 0.5, count)
    onset, end = (
        np.interp(ndtr(-liability), incidence, YEARS, right=200),
        age + random.uniform(3, 16, count),
    )
    columns = {"age": age, "prs": score, "status": 1 * (onset < end)}
    table = pd.DataFrame({"IID": range(count), **columns, "years": np.minimum(onset, end) - age})
    table = table[onset > age].reset_index(drop=True)
    gaps = (
        -ndtri(np.interp(table.age + years, YEARS, incidence)) - share**0.5 * table.prs
        for years in (0, 10)
    )
    well, still_well = (ndtr(gap / (1 - share) ** 0.5) for gap in gaps)
    truth, scores = 1 - still_well / well, {"scores": table, "score_col": "prs"}
    scores |= {} if clock == "age" else {"covar": table, "covar_cols": "age"}
    model = famrisk_cli.fit_fh(pheno=table, **scores, time_col="years", method="prs", folds=2)
    new = table.assign(IID=table.IID + count)[["IID", "age", "prs"]]
    found = famrisk_cli.predict(model=model, scores=new, score_col="prs", covar=new, interval=0.95)
    found, top = found.table("predictions"), truth > truth.quantile(0.99)
    for risk in (model.table("cv").prs, found.risk):
        assert risk[top].mean() == pytest.approx(truth[top].mean(), rel=0.08)
        ratios = risk.groupby(table.age // 10).mean() / truth.groupby(table.age // 10).mean()
        np.testing.assert_allclose(ratios, 1, atol=0.15)
        old = (table.age > 70) & (table.prs > 2)
        assert risk[old].mean() == pytest.approx(truth[old].mean(), rel=0.2)
    assert ((found.risk_low < truth) & (truth < found.risk_high)).mean() > 0.88
    assert "not proportional" in model.log


def test_age_as_a_covariate_leaves_proportional_hazards_true(people):
    model = fit(people, covar_cols="age,sex", method="prs_fh_cox")
    risks, truth = model.table("cv").prs_fh_cox, true_risks(people)
    assert np.log(risks / truth).std() < 0.12
    old = (people.age > 70) & (people.prs > 2)
    assert risks[old].mean() == pytest.approx(truth[old].mean(), rel=0.1)
    assert "prs:age" not in effects(model, "prs_fh_cox").index


def test_every_step_of_a_baseline_has_20_events(fitted):
    methods = json.loads(fitted.files["model.json"].read_text())["groups"]["all"]["methods"]
    steps = [own["baseline"]["events"] for each in methods.values() for own in each["hazards"]]
    assert len(steps) == 8
    assert min(map(min, steps)) >= 20


def test_predicted_risks_need_no_table_and_can_be_validated(fitted):
    new = simulate(10_000, seed=2).assign(IID=lambda own: "new" + own.IID)
    result = predict(fitted, new, interval=0.95, contributions=True, pheno=new, horizon=5)
    found, truth = result.table("predictions"), true_risks(new, 5)
    assert ((found.risk_low < truth) & (truth < found.risk_high)).mean() > 0.88
    assert (found.lifetime_risk > found.absolute_risk).all()
    assert abs(np.corrcoef(found.percentile, new.age)[0, 1]) < 0.03
    np.testing.assert_allclose(
        found.filter(like="contribution").sum(axis=1), np.log(-np.log1p(-found.risk))
    )
    alone = predict(fitted, new[7:8], horizon=5).table("predictions")
    assert alone.risk[0] == pytest.approx(found.risk[7], rel=1e-12)
    judged = judge(result, new)
    assert "Horizon: 5 years" in judged.log
    assert figures(judged, "absolute_risk").observed_to_expected == pytest.approx(1, abs=0.12)
    with pytest.raises(UsageError, match="risk within 5 years, and the horizon is 10"):
        judge(result, new, horizon=10)


def test_reasons_for_no_risk(fitted, people):
    few = (
        people[:6]
        .drop(columns="years")
        .assign(
            IID=list("abcdef"),
            age=[50, 50, 85, 10, np.nan, 50],
            status=[0, 1, 0, 0, 0, 0],
            mother=1,
            died=0,
        )
    )
    few.loc[5, "prs"] = np.nan
    found = predict(fitted, few, pheno=few.drop(columns="died"), lifetime_age=80).table(
        "predictions"
    )
    reasons = ["known_case", "past_end_age", "before_start_age", "no_age", "no_score"]
    assert found.reason[1:].tolist() == reasons
    assert found.absolute_risk.isna().tolist() == [False] + [True] * 5
    risks = [
        predict(fitted, few[:1].assign(mother=code)).table("predictions").risk[0]
        for code in (0, np.nan, 1)
    ]
    assert risks == sorted(set(risks))
    with pytest.raises(InputError, match="needs each person's age"):
        predict(fitted, few.drop(columns="age"))
    with pytest.raises(UsageError, match="--plot-people has no effect"):
        predict(fitted, few, plot_people="a")


def test_censored_figures_are_those_without_censoring(people, tmp_path):
    pred = people[["IID", "prs"]].assign(risk=true_risks(people))
    options = {"covar": people, "covar_cols": "age,sex", "plots": True, "out": tmp_path / "e"}
    result = judge(pred, people, horizon=10, **options)
    found, errors = figures(result, "risk"), figures(result, "risk", "se")
    truth = {
        "auc": roc_auc_score(people.ill_by_10, pred.risk),
        "brier": brier_score_loss(people.ill_by_10, pred.risk),
        "cumulative_incidence": people.ill_by_10.mean(),
        "calibration_slope_logit": 1,
    }
    for name, value in truth.items():
        assert found[name] == pytest.approx(value, abs=2.5 * errors[name]), name
    assert figures(result, "prs").hr_per_sd_adjusted == pytest.approx(np.exp(0.5), rel=0.05)
    gain = result.table("differences").query(
        "predictor == 'prs+covariates' and versus == 'covariates'"
    )
    assert (gain.set_index("metric").low[["delta_c_index", "delta_auc"]] > 0.02).all()
    assert {"cumulative_incidence.png", "calibration.png", "cumulative_incidence.tsv"} < {
        *result.files
    }


def test_nhanes_gives_the_answers_of_r(public_data):
    table = pd.read_csv(public_data / "family/nhanes_mortality.tsv", sep="\t").dropna()
    table = table.rename(columns={"fh_heart": "mother"})
    timed = {"pheno_col": "event", "time_col": "years", "competing_col": "event"}
    given = {"pheno": table, "fh": table, "covar": table, "folds": 2, **timed}
    model = famrisk_cli.fit_fh(covar_cols="age,sex", **given)
    found = effects(model, "fh_cox").estimate[["age", "sex", "mother"]]
    np.testing.assert_allclose(found, [0.08914883, -0.66367039, 0.33571589], atol=1e-7)
    by_age = effects(famrisk_cli.fit_fh(covar_cols="sex", **given), "fh_cox")
    np.testing.assert_allclose(
        by_age.loc["mother", ["estimate", "se"]].tolist(), [0.3393812, 0.1502503], atol=1e-6
    )

    # Cause-specific Cox risks with Breslow's steps, as riskRegression's CSC makes them.
    table = table[table.years > 0]
    design = np.ascontiguousarray(table[["age", "sex", "mother"]])
    other = RiskSets.of(None, table.years.to_numpy(), (table.event == 2).to_numpy())
    relative = np.exp(
        [design @ found, design @ CoxRegression(design - design.mean(0), other).fit().coefficients]
    )
    well, risk = 1.0, 0.0
    for time in np.unique(table.years[table.years <= 10]):
        steps = []
        for cause, weights in enumerate(relative, 1):
            tied = weights[(table.years == time) & (table.event == cause)]
            parts = np.arange(len(tied)) / max(len(tied), 1) * tied.sum()
            steps.append(weights * (1 / (weights[table.years >= time].sum() - parts)).sum())
        risk, well = risk + well * steps[0], well * (1 - steps[0] - steps[1])
    judged = judge(table[["IID"]].assign(score=relative[0], risk=risk), table, horizon=10, **timed)
    assert figures(judged, "score").c_index == pytest.approx(0.8600245, abs=1e-7)
    np.testing.assert_allclose(
        figures(judged, "risk")[["auc", "brier"]], [0.8400087, 0.02968913], atol=1e-7
    )

    # Our own risks have pooled steps, and a spline of age for other deaths.
    ours = famrisk_cli.predict(model=model, fh=table, covar=table)
    own = figures(judge(ours, table, allow_overlap=True, **timed), "absolute_risk")
    np.testing.assert_allclose(own[["auc", "brier"]], [0.8400087, 0.02968913], rtol=2e-3)


@pytest.mark.parametrize("columns", [["endage"], ["age", "onset_age"]])
def test_an_age_that_is_the_onset_does_not_leak(columns):
    random = np.random.default_rng(3)
    onset, age = 100 * random.random(3000) ** 0.3 * 1.2, random.uniform(60, 90, 3000)
    table = pd.DataFrame(
        {"IID": range(3000), "status": 1 * (onset < age), "prs": random.normal(size=3000)}
    )
    ages = {
        "endage": np.minimum(onset, age),
        "age": np.where(onset < age, np.nan, age),
        "onset_age": np.where(onset < age, onset, np.nan),
    }
    table = table.assign(**{name: ages[name] for name in columns})
    given = {"scores": table, "score_col": "prs"}
    options = {"pheno": table, "covar": table, "covar_cols": columns[0], "folds": 3, **given}
    model = famrisk_cli.fit_fh(**options)
    risks = model.table("cv").prs
    assert roc_auc_score(table.status, risks) < 0.55
    assert risks.mean() == pytest.approx((80 / 120) ** (1 / 0.3), rel=0.1)
    new = famrisk_cli.predict(model=model, scores=table[["IID", "prs"]]).table("predictions")
    assert new.risk.mean() == pytest.approx(risks.mean(), rel=0.02)
    enriched = famrisk_cli.fit_fh(prevalence=0.05, **options).table("cv")
    assert roc_auc_score(table.status, enriched.prs) < 0.55


def test_ages_at_entry_and_exit_give_the_same_fit_as_years(people, fitted):
    table = people.assign(exit_age=people.age + people.years).rename(columns={"age": "start"})
    found = fit(table, time_col="exit_age", age_col="start", method="prs_fh_cox").table("cv")
    np.testing.assert_allclose(found.prs_fh_cox, fitted.table("cv").prs_fh_cox, rtol=1e-6)


def test_groups_unknowns_and_a_shorter_horizon(people):
    table = people[:6000].assign(site=["tiny"] * 30 + ["a", "b"] * 2985)
    table = table.assign(father=table.father.where(table.index % 7 > 0))
    with pytest.raises(PartialFailure, match="Group tiny has 30 people") as caught:
        fit(table, by="site", horizon=5, covar_cols="age,sex")
    model, table = caught.value.result, table[30:]
    assert "father:unknown" in effects(model, "fh_cox").index
    found = predict(model, table).table("predictions")
    assert found.risk.mean() == pytest.approx(true_risks(people[30:6000], 5).mean(), rel=0.15)
    assert found.group.tolist() == table.site.tolist()
    with pytest.raises(UsageError, match="ends at 16 years"):
        predict(model, table, horizon=30)


def test_unusable_follow_up_is_named(people):
    few = people[:2000]
    pred = few[["IID"]].assign(risk=0.1)
    with pytest.raises(InputError, match="Divide days"):
        fit(few.assign(years=few.years * 365))
    with pytest.raises(InputError, match="give --competing-col status"):
        fit(few.assign(status=few.status + 2 * few.died), competing_col=None)
    with pytest.raises(UsageError, match="--prevalence has no effect"):
        fit(few, prevalence=0.1)
    with pytest.raises(UsageError, match="Give --horizon"):
        judge(pred, few)
    with pytest.raises(InputError, match="0 people are followed for longer"):
        judge(pred, few, horizon=20)
    assert "same for everyone" in judge(pred, few, horizon=10).log
    few = few[few.died == 0]
    closed = few.assign(years=few.years.clip(0, 3), status=few.status * (few.years < 3), died=0)
    found = figures(judge(pred, closed, horizon=3), "risk")
    assert found.cumulative_incidence == pytest.approx(closed.status.mean())


def test_gwas_and_train_use_the_onset():
    cohort = EXAMPLES / "cohort"
    files = {"bfile": cohort, "plots": False}
    weights = pd.read_csv(EXAMPLES / "cohort.weights.tsv", sep="\t")[:5]
    scores = famrisk_cli.score(bfile=cohort, weights=weights).table("scores")
    count = len(scores)
    genetic, random = scores.iloc[:, 2] - scores.iloc[:, 2].mean(), np.random.default_rng(4)
    onset = 60 - 10 * genetic / genetic.std() + random.normal(0, 5, count)
    end = random.uniform(75, 100, count)
    pheno = scores[["FID", "IID"]].assign(status=1 * (onset < end), exit=np.minimum(onset, end))
    timed = {"pheno": pheno, "time_col": "exit", **files}
    by_status = famrisk_cli.gwas(pheno=pheno, mixed=False, **files).table("gwas")
    by_onset = famrisk_cli.gwas(mixed=False, **timed).table("gwas")
    assert by_onset.minus_log10_p.max() > 5 * by_status.minus_log10_p.max()
    trained = famrisk_cli.train(age_col="exit", **timed)
    ours = famrisk_cli.score(bfile=cohort, weights=trained).table("scores")
    assert np.corrcoef(ours.iloc[:, 2], genetic)[0, 1] > 0.95
