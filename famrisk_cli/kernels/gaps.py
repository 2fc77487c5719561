"""Each person's missing calls: weighted."""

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


@inline
def _mark_missing(
    calls: Bytes, offsets: Integers, byte: int, strides: int, marks: Integers
) -> None:
    """Bit 2 i + h of marks[stride, row, w] is for person 64 h + 32 w + i of the stride."""
    for row in range(len(offsets)):
        start, ahead = offsets[row], offsets[min(row + AHEAD, len(offsets) - 1)]
        for stride in range(strides):
            at = byte + STRIDE * stride
            prefetch(calls, ahead + at)
            first = load_words(calls, start + at, PAIR)
            second = load_words(calls, start + at + 16, PAIR)
            even, odd = first & ~(first >> 1) & LOW_BITS, second & ~(second >> 1) & LOW_BITS
            store(marks, 2 * (stride * marks.shape[1] + row), even | (odd << 1))


@inline
def _list_marked(marks: Integers, word: int, rows: int, queue: Integers) -> np.uint64:
    """The rows that have a mark. There is no branch, which would be mispredicted."""
    count = np.uint64(0)
    for row in range(rows):
        queue[count] = row
        count += np.uint64(load_word(marks, 2 * row + word) != 0)
    return count


@inline
def _add_marked(
    marks: Integers, values: Floats, sums: Floats, first: int, queue: Integers, lanes: Lanes
) -> None:
    """For the stride of people from `first`. Meanwhile the sums of the next are fetched."""
    columns, one = sums.shape[1], np.uint64(1)
    for word in range(2):
        item, count = np.uint64(0), _list_marked(marks, word, len(values), queue)
        ahead = (first + 128 + 64 * word) * columns
        stop = ahead + 64 * columns
        while item < count:
            if width(lanes) >= 8 and ahead < stop:
                prefetch(sums, ahead)
                prefetch(sums, ahead + 8)
                ahead += 16
            row = np.int64(queue[item])
            bits = load_word(marks, 2 * row + word)
            bit = trailing_zeros(bits)
            add_row(values, row, sums, first + 32 * word + 64 * (bit & 1) + (bit >> 1), lanes)
            # A row with more marks goes to the back.
            bits &= bits - one
            store(marks, 2 * row + word, bits)
            queue[count] = row
            item, count = item + one, count + np.uint64(bits != 0)


@kernel
def add_at_missing_calls(
    calls: Bytes,
    offsets: Integers,
    values: Floats,
    sums: Floats,
    marks: Integers,
    queue: Integers,
    lanes: Lanes,
) -> None:
    """sums[i] += values[j] wherever person i has no call at row j, in no order.

    It goes through many rows for 64 people at a time, whose sums stay in the first-level cache.
    `sums` has whole strides of people. `marks` is strides x rows x 2 for the calls that are
    searched at a time, and `queue` has room for 64 calls a row, and one more.
    """
    strides, tile, most = len(sums) // 128, max(1, len(marks)), max(1, marks.shape[1])
    for first in range(0, strides, tile):
        count = min(tile, strides - first)
        for row in range(0, len(offsets), most):
            _mark_missing(calls, offsets[row : row + most], STRIDE * first, count, marks)
            for stride in range(count):
                person = 128 * (first + stride)
                _add_marked(marks[stride], values[row : row + most], sums, person, queue, lanes)
