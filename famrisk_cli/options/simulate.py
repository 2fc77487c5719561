"""Options of `famrisk simulate`."""

from dataclasses import dataclass

from famrisk_cli.options.common import RunOptions


@dataclass(frozen=True, kw_only=True)
class SimulateOptions(RunOptions):
    """Simulate genotypes, disease and family history, with the truth."""
