"""Choosing variants that are not in linkage."""

from famrisk_cli.data.arrays import Flags, Floats
from famrisk_cli.kernels.compiler import kernel


@kernel
def drop_linked(gram: Floats, max_r2: float, kept: Flags) -> None:
    """In order, each variant that is still kept drops the later ones that it is linked to."""
    for row in range(len(gram)):
        if kept[row]:
            limit = max_r2 * gram[row, row]
            for other in range(row + 1, len(gram)):
                if gram[row, other] ** 2 > limit * gram[other, other] + 1e-6:
                    kept[other] = False
