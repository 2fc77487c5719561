"""Each way in which weights and genotypes disagree, with the sum that must come out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from famrisk_cli import InputError
from famrisk_cli.data.arrays import text
from famrisk_cli.data.variants import Variants
from famrisk_cli.genotypes.keys import VariantKeys
from famrisk_cli.genotypes.matching import match_alleles
from tests.reference.filesets import random_calls, write_fileset
from tests.reference.scoring import reasons, run_score, sums, weights_table

CALLS = random_calls(80, 6, missing=0)
WEIGHTS = np.array([1.0, -2.0, 0.5, 3.0, 0.25, -1.5])
EXPECTED = CALLS @ WEIGHTS


def score(folder, table, calls=CALLS, fileset=None, **options):
    return run_score(
        folder, table, bfile=write_fileset(folder / "x", calls, **fileset or {}), **options
    )


@pytest.mark.parametrize(
    "columns",
    [
        {"effect_allele": "a", "other_allele": "g"},
        {"effect_allele": "T", "other_allele": "C"},
        {"effect_allele": "ACC", "other_allele": "GCC", "variant_id": None},
        {
            "effect_allele": "TA",
            "other_allele": "TG",
            "pos": np.arange(1, 7) * 1000 - 1,
            "variant_id": None,
        },
        {"chrom": "chr1", "variant_id": None},
        {"chrom": "01", "variant_id": "."},
        {"chrom": None, "pos": None},
        {"variant_id": "rs1"},
        {"variant_id": [f"rs{n}" for n in range(101, 107)]},
        {"other_allele": None},
        {"other_allele": None, "chrom": None, "pos": None},
    ],
)
def test_other_spellings_give_the_clean_sum(tmp_path, columns):
    assert_allclose(sums(score(tmp_path, weights_table(WEIGHTS, **columns))), EXPECTED)


@pytest.mark.parametrize("ids", [["."] * 6, ["rs1"] * 6])
def test_swapped_alleles_and_useless_ids_leave_the_sum_equal(tmp_path, ids):
    fileset = {"allele_1": ["G"] * 6, "allele_2": ["A"] * 6, "sid": ids}
    assert_allclose(sums(score(tmp_path, weights_table(WEIGHTS), 2 - CALLS, fileset)), EXPECTED)


def test_mitochondrial_spellings(tmp_path):
    table = weights_table(WEIGHTS, chrom="chrM", variant_id=None)
    assert_allclose(sums(score(tmp_path, table, fileset={"chromosome": ["26"] * 6})), EXPECTED)


def test_no_strand_flip_without_the_other_allele(tmp_path):
    table = weights_table(WEIGHTS, effect_allele=[*"TAAAAA"], other_allele=None)
    result = score(tmp_path, table)
    assert_allclose(sums(result), CALLS[:, 1:] @ WEIGHTS[1:])
    assert reasons(result) == {"rs1": "allele_mismatch"}


def test_padded_indels_match_but_i_and_d_do_not(tmp_path):
    fileset = {"allele_1": ["AT", "CT", *"AAAA"], "allele_2": ["A", "C", *"GGGG"]}
    table = weights_table(
        WEIGHTS, effect_allele=["ATT", "I", *"AAAA"], other_allele=["AT", "D", *"GGGG"]
    )
    result = score(tmp_path, table, fileset=fileset)
    assert_allclose(sums(result), EXPECTED - CALLS[:, 1] * WEIGHTS[1])
    assert reasons(result) == {"rs2": "allele_mismatch"}


def test_an_allele_that_nobody_carries_may_be_unnamed(tmp_path):
    fileset = {"allele_1": ["0", "0", *"AAAA"], "allele_2": [*"GAGGGG"]}
    calls = np.array([[0, 0, 1, 1, 1, 1]])
    result = score(tmp_path, weights_table(WEIGHTS), calls, fileset)
    assert_allclose(sums(result), np.array([0, 2, 1, 1, 1, 1]) @ WEIGHTS)


@pytest.mark.parametrize(
    ("effect", "other", "ambiguous", "first_copies"),
    [
        ("AAAAAA", "TGGGGG", "auto", CALLS[:, 0]),
        ("TTTTTT", "ACCCCC", "auto", CALLS[:, 0]),
        ("AATTAA", "TGCCGG", "auto", 0),
        ("AATTAA", "TGCCGG", "keep", CALLS[:, 0]),
        ("AAAAAA", "TGGGGG", "drop", 0),
    ],
)
def test_a_t_variants_follow_the_strand_of_the_others(
    tmp_path, effect, other, ambiguous, first_copies
):
    table = weights_table(WEIGHTS, effect_allele=[*effect], other_allele=[*other])
    result = score(tmp_path, table, fileset={"allele_2": [*"TGGGGG"]}, ambiguous=ambiguous)
    assert_allclose(sums(result), first_copies * WEIGHTS[0] + CALLS[:, 1:] @ WEIGHTS[1:])
    assert reasons(result) == ({} if np.any(first_copies) else {"rs1": "ambiguous_strand"})


def test_an_a_t_variant_with_the_opposite_frequency_is_dropped(tmp_path):
    calls = CALLS.copy()
    calls[:, 0] = np.arange(80) < 16
    table = weights_table(WEIGHTS, other_allele=[*"TGGGGG"], effect_freq=0.9)
    result = score(tmp_path, table, calls, {"allele_2": [*"TGGGGG"]})
    assert_allclose(sums(result), calls[:, 1:] @ WEIGHTS[1:])
    assert reasons(result) == {"rs1": "frequency_mismatch"}


def test_another_build_is_named_and_chance_positions_are_not_used(tmp_path):
    shifted = weights_table(WEIGHTS, pos=np.arange(2, 8) * 1000)
    result = score(tmp_path, shifted)
    assert_allclose(sums(result), EXPECTED)
    assert "build mismatch" in result.log
    with pytest.raises(InputError, match="build mismatch"):
        score(tmp_path, weights_table(WEIGHTS, pos=np.arange(6) + 7, variant_id=None))


def test_duplicates(tmp_path):
    table = weights_table(WEIGHTS).iloc[[0, 0, 1, 1, 2, 3, 4, 5]].reset_index(drop=True)
    table.loc[3, "prs"] = 9
    result = score(tmp_path, table, min_overlap=0.5)
    assert_allclose(sums(result), EXPECTED - CALLS[:, 1] * WEIGHTS[1])
    assert reasons(result) == {"rs1": "duplicate", "rs2": "conflicting_duplicate"}


def test_the_largest_missing_weights_are_reported(tmp_path):
    result = score(tmp_path, weights_table([*WEIGHTS, 91.75]))
    (match,) = result.table("match").itertuples()
    assert (match.overlap, match.weight_share) == pytest.approx((6 / 7, 0.0825))
    assert match.largest_missing.startswith("rs7:")
    assert "largest weights are missing: rs7" in result.log


def test_low_overlap_fails_and_explains(tmp_path):
    with pytest.raises(InputError, match=r"only 50.0% of the weights match.*--min-overlap"):
        score(tmp_path, weights_table([*WEIGHTS, *WEIGHTS]))


def test_ref_at_a_split_site_counts_neither_alt(tmp_path):
    pairs = [[0, 0], [1, 0], [1, 1], [0, 2]] * 15 + [[np.nan, np.nan]]
    fileset = {"bp_position": [1000, 1000], "allele_1": ["A", "C"], "allele_2": ["G", "G"]}
    table = weights_table([1.0], effect_allele="G", other_allele="A")
    result = score(tmp_path, table, np.array(pairs), fileset)
    assert_allclose(sums(result), [2, 1, 0, 0] * 15 + [0.75])
    frozen = score(
        tmp_path,
        table,
        np.array(pairs[-2:]),
        fileset,
        out="again",
        reference=result.files["reference.json"],
    )
    assert_allclose(sums(frozen), [0, 0.75])


def test_absent_means_reference_only_by_the_flag(tmp_path):
    table = weights_table(
        [*WEIGHTS, 10, 100], effect_allele=[*"AAAAAAAG"], other_allele=[*"GGGGGGGA"]
    )
    assert_allclose(sums(score(tmp_path, table)), EXPECTED)
    with pytest.raises(InputError, match="--fasta"):
        score(tmp_path, table, absent_is_reference=True)
    assert_allclose(
        sums(score(tmp_path, table.assign(REF="G"), absent_is_reference=True)), EXPECTED + 200
    )
    bases = ["T"] * 8040
    bases[6999] = bases[7999] = "a"
    lines = ["".join(bases[start : start + 60]) for start in range(0, 8040, 60)]
    (tmp_path / "genome.fa").write_text("\n".join([">chr1", *lines, ""]))
    (tmp_path / "genome.fa.fai").write_text("chr1\t8040\t6\t60\t61\n")
    result = score(tmp_path, table, absent_is_reference=True, fasta=tmp_path / "genome.fa")
    assert_allclose(sums(result), EXPECTED + 20)


@pytest.mark.parametrize("shuffled", [False, True])
def test_walking_along_sorted_sites_finds_what_the_hash_table_does(shuffled):
    rng = np.random.default_rng(1)

    def keys(pos):
        alleles = [text(rng.choice([*"ACGT"], len(pos))) for _ in range(2)]
        unnamed = text([None] * len(pos))
        return VariantKeys(Variants.of(unnamed, text("1" * len(pos)), pos, *alleles))

    genotypes = keys(np.sort(rng.integers(0, 2000, 3000)))
    wanted = np.cumsum(rng.choice([0, 1, 2, 60], 500, p=[0.2, 0.4, 0.35, 0.05]))
    weights = keys(rng.permutation(wanted) if shuffled else wanted)
    assert genotypes.are_sites_sorted
    walked = match_alleles(weights, genotypes, "keep")
    genotypes.are_sites_sorted = False
    hashed = match_alleles(weights, genotypes, "keep")
    assert (walked.reason == 0).sum() > 50
    for name in ("variant", "swapped", "reason"):
        assert np.array_equal(getattr(walked, name), getattr(hashed, name))
