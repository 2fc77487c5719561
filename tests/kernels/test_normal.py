import numpy as np
from numpy.testing import assert_allclose
from scipy.special import erfcx, log_ndtr, ndtr, ndtri

from famrisk_cli.kernels.normal import normal_cdf, normal_cuts
from famrisk_cli.stats.probit import probit_link


def test_the_distribution_function_and_its_inverse_are_scipys():
    points, found = np.linspace(-6, 6, 97), np.empty(97)
    normal_cdf(points, found)
    assert_allclose(found, ndtr(points), rtol=1e-12)
    normal_cuts(ndtr(points), found)
    assert_allclose(found, -ndtri(ndtr(points)), atol=1e-10)


def test_the_probit_link_is_scipys_far_into_both_tails():
    points = np.r_[-1000, np.linspace(-40, 20, 1201)]
    log_fit, slope, curvature = probit_link(points)
    expected = np.sqrt(2 / np.pi) / erfcx(-points / np.sqrt(2))
    assert_allclose(log_fit, log_ndtr(points), rtol=1e-13, atol=1e-15)
    assert_allclose(slope, expected, rtol=1e-12)
    assert_allclose(curvature, expected * (expected + points), rtol=1e-8)
