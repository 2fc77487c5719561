"""The priors on effects, and which of them each round of tuning tries."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.genotypes.panels import aligned_zeros, panel_lanes
from famrisk_cli.kernels.compiler import Lanes
from famrisk_cli.kernels.mixture import BAND, NOISE, TERMS, Update

BOLT_ALPHA = -1.0
BOLT_SHAPES = tuple(product((0.5, 0.2, 0.1, 0.05, 0.02, 0.01), (0.5, 0.3, 0.1)))
SPARSER_SHAPES = (
    *product((0.003, 0.001), (0.5, 0.1)),
    *product((0.2, 0.1, 0.05, 0.02, 0.01, 0.003, 0.001, 0.0003), (0.01,)),
    (0.0001, 0.3),
    (0.0001, 0.01),
)
ALPHAS = (-1.0, -0.75, -0.5, -0.25, 0.0)
H2_LIMITS = (0.001, 0.95)
COLUMNS_PER_ROUND = 16


class Prior(NamedTuple):
    """A share `p` of the variants has all but a share `f2` of the heritability `h2`.

    An allele's effect has a variance proportional to its variant's variance to the power `alpha`.
    """

    p: float
    f2: float
    alpha: float
    h2: float


def _scale_odds(share: float, factor: float) -> float:
    return float(f"{share * factor / (1 - share + share * factor):.3g}")


@dataclass(frozen=True)
class Grid:
    """The values that the user allows for each parameter; none leaves it to be tuned."""

    p: Sequence[float] = ()
    f2: Sequence[float] = ()
    alpha: Sequence[float] = ()
    h2: Sequence[float] = ()

    @property
    def is_fixed(self) -> bool:
        return all(len(values) == 1 for values in vars(self).values())

    @property
    def is_open(self) -> bool:
        """Whether later rounds have a parameter to tune."""
        return not all(vars(self).values())

    @property
    def first_round_size(self) -> int:
        return len(self.first_round(0.5))

    def first_round(self, h2: float) -> list[Prior]:
        priors = (
            Prior(*values)
            for p, f2 in (*BOLT_SHAPES, *SPARSER_SHAPES)
            for values in product(
                self.p or [p], self.f2 or [f2], self.alpha or [BOLT_ALPHA], self.h2 or [h2]
            )
        )
        return list(dict.fromkeys(priors))

    def other_alphas(self, prior: Prior) -> list[Prior]:
        return [] if self.alpha else [prior._replace(alpha=alpha) for alpha in ALPHAS]

    def neighbours(self, prior: Prior) -> list[Prior]:
        """A step either way in each parameter that is being tuned."""
        steps = {
            "h2": [_scale_odds(prior.h2, factor) for factor in (0.6, 1 / 0.6, 0.25, 4)],
            "p": [_scale_odds(prior.p, factor) for factor in (0.5, 2)],
            "f2": [_scale_odds(prior.f2, factor) for factor in (0.25, 4)],
            "alpha": [prior.alpha - 0.25, prior.alpha + 0.25],
        }
        limits = {"h2": H2_LIMITS, "p": (1e-5, 0.5), "f2": (1e-3, 0.9), "alpha": (-1.25, 0.25)}
        return [
            prior._replace(**{name: value})
            for name, values in steps.items()
            for value in values
            if not getattr(self, name) and limits[name][0] <= value <= limits[name][1]
        ]


class MixtureRule:
    """The priors as the kernels take them, for an outcome of variance 1.

    `variances` are the variants', with 0 for those that get no effect. With `groups` of variants,
    each prior gives no effect to its `omitted` one.

    At the first sweep from zero, the signal that is yet to be fitted acts as noise. A `cautious`
    rule then takes the noise to be 1: with 1 - h2, it would fit chance and keep it.
    """

    def __init__(
        self,
        priors: Sequence[Prior],
        variances: Floats,
        max_passes: int,
        groups: Integers | None = None,
        omitted: Integers | int = -1,
        cautious: bool = False,
    ) -> None:
        p, f2, alpha, h2 = np.array(priors).T
        # The kernel takes the wider component first.
        p, f2 = np.where(p + f2 > 1, [1 - p, 1 - f2], [p, f2])
        self._logs = np.log(np.where(variances > 0, variances, np.inf), dtype=np.float32)
        usable = self._logs[variances > 0]
        totals = {a: np.exp(usable * (1 + a)).sum(dtype=float) for a in set(alpha.tolist())}
        each = h2 / [totals[a] for a in alpha]
        small, large = each * f2 / (1 - p), each * (1 - f2) / p
        rows = small, np.maximum(large - small, 0), (1 - p) / p, 1 - h2, alpha, omitted
        self._lanes = lanes = panel_lanes(len(priors), np.float32)
        table = np.pad(np.broadcast_arrays(*rows), ((0, 0), (0, -len(priors) % lanes)), "edge")
        self._priors = table.reshape(len(rows), -1, lanes).swapaxes(0, 1).astype(np.float32, "C")
        self._first_priors = self._priors.copy()
        self._first_priors[:, NOISE] = 1 if cautious else self._priors[:, NOISE]
        self._groups = np.zeros(len(variances), np.int8) if groups is None else groups.astype("i1")
        self._max_passes = max_passes

    def update(
        self, variants: slice, effects: Floats, block_size: int, together: int, is_first: bool
    ) -> Update:
        """Of the effects of these whole blocks, `together` at a time."""
        blocks = -(-(variants.stop - variants.start) // block_size)
        moved, sizes = np.zeros((2, blocks, len(self._priors) * self._lanes), np.float32)
        return Update(
            effects[variants],
            self._first_priors if is_first else self._priors,
            self._logs[variants],
            self._groups[variants],
            block_size,
            self._max_passes if together > BAND else 1,
            moved,
            sizes,
            # A spare vector keeps the rows out of each other's sets in the cache.
            aligned_zeros((TERMS, (together + 1) * self._lanes), np.float32),
            Lanes(self._lanes),
        )
