"""Sums of rounded weights: their error, and that no kernel, batch or thread changes them."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from famrisk_cli.formats.genotypes.bed import open_bed
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.methods.scoring import sums
from famrisk_cli.methods.scoring.rounding import MIN_LONG, rounding_of
from famrisk_cli.methods.scoring.sums import ADDITIVE, Observed, Terms, sum_scores
from famrisk_cli.resources import spending
from tests.reference.filesets import random_calls, write_fileset

PEOPLE, VARIANTS = 301, MIN_LONG + 100
RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=VARIANTS)
WEIGHTS = {
    "normal": NORMAL,
    "a few large among tiny": NORMAL * np.where(RNG.random(VARIANTS) < 0.005, 0.1, 1e-6),
    "ten orders of magnitude": NORMAL * 10 ** RNG.uniform(-10, 0, VARIANTS),
    "huge where nobody has the allele": np.append(1e30, NORMAL[1:]),
    "large in a row, of one sign": np.abs(NORMAL) * np.where(np.arange(VARIANTS) < 500, 1, 1e-3),
    "tiny": NORMAL * 1e-30,
}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """The first people have the largest and the smallest sums, and no calls."""
    calls = random_calls(PEOPLE, VARIANTS)
    calls[:3], calls[:, 0] = [[2], [0], [np.nan]], 0
    prefix = write_fileset(tmp_path_factory.mktemp("sums") / "x", calls)
    return calls, GenotypeMatrix.of([open_bed(prefix)])


@pytest.fixture(params=[True, False], ids=["32 bits", "doubles"])
def either_kernel(request, monkeypatch):
    monkeypatch.setattr(sums, "picks_quickly", lambda: request.param)


def terms_of(weights, per_copies=ADDITIVE):
    variants, count = np.arange(len(weights), dtype=np.int32), len(weights)
    return Terms(variants, variants % 7 == 1, weights, per_copies, np.full(count, 0.25))


def summed(matrix, scores):
    roundings = [rounding_of(terms.weight, terms.per_copies) for terms in scores]
    nothing = Observed.nothing(VARIANTS), np.zeros(VARIANTS, bool)
    return sum_scores(matrix, scores, roundings, *nothing)


def slow_sums(calls, terms):
    calls = calls[:, : len(terms)]
    copies = np.nan_to_num(np.where(terms.swapped, 2 - calls, calls), nan=3).astype(int)
    values, chances = terms.weight[:, None] * terms.per_copies, np.array([9, 6, 1]) / 16
    variances = (values - (values @ chances)[:, None]) ** 2 @ chances
    values = np.column_stack([values, values @ chances])
    return values[np.arange(len(terms)), copies].sum(axis=1), np.isnan(calls) @ variances


def test_errors_are_under_a_millionth_of_the_sd(cohort, either_kernel):
    calls, matrix = cohort
    scores = [*map(terms_of, WEIGHTS.values()), terms_of(NORMAL, RNG.normal(size=(VARIANTS, 3)))]
    for terms, ours, unobserved in zip(scores, *summed(matrix, scores), strict=True):
        expected, variance = slow_sums(calls, terms)
        assert_allclose(ours, expected, rtol=0, atol=1e-6 * expected[3:].std())
        assert_allclose(unobserved, variance, rtol=1e-6, atol=1e-9 * variance.max())


def test_short_scores_and_few_decimals_lose_nothing(cohort, either_kernel):
    calls, matrix = cohort
    scores = [terms_of(NORMAL[: MIN_LONG - 1]), terms_of(NORMAL.round(5))]
    for terms, ours in zip(scores, summed(matrix, scores)[0], strict=True):
        expected, _ = slow_sums(calls, terms)
        assert_allclose(ours, expected, rtol=0, atol=1e-10 * expected[3:].std())


def test_no_kernel_batch_chunk_or_thread_changes_a_bit(cohort, monkeypatch):
    _, matrix = cohort
    scores = [*map(terms_of, [*WEIGHTS.values(), NORMAL[:5000]])]
    monkeypatch.setattr(sums, "picks_quickly", lambda: False)
    expected = np.array(summed(matrix, scores))
    monkeypatch.setattr(sums, "picks_quickly", lambda: True)
    with spending(threads=3):
        assert_array_equal(
            summed(replace(matrix, chunk_bytes=1), scores * 5), np.tile(expected, (5, 1))
        )
        for score in (0, 1, 6):
            alone = summed(replace(matrix, chunk_bytes=30_000), scores[score : score + 1])
            assert_array_equal(alone, expected[:, [score]])
        # Chunks with many missing calls, here some, go to the other kernel.
        monkeypatch.setattr(sums, "MIN_SAMPLED_CALLS", 0)
        monkeypatch.setattr(sums, "MAX_SOUGHT_SHARE", 0.022)
        mixed = summed(replace(matrix, chunk_bytes=30_000), scores[:1])
        assert_array_equal(mixed, expected[:, :1])
        assert np.shape(summed(matrix, [])) == (2, 0, PEOPLE)
    assert_array_equal(summed(matrix.select_people(np.array([7])), scores), expected[:, :, [7]])


def test_tiles_of_many_people(tmp_path, either_kernel):
    calls = random_calls(34_000, 20)
    matrix = GenotypeMatrix.of([open_bed(write_fileset(tmp_path / "x", calls))])
    scores = [terms_of(NORMAL[first : first + 20].round(4)) for first in range(5)]
    roundings = [rounding_of(NORMAL, ADDITIVE)] * 5
    with spending(threads=2):
        found = sum_scores(matrix, scores, roundings, Observed.nothing(20), np.zeros(20, bool))
    expected = [slow_sums(calls, terms) for terms in scores]
    assert_allclose(np.swapaxes(found, 0, 1), expected, atol=1e-9)
