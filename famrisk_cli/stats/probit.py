"""The probit link of `logistic.Regression`, apart because SciPy is slow to import."""

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr

from famrisk_cli.data.arrays import Floats


def probit_link(signed: Floats) -> tuple[Floats, Floats, Floats]:
    if signed.min() > -30:
        fitted = ndtr(signed)
        log_fit, slope = np.log(fitted), np.exp(-(signed**2) / 2) / (np.sqrt(2 * np.pi) * fitted)
    else:
        log_fit, slope = log_ndtr(signed), np.sqrt(2 / np.pi) / erfcx(-signed / np.sqrt(2))
    return log_fit, slope, np.clip(slope * (slope + signed), 0, 1)
