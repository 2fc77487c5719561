"""Counting, subsetting and decoding rows of packed calls, laid out as in `products.py`."""

import numpy as np

from famrisk_cli.data.arrays import Bytes, Floats, Integers
from famrisk_cli.kernels.compiler import Lanes, inline, kernel
from famrisk_cli.kernels.compiler.vectors import (
    Vector,
    load,
    load_word,
    load_words,
    popcount,
    prefetch,
    store,
    total,
)

LOW_BITS = 0x5555555555555555
WORDS = Lanes(4)
PAIR = Lanes(2)
SQUEEZE_STEPS, SQUEEZE_WORDS = 5, 8
LINE = Lanes(SQUEEZE_WORDS)
NIBBLE_ONES, LOW_NIBBLES = 0x1111111111111111, 0x0F0F0F0F0F0F0F0F
# So many rows fill a nibble, and a byte.
FEW_ROWS, MANY_ROWS = 15, 255
# The CPU's own prefetching stops at the end of each page.
BYTES_AHEAD = 4096


@inline
def split_bits(rows: Bytes, at: int) -> tuple[Vector, Vector]:
    """The low and the high bits of the 256 calls from byte `at`, in one shared order."""
    first, second = load_words(rows, at, WORDS), load_words(rows, at + 32, WORDS)
    low = (first & LOW_BITS) | ((second & LOW_BITS) << 1)
    return low, ((first >> 1) & LOW_BITS) | (second & (LOW_BITS << 1))


@inline
def _count_row(calls: Bytes, start: int, people: int, last: Bytes, counts: Integers) -> None:
    stop = start + max(0, people - 1) // 256 * 64
    present = split_bits(last, 0)[0]
    low_bits, high_bits = split_bits(calls, stop)
    lows, highs = popcount(low_bits & present), popcount(high_bits & present)
    boths = popcount(low_bits & high_bits & present)
    for at in range(start, stop, 64):
        prefetch(calls, at + BYTES_AHEAD)
        low_bits, high_bits = split_bits(calls, at)
        lows += popcount(low_bits)
        highs += popcount(high_bits)
        boths += popcount(low_bits & high_bits)
    prefetch(calls, stop + BYTES_AHEAD)
    low, high, both = np.int64(total(lows)), np.int64(total(highs)), np.int64(total(boths))
    counts[0], counts[1] = people - low - high + both, low - both
    counts[2], counts[3] = high - both, both


@inline
def _add_missing(calls: Bytes, offsets: Integers, planes: Bytes) -> None:
    """planes[p, b] += the calls missing at place p of byte b, in up to FEW_ROWS rows."""
    size = planes.shape[1]
    for at in range(0, size, 32):
        even = odd = load_words(planes, 0, WORDS) & 0
        for start in offsets:
            words = load_words(calls, start + at, WORDS)
            missing = words & ~(words >> 1)
            even += missing & NIBBLE_ONES
            odd += (missing >> 2) & NIBBLE_ONES
        for place, nibbles in enumerate((even, odd, even >> 4, odd >> 4)):
            to = place * size + at
            store(planes, to, load_words(planes, to, WORDS) + (nibbles & LOW_NIBBLES))


@kernel
def count_codes(
    calls: Bytes,
    offsets: Integers,
    people: int,
    last: Bytes,
    counts: Integers,
    planes: Bytes,
    missing: Integers,
) -> None:
    """counts[j, c] = how many people have code c at row j.

    `last` has code 1 for each person in a row's last 64 bytes. Unless they are empty, missing[p, b]
    gains the calls missing at place p of byte b, and `planes`, of the same shape, is scratch of 0s.
    """
    for many in range(0, len(offsets), MANY_ROWS):
        stop, has_missing = min(many + MANY_ROWS, len(offsets)), False
        for few in range(many, stop, FEW_ROWS):
            rows, lacking = offsets[few : few + FEW_ROWS], 0
            for row in range(few, few + len(rows)):
                _count_row(calls, offsets[row], people, last, counts[row])
                lacking += counts[row, 1]
            if lacking:
                _add_missing(calls, rows, planes)
                has_missing = True
        for place in range(4 * has_missing):
            for byte in range(planes.shape[1]):
                missing[place, byte] += planes[place, byte]
                planes[place, byte] = 0


@inline
def _code(calls: Bytes, start: int, person: int) -> int:
    return (calls[np.uint64(start + (person >> 2))] >> (2 * (person & 3))) & 3


@kernel
def gather_people(calls: Bytes, offsets: Integers, people: Integers, packed: Bytes) -> None:
    """Repack the rows with the people given, in any order; their number is a multiple of four."""
    for row in range(len(offsets)):
        start = offsets[row]
        for byte in range(len(people) // 4):
            codes = 0
            for place in range(4):
                codes |= _code(calls, start, people[np.uint64(4 * byte + place)]) << (2 * place)
            packed[row, byte] = codes


@kernel
def squeeze_people(
    calls: Bytes,
    offsets: Integers,
    masks: Integers,
    starts: Integers,
    words: Integers,
    packed: Bytes,
) -> None:
    """Repack the rows with some of the people, in their order, 32 people at a time.

    masks[0] marks the calls to keep in each word, and masks[1 + s] those that move down by 2^s
    places at step s. Word w's calls then go to bit starts[w] of the output row. `words` is scratch
    of 0s, in three rows that are each two words longer than `masks`.
    """
    count, low, high = masks.shape[1], words[0], words[1]
    for row in range(len(offsets)):
        for word in range(0, count, SQUEEZE_WORDS):
            prefetch(calls, offsets[row] + 8 * word + BYTES_AHEAD)
            kept = load_words(calls, offsets[row] + 8 * word, LINE) & load_words(masks, word, LINE)
            for step in range(SQUEEZE_STEPS):
                moving = kept & load_words(masks, (step + 1) * count + word, LINE)
                kept = (kept ^ moving) | (moving >> (2 << step))
            shift = load_words(starts, word, LINE) & 63
            store(low, word, kept << shift)
            store(high, word + 1, (kept >> 1) >> (shift ^ 63))
        # What spills from one word joins the next. Bits are disjoint, so XOR gathers them.
        so_far = np.uint64(0)
        for word in range(count + 1):
            so_far ^= load_word(low, word) ^ load_word(high, word)
            store(words[2], 1 + (starts[word] >> 6), so_far)
        for word in range(packed.shape[1] // 8):
            change = load_word(words[2], word + 1) ^ load_word(words[2], word)
            store(packed, row * packed.shape[1] + 8 * word, change)


@kernel
def decode(calls: Bytes, offsets: Integers, coding: Floats, pairs: Floats, dense: Floats) -> None:
    """dense[j, i] = coding[j, code of person i at row j]. `pairs` is scratch for 16 x 2 values."""
    people = dense.shape[1]
    for row in range(len(offsets)):
        start = offsets[row]
        for nibble in range(16):
            pairs[nibble, 0], pairs[nibble, 1] = coding[row, nibble & 3], coding[row, nibble >> 2]
        for byte in range(people // 4):
            codes, to = np.int64(calls[np.uint64(start + byte)]), row * people + 4 * byte
            store(dense, to, load(pairs, 2 * (codes & 15), PAIR))
            store(dense, to + 2, load(pairs, 2 * (codes >> 4), PAIR))
        for person in range(people // 4 * 4, people):
            dense[row, person] = coding[row, _code(calls, start, person)]
