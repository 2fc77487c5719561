"""Options of `famrisk merge`."""

from dataclasses import dataclass

from famrisk_cli.options.common import RunOptions


@dataclass(frozen=True, kw_only=True)
class MergeOptions(RunOptions):
    """Join the parts that runs with --shard wrote."""
