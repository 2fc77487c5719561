"""Options of `famrisk gwas`."""

from dataclasses import dataclass

from famrisk_cli.options.common import (
    CovariateOptions,
    GenotypeOptions,
    OutcomeOptions,
    ReportOptions,
    RunOptions,
)


@dataclass(frozen=True, kw_only=True)
class GwasOptions(GenotypeOptions, OutcomeOptions, CovariateOptions, ReportOptions, RunOptions):
    """Test each variant for association with an outcome."""
