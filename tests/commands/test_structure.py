"""Population structure and relatives in `gwas` and `train`."""

import numpy as np
import pandas as pd
import pytest

import famrisk_cli
from famrisk_cli.cohort.genotypes import open_matrix
from famrisk_cli.data.related import RelatedPairs
from famrisk_cli.errors import InputError, UsageError
from famrisk_cli.methods.pca.selection import ancestry_covariates, standing_out
from famrisk_cli.methods.structure import find_structure
from tests.reference.filesets import write_fileset
from tests.reference.populations import (
    draw_calls,
    drifted,
    genetic_values,
    people_table,
    write_genome,
)

pytestmark = pytest.mark.filterwarnings("ignore::famrisk_cli.FamriskWarning")
QUICK = {"plots": False, "threads": 1}
CAUSAL, NULL = np.arange(0, 1000, 20), slice(1000, None)


def structure_in(prefix, trait, covariates=None):
    covariates = np.empty((len(trait), 0)) if covariates is None else covariates[:, None]
    return find_structure(open_matrix({"bfile": prefix}), covariates, trait[:, None])


@pytest.mark.parametrize("chromosomes", [1, 10])
def test_weak_structure_is_found_unless_a_covariate_explains_it(chromosomes, tmp_path):
    rng, population = np.random.default_rng(0), np.arange(1000) % 2
    calls = draw_calls(rng, drifted(rng, 3000, 0.003)[population])
    prefix, trait = write_genome(tmp_path / "g", calls, chromosomes), rng.normal(population, 1)
    assert structure_in(prefix, trait).confounding
    explained = structure_in(prefix, trait, population * 1.0)
    assert explained.tested and not explained.found


def test_real_linkage_on_one_chromosome_is_no_structure(public_data):
    matrix = open_matrix({"bfile": public_data / "real_ld" / "1000G_eur_chr22"})
    trait = np.random.default_rng(0).normal(size=(matrix.shape[0], 1))
    whole, region = (
        find_structure(own, trait[:, :0], trait)
        for own in (matrix, matrix.select_variants(slice(300)))
    )
    assert whole.tested and not whole.found
    assert not region.tested


def test_recruiting_cases_is_no_structure_though_it_correlates_causal_variants(tmp_path):
    rng = np.random.default_rng(1)
    calls = draw_calls(rng, np.full((60_000, 40), 0.3))
    liability = genetic_values(rng, calls, np.arange(40), 0.7) + rng.normal(0, 0.55, len(calls))
    rows = np.concatenate([np.argsort(-liability)[:1500], np.flatnonzero(liability < 1.9)[:1500]])
    prefix, status = write_genome(tmp_path / "g", calls[rows]), 1.0 * (np.arange(3000) < 1500)
    assert structure_in(prefix, rng.normal(size=3000)).axis
    found = structure_in(prefix, status)
    assert not found.axis and not found.confounding


def test_only_eigenvalues_above_the_bulk_stand_out():
    bulk = 3 - 0.02 * np.arange(25) ** (2 / 3)
    assert standing_out(bulk) == 0
    assert standing_out(np.concatenate([[40, 39, 4], bulk[:-3]])) == 3


@pytest.fixture(scope="module")
def confounded(tmp_path_factory):
    """Sibships of three, who share a home, in two populations that differ by environment."""
    folder, rng = tmp_path_factory.mktemp("confounded"), np.random.default_rng(2)
    population = np.arange(500) % 2
    calls = draw_calls(rng, drifted(rng, 5000, 0.02)[population], siblings=3)
    calls[:, -1] = np.arange(len(calls)) < 6
    genetic = genetic_values(rng, calls, CAUSAL, 0.3)
    trait = genetic + rng.normal(population, 0.7).repeat(3) + rng.normal(0, 0.5, len(calls))
    pheno = people_table(trait=trait, ill=1 * (trait > np.quantile(trait, 0.9)))
    pheno.loc[::50, "ill"] = np.nan
    pheno.to_csv(folder / "p.tsv", sep="\t", index=False, na_rep="NA")
    options = {"bfile": write_genome(folder / "g", calls), "pheno": folder / "p.tsv", **QUICK}
    options["pheno_col"] = "trait,ill"
    effects = np.linalg.lstsq(calls[:, CAUSAL] - calls[:, CAUSAL].mean(0), genetic)[0]
    return options, effects, famrisk_cli.gwas(**options), famrisk_cli.gwas(**options, mixed=False)


@pytest.mark.parametrize("outcome", ["trait", "ill"])
def test_the_mixed_model_is_calibrated_where_the_plain_tests_are_not(confounded, outcome):
    *_, mixed, plain = confounded
    mixed_null, plain_null = (each.table(f"{outcome}.gwas")[NULL] for each in (mixed, plain))
    assert (plain_null.statistic**2).mean() > 2
    # The standard error of a mean of 4,000 chi-squares is 0.022.
    assert (mixed_null.statistic**2).mean() == pytest.approx(1, abs=0.06)
    assert (mixed_null.p < 1e-3).sum() <= 11
    assert "1,500 pairs of relatives and 1 principal component" in mixed.log
    assert "With --no-mixed, p-values may be too small" in plain.log


def test_the_mixed_model_gives_effects_their_true_size(confounded):
    _, effects, mixed, _ = confounded
    found = mixed.table("trait.gwas").iloc[CAUSAL]
    weights = effects / found.se**2
    assert weights @ found.beta / (weights @ effects) == pytest.approx(1, abs=0.15)


def test_a_variant_with_few_carriers_is_only_in_the_private_table(confounded):
    mixed = confounded[2]
    shared, private = mixed.table("trait.gwas_shareable"), mixed.table("trait.gwas")
    assert private.variant_id.iloc[-1] == "rs5000" and private.beta.notna().all()
    assert "rs5000" not in set(shared.variant_id) and len(shared) > 0.99 * len(private)
    assert shared.equals(private[private.variant_id.isin(shared.variant_id)].reset_index(drop=True))


def test_shards_of_one_trait_with_given_kinships_merge_into_the_same(confounded, tmp_path):
    options, _, mixed, _ = confounded
    famrisk_cli.kinship(bfile=options["bfile"], out=tmp_path / "k")
    options = options | {"pheno_col": "trait", "kinship": tmp_path / "k.kinship.tsv"}
    for shard in (1, 2):
        famrisk_cli.gwas(**options, mixed=True, shard=f"{shard}/2", out=tmp_path / f"s{shard}")
    merged = famrisk_cli.merge(parts=[tmp_path / "s1", tmp_path / "s2"]).table("gwas")
    np.testing.assert_allclose(merged.statistic, mixed.table("trait.gwas").statistic, atol=1e-5)
    with pytest.raises(UsageError, match="no effect with --no-mixed"):
        famrisk_cli.gwas(**options, mixed=False)


def test_one_chromosome_of_siblings_is_calibrated_with_nothing_to_leave_out(tmp_path):
    rng = np.random.default_rng(3)
    calls = draw_calls(rng, drifted(rng, 4000, 0)[[0] * 200], siblings=4)
    pheno = people_table(trait=rng.normal(size=200).repeat(4) + rng.normal(size=800))
    result = famrisk_cli.gwas(bfile=write_fileset(tmp_path / "g", calls), pheno=pheno, **QUICK)
    assert (result.table("gwas").statistic ** 2).mean() == pytest.approx(1, abs=0.07)
    assert "there are no other chromosomes" in result.log


@pytest.fixture(scope="module")
def two_populations(tmp_path_factory):
    """Nothing is heritable. The new people are of both populations, and 50 of a third."""
    folder, rng = tmp_path_factory.mktemp("populations"), np.random.default_rng(4)
    frequencies = np.vstack([drifted(np.random.default_rng(0), 2000, fst) for fst in (0.03, 0.3)])
    population = np.append(np.arange(1400) % 2, [2] * 50)
    calls = draw_calls(rng, frequencies[population])
    trait = rng.normal(0.8 * population, 1)
    pheno = people_table(trait=trait, ill=1 * (trait > 1))
    old, new = (
        write_genome(folder / name, calls[rows], first=rows.start)
        for name, rows in (("old", slice(0, 1000)), ("new", slice(1000, None)))
    )
    return old, new, pheno, population[1000:]


@pytest.mark.parametrize("method", ["mixture", "lasso", "fblmm"])
def test_train_learns_no_weights_from_ancestry_and_predicts_with_it(two_populations, method):
    old, new, pheno, population = two_populations
    model = famrisk_cli.train(bfile=old, pheno=pheno, pheno_col="trait", method=method, **QUICK)
    assert "so 1 principal component(s) join the covariates" in model.log
    if "weights" in model.tables:
        scores = (
            famrisk_cli.score(bfile=new, weights=model).table().trait.groupby(population).mean()
        )
        assert abs(scores[1] - scores[0]) < 0.1
    found = famrisk_cli.predict(model=model, bfile=new).table()
    means = found.prediction.groupby(population).mean()
    np.testing.assert_allclose(means, [0, 0.8, np.nan], atol=0.15)
    assert ((found.reason == "outside_reference") == (population == 2)).all()


def test_siblings_whom_few_variants_cannot_find_are_no_structure(tmp_path):
    design = {"design": "nuclear", "outcome": "quantitative", "disease_model": "both"}
    sizes = {"samples": 2000, "variants": 300, "regions": 10, "chromosomes": 1}
    cohort = famrisk_cli.simulate(**design, **sizes, out=tmp_path / "c")
    prefix = tmp_path / "c"
    model = famrisk_cli.train(
        method="fblmm", bfile=prefix, pheno=cohort.files["pheno.tsv"], **QUICK
    )
    assert "Relatives: 0 pairs" in model.log
    assert "No population structure was found" in model.log
    assert "Components:" not in model.log


def test_risks_are_right_in_each_population_alone_as_in_a_batch(two_populations, tmp_path):
    old, new, pheno, population = two_populations
    famrisk_cli.train(bfile=old, pheno=pheno, pheno_col="ill", out=tmp_path / "m", **QUICK)
    options = {"model": tmp_path / "m.model.json", "bfile": new}
    risks = famrisk_cli.predict(**options).table().risk
    np.testing.assert_allclose(risks.groupby(population).mean()[:2], [0.159, 0.421], atol=0.06)
    for person in (3, 420):
        alone = famrisk_cli.predict(**options, keep=pd.Series([f"p{1000 + person}"])).table().risk
        np.testing.assert_allclose(alone, risks[person], rtol=1e-12)
    assert famrisk_cli.predict(**options, trust_scale=True).table().risk.notna().all()
    (tmp_path / "m.loadings.tsv").unlink()
    with pytest.raises(InputError, match=r"m\.loadings\.tsv is missing"):
        famrisk_cli.predict(**options)


def test_without_the_automatic_steps_ancestry_passes_for_heritability(two_populations):
    old, new, pheno, population = two_populations
    model = famrisk_cli.train(bfile=old, pheno=pheno, pheno_col="trait", auto=False, **QUICK)
    scores = famrisk_cli.score(bfile=new, weights=model).table().trait.groupby(population).mean()
    assert scores[1] - scores[0] > 0.4


@pytest.mark.parametrize(("shift", "is_inherited"), [(0.4, True), (3, False)])
def test_large_families_are_no_ancestry_unless_they_differ_too_much(shift, is_inherited, tmp_path):
    rng, line = np.random.default_rng(5), np.arange(80) % 2
    calls = draw_calls(rng, drifted(rng, 2000, 0.05)[line], siblings=3)
    matrix = open_matrix({"bfile": write_genome(tmp_path / "g", calls)})
    # Cousins chain each line's sibships into one family.
    siblings = 3 * np.arange(80)[:, None, None] + [[0, 1], [0, 2], [1, 2]]
    pairs = np.vstack([siblings.reshape(-1, 2), 3 * np.arange(78)[:, None] + [0, 6]])
    related = RelatedPairs(matrix.samples, pairs, np.repeat([0.25, 0.06], [240, 78]))
    ancestry = ancestry_covariates(matrix, related, np.empty((240, 0)), 1)
    trait = rng.normal(shift * line.repeat(3))
    assert ancestry.describes_families(related, [trait]) == is_inherited
    assert not ancestry.describes_families(related.take(np.arange(240)), [trait])


def test_a_model_keeps_its_species_for_weights_and_components(tmp_path):
    rng, population = np.random.default_rng(0), np.arange(600) % 2
    calls = draw_calls(rng, drifted(rng, 1500, 0.03)[population])
    prefix, trait = write_genome(tmp_path / "g", calls, 25), rng.normal(population + calls[:, -130])
    people = pd.DataFrame({"IID": [f"p{k}" for k in range(600)], "y": trait})
    model = famrisk_cli.train(bfile=prefix, pheno=people, chr_set=29, **QUICK)
    assert "loadings" in model.tables
    plain, stated = (
        famrisk_cli.predict(model=model, bfile=prefix, chr_set=own).table() for own in (None, 29)
    )
    pd.testing.assert_frame_equal(plain, stated)
    with pytest.raises(UsageError, match="trained with --chr-set 29"):
        famrisk_cli.predict(model=model, bfile=prefix, chr_set=26)


def test_gwas_records_the_relatives_in_its_table_of_kinships(tmp_path):
    rng = np.random.default_rng(0)
    prefix = write_genome(tmp_path / "g", draw_calls(rng, np.full((300, 400), 0.3)))
    people = people_table(y=rng.normal(size=300))
    pair = {"FID1": "p0", "IID1": "p0", "FID2": "p299", "IID2": "p299", "kinship": 0.25}
    given = {"bfile": prefix, "pheno": people[:250], "kinship": pd.DataFrame([pair]), **QUICK}
    listed = famrisk_cli.gwas(**given).table("training_ids")
    assert list(listed.IID[listed.role == "relative"]) == ["p299"] and len(listed) == 251
