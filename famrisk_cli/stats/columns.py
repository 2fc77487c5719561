"""Products of a vector and some rows of people x terms, which let other threads run."""

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.kernels.columns import PARTIAL_SUMS, add_columns, column_sums

# Smaller samples do not repay loading a kernel.
LARGE_SAMPLE = 120_000


def _suits_kernels(columns: Floats) -> bool:
    return len(columns) >= LARGE_SAMPLE and columns.flags.f_contiguous


def _numbers(columns: Floats, chosen: Flags | None) -> Integers:
    return np.arange(columns.shape[1]) if chosen is None else np.flatnonzero(chosen)


def product(columns: Floats, coefficients: Floats) -> Floats:
    """`columns @ coefficients`, which NumPy is slow at for one column."""
    columns = columns.astype(np.result_type(columns, coefficients), copy=False)
    return columns[:, 0] * coefficients[0] if len(coefficients) == 1 else columns @ coefficients


def add_product(columns: Floats, rows: slice, coefficients: Floats, sums: Floats) -> None:
    """sums += columns[rows] @ coefficients, where no column has an unknown value."""
    if _suits_kernels(columns):
        add_columns(columns.T, np.flatnonzero(coefficients), rows.start, coefficients, sums)
    else:
        sums += product(columns[rows], coefficients)


def weighted_sums(
    columns: Floats, rows: slice, factors: Floats, chosen: Flags | None = None
) -> Floats:
    """`factors @ columns[rows]`, and 0 for the columns that are not `chosen`."""
    if _suits_kernels(columns):
        partial, sums = np.empty(PARTIAL_SUMS), np.zeros(columns.shape[1])
        column_sums(columns.T, _numbers(columns, chosen), rows.start, factors, partial, sums)
        return sums
    # Unlike @, dot lets other threads run when its result is short.
    sums = np.dot(factors, columns[rows].astype(float, copy=False))
    return sums if chosen is None else sums * chosen
