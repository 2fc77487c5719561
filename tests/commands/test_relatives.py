"""Sibling pairs who share an environment, with nothing but their genotypes to say so."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import famrisk_cli as famrisk
from famrisk_cli.errors import FamriskWarning, InputError
from tests.reference.filesets import write_fileset
from tests.reference.kinship import sibling_pairs

pytestmark = pytest.mark.filterwarnings("ignore::famrisk_cli.errors.FamriskWarning")

PAIRS, VARIANTS = 500, 2000
QUICK = {"plots": False, "threads": 1}
RIDGE = {"prior_p": 0.5, "prior_f2": 0.5, "prior_alpha": -1, **QUICK}
# The first siblings of 300 pairs are trained on. So 300 of the other 700 people are relatives.
TRAINED, RELATIVES = np.arange(300), PAIRS + np.arange(300)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    rng, folder = np.random.default_rng(1), tmp_path_factory.mktemp("relatives")
    calls = sibling_pairs(rng, rng.uniform(0.2, 0.8, VARIANTS), PAIRS)
    home, genetic = np.tile(rng.normal(size=PAIRS), 2), calls[:, :3].sum(axis=1)
    table = pd.DataFrame({"IID": [f"p{person}" for person in range(2 * PAIRS)]})
    table["shared"] = 0.8 * home + 0.6 * rng.normal(size=2 * PAIRS)
    table["status"] = (genetic + 0.5 * rng.normal(size=2 * PAIRS) > genetic.mean()).astype(int)
    table["sibling"], table["mother"] = (
        np.roll(table.status, PAIRS),
        rng.integers(2, size=2 * PAIRS),
    )
    bfile = write_fileset(folder / "siblings", calls)
    kinship = famrisk.kinship(bfile=bfile, out=folder / "pairs", threads=1).files["kinship.tsv"]
    return SimpleNamespace(bfile=bfile, table=table, folder=folder, kinship=kinship)


def train(cohort, name, trait="status", **options):
    inputs = {"bfile": cohort.bfile, "pheno": cohort.table, "pheno_col": trait}
    result = famrisk.train(**inputs | options, out=cohort.folder / name)
    return result, json.loads(result.files["model.json"].read_text())["traits"][0]


@pytest.fixture(scope="module")
def scores(cohort):
    fit = train(cohort, "part", keep=cohort.table.IID[TRAINED], **QUICK)[0]
    others = cohort.table.IID.drop(TRAINED)
    return famrisk.score(bfile=cohort.bfile, weights=fit, keep=others, out=cohort.folder / "s")


def test_a_shared_environment_is_no_heritability(cohort):
    blind = train(cohort, "blind", "shared", auto=False, **RIDGE)[1]
    assert blind["heritability"]["estimate"] > 0.3
    assert blind["held_out"]["r2"] > 0.05
    for options in ({}, {"auto": False, "kinship": cohort.kinship}):
        found = train(cohort, "found", "shared", **options, **RIDGE)[1]
        assert abs(found["heritability"]["estimate"]) < 2.5 * found["heritability"]["null_se"]
        assert found["null"]


def test_nor_is_it_for_the_lasso_or_fblmm(cohort):
    lasso = train(cohort, "lasso", "shared", method="lasso", folds=3, **QUICK)[1]
    assert lasso["held_out"].get("r2", 0) < 0.015
    shares = train(cohort, "fblmm", "shared", method="fblmm", **QUICK)[1]["shares"]
    assert shares.keys() == {"variants", "regions", "residual"}
    assert shares["residual"] > 0.85


def test_relatives_outside_keep_are_listed_with_the_training_ids(cohort, scores):
    listed = pd.read_csv(cohort.folder / "part.training_ids.tsv", sep="\t").groupby("role").IID
    assert set(listed.get_group("training")) == set(cohort.table.IID[TRAINED])
    assert set(listed.get_group("relative")) >= set(cohort.table.IID[RELATIVES])
    assert len(listed.get_group("relative")) <= len(RELATIVES) + 10


def test_evaluate_and_fit_fh_leave_relatives_out_and_count_them(cohort, scores):
    inputs = {"pheno": cohort.table, "pheno_col": "status", "threads": 1}
    with pytest.warns(FamriskWarning, match=r"30\d of 700 people .* are left out"):
        used = famrisk.fit_fh(scores=scores, **inputs).table().IID
    assert len(used) >= 390
    assert not used.isin(cohort.table.IID[RELATIVES]).any()
    inputs |= {"pred": scores, "plots": False}
    found, alone = (famrisk.evaluate(**inputs, keep=keep).table() for keep in (None, used))
    pd.testing.assert_frame_equal(found, alone)
    with pytest.raises(InputError, match=r"300 of 300 people .* are relatives"):
        famrisk.evaluate(**inputs, keep=cohort.table.IID[RELATIVES])
    with pytest.warns(FamriskWarning, match="relatives .* overstated"):
        famrisk.evaluate(**inputs, keep=cohort.table.IID[RELATIVES], allow_overlap=True)


def test_without_genotypes_relatives_are_known_by_fid_or_a_table(cohort):
    table = cohort.table.assign(FID=np.tile(np.arange(1, PAIRS + 1), 2), prs=cohort.table.shared)

    def used(table, **options):
        inputs = {"pheno": table.drop(TRAINED), "pheno_col": "status", "score_col": "prs"}
        named = {"training_ids": table.loc[TRAINED].filter(["FID", "IID"]), "threads": 1}
        return len(famrisk.fit_fh(scores=table, **inputs, **named, **options).table())

    assert used(table) == 400
    site = np.where(table.index < 310, "leeds", table.IID)
    assert used(table.assign(FID=site)) == 700
    assert used(table.drop(columns="FID"), kinship=cohort.kinship) == pytest.approx(400, abs=10)


def test_a_table_of_kinships_serves_the_jackknife_and_folds_as_fid_would(cohort):
    """Everyone is listed twice, so the errors must be those of half as many people."""
    once = cohort.table[["IID", "status", "shared"]]
    twice = pd.concat([once, once.assign(IID=once.IID + "b")])
    twins = pd.DataFrame({"IID1": once.IID, "IID2": once.IID + "b", "kinship": 0.5})

    def errors(table, **options):
        inputs = {"pheno": table, "pheno_col": "status", "threads": 1, **options}
        metrics = famrisk.evaluate(pred=table, pred_cols="shared", plots=False, **inputs).table()
        fit = famrisk.fit_fh(scores=table, score_col="shared", **inputs)
        found = metrics.query("metric == 'auc'").se.iloc[0], fit.table("coefficients").se.iloc[1]
        return np.array(found), fit.table().prs.nunique()

    (single, _), (paired, risks) = errors(once), errors(twice, kinship=twins)
    assert paired == pytest.approx(single, rel=0.2)
    assert errors(twice)[0] == pytest.approx(single / np.sqrt(2), rel=0.2)
    assert risks == len(once)


def test_a_test_persons_diagnosis_does_not_reach_the_weights_through_a_siblings_history(cohort):
    keep = cohort.table.IID.drop(RELATIVES[:100])
    changed = cohort.table.copy()
    changed.loc[TRAINED[:100], "sibling"] ^= 1

    def weights(history, **options):
        fit = train(cohort, "fh", keep=keep, fh=history, family_h2=0.5, **options, **RIDGE)[0]
        return fit.table().status

    assert weights(cohort.table).equals(weights(changed))
    assert not weights(cohort.table, auto=False).equals(weights(changed, auto=False))


@pytest.mark.parametrize("untested", [np.arange(300, 1000), RELATIVES])
def test_gwas_lists_the_relatives_whom_it_leaves_out(cohort, untested):
    pheno = cohort.table.drop(untested)
    found = famrisk.gwas(bfile=cohort.bfile, pheno=pheno, pheno_col="shared", **QUICK)
    listed = found.table("training_ids").query("role == 'relative'").IID
    assert set(listed) == set(cohort.table.IID[RELATIVES])
