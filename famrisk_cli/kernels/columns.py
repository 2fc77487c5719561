"""Products with some rows of a matrix that is stored by column, in any type of number.

NumPy's `@` holds the GIL for these, and its `dot` copies. `columns` is the matrix transposed, and
its rows start at `first`. Only the `chosen` columns are read.
"""

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.kernels.compiler import kernel

PARTIAL_SUMS = 256


@kernel
def add_columns(
    columns: Floats, chosen: Integers, first: int, coefficients: Floats, sums: Floats
) -> None:
    """sums += coefficients[k] * columns[k, first:first + len(sums)]."""
    for column in chosen:
        own, coefficient = columns[column, first:], coefficients[column]
        for at in range(np.uint64(len(sums))):
            sums[at] += coefficient * own[at]


@kernel
def column_sums(
    columns: Floats, chosen: Integers, first: int, factors: Floats, partial: Floats, sums: Floats
) -> None:
    """sums[k] += columns[k, first:first + len(factors)] @ factors. `partial` is scratch."""
    for column in chosen:
        for at in range(PARTIAL_SUMS):
            partial[at] = 0.0
        for start in range(0, len(factors), PARTIAL_SUMS):
            own, theirs = columns[column, first + start :], factors[start:]
            for at in range(np.uint64(min(PARTIAL_SUMS, len(theirs)))):
                partial[at] += own[at] * theirs[at]
        for value in partial:
            sums[column] += value
