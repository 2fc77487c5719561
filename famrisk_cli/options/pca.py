"""Options of `famrisk pca`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from famrisk_cli.options.common import GenotypeOptions, ReportOptions, RunOptions
from famrisk_cli.options.declare import File, Option


@dataclass(frozen=True, kw_only=True)
class PcaOptions(GenotypeOptions, ReportOptions, RunOptions):
    """Find principal components, or project onto saved ones."""

    components: Annotated[
        int | None, Option("How many. Default: 10, or all those of --loadings.", low=1, high=200)
    ] = None
    maf: Annotated[
        float, Option("Leave out variants with a lower minor allele frequency.", low=0, high=0.5)
    ] = 0.0
    tolerance: Annotated[
        float, Option("The largest relative residual of a component.", low=1e-6, below=1)
    ] = 0.01
    loadings: Annotated[
        File | None, Option("Project the people onto this .loadings.tsv of an earlier run.")
    ] = None
    ambiguous: Annotated[
        Literal["auto", "drop", "keep"],
        Option("A/T and C/G variants of --loadings. auto keeps them if the rest show one strand."),
    ] = "auto"
    min_overlap: Annotated[
        float, Option("Fail when a smaller share of --loadings is found.", above=0, high=1)
    ] = 0.75
