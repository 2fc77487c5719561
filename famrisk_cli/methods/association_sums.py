"""What both single-variant tests need of a block, and what they give back."""

from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.genotypes.coding import Moments
from famrisk_cli.genotypes.dosages import DosageBlock
from famrisk_cli.genotypes.panels import Panels
from famrisk_cli.genotypes.source import Block
from famrisk_cli.resources import parallel_map, spans

# Cells of float64 that one thread expands at a time.
DENSE_CELLS = 1 << 19
# A variant that keeps less of its variance after the covariates cannot be tested.
EXPLAINED = 1e-8


@dataclass(frozen=True, eq=False)
class Effects:
    """Per variant. beta / se follows Student's t, or the normal if `freedom` is infinite."""

    beta: Floats
    se: Floats
    freedom: Floats | float


def dense_spans(variants: int, people: int) -> list[slice]:
    return spans(variants, max(1, DENSE_CELLS // people))


def centred_rows(block: Block, moments: Moments) -> Floats:
    """Variants x people, with missing calls at 0."""
    if not isinstance(block, DosageBlock):
        return block.dense(moments.centred())
    rows = block.dosages - moments.mean[:, None]
    rows[np.isnan(rows)] = 0
    return rows


def some_moments(moments: Moments, index: slice | np.ndarray) -> Moments:
    return Moments(
        moments.people, moments.called[index], moments.mean[index], moments.squares[index]
    )


def centred_products(block: Block, moments: Moments, columns: Panels) -> tuple[Floats, Floats]:
    """g'C, and g^2 times the last column of C, with g centred and 0 where it is missing."""
    if not isinstance(block, DosageBlock):
        sums, coding = block.code_sums(columns), moments.centred()
        return np.einsum("jc,jck->jk", coding, sums), (coding**2 * sums[:, :, -1]).sum(axis=1)
    matrix = columns.matrix()

    def multiply(variants: slice) -> Floats:
        rows = centred_rows(block.take(variants), some_moments(moments, variants))
        return np.column_stack([rows @ matrix, rows**2 @ columns.column(columns.columns - 1)])

    both = np.concatenate(parallel_map(multiply, dense_spans(len(block), block.people)))
    return both[:, :-1], both[:, -1]
