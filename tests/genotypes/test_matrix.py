"""One contract for packed calls and dosages, against dense NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from famrisk_cli.formats.genotypes.bed import open_bed
from famrisk_cli.genotypes.dosages import DosageBlock
from famrisk_cli.genotypes.matrix import GenotypeMatrix, HeldSource
from famrisk_cli.resources import spending
from tests.reference.filesets import mean_imputed, random_calls, write_fileset


def coded(calls, coding):
    codes = np.select([calls == 2, calls == 1, calls == 0], [0, 2, 3], 1)
    return coding[np.arange(calls.shape[1]), codes]


def open_as(kind, prefix, calls):
    source = open_bed(write_fileset(prefix, calls))
    if kind == "dosages":
        block = DosageBlock(np.ascontiguousarray(calls.T, np.float32))
        source = HeldSource(source.samples, source.sex, source.variants, block)
    matrix = GenotypeMatrix.of([source])
    return matrix.hold() if kind == "held" else matrix


@given(
    kind=st.sampled_from(["mapped", "held", "dosages"]),
    people=st.integers(1, 700),
    variants=st.integers(1, 70),
    columns=st.sampled_from([1, 3, 8, 19]),
    share=st.sampled_from([0.03, 0.5, 0.97, 1]),
    shuffle=st.booleans(),
    threads=st.integers(1, 3),
    chunk_bytes=st.sampled_from([1, 3000, 1 << 20]),
)
def test_products_and_counts_match_dense(
    tmp_path_factory, kind, people, variants, columns, share, shuffle, threads, chunk_bytes
):
    rng = np.random.default_rng(people)
    calls = random_calls(people, variants, seed=variants, missing=0.1)
    matrix = open_as(kind, tmp_path_factory.mktemp("bed") / "x", calls)
    rows = rng.permutation(people)[: max(1, round(share * people))]
    rows = rows if shuffle else np.sort(rows)
    kept = np.sort(rng.permutation(variants)[: max(1, variants * 3 // 4)])
    matrix = replace(matrix, chunk_bytes=chunk_bytes).select_people(rows).select_variants(kept)
    calls = calls[np.ix_(rows, kept)]
    coding = rng.normal(size=(len(kept), 4))
    dense = coded(calls, coding)
    weights, residuals = (
        rng.normal(size=(len(kept), columns)),
        rng.normal(size=(len(rows), columns)),
    )
    with spending(threads):
        assert_allclose(matrix.dense(coding), dense, atol=1e-12)
        assert_allclose(matrix.multiply(coding, weights), dense @ weights, atol=1e-11)
        assert_allclose(
            matrix.transposed_multiply(coding, residuals), dense.T @ residuals, atol=1e-10
        )
        by_code = [calls == 2, np.isnan(calls), calls == 1, calls == 0]
        assert_array_equal(matrix.block().counts(), np.sum(by_code, axis=1).T)
        assert_array_equal(matrix.missing_by_person(), np.isnan(calls).sum(axis=1))


@pytest.mark.parametrize("kind", ["mapped", "held", "dosages"])
@pytest.mark.parametrize("share", [1, 0.6, 0.1])
def test_chunks_that_are_dealt_out_or_joined_change_no_bit(tmp_path, kind, share):
    rng, calls = np.random.default_rng(0), random_calls(400, 3000)
    matrix = replace(open_as(kind, tmp_path / "x", calls), chunk_bytes=8000)
    matrix = matrix.select_variants(rng.random(3000) < share)
    coding = rng.normal(size=(matrix.shape[1], 4)).astype(np.float32)
    found, steps = [], []
    for threads in (1, 9):
        with spending(threads):
            scores = matrix.multiply(coding, coding)
            found.append(
                [scores, matrix.transposed_multiply(coding, scores), matrix.moments().mean]
            )
            steps.append(len(list(matrix.blocks(wide=True))))
    for one, many in zip(*found, strict=True):
        assert_array_equal(one, many)
    assert steps[1] < steps[0] / 2 or share < 0.5


def test_counters_of_missing_calls_do_not_overflow(tmp_path):
    calls = random_calls(130, 700, missing=0.5)
    calls[::3] = np.nan
    matrix = open_as("mapped", tmp_path / "x", calls)
    assert_array_equal(matrix.missing_by_person(), np.isnan(calls).sum(axis=1))


@pytest.mark.parametrize("kind", ["mapped", "dosages"])
def test_single_precision_over_many_tiles_is_the_same_on_any_threads(tmp_path, kind):
    calls = random_calls(17_001, 37)
    matrix = open_as(kind, tmp_path / "x", calls)
    dense = mean_imputed(calls)
    dense = (dense - dense.mean(axis=0)) / dense.std(axis=0)
    rng = np.random.default_rng(0)
    weights, residuals = (rng.normal(size=(size, 20)).astype(np.float32) for size in (37, 17_001))
    results = []
    for threads in (1, 3):
        with spending(threads):
            coding = matrix.moments().standardised()
            results.append(
                (matrix.multiply(coding, weights), matrix.transposed_multiply(coding, residuals))
            )
    assert_allclose(results[0][0], dense @ weights, atol=1e-4)
    assert_allclose(results[0][1], dense.T @ residuals, atol=2e-3)
    assert_array_equal(results[0][0], results[1][0])
    assert_array_equal(results[0][1], results[1][1])


def test_filesets_are_aligned_by_id(tmp_path):
    calls = random_calls(50, 20)
    order = np.random.default_rng(0).permutation(50)[:45]
    first = write_fileset(tmp_path / "a", calls[:, :10])
    second = write_fileset(tmp_path / "b", calls[order, 10:], iid=[f"p{row}" for row in order])
    matrix = GenotypeMatrix.of([open_bed(first), open_bed(second)])
    coding = np.tile([2, np.nan, 1, 0], (20, 1))
    assert_array_equal(matrix.dense(coding), calls[np.sort(order)])
