"""Options of `famrisk qc`."""

from dataclasses import dataclass
from typing import Annotated

from famrisk_cli.options.common import GenotypeOptions, RunOptions, ShardOptions
from famrisk_cli.options.declare import Option


@dataclass(frozen=True, kw_only=True)
class FilterOptions:
    """The defaults are those of Lello et al. 2019."""

    mind: Annotated[
        float, Option("Drop people with a larger share of missing calls.", low=0, high=1)
    ] = 0.03
    geno: Annotated[
        float, Option("Drop variants with a larger share of missing calls.", low=0, high=1)
    ] = 0.03
    maf: Annotated[
        float, Option("Drop variants with a lower minor allele frequency.", low=0, high=0.5)
    ] = 0.001


@dataclass(frozen=True, kw_only=True)
class QcOptions(GenotypeOptions, FilterOptions, ShardOptions, RunOptions):
    """Filter by call rate, frequency and Hardy-Weinberg."""

    mac: Annotated[float, Option("Drop variants with fewer copies of the minor allele.", low=0)] = 0
    hwe: Annotated[
        float | None,
        Option(
            "Drop variants with a lower exact Hardy-Weinberg p-value. By default 1e-6, allowing "
            "for the cohort's own lack of heterozygotes.",
            low=0,
            high=1,
        ),
    ] = None
