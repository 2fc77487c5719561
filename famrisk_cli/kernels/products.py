"""X W and X'R on packed calls, by tables.

A row of calls starts at byte `offsets[row]` of `calls`, four people to a byte, and at least
`SLACK` readable bytes follow it. Shifts and masks turn four variants' rows into a byte per person,
which indexes a table of 256 vectors: the four variants' summed contributions for X W, or running
sums of R for X'R. Sixteen variants go together, so that four tables share one pass over the people.
"""

from typing import NamedTuple

import numpy as np

from famrisk_cli.data.arrays import Bytes, Floats, Integers
from famrisk_cli.kernels.compiler import Lanes, inline, kernel
from famrisk_cli.kernels.compiler.vectors import (
    Vector,
    load,
    load_word,
    load_words,
    prefetch,
    store,
    width,
    zeros,
)

SLACK = 64
GROUP = 16
WORDS = Lanes(4)
STRIDE = 32  # Bytes of a row in one vector of words: 128 people.
# Entries with a missing call are seldom used. Tables that start apart leave no cache set idle.
TABLE_STEP = 256 + 21
TABLE_ROWS = 4 * TABLE_STEP
EVEN_PAIRS = 0x3333333333333333
EVEN_NIBBLES = 0x0F0F0F0F0F0F0F0F


class Lookup(NamedTuple):
    """Scratch: four tables of vectors, and each person's entry in each."""

    tables: Floats
    entries: Bytes
    lanes: Lanes


@inline
def _exchange(low: Vector, high: Vector, mask: int, shift: int) -> tuple[Vector, Vector]:
    """Swap the fields of `high` under `mask` with the fields of `low` just above them."""
    difference = ((low >> shift) ^ high) & mask
    return low ^ (difference << shift), high ^ difference


@inline
def _index_people(
    calls: Bytes, offsets: Integers, row: int, first_byte: int, size: int, index: Bytes
) -> None:
    """Transpose `size` bytes of the 16 rows from `row`; the last row stands in for absent ones.

    The byte for table t, row byte b and place p in that byte lands at 16 * STRIDE * (b // STRIDE)
    + 4 * STRIDE * t + STRIDE * p + b % STRIDE, so the lookups use constant displacements.
    """
    last = len(offsets) - 1
    for table in range(4):
        first = row + 4 * table
        a = offsets[min(first, last)] + first_byte
        b = offsets[min(first + 1, last)] + first_byte
        c = offsets[min(first + 2, last)] + first_byte
        d = offsets[min(first + 3, last)] + first_byte
        for at in range(0, size, STRIDE):
            rows = load_words(calls, a + at, WORDS), load_words(calls, b + at, WORDS)
            more = load_words(calls, c + at, WORDS), load_words(calls, d + at, WORDS)
            front_even, front_odd = _exchange(rows[0], rows[1], EVEN_PAIRS, 2)
            back_even, back_odd = _exchange(more[0], more[1], EVEN_PAIRS, 2)
            place_0, place_2 = _exchange(front_even, back_even, EVEN_NIBBLES, 4)
            place_1, place_3 = _exchange(front_odd, back_odd, EVEN_NIBBLES, 4)
            to = 16 * at + 4 * STRIDE * table
            store(index, to, place_0)
            store(index, to + STRIDE, place_1)
            store(index, to + 2 * STRIDE, place_2)
            store(index, to + 3 * STRIDE, place_3)


@inline
def _prefetch_rows(calls: Bytes, offsets: Integers, row: int, byte: int) -> None:
    """Called for each STRIDE of a group, this fetches the next group's rows meanwhile."""
    half = row + GROUP + 8 * (byte // STRIDE % 2)
    for ahead in range(half, min(half + 8, len(offsets))):
        prefetch(calls, offsets[ahead] + byte)


@inline
def _add(array: Floats, at: int, vector: Vector, lanes: Lanes) -> None:
    store(array, at, load(array, at, lanes) + vector)


@inline
def _eight_entries(index: Bytes, at: int) -> tuple[int, int, int, int]:
    """A word for each table, with the bytes of every fourth person. Loads limit the kernels."""
    a, b = load_word(index, at), load_word(index, at + 4 * STRIDE)
    return a, b, load_word(index, at + 8 * STRIDE), load_word(index, at + 12 * STRIDE)


@inline
def _starts(words: tuple[int, int, int, int], byte: int, lanes: Lanes) -> tuple[int, int, int, int]:
    """Where the vectors of one of those people start in the tables."""
    shift, step = np.uint64(8 * byte), width(lanes)
    return (
        (np.int64(words[0] >> shift) & 255) * step,
        (TABLE_STEP + (np.int64(words[1] >> shift) & 255)) * step,
        (2 * TABLE_STEP + (np.int64(words[2] >> shift) & 255)) * step,
        (3 * TABLE_STEP + (np.int64(words[3] >> shift) & 255)) * step,
    )


@inline
def _fill_tables(values: Floats, row: int, tables: Floats, lanes: Lanes) -> None:
    step = width(lanes)
    for table in range(4):
        first = (row + 4 * table) * 4 * step
        for high in range(16):
            back = load(values, first + (8 + high % 4) * step, lanes)
            back += load(values, first + (12 + high // 4) * step, lanes)
            for second in range(4):
                three = back + load(values, first + (4 + second) * step, lanes)
                to = (TABLE_STEP * table + 16 * high + 4 * second) * step
                for code in range(4):
                    store(
                        tables, to + code * step, three + load(values, first + code * step, lanes)
                    )


@inline
def _add_eight(
    tables: Floats, index: Bytes, at: int, sums: Floats, person: int, lanes: Lanes
) -> None:
    words = _eight_entries(index, at)
    for byte in range(8):
        i, j, k, m = _starts(words, byte, lanes)
        front = load(tables, i, lanes) + load(tables, j, lanes)
        back = load(tables, k, lanes) + load(tables, m, lanes)
        _add(sums, (person + 4 * byte) * width(lanes), front + back, lanes)


@inline
def multiply_rows(
    calls: Bytes, offsets: Integers, values: Floats, first_byte: int, sums: Floats, lookup: Lookup
) -> None:
    """sums[i] += values[j, code of person 4 * first_byte + i at row j], over rows j.

    `values` is padded with zeros to whole groups, and `sums` to whole strides.
    """
    tables, index, lanes = lookup
    size = len(sums) // 4
    for row in range(0, len(offsets), GROUP):
        _fill_tables(values, row, tables, lanes)
        _index_people(calls, offsets, row, first_byte, size, index)
        for start in range(0, size, STRIDE):
            _prefetch_rows(calls, offsets, row, first_byte + start)
            for byte in range(start, start + STRIDE, 8):
                for place in range(4):
                    at = 15 * start + STRIDE * place + byte
                    _add_eight(tables, index, at, sums, 4 * byte + place, lanes)


@inline
def _empty_tables(tables: Floats, row: int, sums: Floats, lanes: Lanes) -> None:
    """Add each table's margins to the sums of its four variants, and zero it."""
    step, zero = width(lanes), zeros(tables, lanes)
    for table in range(4):
        first = (row + 4 * table) * 4 * step
        by_0 = by_1 = by_2 = by_3 = zero
        for high in range(16):
            by_high = zero
            for second in range(4):
                at = (TABLE_STEP * table + 16 * high + 4 * second) * step
                a, b = load(tables, at, lanes), load(tables, at + step, lanes)
                c, d = load(tables, at + 2 * step, lanes), load(tables, at + 3 * step, lanes)
                for code in range(4):
                    store(tables, at + code * step, zero)
                by_0, by_1, by_2, by_3 = by_0 + a, by_1 + b, by_2 + c, by_3 + d
                by_second = (a + b) + (c + d)
                _add(sums, first + (4 + second) * step, by_second, lanes)
                by_high += by_second
            _add(sums, first + (8 + high % 4) * step, by_high, lanes)
            _add(sums, first + (12 + high // 4) * step, by_high, lanes)
        for code, part in enumerate((by_0, by_1, by_2, by_3)):
            _add(sums, first + code * step, part, lanes)


@inline
def _spread_eight(
    tables: Floats, index: Bytes, at: int, residuals: Floats, person: int, lanes: Lanes
) -> None:
    words = _eight_entries(index, at)
    for byte in range(8):
        residual = load(residuals, (person + 4 * byte) * width(lanes), lanes)
        i, j, k, m = _starts(words, byte, lanes)
        # All loads come before the stores, which they would otherwise wait for.
        a, b = load(tables, i, lanes), load(tables, j, lanes)
        c, d = load(tables, k, lanes), load(tables, m, lanes)
        store(tables, i, a + residual)
        store(tables, j, b + residual)
        store(tables, k, c + residual)
        store(tables, m, d + residual)


@inline
def sum_by_code(
    calls: Bytes,
    offsets: Integers,
    residuals: Floats,
    first_byte: int,
    sums: Floats,
    lookup: Lookup,
) -> None:
    """sums[j, c] += residuals[i], over the people 4 * first_byte + i whose code at row j is c.

    `residuals` is padded with zeros to whole strides, and `sums` to whole groups. `tables` must be
    zero, and is left so.
    """
    tables, index, lanes = lookup
    size = len(residuals) // 4
    for row in range(0, len(offsets), GROUP):
        _index_people(calls, offsets, row, first_byte, size, index)
        for start in range(0, size, STRIDE):
            _prefetch_rows(calls, offsets, row, first_byte + start)
            for byte in range(start, start + STRIDE, 8):
                for place in range(4):
                    at = 15 * start + STRIDE * place + byte
                    _spread_eight(tables, index, at, residuals, 4 * byte + place, lanes)
        _empty_tables(tables, row, sums, lanes)


add_products, add_code_sums = kernel(multiply_rows), kernel(sum_by_code)
