"""Options of `famrisk fit-fh`."""

from dataclasses import dataclass

from famrisk_cli.options.common import CovariateOptions, OutcomeOptions, PeopleOptions, RunOptions


@dataclass(frozen=True, kw_only=True)
class FitFhOptions(OutcomeOptions, CovariateOptions, PeopleOptions, RunOptions):
    """Fit risk models of a polygenic score, family history and covariates."""
