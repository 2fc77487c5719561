"""famrisk: calibrated disease risk from genotypes and family history."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from famrisk_cli.errors import (
    ConvergenceError,
    FamriskError,
    InputError,
    PartialFailure,
    UsageError,
)
from famrisk_cli.version import __version__

if TYPE_CHECKING:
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


def __getattr__(name: str) -> Any:
    """The functions load on first use, since the command line needs only one command's options."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("famrisk_cli.api"), name)


def __dir__() -> list[str]:
    return __all__
