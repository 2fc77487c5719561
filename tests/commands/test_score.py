"""Sums against pgsc_calc, plink2 and arithmetic; references; batches of scores."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import famrisk_cli
from famrisk_cli import InputError, PartialFailure
from famrisk_cli.formats.genotypes.bed import BedSource
from tests.reference.filesets import mean_imputed, random_calls, write_fileset
from tests.reference.scoring import reasons, run_score, save, sums, weights_table


@pytest.fixture
def cohort(tmp_path):
    calls = random_calls(203, 40)
    return calls, write_fileset(tmp_path / "x", calls), np.random.default_rng(1).normal(size=40)


def test_cineca_matches_pgsc_calc(public_data, tmp_path):
    result = run_score(
        tmp_path,
        public_data / "pgs_catalog/PGS001229_22.txt",
        bfile=public_data / "cineca/cineca_synthetic_subset",
        ambiguous="drop",
    )
    expected = pd.read_csv(public_data / "cineca/expected_PGS001229_22.tsv", sep="\t")
    assert_allclose(sums(result), expected.PGS001229_22_SUM, atol=1e-5, rtol=0)
    assert result.table("match").used[0] == 782


def test_1000_genomes_in_22_filesets_matches_plink2(public_data, tmp_path):
    filesets = public_data / "1000g/1000G.subset.{1:22}"
    result = run_score(tmp_path, public_data / "weights/bolt.betas.gz", bfile=filesets)
    expected = pd.read_csv(public_data / "1000g/expected_bolt_sums.tsv", sep="\t")
    assert_allclose(sums(result), expected.SUM, atol=1e-6, rtol=0)
    assert reasons(result) == {"rs4029133": "id_mismatch"}


@pytest.mark.parametrize(("people", "threads"), [(400, 1), (401, 2), (402, 3), (403, 2)])
def test_random_filesets_match_plink2(peer, tmp_path, people, threads):
    rng = np.random.default_rng(people)
    swapped = rng.random(300) < 0.5
    alleles = {"allele_1": np.where(swapped, "G", "A"), "allele_2": np.where(swapped, "A", "G")}
    calls = random_calls(people, 300, seed=people)
    prefix = write_fileset(tmp_path / "x", np.where(swapped, 2 - calls, calls), **alleles)
    weights = rng.normal(size=(300, 11))
    table = weights_table(weights[:, 0], **{f"s{k}": weights[:, k] for k in range(1, 11)})
    path = save(table.sample(frac=1, random_state=0), tmp_path / "w.tsv")
    ours = run_score(tmp_path, path, bfile=prefix, threads=threads).table("scores").iloc[:, 2:]
    score = ["--score", path, 1, 4, "header", "cols=scoresums", "--score-col-nums", "6-16"]
    peer("plink2", "--bfile", prefix, *score, "--threads", 1, "--out", tmp_path / "p")
    theirs = pd.read_csv(tmp_path / "p.sscore", sep="\t").iloc[:, 1:]
    assert_allclose(ours, theirs, rtol=6e-6, atol=1e-6)
    assert_allclose(ours, mean_imputed(calls) @ weights, atol=1e-11)


def test_a_score_is_the_same_alone_and_in_a_batch(tmp_path, cohort):
    calls, prefix, weights = cohort
    folder = tmp_path / "scores"
    folder.mkdir()
    save(weights_table(weights), folder / "a.tsv")
    save(weights_table(weights, effect_allele="G", other_allele="A"), folder / "b.tsv")
    save(weights_table(weights)[:3], folder / "c.tsv")
    table = run_score(tmp_path, folder, bfile=prefix).table("scores")
    dense = mean_imputed(calls)
    assert_allclose(table.a_prs, dense @ weights)
    assert_allclose(table.b_prs, (2 - dense) @ weights)
    assert_allclose(table.c_prs, dense[:, :3] @ weights[:3])


def test_one_broken_file_leaves_the_others_written(tmp_path, cohort):
    calls, prefix, weights = cohort
    good, broken = save(weights_table(weights), tmp_path / "good.tsv"), tmp_path / "broken.tsv"
    broken.write_text("variant_id\teffect_allele\tw\nrs1\tA\t0.1\nrs2\tA\t0.2\nrs3\tA\toops\n")
    with pytest.raises(PartialFailure, match=r"broken.tsv, line 4, column w"):
        run_score(tmp_path, [good, broken], bfile=prefix)
    assert_allclose(
        pd.read_csv(tmp_path / "out.scores.tsv", sep="\t").prs, mean_imputed(calls) @ weights
    )
    assert list(pd.read_csv(tmp_path / "out.match.tsv", sep="\t").status) == ["ok", "failed"]


def test_one_person_under_a_reference_gets_their_sum_in_the_cohort(tmp_path, cohort):
    calls, prefix, weights = cohort
    whole = run_score(tmp_path, weights_table(weights), "whole", bfile=prefix)
    person = int(np.isnan(calls).sum(axis=1).argmax())
    alone = write_fileset(tmp_path / "one", calls[[person]])
    with pytest.raises(InputError, match="--reference"):
        run_score(tmp_path, weights_table(weights), bfile=alone)
    shuffled = weights_table(weights).sample(frac=1, random_state=0)
    frozen = run_score(tmp_path, shuffled, bfile=alone, reference=whole.files["reference.json"])
    assert_allclose(sums(frozen), sums(whole)[person], rtol=1e-13)


def test_a_reference_freezes_the_variant_set(tmp_path, cohort):
    calls, _, weights = cohort
    first = write_fileset(tmp_path / "first", calls[:, :39])
    reference = run_score(tmp_path, weights_table(weights), "ref", bfile=first).files[
        "reference.json"
    ]
    later = write_fileset(tmp_path / "later", calls[:5])
    (tmp_path / "gone.txt").write_text("rs1\n")
    result = run_score(
        tmp_path,
        weights_table(weights),
        bfile=later,
        exclude=tmp_path / "gone.txt",
        reference=reference,
    )
    dense = mean_imputed(calls)
    expected = dense[:5, 1:39] @ weights[1:39] + dense[:, 0].mean() * weights[0]
    assert_allclose(sums(result), expected)
    assert reasons(result) == {"rs1": "imputed_from_reference", "rs40": "not_in_reference"}
    with pytest.raises(InputError, match="not those of the reference"):
        run_score(tmp_path, weights_table(2 * weights), bfile=later, reference=reference)


def test_known_frequencies_fill_missing_calls_in_any_batch(tmp_path):
    prefix = write_fileset(tmp_path / "x", np.array([[np.nan, 1]]))
    table = weights_table([1.0, 10.0], effect_freq=[0.2, 0.5])
    assert_allclose(sums(run_score(tmp_path, table, bfile=prefix)), 10.4)


def test_a_small_batch_leaves_no_genotypes_in_its_reference(tmp_path):
    prefix = write_fileset(tmp_path / "x", np.array([[2, 1, 0]]))
    result = run_score(tmp_path, weights_table([1.0, 2.0, 3.0]), bfile=prefix)
    (reference,) = json.loads(result.files["reference.json"].read_text())["references"]
    assert reference["frequency"] == [None] * 3


def test_stored_hashes_never_change(tmp_path):
    prefix = write_fileset(tmp_path / "x", np.array([[2, 1]]))
    result = run_score(tmp_path, weights_table([1.0, -0.5]), bfile=prefix)
    (reference,) = json.loads(result.files["reference.json"].read_text())["references"]
    assert reference["weights"] == "81752cdd747a5d4a"
    assert reference["rows"] == [6650157822749289477, 1197539997321894683]


def test_a_large_reference_goes_to_parquet_and_back(tmp_path):
    calls, weights = random_calls(60, 21_000), np.random.default_rng(0).normal(size=21_000)
    prefix = write_fileset(tmp_path / "x", calls)
    whole = run_score(tmp_path, weights_table(weights), "whole", bfile=prefix, format="parquet")
    (tmp_path / "keep.txt").write_text("p7 p7\n")
    options = {
        "bfile": prefix,
        "keep": tmp_path / "keep.txt",
        "reference": whole.files["reference.json"],
    }
    assert_allclose(sums(run_score(tmp_path, weights_table(weights), **options)), sums(whole)[7])
    damaged = bytearray(whole.files["reference.parquet"].read_bytes())
    damaged[len(damaged) // 2] ^= 1
    whole.files["reference.parquet"].write_bytes(damaged)
    with pytest.raises(InputError, match="damaged"):
        run_score(tmp_path, weights_table(weights), **options)
    whole.files["reference.parquet"].unlink()
    with pytest.raises(InputError, match="Copy the two files together"):
        run_score(tmp_path, weights_table(weights), **options)


def test_z_scores_are_frozen_in_the_reference(tmp_path, cohort):
    calls, prefix, weights = cohort
    whole = run_score(tmp_path, weights_table(weights), "whole", bfile=prefix, standardise=True)
    raw = mean_imputed(calls) @ weights
    raw[whole.table("scores").IID.isin(whole.table("withheld").IID)] = np.nan
    expected = (raw - np.nanmean(raw)) / np.nanstd(raw)
    assert_allclose(whole.table("adjusted").prs_z, expected, atol=1e-7)
    alone = write_fileset(tmp_path / "one", calls[:1])
    one = run_score(
        tmp_path, weights_table(weights), bfile=alone, reference=whole.files["reference.json"]
    )
    assert_allclose(
        one.table("adjusted").iloc[0, 2:].astype(float),
        whole.table("adjusted").iloc[0, 2:].astype(float),
    )


def test_absent_chromosomes_are_named_and_people_aligned(tmp_path):
    calls, weights = random_calls(60, 10, missing=0), np.arange(1.0, 11)
    write_fileset(tmp_path / "chr1", calls[:, :5])
    reverse = [f"p{person}" for person in range(59, -1, -1)]
    names = {"sid": [f"rs{variant}" for variant in range(6, 10)], "chromosome": ["2"] * 4}
    write_fileset(tmp_path / "chr2", calls[::-1, 5:9], iid=reverse, **names)
    positions = [1000, 2000, 3000, 4000, 5000, 1000, 2000, 3000, 4000, 1000]
    table = weights_table(weights, chrom=[1] * 5 + [2] * 4 + [3], pos=positions)
    result = run_score(tmp_path, table, bfile=tmp_path / "chr{1:3}")
    assert_allclose(sums(result), calls[:, :9] @ weights[:9])
    assert "lack chromosomes 3" in result.log


def test_ids_stay_text(tmp_path):
    ids = ["007", "1e5", "NA12878", "7"]
    prefix = write_fileset(tmp_path / "x", np.array([[0], [1], [2], [1]]), iid=ids)
    (tmp_path / "keep.txt").write_text("007\n1e5\nNA12878\n")
    table = run_score(
        tmp_path, weights_table([1.0]), bfile=prefix, keep=tmp_path / "keep.txt"
    ).table("scores")
    assert (list(table.IID), list(table.prs)) == (ids[:3], [0, 1, 2])


def test_ids_in_a_fam_with_tabs_may_hold_spaces(tmp_path):
    prefix = write_fileset(tmp_path / "x", np.array([[0], [1]]))
    (tmp_path / "x.fam").write_text("f\tAnn Lee 1\t0\t0\t2\t-9\nf\tAnn Lee 2\t0\t0\t2\t-9\n")
    scores = run_score(tmp_path, weights_table([1.0]), bfile=prefix).table("scores")
    assert scores.IID.tolist() == ["Ann Lee 1", "Ann Lee 2"]


def test_only_a_scores_rows_are_read_and_a_dry_run_reads_none(tmp_path, cohort, monkeypatch):
    _, prefix, weights = cohort
    read, rows = BedSource.read, []
    monkeypatch.setattr(BedSource, "read", lambda self, at: rows.extend(at) or read(self, at))
    table = weights_table(weights).iloc[[3, 17]]
    assert run_score(tmp_path, table, bfile=prefix, dry_run=True).table("match").used[0] == 2
    assert not rows
    run_score(tmp_path, table, bfile=prefix)
    assert rows == [3, 17]


@pytest.mark.parametrize(("male_x", "male_copies"), [("0/2", 2), ("0/1", 1)])
def test_chromosome_x(tmp_path, male_x, male_copies):
    place = {"chromosome": ["23", "X"], "bp_position": [60_000, 5_000_000]}
    calls = np.array([[2, 2], [2, 2], [1, np.nan]])
    prefix = write_fileset(tmp_path / "x", calls, sex=[1, 2, 1], **place)
    table = weights_table([1.0, 10.0], chrom="chrX", pos=place["bp_position"], effect_freq=0.25)
    result = run_score(tmp_path, table, bfile=prefix, male_x=male_x)
    assert_allclose(sums(result), [2 + 10 * male_copies, 22, 1 + 2.5 * male_copies])
    assert f"males count {male_x}" in result.log


def test_sex_matters_only_if_x_is_scored(tmp_path):
    place = {"chromosome": ["1", "X"], "bp_position": [1000, 5_000_000]}
    prefix = write_fileset(tmp_path / "x", np.array([[1, 2]]), **place)
    table = weights_table([1.0, 10.0], chrom=place["chromosome"], pos=place["bp_position"])
    assert_array_equal(sums(run_score(tmp_path, table[:1], bfile=prefix, male_x="0/1")), 1)
    with pytest.raises(InputError, match="needs everyone's sex"):
        run_score(tmp_path, table, bfile=prefix, male_x="0/1")


def test_a_null_model_scores_zero(tmp_path, cohort):
    assert_array_equal(sums(run_score(tmp_path, weights_table(np.zeros(40)), bfile=cohort[1])), 0)


def test_a_warm_run_imports_no_slow_library(tmp_path, cohort):
    _, prefix, weights = cohort
    options = {"bfile": prefix, "weights": str(save(weights_table(weights), tmp_path / "w.tsv"))}
    famrisk_cli.score(**options, out=tmp_path / "warm")
    program = (
        f"import sys, famrisk_cli; famrisk_cli.score(**{options!r}, out={str(tmp_path / 'o')!r}); "
        "slow = {'numba', 'pandas', 'scipy', 'matplotlib', 'rich', 'pyarrow.compute'}; "
        "print(*slow & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []
