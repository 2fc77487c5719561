"""Options of `famrisk qc`."""

from dataclasses import dataclass

from famrisk_cli.options.common import GenotypeOptions, RunOptions


@dataclass(frozen=True, kw_only=True)
class QcOptions(GenotypeOptions, RunOptions):
    """Filter people and variants on call rate, frequency and Hardy-Weinberg."""
