"""Trained models against known truth: their scale, their tails, and what they give away."""

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from scipy.stats import norm

import famrisk_cli
from tests.reference.vcf import write_vcf


def fileset(path, calls, first=0):
    names = [f"p{first + k}" for k in range(len(calls))]
    count = calls.shape[1]
    about = {"chromosome": ["1"] * count, "bp_position": np.arange(1, count + 1)}
    about |= {"allele_1": ["A"] * count, "allele_2": ["G"] * count}
    to_bed(f"{path}.bed", calls.astype(np.int8), {"fid": names, "iid": names, **about})
    return path


def trained(folder, calls, outcome, **options):
    pheno = pd.DataFrame({"IID": [f"p{k}" for k in range(len(calls))], "y": outcome})
    inputs = {"bfile": fileset(folder / "old", calls), "pheno": pheno, "out": folder / "fit"}
    return famrisk_cli.train(plots=False, threads=1, **inputs, **options)


def predicted(folder, calls):
    new = fileset(folder / "new", calls, 10**6)
    return famrisk_cli.predict(model=folder / "fit.model.json", bfile=new).table("predictions")


@pytest.mark.parametrize("run_length", [1, 10])
def test_fblmm_on_a_polygenic_trait_is_reml(tmp_path, run_length):
    """Neighbours in a run mostly copy one another, which independent effects overcharge."""
    random, people, variants = np.random.default_rng(run_length), 800, 1200
    calls = random.binomial(2, 0.3, (2 * people, variants // run_length)).repeat(run_length, 1)
    calls = np.where(random.random(calls.shape) < 0.1, random.binomial(2, 0.3, calls.shape), calls)
    x = (calls - calls[:people].mean(axis=0)) / calls[:people].std(axis=0) / np.sqrt(variants)
    y = x[:people] @ random.normal(size=variants) + random.normal(size=people)
    values, axes = np.linalg.eigh(x[:people] @ x[:people].T)
    rotated, shares = axes.T @ (y - y.mean()), np.linspace(0.01, 0.99, 99)
    spreads = shares[:, None] * values + 1 - shares[:, None]
    best = (np.log(spreads[:, 1:]).mean(axis=1) + np.log((rotated**2 / spreads).sum(1))).argmin()
    blup = shares[best] * x[people:] @ x[:people].T @ axes @ (rotated / spreads[best])

    fit = trained(tmp_path, calls[:people], y, method="fblmm", auto=False)
    assert 1 - fit.table("variances").share.iloc[-1] == pytest.approx(shares[best], abs=0.05)
    found = predicted(tmp_path, calls[people:]).prediction
    assert np.corrcoef(found, blup)[0, 1] > 0.99
    assert found.std() == pytest.approx(blup.std(), rel=0.1)


@pytest.mark.parametrize("method", ["mixture", "lasso", "fblmm"])
@pytest.mark.parametrize(("prevalence", "controls_kept"), [(0.1, 0.2), (0.02, 0.025)])
def test_the_top_risks_hold_in_the_population(tmp_path, method, prevalence, controls_kept):
    random, h2 = np.random.default_rng(3), 0.4
    calls = random.binomial(2, 0.5, (120_000, 40)).astype(np.int8)
    effects = np.append(random.choice([-1, 1], 20), np.zeros(20)) * np.sqrt(h2 / 10)
    risk = norm.sf((norm.isf(prevalence) - (calls - 1) @ effects) / np.sqrt(1 - h2))
    status = random.random(len(risk)) < risk
    sampled = np.flatnonzero(status | (random.random(len(risk)) < controls_kept))[:5000]
    fit = trained(
        tmp_path, calls[sampled], status[sampled] * 1, method=method, prevalence=prevalence
    )
    found, truth = predicted(tmp_path, calls[-20_000:]), risk[-20_000:]
    top = found.percentile > 95
    assert top.mean() == pytest.approx(0.05, abs=0.015)
    assert found.risk.mean() == pytest.approx(truth.mean(), rel=0.1)
    assert found.risk[top].mean() == pytest.approx(truth[top].mean(), rel=0.12)
    if method == "fblmm":
        assert fit.table("variances").share.iloc[-1] == pytest.approx(1 - h2, abs=0.08)


def test_fblmm_asks_for_the_prevalence_of_probands(tmp_path):
    people = pd.DataFrame({"FID": np.arange(60) // 2, "IID": np.arange(60) % 2 + 1})
    people = people.assign(father_id="dad", mother_id="mum", proband=people.IID % 2)
    people["status"] = people.proband | (people.FID % 5 == 0)
    with pytest.raises(famrisk_cli.InputError, match=r"30 cases are probands.*--prevalence"):
        famrisk_cli.train(method="fblmm", pedigree=people, pheno=people, plots=False)


@pytest.fixture(scope="module")
def sequenced():
    """Of 300 people, each has a private variant. The next two have 19 and 20 carriers."""
    random = np.random.default_rng(4)
    common = random.binomial(2, 0.4, (300, 30))
    calls = np.column_stack([np.eye(300, dtype=int), np.arange(300)[:, None] < [19, 20], common])
    return calls, common[:, :5].sum(axis=1) + calls[:, 301] * 2 + random.normal(size=300)


@pytest.mark.parametrize("method", ["mixture", "lasso", "fblmm"])
def test_no_shared_weight_rests_on_a_few_carriers(tmp_path, sequenced, method):
    fit = trained(tmp_path, *sequenced, method=method, maf=0)
    assert fit.table("weights").pos.min() == 302
    assert ("private_weights.tsv" in fit.files) == (method == "fblmm")
    if method == "fblmm":
        assert fit.table("variant_inclusion").pos.min() == 302


def test_fblmm_predicts_people_whose_files_lack_the_rare_variants(tmp_path, sequenced):
    calls, outcome = sequenced
    fit = trained(tmp_path, calls, outcome, method="fblmm")
    weights = fit.table("private_weights").set_index("pos").y
    without = calls * (np.arange(calls.shape[1]) > 300)
    expected = outcome.mean() + (without - calls.mean(axis=0))[:, weights.index - 1] @ weights
    gaps = calls[:2].copy()
    gaps[1, 301:], expected[1] = -127, np.nan
    new, listed = fileset(tmp_path / "new", gaps, 10**6), fit.table("weights").variant_id
    found = famrisk_cli.predict(model=fit, bfile=new, extract=listed).table()
    np.testing.assert_allclose(found.prediction, expected[:2], atol=1e-4)
    assert found.reason[1] == "too_little_data"


@pytest.mark.parametrize("method", ["fblmm", "lasso"])
def test_a_vcf_of_only_the_batchs_sites_gives_the_same_prediction(tmp_path, sequenced, method):
    calls, outcome = sequenced
    fit = trained(tmp_path, calls, outcome, method=method)
    whole, sites = predicted(tmp_path, calls).prediction, calls.shape[1]
    (genome := tmp_path / "genome.fa").write_text(f">1\n{'G' * sites}\n")
    genome.with_suffix(".fa.fai").write_text(f"1\t{sites}\t3\t{sites}\t{sites + 1}\n")
    for size, given in ((1, {"absent_is_reference": True, "fasta": genome}), (20, {})):
        records = "\n".join(
            f"1 {pos} . G A . . . GT " + " ".join(np.take(["0/0", "0/1", "1/1"], own))
            for pos, own in enumerate(calls[:size].T, 1)
            if own.any()
        )
        vcf = write_vcf(tmp_path / f"{size}.vcf", records, [f"new{k}" for k in range(size)])
        found = famrisk_cli.predict(model=fit, vcf=vcf, **given).table().prediction
        np.testing.assert_allclose(found, whole[:size], atol=1e-6)


def test_fblmm_predicts_with_its_private_weights_or_without(tmp_path, sequenced):
    calls, outcome = sequenced
    fit = trained(tmp_path, calls, outcome, method="fblmm")
    weights, centred = fit.table("private_weights").set_index("pos").y, calls - calls.mean(axis=0)
    assert weights.index.min() == 1
    whole = outcome.mean() + centred[:, weights.index - 1] @ weights
    np.testing.assert_allclose(predicted(tmp_path, calls).prediction, whole, atol=1e-4)
    fit.files["private_weights.tsv"].unlink()
    shared = outcome.mean() + centred[:, 301:] @ weights.loc[302:]
    with pytest.warns(famrisk_cli.FamriskWarning, match="rare variants are not used"):
        np.testing.assert_allclose(predicted(tmp_path, calls).prediction, shared, atol=1e-4)
