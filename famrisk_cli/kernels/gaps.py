"""Each person's missing calls: weighted."""

from typing import NamedTuple

import numpy as np

from famrisk_cli.data.arrays import Bytes, Floats, Integers
from famrisk_cli.kernels.calls import LOW_BITS, PAIR
from famrisk_cli.kernels.compiler import Lanes, inline, kernel
from famrisk_cli.kernels.compiler.vectors import (
    load,
    load_word,
    load_words,
    prefetch,
    store,
    trailing_zeros,
    width,
)

STRIDE, AHEAD = 32, 8


@inline
def add_row(values: Floats, row: int, sums: Floats, person: int, lanes: Lanes) -> None:
    """The number of columns is a multiple of the lanes."""
    columns = sums.shape[1]
    for column in range(0, columns, width(lanes)):
        to = person * columns + column
        store(sums, to, load(sums, to, lanes) + load(values, row * columns + column, lanes))


class Search(NamedTuple):
    """sums[i] += values[j] wherever person i has no call at row j, in no order.

    `sums` has whole strides of people. `marks` is strides x rows x 2, for the calls that are
    searched at a time, and `queue` has room for 64 calls a row and one more.
    """

    values: Floats
    sums: Floats
    marks: Integers
    queue: Integers
    lanes: Lanes


@inline
def mark_missing(calls: Bytes, offsets: Integers, first: int, search: Search, to: int) -> None:
    """Bit 2 i + h of marks[s, to + row, w] is for person 64 h + 32 w + i of stride `first` + s."""
    marks = search.marks
    for row in range(len(offsets)):
        start, ahead = offsets[row], offsets[min(row + AHEAD, len(offsets) - 1)]
        for stride in range(min(len(marks), len(search.sums) // 128 - first)):
            at = STRIDE * (first + stride)
            prefetch(calls, ahead + at)
            low, high = (
                load_words(calls, start + at, PAIR),
                load_words(calls, start + at + 16, PAIR),
            )
            even, odd = low & ~(low >> 1) & LOW_BITS, high & ~(high >> 1) & LOW_BITS
            store(marks, 2 * (stride * marks.shape[1] + to + row), even | (odd << 1))


@inline
def _list_marked(marks: Integers, word: int, rows: int, queue: Integers) -> np.uint64:
    """The rows that have a mark. There is no branch, which would be mispredicted."""
    count = np.uint64(0)
    for row in range(rows):
        queue[count] = row
        count += np.uint64(load_word(marks, 2 * row + word) != 0)
    return count


@inline
def add_marked(search: Search, first: int, start: int, stop: int) -> None:
    """For the marks of these rows, from stride `first`.

    It goes through all the rows for 64 people at a time, whose sums stay in the first-level cache.
    Meanwhile the next people's are fetched.
    """
    values, sums, queue, lanes = search.values[start:stop], search.sums, search.queue, search.lanes
    columns, one = sums.shape[1], np.uint64(1)
    for half in range(2 * min(len(search.marks), len(sums) // 128 - first)):
        marks, word, person = search.marks[half >> 1], half & 1, 128 * (first + (half >> 1))
        item, count = np.uint64(0), _list_marked(marks, word, len(values), queue)
        ahead = (person + 128 + 64 * word) * columns
        end = ahead + 64 * columns
        while item < count:
            if width(lanes) >= 8 and ahead < end:
                prefetch(sums, ahead)
                prefetch(sums, ahead + 8)
                ahead += 16
            row = np.int64(queue[item])
            bits = load_word(marks, 2 * row + word)
            bit = trailing_zeros(bits)
            add_row(values, row, sums, person + 32 * word + 64 * (bit & 1) + (bit >> 1), lanes)
            # A row with more marks goes to the back.
            bits &= bits - one
            store(marks, 2 * row + word, bits)
            queue[count] = row
            item, count = item + one, count + np.uint64(bits != 0)


@kernel
def add_at_missing_calls(calls: Bytes, offsets: Integers, search: Search) -> None:
    tile, rows = max(1, len(search.marks)), max(1, search.marks.shape[1])
    for first in range(0, len(search.sums) // 128, tile):
        for row in range(0, len(offsets), rows):
            mark_missing(calls, offsets[row : row + rows], first, search, 0)
            add_marked(search, first, row, row + rows)
