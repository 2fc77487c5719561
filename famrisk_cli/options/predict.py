"""Options of `famrisk predict`."""

from dataclasses import dataclass

from famrisk_cli.options.common import GenotypeOptions, ReportOptions, RunOptions


@dataclass(frozen=True, kw_only=True)
class PredictOptions(GenotypeOptions, ReportOptions, RunOptions):
    """Apply a fitted model to new people."""
