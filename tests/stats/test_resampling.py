import numpy as np
import pytest

from famrisk_cli.data.arrays import text
from famrisk_cli.data.samples import Samples
from famrisk_cli.errors import InputError
from famrisk_cli.stats.resampling import assign_folds, validation_set


def people(families):
    return Samples.of(text(map(str, families)), text(map(str, range(len(families)))), "people")


@pytest.mark.parametrize("families", [1, 150, 1500])
def test_folds_are_balanced_and_keep_families_whatever_the_row_order(families):
    rng = np.random.default_rng(families)
    family = 1 + (families * rng.random(3000) ** 1.3).astype(int)
    samples, cases = people(family), rng.random(3000) < 0.1
    folds = assign_folds(samples, cases, 10, seed=1)
    assert np.ptp(np.bincount(folds)) <= (2 if families == 1 else 15)
    assert np.ptp(np.bincount(folds[cases])) <= (1 if families == 1 else 4)
    if families > 1:
        assert len(set(zip(family, folds, strict=True))) == len(set(family))
    rows = rng.permutation(3000)
    assert (assign_folds(samples.take(rows), cases[rows], 10, seed=1) == folds[rows]).all()
    assert (assign_folds(samples, cases, 10, seed=2) != folds).any()


def test_a_validation_set_takes_its_share_of_cases_and_controls():
    cases = np.arange(2000) < 200
    held_out = validation_set(people([0] * 2000), cases, 0.15, seed=1)
    assert (held_out[cases].sum(), held_out[~cases].sum()) == (30, 270)


def test_too_few_families_are_refused():
    with pytest.raises(InputError, match="fill only 3 of 10 folds"):
        assign_folds(people([1, 2, 3] * 50), None, 10, seed=1)
