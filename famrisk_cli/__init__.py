"""famrisk: calibrated disease risk from genotypes and family history."""

from famrisk_cli.api import (
    Result,
    evaluate,
    fit_fh,
    gwas,
    import_fh,
    merge,
    pca,
    predict,
    qc,
    score,
    simulate,
    train,
)
from famrisk_cli.errors import (
    ConvergenceError,
    FamriskError,
    InputError,
    PartialFailure,
    UsageError,
)
from famrisk_cli.version import __version__

__all__ = [
    "ConvergenceError",
    "FamriskError",
    "InputError",
    "PartialFailure",
    "Result",
    "UsageError",
    "__version__",
    "evaluate",
    "fit_fh",
    "gwas",
    "import_fh",
    "merge",
    "pca",
    "predict",
    "qc",
    "score",
    "simulate",
    "train",
]
