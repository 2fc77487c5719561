import numpy as np
import pytest
from numpy.testing import assert_allclose

from famrisk_cli.stats.columns import LARGE_SAMPLE, add_product, weighted_sums


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_products_with_some_rows_are_numpys(dtype, order):
    random = np.random.default_rng(1)
    columns = random.uniform(0, 256, (LARGE_SAMPLE, 4)).astype(dtype, order)
    rows, coefficients = slice(LARGE_SAMPLE - 1001, LARGE_SAMPLE), np.array([0.5, 0, 2, 3])
    factors, chosen = random.random(1001), np.array([True, True, False, True])
    add_product(columns, rows, coefficients, sums := factors.copy())
    assert_allclose(sums, factors + columns[rows] @ coefficients, rtol=1e-13)
    assert_allclose(weighted_sums(columns, rows, factors), factors @ columns[rows], rtol=1e-13)
    found = weighted_sums(columns, rows, factors, chosen)
    assert_allclose(found, factors @ columns[rows] * chosen, rtol=1e-13)
