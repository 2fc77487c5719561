from fractions import Fraction
from math import factorial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln, logsumexp

import famrisk_cli
from famrisk_cli.errors import InputError
from famrisk_cli.kernels.hardy_weinberg import STATE_SHAPE, exact_p_values
from tests.reference.filesets import random_calls, write_fileset
from tests.reference.mice import unpack_mice
from tests.reference.populations import draw_calls, drifted

FILTERS = {"mind": 0.1, "geno": 0.05, "maf": 0.1, "hwe": 0.001}


@pytest.fixture(scope="module")
def fileset(tmp_path_factory):
    rng = np.random.default_rng(0)
    calls, sex = random_calls(301, 200, missing=0.035), rng.integers(1, 3, 301)
    calls[:20][rng.random((20, 200)) < 0.3] = np.nan
    calls[:150, :10] = np.where(calls[:150, :10] == 1, 2, calls[:150, :10])
    haploid = np.outer(sex == 1, np.arange(200) >= 160) | (np.arange(200) >= 195)
    calls[haploid & (calls == 1)] = 0
    calls[sex == 2, 180:195] = np.nan
    chromosomes = ["1"] * 160 + ["X"] * 20 + ["Y"] * 15 + ["MT"] * 5
    return write_fileset(
        tmp_path_factory.mktemp("qc") / "g", calls, chromosome=chromosomes, sex=sex
    )


def p_values(genotypes):
    scratch, found = np.empty((2, len(genotypes)))
    exact_p_values(np.array(genotypes, float).T.copy(), np.empty(STATE_SHAPE), scratch, found)
    return found


@given(st.integers(0, 60), st.integers(0, 60), st.integers(0, 60))
def test_hardy_weinberg_is_the_exact_sum(twos, ones, zeros):
    first, second = 2 * twos + ones, 2 * zeros + ones
    chances = {
        het: Fraction(
            2**het, factorial(het) * factorial((first - het) // 2) * factorial((second - het) // 2)
        )
        for het in range(ones % 2, min(first, second) + 1, 2)
    }
    tail = sum(chance for chance in chances.values() if chance <= chances[ones])
    found = p_values([(twos, ones, zeros)])
    assert found[0] == pytest.approx(float(tail / sum(chances.values())), rel=1e-10, abs=0)


def test_hardy_weinberg_holds_far_into_the_tail_whatever_is_tested_beside_it():
    rng = np.random.default_rng(1)
    people, frequency = 10 ** rng.uniform(0, 6, (2, 300)) * [[1], [1e-6]]
    shares = np.stack([frequency**2, 2 * frequency * (1 - frequency), (1 - frequency) ** 2], 1)
    genotypes = rng.poisson(people[:, None] * shares * rng.uniform(0.5, 1.5, shares.shape))
    genotypes = [*genotypes, (0, 1000, 0), (500, 0, 500), (0, 10**6, 0), (10**6, 0, 10**6)]
    found = p_values(genotypes)
    for (twos, ones, zeros), p in zip(genotypes, found, strict=True):
        shift = np.arange(-(ones // 2), min(twos, zeros) + 1)
        counts = np.array([twos - shift, ones + 2 * shift, zeros - shift])
        logs = counts[1] * np.log(2) - gammaln(counts + 1).sum(axis=0)
        tail = logsumexp(logs[logs <= logs[ones // 2] + 1e-9]) - logsumexp(logs)
        assert p == pytest.approx(np.exp(tail), rel=1e-7, abs=1e-303)
        assert p == p_values([(twos, ones, zeros)])[0]


def assert_matches_plink2(prefix, peer, folder):
    result = famrisk_cli.qc(bfile=prefix, **FILTERS, out=folder / "o")
    plink = ["plink2", "--bfile", prefix, "--nonfounders", "--threads", 1, "--out", folder / "p"]

    def theirs(suffix):
        return pd.read_csv(folder / f"p.{suffix}", sep="\t", dtype={"IID": str})

    peer(*plink, "--missing")
    np.testing.assert_allclose(1 - result.table("people").call_rate, theirs("smiss").F_MISS, 1e-5)
    peer(*plink, "--mind", FILTERS["mind"], "--missing", "--freq", "--hardy", "--write-samples")
    assert result.table("keep").IID.tolist() == theirs("id").IID.tolist()
    ours = result.table("variants").set_index("variant_id")
    np.testing.assert_allclose(1 - ours.call_rate, theirs("vmiss").F_MISS, 1e-5)
    np.testing.assert_allclose(ours.effect_freq, theirs("afreq").ALT_FREQS, 1e-5)
    hardy = theirs("hardy")
    np.testing.assert_allclose(ours.hwe_p[hardy.ID], hardy.P, 1e-5)
    filters = [word for name, value in FILTERS.items() for word in (f"--{name}", value)]
    peer(*plink, *filters, "--write-snplist")
    return result, ours, (folder / "p.snplist").read_text().split()


def test_matches_plink2(fileset, peer, tmp_path):
    result, ours, theirs = assert_matches_plink2(fileset, peer, tmp_path)
    listed = result.table("extract").variant_id
    assert [name for name in listed if ours.chrom[name] != "X"] == [
        name for name in theirs if ours.chrom[name] != "X"
    ]
    assert {"pass", "geno", "maf", "hwe"} <= set(ours.qc)
    # On X the test is of the females, as in PLINK 1.9.
    lists = ["--keep", result.files["keep.tsv"], "--extract", result.files["extract.tsv"]]
    peer("plink1.9", "--bfile", fileset, *lists, "--hardy", "--chr", "X", "--out", tmp_path / "x")
    hardy = pd.read_csv(tmp_path / "x.hwe", sep=r"\s+")
    np.testing.assert_allclose(ours.hwe_p[hardy.SNP], hardy.P, 1e-3)


def test_matches_plink2_on_the_mice(mice, peer, tmp_path):
    result, _, theirs = assert_matches_plink2(unpack_mice(mice, tmp_path)[0], peer, tmp_path)
    assert result.table("extract").variant_id.tolist() == theirs


@pytest.mark.parametrize(
    ("fst", "sizes", "faults"), [(0, [4000], 4), (0.005, [2000, 2000], 4), (0.15, [3400, 600], 2)]
)
def test_the_default_drops_faults_and_not_differences_in_ancestry(fst, sizes, faults, tmp_path):
    rng = np.random.default_rng(1)
    frequencies = drifted(rng, 1000, fst, len(sizes)).repeat(sizes, axis=0)
    frequencies[:, :4] = 0.4
    calls = draw_calls(rng, frequencies)
    # Two variants have the false heterozygotes of a paralogue, and two lose half of theirs.
    wrong = rng.random((4000, 4)) < 0.5
    calls[:, :2][wrong[:, :2]] = 1
    calls[:, 2:4][wrong[:, 2:] & (calls[:, 2:4] == 1)] = 0
    prefix = write_fileset(tmp_path / "g", calls)
    default, typed = (
        famrisk_cli.qc(bfile=prefix, maf=0, hwe=hwe).table("variants") for hwe in (None, 1e-6)
    )
    assert np.flatnonzero(default.qc == "hwe").tolist() == [*range(faults)]
    assert (typed.qc == "hwe").tolist() == (typed.hwe_p < 1e-6).tolist()
    assert fst < 0.1 or (typed.qc == "hwe").sum() > 100


def test_the_default_keeps_the_variants_of_five_continents(public_data):
    found = famrisk_cli.qc(pfile=public_data / "ancestries/ref.chr22").table("variants")
    assert (found.hwe_p < 1e-6).mean() > 0.3
    assert found.qc.str.contains("hwe").mean() < 0.005


def test_the_lists_choose_what_passed(fileset, tmp_path):
    first = famrisk_cli.qc(bfile=fileset, **FILTERS, out=tmp_path / "a")
    lists = {"keep": first.files["keep.tsv"], "extract": first.files["extract.tsv"]}
    second = famrisk_cli.qc(bfile=fileset, **FILTERS | {"mind": 1}, **lists, out=tmp_path / "b")
    passed = first.table("variants").query("qc == 'pass'").reset_index(drop=True)
    pd.testing.assert_frame_equal(second.table("variants"), passed)


def test_an_id_shared_with_a_failing_variant_is_not_listed(tmp_path):
    calls = random_calls(100, 4, missing=0)
    calls[:, 0] = 0
    prefix = write_fileset(tmp_path / "g", calls, sid=["twice", "twice", "once", "."])
    result = famrisk_cli.qc(bfile=prefix, out=tmp_path / "o")
    assert result.table("extract").variant_id.tolist() == ["once", "1:4000:G:A"]
    assert "1 variants pass, but" in result.log


def test_losing_everyone_is_an_error(tmp_path):
    prefix = write_fileset(tmp_path / "g", random_calls(20, 100, missing=0.5))
    with pytest.raises(InputError, match="Raise --mind"):
        famrisk_cli.qc(bfile=prefix, out=tmp_path / "o")


def test_shards_merge_into_the_same_files(fileset, tmp_path):
    whole = famrisk_cli.qc(bfile=fileset, **FILTERS, out=tmp_path / "whole")
    for shard in (1, 2, 3):
        famrisk_cli.qc(bfile=fileset, **FILTERS, shard=f"{shard}/3", out=tmp_path / f"s{shard}")
    merged = famrisk_cli.merge(parts=[tmp_path / f"s{n}" for n in (3, 1, 2)], out=tmp_path / "m")
    for name in ("people.tsv", "keep.tsv", "variants.tsv", "extract.tsv"):
        assert merged.files[name].read_text() == whole.files[name].read_text()
