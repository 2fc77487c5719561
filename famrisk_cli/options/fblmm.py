"""Options of `famrisk train --method fblmm`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class FblmmOptions:
    pass
