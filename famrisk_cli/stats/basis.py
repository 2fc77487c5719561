"""Orthonormal bases of covariates."""

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.stats.logistic import independent_columns


def orthonormal(columns: Floats, weights: Floats | None = None) -> Floats:
    """B with B'WB = I, by Gram-Schmidt in the columns' order. A redundant column is left out."""
    # Cholesky's method squares the condition number, which a second round mends.
    for _ in range(2):
        gram = columns.T @ (columns if weights is None else columns * weights[:, None])
        used = independent_columns(gram)
        transform = np.zeros((len(gram), used.sum()))
        transform[used] = np.linalg.inv(np.linalg.cholesky(gram[np.ix_(used, used)])).T
        columns = columns @ transform
    return columns


def covariate_basis(values: Floats) -> Floats:
    """Orthonormal columns that span an intercept, which comes first, and these covariates."""
    return orthonormal(np.column_stack([np.ones(len(values)), values - values.mean(axis=0)]))
