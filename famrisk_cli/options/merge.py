"""Options of `famrisk merge`."""

from dataclasses import dataclass
from typing import Annotated

from famrisk_cli.options.common import RunOptions
from famrisk_cli.options.declare import Files, Option


@dataclass(frozen=True, kw_only=True)
class MergeOptions(RunOptions):
    """Join the parts that runs with --shard wrote."""

    parts: Annotated[
        Files,
        Option("The --out of each shard; 'part{1:20}' expands.", "PREFIX...", positional=True),
    ]
