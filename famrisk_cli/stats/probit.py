"""The probit link of `logistic.Regression`, apart because SciPy is slow to import."""

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import erfcx

from famrisk_cli.data.arrays import Floats
from famrisk_cli.kernels.normal import MILLS_CENTRE, probit_terms

MILLS_DEGREE = 22


def _scaled_mills_ratio(places: Floats) -> Floats:
    shifted = 2 * MILLS_CENTRE / (1 - places)
    return shifted * np.sqrt(np.pi / 2) * erfcx((shifted - MILLS_CENTRE) / np.sqrt(2))


_NODES = chebyshev.chebpts1(4 * MILLS_DEGREE)
_MILLS = chebyshev.cheb2poly(chebyshev.chebfit(_NODES, _scaled_mills_ratio(_NODES), MILLS_DEGREE))


def probit_link(signed: Floats) -> tuple[Floats, Floats, Floats]:
    values = np.ravel(signed).astype(float, copy=False)
    log_density = values * values * -0.5 - np.log(2 * np.pi) / 2
    log_fit, slope, curvature = found = np.empty((3, len(values)))
    probit_terms(_MILLS, values, np.exp(log_density), log_density, log_fit, slope, curvature)
    np.log(log_fit, out=log_fit)
    log_fit += log_density
    log_fit, slope, curvature = found.reshape(3, *np.shape(signed))
    return log_fit, slope, curvature
