"""Options of `famrisk train`."""

from dataclasses import dataclass

from famrisk_cli.options.common import (
    CovariateOptions,
    GenotypeOptions,
    OutcomeOptions,
    ReportOptions,
    RunOptions,
)


@dataclass(frozen=True, kw_only=True)
class TrainOptions(GenotypeOptions, OutcomeOptions, CovariateOptions, ReportOptions, RunOptions):
    """Learn polygenic score weights from genotypes and an outcome."""
