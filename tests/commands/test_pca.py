import shutil

import numpy as np
import pandas as pd
import pytest

import famrisk_cli
from famrisk_cli.errors import InputError, UsageError
from famrisk_cli.formats.genotypes.bed import open_bed
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.methods.pca.lanczos import BLOCK, capacity, leading_eigenpairs
from famrisk_cli.methods.pca.pruning import STRETCH, unlinked_variants
from tests.reference.filesets import random_calls, write_fileset
from tests.reference.mice import unpack_mice

FITTED, NEW, VARIANTS = 600, 900, 6000
POPULATION = np.arange(FITTED + NEW) % 3


def components(result):
    return result.table("pcs").iloc[:, 2:].to_numpy()


def project(folder, calls, name="other", loadings="fit.loadings.tsv", **properties):
    prefix = write_fileset(folder / name, calls, **properties)
    return famrisk_cli.pca(bfile=prefix, loadings=folder / loadings, out=folder / name)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Three populations, close enough that an uncorrected projection shrinks by a quarter."""
    folder, rng = tmp_path_factory.mktemp("pca"), np.random.default_rng(0)
    ancestral, drift = rng.uniform(0.1, 0.9, VARIANTS), np.array([[0.004], [0.008], [0.016]])
    frequencies = rng.beta(ancestral * (1 / drift - 1), (1 - ancestral) * (1 / drift - 1))
    calls = rng.binomial(2, frequencies[POPULATION]).astype(float)
    # The new people have the IDs of the fitted ones, as simulated cohorts often do.
    fit = famrisk_cli.pca(
        bfile=write_fileset(folder / "fit", calls[:FITTED]), components=4, out=folder / "fit"
    )
    return folder, calls, frequencies, fit, project(folder, calls[FITTED:], "new")


def assert_agrees_with_plink2(prefix, peer, folder):
    arguments = ["--pca", 10, "meanimpute", "--nonfounders", "--threads", 1, "--out", folder / "p"]
    peer("plink2", "--bfile", prefix, *arguments)
    result = famrisk_cli.pca(bfile=prefix, auto=False, out=folder / "o")
    eigenvalues = np.loadtxt(folder / "p.eigenval")
    np.testing.assert_allclose(result.table("eigenvalues").eigenvalue, eigenvalues, rtol=2e-5)
    ours, theirs = components(result), pd.read_csv(folder / "p.eigenvec", sep="\t").iloc[:, 2:]
    np.testing.assert_allclose(ours * np.sign((ours * theirs).sum().values), theirs, atol=1e-4)


@pytest.mark.parametrize(("people", "variants"), [(60, 1500), (400, 1500), (500, 400)])
def test_agrees_with_plink2_with_no_structure_to_help(people, variants, peer, tmp_path):
    chromosomes = ["1"] * (variants - 100) + ["X"] * 100
    prefix = write_fileset(tmp_path / "g", random_calls(people, variants), chromosome=chromosomes)
    assert_agrees_with_plink2(prefix, peer, tmp_path)


def test_agrees_with_plink2_on_the_mice(mice, peer, tmp_path):
    prefix, _ = unpack_mice(mice, tmp_path)
    thinning = ["--thin-indiv-count", 500, "--seed", 1, "--make-bed", "--out", tmp_path / "few"]
    peer("plink2", "--bfile", prefix, "--nonfounders", "--mac", 1, *thinning)
    assert_agrees_with_plink2(tmp_path / "few", peer, tmp_path)


def test_restarts_find_eigenvalues_that_crowd_together():
    values = np.linspace(1, 0, 1500, dtype=np.float32)
    start = np.random.default_rng(0).normal(size=(BLOCK, 1500)).astype(np.float32)
    goals = [lambda _, worst: worst < 1e-2, lambda _, worst: worst < 1e-5]
    rough, found = leading_eigenpairs(lambda rows: rows * values, start, 5, goals)
    assert 1e-5 < rough.residuals.max() < 1e-2
    assert found.passes > 2 * capacity(5) / BLOCK
    np.testing.assert_allclose(found.values, values[:5], rtol=1e-5)
    np.testing.assert_allclose(np.abs(found.vectors), np.eye(5, 1500), atol=1e-2)


def test_pruning_leaves_no_linked_neighbours_at_a_cut(tmp_path):
    """Runs of three copies straddle the cuts, and a copy on the next chromosome is kept."""
    calls = random_calls(300, 1500, missing=0).repeat(3, axis=1)
    chromosomes = ["1"] * 4400 + ["2"] * 100
    prefix = write_fileset(tmp_path / "g", calls, chromosome=chromosomes)
    kept = unlinked_variants(GenotypeMatrix.of([open_bed(prefix)]))
    assert STRETCH % 3 and 2 * STRETCH < 4400
    assert np.flatnonzero(kept).tolist() == sorted([*range(0, 4500, 3), 4400])


def test_few_variants_give_few_components(tmp_path):
    calls = random_calls(500, 3, missing=0)
    result = famrisk_cli.pca(bfile=write_fileset(tmp_path / "g", calls), out=tmp_path / "o")
    mean = calls.mean(axis=0)
    exact = np.linalg.svd((calls - mean) / np.sqrt(mean * (1 - mean / 2)))[1] ** 2 / 3
    np.testing.assert_allclose(result.table("eigenvalues").eigenvalue, exact, rtol=1e-5)
    assert "only 3 components" in result.log


def test_shrinkage_is_that_of_leaving_people_out_with_more_people_than_variants(tmp_path):
    rng = np.random.default_rng(2)
    frequencies = 0.5 + np.outer([-1, 1], rng.normal(0, 0.02, 600))
    calls = rng.binomial(2, frequencies[np.arange(9000) % 2]).astype(float)
    prefix = write_fileset(tmp_path / "fit", calls[:800])
    fit = famrisk_cli.pca(bfile=prefix, components=1, plots=False, out=prefix)
    assert fit.table("eigenvalues").shrinkage[0] < 0.85
    new = components(project(tmp_path, calls[800:]))
    assert new.std() == pytest.approx(components(fit).std(), rel=0.05)


def test_threads_and_the_order_of_people_do_not_matter(cohort, tmp_path):
    folder, calls, _, fit, _ = cohort
    options = {"components": 4, "plots": False, "out": tmp_path / "o"}
    threaded = famrisk_cli.pca(bfile=folder / "fit", threads=3, **options)
    assert np.array_equal(components(threaded), components(fit))
    ids = [f"p{person}" for person in range(FITTED)]
    backwards = write_fileset(tmp_path / "g", calls[:FITTED][::-1], iid=ids[::-1])
    found = components(famrisk_cli.pca(bfile=backwards, **options))[::-1]
    np.testing.assert_allclose(found, components(fit), atol=1e-4)


def test_new_people_land_on_their_population(cohort):
    *_, fit, new = cohort
    fitted, projected = (
        pd.DataFrame(components(each)[:, :2]).groupby(POPULATION[:count]).mean()
        for each, count in ((fit, FITTED), (new, NEW))
    )
    slopes = (fitted * projected).sum() / (fitted**2).sum()
    np.testing.assert_allclose(slopes, 1, atol=0.025)
    assert fit.table("eigenvalues").shrinkage[1] < 0.85
    np.testing.assert_allclose(components(new).std(0)[2:], components(fit).std(0)[2:], rtol=0.2)


def test_one_person_alone_with_swapped_alleles_gets_the_same(cohort):
    folder, calls, _, _, new = cohort
    letters = {"allele_1": ["G"] * VARIANTS, "allele_2": ["A"] * VARIANTS}
    alone = project(folder, 2 - calls[[FITTED + 5]], iid=["p5"], **letters)
    np.testing.assert_allclose(components(alone)[0], components(new)[5], rtol=1e-10)


def test_people_of_the_reference_keep_their_components(cohort):
    folder, calls, _, fit, _ = cohort
    assert np.array_equal(components(project(folder, calls[:50])), components(fit)[:50])
    with pytest.raises(UsageError, match="replace the reference"):
        famrisk_cli.pca(
            bfile=folder / "new", loadings=fit.files["loadings.tsv"], out=folder / "fit"
        )


def test_absent_variants_and_missing_calls_do_not_pull_people_inwards(cohort):
    folder, calls, _, fit, new = cohort
    shutil.copy(fit.files["loadings.tsv"], folder / "shared.tsv")
    some = calls[FITTED:, :5000].copy()
    some[::2, :2000], some[0] = np.nan, np.nan
    found, whole = components(project(folder, some, loadings="shared.tsv")), components(new)
    assert np.isnan(found[0]).all()
    assert found[2::2, 0] @ whole[2::2, 0] / (whole[2::2, 0] ** 2).sum() == pytest.approx(1, 0.03)
    with pytest.raises(InputError, match="Only 3,000 of the 6,000 variants"):
        project(folder, some[:, :3000])


def test_an_adjusted_score_is_standard_in_each_population(cohort):
    folder, _, frequencies, fit, new = cohort
    weights = fit.table("loadings").iloc[:, :6]
    weights["prs"] = np.random.default_rng(1).normal(size=VARIANTS)
    weights["prs"] += 3 * (frequencies[2] - frequencies[0])
    weights.to_csv(folder / "w.tsv", sep="\t", index=False)
    options = {"weights": folder / "w.tsv", "pc_cols": "PC1,PC2"}
    frozen = famrisk_cli.score(
        bfile=folder / "fit", pcs=fit.files["pcs.tsv"], out=folder / "a", **options
    ).files["reference.json"]
    scored = famrisk_cli.score(
        bfile=folder / "new",
        pcs=new.files["pcs.tsv"],
        reference=frozen,
        out=folder / "b",
        **options,
    )
    raw = scored.table("scores").prs.groupby(POPULATION[:NEW])
    assert np.ptp(raw.mean()) > 2 * raw.std().max()
    z_scores = scored.table("adjusted").iloc[:, 2].groupby(POPULATION[:NEW])
    # Three standard errors, with 200 people in the reference and 300 new ones in each population.
    np.testing.assert_allclose(z_scores.mean(), 0, atol=0.27)
    np.testing.assert_allclose(z_scores.std(), 1, atol=0.2)


def test_a_frozen_scale_refuses_components_found_anew(cohort, tmp_path):
    folder, *_, fit, _ = cohort
    options = {"weights": fit.files["loadings.tsv"], "weight_cols": "PC4", "pc_cols": "PC1,PC2"}
    frozen = famrisk_cli.score(
        bfile=folder / "fit", pcs=fit.files["pcs.tsv"], out=tmp_path / "a", **options
    ).files["reference.json"]
    options |= {"bfile": folder / "new", "reference": frozen, "out": tmp_path / "b"}
    anew = famrisk_cli.pca(bfile=folder / "new", components=2, plots=False, out=tmp_path / "anew")
    with pytest.raises(InputError, match="comes from other loadings"):
        famrisk_cli.score(pcs=anew.files["pcs.tsv"], **options)
    resaved = tmp_path / "resaved.csv"
    fit.table("loadings")[::-1].to_csv(resaved, index=False, float_format="%.6g")
    projected = famrisk_cli.pca(bfile=folder / "new", loadings=resaved, out=tmp_path / "projected")
    assert "adjusted.tsv" in famrisk_cli.score(pcs=projected.files["pcs.tsv"], **options).files


@pytest.mark.parametrize("command", ["fit-fh", "mixture", "fblmm"])
def test_a_model_refuses_covariates_on_other_axes(cohort, tmp_path, command):
    folder, *_, fit, _ = cohort
    pcs = fit.table("pcs")
    pheno = pcs[["FID", "IID"]].assign(status=np.arange(len(pcs)) % 2)
    pheno.to_csv(tmp_path / "pheno.tsv", sep="\t", index=False)
    options = {"pheno": tmp_path / "pheno.tsv", "covar": fit.files["pcs.tsv"], "covar_cols": "PC1"}
    if command == "fit-fh":
        fitted = famrisk_cli.fit_fh(**options, out=tmp_path / "m")
    else:
        options |= {"bfile": folder / "fit", "method": command, "plots": False}
        fitted = famrisk_cli.train(**options, out=tmp_path / "m")
    anew = famrisk_cli.pca(bfile=folder / "new", components=2, plots=False, out=tmp_path / "anew")
    with pytest.raises(InputError, match="comes from other loadings"):
        famrisk_cli.predict(
            model=fitted.files["model.json"], covar=anew.files["pcs.tsv"], out=tmp_path / "p"
        )
