"""Dense matrices for the LASSO's tests, and other people's solvers."""

import json

import numpy as np
import pandas as pd
from sklearn.linear_model import ElasticNet

from tests.reference.mixture import centred, projected


def standardised(calls):
    """Mean-imputed variants of variance 1, and their SDs."""
    x = centred(calls)
    return x / x.std(axis=0), x.std(axis=0)


def elastic_net(x, y, penalty, l1_ratio=1.0, covariates=None):
    """scikit-learn's effects. Unpenalised covariates are the same as projecting them out."""
    covariates = np.empty((len(y), 0)) if covariates is None else covariates
    model = ElasticNet(penalty, l1_ratio=l1_ratio, tol=1e-9, max_iter=100_000, precompute=True)
    return model.fit(projected(x, covariates), projected(y, covariates)).coef_


GLMNET = """
folder <- commandArgs(TRUE)[1]
settings <- as.numeric(commandArgs(TRUE)[-1])
data <- matrix(readBin(file.path(folder, "data"), "double", prod(settings[1:2])), settings[1])
penalised <- seq_len(ncol(data) - 1) > settings[3]
# glmnet rescales the penalty factors to a mean of 1.
lambda <- settings[4] * c(4, 2, 1) * mean(penalised)
effects <- sapply(settings[-(1:4)], function(alpha) {
  glmnet::glmnet(data[, -1], data[, 1], "binomial", alpha = alpha, lambda = lambda,
    penalty.factor = as.numeric(penalised), standardize = FALSE, thresh = 1e-13)$beta[penalised, 3]
})
writeBin(as.vector(effects), file.path(folder, "effects"))
"""


def glmnet_logistic(peer, folder, x, status, covariates, penalty, l1_ratios):
    """A row of effects for each of `l1_ratios`."""
    data = np.column_stack([status, covariates, x])
    data.T.tofile(folder / "data")
    (folder / "glmnet.R").write_text(GLMNET)
    settings = [*data.shape, covariates.shape[1], penalty, *l1_ratios]
    peer("Rscript", folder / "glmnet.R", folder, *settings)
    return np.fromfile(folder / "effects").reshape(len(l1_ratios), -1)


def weights_of(result, column, ids, table="weights"):
    """A weight for each of `ids`; the table leaves zeros out."""
    weights = result.table(table).set_index("variant_id")[column]
    return weights.reindex(pd.Index(ids), fill_value=0).to_numpy()


def entries_of(result):
    traits = json.loads(result.files["model.json"].read_text())["traits"]
    return {trait["name"]: trait for trait in traits}
