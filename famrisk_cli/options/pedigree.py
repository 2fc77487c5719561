"""Options of the commands that read pedigrees, ages and incidence."""

from dataclasses import dataclass
from typing import Annotated

from famrisk_cli.options.declare import File, Option


@dataclass(frozen=True, kw_only=True)
class PedigreeOptions:
    pedigree: Annotated[File | None, Option("Pedigree table, or a .fam.")] = None
