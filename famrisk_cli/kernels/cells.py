"""Cutting delimited text that has no quotation marks into columns."""

import numpy as np

from famrisk_cli.data.arrays import Bytes, Flags, Floats, Integers
from famrisk_cli.kernels.compiler import Lanes, inline, kernel
from famrisk_cli.kernels.compiler.vectors import equal_lanes, load, popcount, store, trailing_zeros

NEWLINE, ZERO, MINUS, POINT, LETTER_E = b"\n0-.e"
LINE, CELL = Lanes(64), Lanes(16)
# What `ends` and `characters` need past their last entry.
SPARE_ENDS, SPARE_BYTES = 128, 16
LONGEST_MISSING = 7


@inline
def _list_ends(text: Bytes, separator: int, ends: Integers) -> int:
    count, whole = 1, len(text) // 64 * 64
    for at in range(0, whole, 64):
        if count + SPARE_ENDS > len(ends):
            return 0
        characters = load(text, at, LINE)
        bits = equal_lanes(characters, separator) | equal_lanes(characters, NEWLINE)
        to, count = count, count + np.int64(popcount(bits))
        # Sixteen at a time, since a branch for each would be mispredicted.
        while to < count:
            for step in range(16):
                ends[np.uint64(to + step)] = at + trailing_zeros(bits)
                bits &= bits - np.uint64(1)
            to += 16
    for at in range(whole, len(text)):
        ends[count] = at
        count += (text[at] == separator) | (text[at] == NEWLINE)
    return count


@kernel
def find_cells(text: Bytes, separator: int, rows: int, ends: Integers, sizes: Integers) -> None:
    """Cell k lies between ends[k] and ends[k + 1], and column c has sizes[c] bytes in all.

    `rows` is the number of line ends. sizes[0] is -1 unless each line has a cell in each column.
    """
    columns, ends[0] = len(sizes), -1
    fits = _list_ends(text, separator, ends) == 1 + rows * columns
    for row in range(rows if fits else 0):
        fits &= text[np.uint64(ends[np.uint64((row + 1) * columns)])] == NEWLINE
        for column in range(columns):
            cell = row * columns + column
            sizes[column] += ends[np.uint64(cell + 1)] - ends[np.uint64(cell)] - 1
    if not fits:
        sizes[0] = -1


@inline
def cell_key(text: Bytes, start: int, stop: int) -> int:
    """A number of its own for each text of up to LONGEST_MISSING bytes."""
    key = 1
    for at in range(start, stop):
        key = (key << 8) | np.int64(text[at])
    return key


@kernel
def copy_column(
    text: Bytes,
    ends: Integers,
    columns: int,
    initials: Flags,
    missing: Integers,
    offsets: Integers,
    characters: Bytes,
    present: Flags,
) -> None:
    """Every `columns`-th cell, as Arrow holds strings. `present` starts true.

    Those whose `cell_key` is `missing`, which all start with one of the `initials`, are left out.
    """
    to = offsets[0] = 0
    for row in range(len(present)):
        start, stop = ends[np.uint64(row * columns)] + 1, ends[np.uint64(row * columns + 1)]
        if initials[text[np.uint64(start)]] and stop - start <= LONGEST_MISSING:
            key = cell_key(text, start, stop)
            for known in missing:
                present[row] &= key != known
            stop = stop if present[row] else start
        if stop - start <= 16 and start + 16 <= len(text):
            store(characters, to, load(text, start, CELL))
        else:
            for at in range(stop - start):
                characters[np.uint64(to + at)] = text[np.uint64(start + at)]
        to += stop - start
        offsets[np.uint64(row + 1)] = to


@inline
def _with_digits(text: Bytes, at: int, value: int) -> tuple[int, int]:
    """Where a run of digits ends, and the value with them appended."""
    digit = np.int64(text[np.uint64(at)]) - ZERO
    while np.uint64(digit) < np.uint64(10):
        at, value = at + 1, 10 * value + digit
        digit = np.int64(text[np.uint64(at)]) - ZERO
    return at, value


@kernel
def read_decimals(
    text: Bytes, ends: Integers, columns: int, powers: Floats, values: Floats
) -> None:
    """Every `columns`-th cell, if all are short decimals; if not, the last value is NaN.

    Up to 15 digits and the `powers` of ten are exact, so one operation rounds them rightly
    (Clinger 1990).
    """
    for row in range(len(values)):
        start, stop = ends[np.uint64(row * columns)] + 1, ends[np.uint64(row * columns + 1)]
        is_negative = text[np.uint64(start)] == MINUS
        at, whole = _with_digits(text, start + is_negative, 0)
        digits, exponent = at - start - is_negative, 0
        if text[np.uint64(at)] == POINT:
            point = at + 1
            at, whole = _with_digits(text, point, whole)
            digits, exponent = digits + at - point, point - at
        if text[np.uint64(at)] == LETTER_E and stop - at == 4 and text[at + 1] == MINUS:
            at, power = _with_digits(text, at + 2, 0)
            exponent -= power
        if at != stop or digits < 1 or digits > 15 or -exponent >= len(powers):
            values[len(values) - 1] = np.nan
            return
        values[row] = whole / powers[np.uint64(-exponent)] * (1 - 2 * is_negative)
