"""Options of `famrisk merge`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from famrisk_cli.options.common import ReportOptions, RunOptions
from famrisk_cli.options.declare import Files, Option


@dataclass(frozen=True, kw_only=True)
class MergeOptions(ReportOptions, RunOptions):
    """Join the parts that runs with --shard wrote."""

    parts: Annotated[
        Files,
        Option("The --out of each shard; 'part{1:20}' expands.", "PREFIX...", positional=True),
    ]
    format: Annotated[
        Literal["tsv", "parquet"] | None,
        Option("Format of the output tables. Default: the one that the shards were given."),
    ] = None  # type: ignore[assignment]
