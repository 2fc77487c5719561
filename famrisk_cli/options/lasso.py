"""Options of `famrisk train --method lasso`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class LassoOptions:
    pass
