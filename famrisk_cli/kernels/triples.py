"""X W for whole weights that fit in 32 bits, by tables that stay in registers.

Three variants' calls, as digits in base 3, pick one of 27 sums, for sixteen people at once. The
sums are of each value less that of one copy, which a missing call counts as.
"""

from typing import NamedTuple

import numpy as np

from famrisk_cli.data.arrays import Bytes, Flags, Floats, Integers
from famrisk_cli.kernels.calls import LOW_BITS
from famrisk_cli.kernels.compiler import Lanes, inline, kernel
from famrisk_cli.kernels.compiler.vectors import (
    Vector,
    doubles,
    load,
    load_words,
    pick,
    prefetch,
    store,
    zeros,
)
from famrisk_cli.kernels.gaps import Search, add_marked, mark_missing

ENTRIES = 32
TABLE, SIXTEEN, WORDS = Lanes(ENTRIES), Lanes(16), Lanes(8)
# The people in 64 bytes of a row. Person 16 l + 4 s + p of a strip has its sum 64 p + 16 s + l.
STRIP = 256
# Four scores' tables for so many triples stay in the first-level cache.
MAX_RUN = 64
# A run's calls and index for so many strips take half of the second-level cache.
TILE = 16
MAX_SUM = 2**31 - 1
PAIRS, BYTE_PAIRS, NIBBLES = 0x3333333333333333, 0x0303030303030303, 0x0F0F0F0F0F0F0F0F
# For each variant of a triple, the entries where it has two copies, and those where it has none.
MASKS = -np.array(
    [[np.arange(ENTRIES) // 3**place % 3 == digit for digit in (0, 2)] for place in range(3)],
    np.int32,
)

Four = tuple[Vector, Vector, Vector, Vector]


class Tables(NamedTuple):
    """`entries` is fours of scores x triples x up to 4 x ENTRIES, and `reach` bounds each table."""

    entries: Integers
    reach: Integers
    middles: Floats


@inline
def _table(entries: Integers, score: int, triple: int) -> int:
    return (((score >> 2) * entries.shape[1] + triple) * entries.shape[2] + (score & 3)) * ENTRIES


@kernel
def fill_tables(
    values: Floats,
    first: int,
    stop: int,
    masks: Integers,
    tables: Tables,
    fills: Floats,
    too_large: Flags,
) -> None:
    """For the scores from `first` to `stop`, move what fits out of values[row, code, score].

    The value of one copy is added to `middles`. What a missing call has beyond it goes to the last
    columns of `fills`, one for each score. Rows that keep a value are marked `too_large`.
    """
    entries, reach, middles = tables
    shift = fills.shape[1] - len(middles)
    for triple in range(entries.shape[1]):
        for score in range(first, stop):
            table, most, middle = zeros(entries, TABLE), 0, 0.0
            for place in range(min(3, len(values) - 3 * triple)):
                row = 3 * triple + place
                one = values[row, 2, score]
                two, none = values[row, 0, score] - one, values[row, 3, score] - one
                size = max(abs(two), abs(none))
                if size <= MAX_SUM // 3:
                    twos = load(masks, 2 * ENTRIES * place, TABLE) & two
                    table = table + twos + (load(masks, (2 * place + 1) * ENTRIES, TABLE) & none)
                    most, middle = most + np.int64(size), middle + one
                    fills[row, shift + score] = values[row, 1, score] - one
                    for code in range(4):
                        values[row, code, score] = 0
                else:
                    too_large[row] = True
            store(entries, _table(entries, score, triple), table)
            reach[score, triple] = most
            middles[score] += middle


@inline
def _run_length(reach: Integers, first: int) -> int:
    """How many triples from `first` can be summed with no overflow, whatever the calls."""
    length = min(MAX_RUN, reach.shape[1] - first)
    for score in range(len(reach)):
        most = 0
        for triple in range(length):
            most += reach[score, first + triple]
            if most > MAX_SUM:
                length = triple
                break
    return length


@inline
def _digits(calls: Bytes, at: int) -> Vector:
    words = load_words(calls, at, WORDS)
    return words - ((words >> 1) & LOW_BITS)


@inline
def _index_people(
    calls: Bytes, offsets: Integers, triple: int, byte: int, strips: int, index: Integers, to: int
) -> None:
    """Write a byte for each person at index[:, to]. The last row stands in for absent ones."""
    last, row, step = len(offsets) - 1, 3 * triple, index.shape[1] * index.shape[2]
    rows = offsets[row], offsets[min(row + 1, last)], offsets[min(row + 2, last)]
    ahead = offsets[min(row + 6, last)], offsets[min(row + 7, last)], offsets[min(row + 8, last)]
    for strip in range(strips):
        at, start = byte + 64 * strip, 4 * strip * step + 16 * to
        for offset in ahead:
            prefetch(calls, offset + at)
        a, b = _digits(calls, rows[0] + at), _digits(calls, rows[1] + at)
        c = _digits(calls, rows[2] + at)
        even, odd = (a & PAIRS) + (b & PAIRS) * 3, ((a >> 2) & PAIRS) + ((b >> 2) & PAIRS) * 3
        for place, two in enumerate((even, odd, even >> 4, odd >> 4)):
            third = (c >> 2 * place) & BYTE_PAIRS
            store(index, start + place * step, (two & NIBBLES) + third * 9)


@inline
def _places(index: Integers, at: int) -> Four:
    """Each byte of a lane in turn at its low end, which alone picks."""
    lanes = load(index, at, SIXTEEN)
    return lanes, lanes >> 8, lanes >> 16, lanes >> 24


@inline
def _plus(sums: Four, entries: Integers, at: int, places: Four) -> Four:
    low, high = load(entries, at, SIXTEEN), load(entries, at + 16, SIXTEEN)
    return (
        sums[0] + pick(low, high, places[0]),
        sums[1] + pick(low, high, places[1]),
        sums[2] + pick(low, high, places[2]),
        sums[3] + pick(low, high, places[3]),
    )


@inline
def _widen(own: Four, sums: Floats, at: int) -> None:
    for part, vector in enumerate(own):
        store(sums, at + 16 * part, load(sums, at + 16 * part, SIXTEEN) + doubles(vector))


@inline
def _add_run(
    entries: Integers,
    first: int,
    length: int,
    index: Integers,
    sums: Floats,
    calls: Bytes,
    ahead: Integers,
) -> None:
    """Each quarter of a strip keeps the sums of four scores in registers for the whole run.

    The rows `ahead` are fetched meanwhile.
    """
    zero, scores = zeros(entries, SIXTEEN), sums.shape[2]
    fetched = (len(ahead) + scores - 1) // max(4, scores)
    for score in range(0, scores - 3, 4):
        for part in range(4 * len(sums)):
            a = b = c = d = (zero, zero, zero, zero)
            to, start = (part * scores + score) * 64, (score * len(sums) + part) * fetched
            for line in range(start, min(start + fetched, len(ahead) * TILE)):
                prefetch(calls, ahead[line // TILE] + 64 * (line % TILE))
            for triple in range(length):
                prefetch(sums, to + 64 * scores + 4 * triple)
                places = _places(index, (part * index.shape[1] + triple) * 16)
                at = _table(entries, score, first) + 4 * ENTRIES * triple
                a, b = _plus(a, entries, at, places), _plus(b, entries, at + ENTRIES, places)
                c = _plus(c, entries, at + 2 * ENTRIES, places)
                d = _plus(d, entries, at + 3 * ENTRIES, places)
            _widen(a, sums, to)
            _widen(b, sums, to + 64)
            _widen(c, sums, to + 128)
            _widen(d, sums, to + 192)
    for score in range(scores - scores % 4, scores):
        for part in range(4 * len(sums)):
            a = (zero, zero, zero, zero)
            for triple in range(length):
                places = _places(index, (part * index.shape[1] + triple) * 16)
                a = _plus(a, entries, _table(entries, score, first + triple), places)
            _widen(a, sums, (part * scores + score) * 64)


@kernel
def add_triples(
    calls: Bytes, offsets: Integers, tables: Tables, sums: Floats, index: Integers, search: Search
) -> None:
    """Add each person's entries of the tables to `sums`, which is strips x 4 x scores x 64.

    `index` is scratch for a tile of strips: 4 strips x at least MAX_RUN x 16. The `search` goes
    along in the same tiles, while the calls are in the cache. It may have no values.
    """
    for strip in range(0, len(sums), TILE):
        own, first, searched = sums[strip : strip + TILE], 0, 0
        while first < tables.reach.shape[1]:
            length = _run_length(tables.reach, first)
            for triple in range(length):
                _index_people(calls, offsets, first + triple, 64 * strip, len(own), index, triple)
            start, stop = 3 * first, min(3 * (first + length), len(offsets))
            if len(search.values):
                if stop - searched > search.marks.shape[1]:
                    add_marked(search, 2 * strip, searched, start)
                    searched = start
                mark_missing(calls, offsets[start:stop], 2 * strip, search, start - searched)
            ahead = offsets[stop : stop + 3 * MAX_RUN]
            _add_run(tables.entries, first, length, index, own, calls[64 * strip :], ahead)
            first += length
        add_marked(search, 2 * strip, searched, len(offsets))
