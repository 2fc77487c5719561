"""Options of `famrisk pca`."""

from dataclasses import dataclass

from famrisk_cli.options.common import GenotypeOptions, ReportOptions, RunOptions


@dataclass(frozen=True, kw_only=True)
class PcaOptions(GenotypeOptions, ReportOptions, RunOptions):
    """Find principal components, or project people onto saved ones."""
