"""Options of `famrisk import-fh`."""

from dataclasses import dataclass

from famrisk_cli.options.common import RunOptions


@dataclass(frozen=True, kw_only=True)
class ImportFhOptions(RunOptions):
    """Make a family history table from a biobank export or a pedigree."""
