"""`train --method fblmm` and `predict` as users meet them."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import famrisk_cli
from famrisk_cli.errors import ConvergenceError, InputError, UsageError
from famrisk_cli.methods.fblmm.ascent import Ascent
from famrisk_cli.methods.fblmm.study import FblmmStudy
from tests.reference import fblmm as dense
from tests.reference.filesets import write_fileset
from tests.reference.pedigrees import written

TABLES = ("weights", "variances", "tuning", "family_effects", "region_inclusion", "validation")
FAMILY = {"kinship": 0.35, "household": 0.15, "residual": 0.5}
FIXED = ",".join(f"{term}={value}" for term, value in FAMILY.items())


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return dense.tangled_cohort(tmp_path_factory.mktemp("fblmm"))


def train(cohort, out, **options):
    inputs = dict.fromkeys(("pheno", "pedigree", "covar"), cohort.people)
    defaults = {"bfile": cohort.bfile, "pheno_col": "trait", "covar_cols": "age", "plots": False}
    return famrisk_cli.train(method="fblmm", out=out, **inputs | defaults | options)


@pytest.fixture(scope="module")
def trained(cohort):
    return train(cohort, cohort.folder / "fit", regions=cohort.regions)


def predict(cohort, trained, **options):
    inputs = {"model": trained.files["model.json"], "bfile": cohort.bfile, "covar": cohort.people}
    return famrisk_cli.predict(out=cohort.folder / "new", **inputs | options).table("predictions")


def test_exported_weights_give_the_genetic_part(cohort, trained, tmp_path):
    found = predict(cohort, trained, contributions=True)[cohort.new]
    scored = famrisk_cli.score(
        bfile=cohort.bfile, weights=trained.files["private_weights.tsv"], out=tmp_path / "s"
    )
    whole = ~np.isnan(cohort.calls[cohort.new]).any(axis=1)
    assert np.ptp((scored.table("scores").trait[cohort.new] - found.contribution_prs)[whole]) < 1e-5
    parts = found.filter(like="contribution_").sum(axis=1, skipna=False)
    np.testing.assert_allclose(parts, found.prediction)
    assert found.contribution_history[found.FID == "f0"].abs().max() == 0
    assert trained.table("region_inclusion").set_index("region").inclusion_trait.idxmax() == "g2"


def test_only_two_files_name_people_and_the_model_works_without_them(cohort, tmp_path):
    result = train(cohort, tmp_path / "fit", plots=True, validation_repeats=2)
    texts = {name: path for name, path in result.files.items() if name[-3:] not in ("png", "pdf")}
    naming = {name for name, path in texts.items() if re.search(r"(?m)^f3\t|f3_", path.read_text())}
    assert naming == {"family_effects.tsv", "training_ids.tsv"}
    assert "95% coverage" in result.files["report.html"].read_text()
    before = predict(cohort, result)
    for name in naming:
        result.files[name].unlink()
    after, apart = predict(cohort, result, pedigree=cohort.people), before.FID == "f0"
    pd.testing.assert_frame_equal(after[apart], before[apart])
    assert not after.known_family.any()


def test_a_prediction_does_not_depend_on_the_batch(cohort, trained, tmp_path):
    everyone = predict(cohort, trained)
    for row in (3, 100, 101):
        own = cohort.table.iloc[[row]]
        ids = {"fid": own.FID, "iid": own.IID.astype(str)}
        alone = predict(
            cohort, trained, bfile=write_fileset(tmp_path / "one", cohort.calls[[row]], **ids)
        )
        np.testing.assert_allclose(
            alone.iloc[0, 2:].astype(float), everyone.iloc[row, 2:].astype(float), 1e-6
        )


def test_people_in_training_are_predicted_without_their_outcome(cohort, tmp_path):
    def predictions(table):
        pheno = written(tmp_path, table)
        options = {"variances": f"variants=0.3,{FIXED}", "covar": None, "covar_cols": None}
        result = train(cohort, tmp_path / "fit", pheno=pheno, **options)
        return predict(cohort, result, covar=None).prediction

    changed = cohort.table.copy()
    changed.loc[101, "trait"] += 100
    moved = predictions(changed) - predictions(cohort.table)
    # One person still moves the cohort's mean, by about one part in its size.
    assert abs(moved[101]) < 1
    assert moved.max() > 10


@pytest.mark.parametrize("trait", ["trait", "status"])
def test_new_outcomes_inform_relatives_and_never_their_owner(cohort, tmp_path, trait):
    result, table = train(cohort, tmp_path / "fit", pheno_col=trait), cohort.table.copy()
    found = []
    for own in (0, 1):
        table.loc[:38, trait] = np.arange(39) % 2
        table.loc[20, trait] = own
        found.append(predict(cohort, result, pheno=written(tmp_path, table)).iloc[:, 2])
    moved = found[1] - found[0]
    assert moved[20] == pytest.approx(0, abs=1e-12)
    assert moved[21] > 1e-3
    is_whole = ~np.isnan(cohort.calls[39:]).any(axis=1)
    np.testing.assert_allclose(moved[39:][is_whole], 0, atol=1e-12)


def test_new_members_join_the_stored_pedigree(cohort, tmp_path):
    """The last people of each family have no row in training, and only they have one later."""
    late = cohort.new & (cohort.table.IID > 37) & (cohort.table.mz_twin == 0)
    for parent in ("father_id", "mother_id"):
        parents = cohort.table.set_index(["FID", parent]).index
        late &= ~cohort.table.set_index(["FID", "IID"]).index.isin(parents)
    early = written(tmp_path, cohort.table[~late].sample(frac=1, random_state=0), "early.tsv")
    result = train(cohort, tmp_path / "fit", bfile=None, pedigree=early, variances=FIXED)
    found = predict(cohort, result, bfile=None, pedigree=written(tmp_path, cohort.table[late]))
    assert len(found) > 2
    np.testing.assert_allclose(found.prediction, dense.blup(cohort, FAMILY)[late[cohort.new]])


def test_another_cohort_may_reuse_household_labels(cohort, tmp_path):
    result = train(cohort, tmp_path / "fit", bfile=None)
    lodgers = pd.DataFrame({"FID": ["f1", "g1"], "IID": "x", "household": "f1_2", "age": 50})
    path = written(tmp_path, lodgers.assign(father_id=0, mother_id=0))
    found = predict(cohort, result, bfile=None, pedigree=path, covar=path)
    assert found.known_family.tolist() == [1, 0]


def test_a_fam_is_a_pedigree_whose_families_are_households(cohort, tmp_path):
    table = cohort.table.astype({"IID": str, "father_id": str, "mother_id": str})
    links = {"father": table.father_id, "mother": table.mother_id, "sex": table.sex}
    bfile = write_fileset(tmp_path / "own", cohort.calls, fid=table.FID, iid=table.IID, **links)
    same = written(tmp_path, table.assign(household=table.FID).drop(columns="mz_twin"))
    results = [
        train(cohort, tmp_path / f"fit{number}", bfile=bfile, pedigree=pedigree)
        for number, pedigree in enumerate((None, f"{bfile}.fam", same))
    ]
    first, *others = (predict(cohort, result, bfile=bfile) for result in results)
    assert results[0].table("variances").term.tolist()[2:] == [*FAMILY]
    for other in others:
        pd.testing.assert_frame_equal(first, other, atol=1e-4)


def test_validation_reports_known_and_new_families_apart(cohort, tmp_path):
    table = train(cohort, tmp_path / "v", validation_repeats=3, prefilter=0.5).table("validation")
    assert table.groupby("split").group.unique().to_dict() == {
        "person": ["known_families"],
        "family": ["new_families"],
    }
    assert table[table.split == "person"].people.between(42, 46).all()
    assert table[table.split == "person"].pearson_r.nunique() == 3
    assert table.pearson_r.mean() > 0.4


def test_validation_learns_nothing_from_the_held_out(tmp_path):
    """A pre-filter that saw them would predict this noise well."""
    rng = np.random.default_rng(0)
    bfile = write_fileset(tmp_path / "noise", rng.binomial(2, 0.3, (200, 1500)))
    pheno = written(tmp_path, {"IID": [f"p{k}" for k in range(200)], "y": rng.normal(size=200)})
    result = famrisk_cli.train(
        method="fblmm",
        bfile=bfile,
        pheno=pheno,
        prefilter=0.05,
        validation_repeats=6,
        validation_split="person",
        plots=False,
        out=tmp_path / "fit",
    )
    assert abs(result.table("validation").pearson_r.mean()) < 0.2


def assert_same_files(one, other):
    for what in TABLES:
        assert one.files[f"{what}.tsv"].read_bytes() == other.files[f"{what}.tsv"].read_bytes()


def test_threads_that_share_a_large_cohorts_people_change_nothing(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr("famrisk_cli.methods.fblmm.effects.PEOPLE_PER_PASS", 100)
    alone = train(cohort, tmp_path / "alone", threads=1)
    monkeypatch.setattr("famrisk_cli.methods.fblmm.effects.MIN_TO_SHARE_PEOPLE", 0)
    monkeypatch.setattr("famrisk_cli.methods.fblmm.study.MIN_FOR_THREADS", 0)
    monkeypatch.setattr("famrisk_cli.methods.fblmm.relatives.PIECE_NODES", 64)
    shared = train(cohort, tmp_path / "shared", threads=3)
    assert alone.files["weights.tsv"].read_bytes() == shared.files["weights.tsv"].read_bytes()


def test_shards_and_threads_change_nothing(cohort, tmp_path):
    options = {"pheno_col": "trait,status", "validation_repeats": 1}
    whole = train(cohort, tmp_path / "whole", threads=2, **options)
    for shard in (1, 2, 3, 4):
        train(cohort, tmp_path / f"part{shard}", shard=f"{shard}/4", threads=1, **options)
    merged = famrisk_cli.merge(parts=f"{tmp_path}/part{{1:4}}", out=tmp_path / "merged")
    assert_same_files(whole, merged)
    assert {"prediction_trait", "risk_status"} < set(predict(cohort, merged))


@pytest.mark.parametrize(("trait", "steps"), [("trait", 3), ("status", 8)])
def test_an_interrupted_fit_resumes(cohort, tmp_path, monkeypatch, trait, steps):
    options = {"pheno_col": trait, "validation_repeats": 1, "validation_split": "person"}
    whole, step = train(cohort, tmp_path / "whole", **options), Ascent._step
    monkeypatch.setenv("FAMRISK_CHECKPOINT_SECONDS", "0")

    def interrupt(*_):
        raise KeyboardInterrupt

    def step_until(self, now):
        return (interrupt if self.sweeper.design.blocks and now.steps == steps else step)(self, now)

    for owner, name, fault in ((Ascent, "_step", step_until), (FblmmStudy, "validate", interrupt)):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(owner, name, fault)
            train(cohort, tmp_path / "resumed", **options)
    resumed = train(cohort, tmp_path / "resumed", **options)
    assert "Resuming" in resumed.log
    assert_same_files(whole, resumed)


@pytest.mark.parametrize("trait", ["trait", "status"])
def test_with_no_variant_left_the_pedigree_predicts(cohort, tmp_path, trait):
    emptied = train(cohort, tmp_path / "a", pheno_col=trait, prefilter=1e-99, common_maf=0.0)
    assert "no variant is left" in emptied.log
    pedigree_only = train(cohort, tmp_path / "b", pheno_col=trait, bfile=None)
    pd.testing.assert_frame_equal(
        predict(cohort, emptied), predict(cohort, pedigree_only), atol=1e-4
    )


def test_the_units_of_a_trait_do_not_matter(cohort, trained, tmp_path):
    pheno = written(tmp_path, cohort.table.assign(trait=1e6 + cohort.table.trait / 100))
    found = predict(cohort, train(cohort, tmp_path / "fit", pheno=pheno, regions=cohort.regions))
    expected = predict(cohort, trained)
    np.testing.assert_allclose(100 * (found.prediction - 1e6), expected.prediction, atol=0.01)
    np.testing.assert_allclose(found.percentile, expected.percentile, atol=1)


def test_sibling_pairs_alone_draw_a_warning(cohort, tmp_path):
    pairs = pd.DataFrame({"FID": np.arange(200) // 2 + 1, "IID": [1, 2] * 100})
    pairs = pairs.assign(father_id="a", mother_id="b", age=range(200), trait=cohort.truth[:200])
    inputs = dict.fromkeys(("pheno", "pedigree", "covar"), written(tmp_path, pairs))
    assert "cannot tell" in train(cohort, tmp_path / "fit", bfile=None, **inputs).log


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["ann 0 bea 2 0", "bea 0 ann 2 0"], "cycle.*(ann.*bea|bea.*ann)"),
        (["ann 0 0 2 0", "cal ann 0 1 0"], "ann cannot be female and a father"),
        (["ann al 0 2 t", "bea bob 0 2 t"], "ann.*bea.*different fathers"),
    ],
)
def test_pedigree_faults_name_the_people(cohort, trained, tmp_path, rows, message):
    names = ["IID", "father_id", "mother_id", "sex", "mz_twin"]
    added = pd.DataFrame([row.split() for row in rows], columns=names).assign(FID="new")
    pedigree = written(tmp_path, pd.concat([cohort.table, added]))
    with pytest.raises(InputError, match=message):
        train(cohort, tmp_path / "fit", pedigree=pedigree)
    with pytest.raises(InputError, match=message):
        predict(cohort, trained, pedigree=pedigree)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"terms": "genes"}, UsageError, "--terms has genes"),
        ({"variances": "kinship=1"}, UsageError, "each of kinship, residual"),
        ({"variances": "kinship=x,residual=1"}, UsageError, "kinship=x"),
        ({"terms": "variants", "bfile": None}, UsageError, "need genotypes"),
        ({"terms": "kinship", "prefilter": 0.1}, UsageError, "--prefilter has no effect"),
        ({"folds": 5}, UsageError, "--folds has no effect"),
        ({"bfile": None, "pedigree": None}, UsageError, "needs genotypes"),
        ({"terms": "kinship", "pedigree": None}, InputError, "linked by kinship"),
        ({"memory": "1M"}, InputError, "--memory"),
        ({"max_iterations": 2}, ConvergenceError, "--max-iterations"),
    ],
)
def test_unusable_options_are_explained(cohort, tmp_path, options, error, message):
    with pytest.raises(error, match=message):
        train(cohort, tmp_path / "fit", **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 5000 4000 g\n", "before the start"),
        ("NA 0 9000 g\n", "no chromosome"),
        ("2 0 90000 g\n", "No region"),
        ("1 -5 9\n", "position"),
    ],
)
def test_unusable_regions_are_explained(cohort, tmp_path, text, message):
    (tmp_path / "genes.bed").write_text(text)
    with pytest.raises(InputError, match=message):
        train(cohort, tmp_path / "fit", regions=tmp_path / "genes.bed")


def test_a_model_refuses_files_that_are_not_its_own(cohort, trained, tmp_path):
    other = train(cohort, tmp_path / "other", format="parquet")
    assert predict(cohort, other).prediction.corr(predict(cohort, trained).prediction) > 0.95
    other = train(cohort, tmp_path / "other")
    shutil.copy(trained.files["family_effects.tsv"], other.files["family_effects.tsv"])
    with pytest.raises(InputError, match="not the table written with"):
        predict(cohort, other)
    model = json.loads(other.files["model.json"].read_text())
    model["traits"][0]["variances"]["kinship"] = -1
    other.files["model.json"].write_text(json.dumps(model))
    with pytest.raises(InputError, match="kinship is -1, and must be from 0"):
        predict(cohort, other)
