"""The mixture model with dense matrices, one variant at a time, as Loh et al. 2015 state it."""

import numpy as np
from scipy.special import softmax
from scipy.stats import norm


def projected(values, covariates):
    design = np.column_stack([np.ones(len(values)), covariates])
    return values - design @ np.linalg.lstsq(design, values)[0]


def centred(calls):
    return np.nan_to_num(calls - np.nanmean(calls, axis=0))


def variational_sweeps(x, y, variances, prior, sweeps, cautious=False):
    """Effects after some sweeps from zero, for projected `x` and a `y` of variance 1."""
    p, f2, alpha, h2 = prior
    each = h2 * variances**alpha / (variances ** (1 + alpha)).sum()
    effects, residual = np.zeros(x.shape[1]), y.copy()
    for number in range(sweeps):
        for j, column in enumerate(x.T):
            estimate = effects[j] + column @ residual / (column @ column)
            error = (1 if cautious and not number else 1 - h2) / (column @ column)
            spreads = each[j] * np.array([(1 - f2) / p, f2 / (1 - p)])
            weights = softmax(
                np.log([p, 1 - p]) + norm.logpdf(estimate, 0, (spreads + error) ** 0.5)
            )
            mean = estimate * weights @ (spreads / (spreads + error))
            residual -= column * (mean - effects[j])
            effects[j] = mean
    return effects


def haseman_elston(x, y, covariates):
    """The exact estimate for standardised `x`."""
    projection = projected(np.eye(len(y)), covariates)
    kinship = projection @ x @ x.T @ projection
    excess = kinship * np.trace(projection) / np.trace(kinship) - projection
    y = projection @ y
    return y @ excess @ y / (excess**2).sum() / (y @ y / np.trace(projection))


def linked_calls(people, variants, seed, missing=0.01):
    """People x variants, where each haplotype tends to repeat its last allele."""
    rng = np.random.default_rng(seed)
    alleles = rng.random((variants, 2, people)) < rng.uniform(0.1, 0.6, (variants, 1, 1))
    for variant in range(1, variants):
        np.copyto(alleles[variant], alleles[variant - 1], where=rng.random((2, people)) < 0.6)
    calls = alleles.sum(axis=1).T.astype(float)
    calls[rng.random(calls.shape) < missing] = np.nan
    return calls
