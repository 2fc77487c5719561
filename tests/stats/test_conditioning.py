import numpy as np
import pandas as pd
import pytest
from scipy.special import erfcx
from scipy.stats import norm

from famrisk_cli.kernels.conditioning import mean_above
from famrisk_cli.stats.conditioning import AT_LEAST_ONE, Relative, condition_on_history


def moments(mother, father, affected, siblings, threshold=1.6448536, **score):
    family = (
        Relative(np.array([each], float), threshold, 0.25) for each in (mother, father, affected)
    )
    return np.ravel(condition_on_history(*family, np.array([siblings], float), **score))


def test_one_affected_parent():
    assert moments(1, 0, np.nan, 0) == pytest.approx([0.48854, 0.93423], abs=1e-5)


def test_unknown_relatives_leave_the_exact_step_on_the_score():
    found = moments(np.nan, np.nan, np.nan, 3, score=np.array([2.0]), score_correlation=-0.3)
    assert found == pytest.approx([-0.6, 0.91])


def test_at_least_one_of_one_sibling_is_exactly_one():
    assert moments(1, 0, AT_LEAST_ONE, 1) == pytest.approx(moments(1, 0, 1, 1))


def test_exact_counts_agree_with_brute_force():
    rng = np.random.default_rng(1)
    liability = 0.5 * rng.normal(size=400_000) + np.sqrt(0.75) * rng.normal(size=(5, 400_000))
    for affected in range(4):
        own = liability[0, (liability[1:] > 1).sum(axis=0) == affected]
        found = moments(np.nan, np.nan, affected, 4, threshold=1.0)
        assert found == pytest.approx([own.mean(), own.var()], abs=0.03)


@pytest.mark.parametrize("cut", [-50, -8, 0, 8, 29.9, 30.1, 50, 1e4])
def test_the_truncated_mean_holds_in_the_tails(cut):
    assert mean_above(cut) == pytest.approx(np.sqrt(2 / np.pi) / erfcx(cut / np.sqrt(2)), rel=1e-12)


@pytest.mark.parametrize("affected", [0, AT_LEAST_ONE, 3])
@pytest.mark.parametrize("threshold", [-60.0, 60.0])
def test_impossible_histories_stay_finite(affected, threshold):
    mean, variance = moments(1, 0, affected, 5, threshold)
    assert np.isfinite(mean) and 0.5 < variance <= 1 + 1e-9


def test_risks_agree_with_multivariate_normal_integration(public_data):
    table = pd.read_csv(public_data / "liability_risks.tsv", sep="\t").astype(float)
    threshold = norm.isf(table.prevalence.to_numpy())
    mean, variance = condition_on_history(
        Relative(table.mother.to_numpy(), threshold, 0.25),
        Relative(table.father.to_numpy(), threshold, 0.25),
        Relative(table.sibling.to_numpy() * AT_LEAST_ONE, threshold, 0.3),
        table.n_siblings.to_numpy(),
        table.prs_z.to_numpy(),
        np.sqrt(0.1),
    )
    assert abs(norm.sf(threshold, mean, np.sqrt(variance)) - table.risk).max() < 0.006
