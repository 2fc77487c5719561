"""Work on many people, in pieces that stay in the cache and that threads share."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.kernels.survival import add_values
from famrisk_cli.resources import parallel_map, spans

Outcome = TypeVar("Outcome")

# Larger pieces leave the cache, and smaller ones make threads queue for the interpreter's lock.
MAX_ROWS_PER_PIECE = 1 << 16
CELLS_PER_PIECE = 400_000


def row_pieces(people: int, terms: int) -> list[slice]:
    return spans(people, min(MAX_ROWS_PER_PIECE, 1 + CELLS_PER_PIECE // int(terms)))


def by_rows(work: Callable[[slice], Outcome], people: int) -> list[Outcome]:
    """There is always a piece, and none depends on the number of threads."""
    return parallel_map(work, row_pieces(people, 1) or [slice(0, 0)])


def cell_totals(cells: Callable[[slice], tuple[Any, Any]], people: int, size: int) -> Floats:
    """The sum of the weights in each of `size` cells. `cells` gives both for some rows."""

    def piece(rows: slice) -> Floats:
        places, weights = cells(rows)
        add_values(places.astype(np.int32), weights.astype(float), sums := np.zeros(size))
        return sums

    return sum(by_rows(piece, people), np.zeros(size))
