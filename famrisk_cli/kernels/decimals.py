"""Numbers as text: doubles in the fewest digits that read back exactly.

They are written from ends[0] on, as the cells of `lines.py`.
"""

import numpy as np

from famrisk_cli.data.arrays import Bytes, Flags, Floats, Integers
from famrisk_cli.kernels.compiler import inline, kernel
from famrisk_cli.kernels.compiler.vectors import load_word, popcount, store, trailing_zeros
from famrisk_cli.kernels.lines import append

# The powers of ten between which Arrow, too, writes no exponent.
LOWEST, HIGHEST = -6, 10
# Those that scale such a number to 17 digits are exact doubles.
POWERS = np.array([float(f"1e{power}") for power in range(LOWEST, 17 - LOWEST)])
SMALLEST = float(POWERS[0])
# With a sign.
LONGEST = 25
# The digits of so many doubles stay in the first-level cache.
AT_ONCE = 512
SCRATCH_SHAPE = (5, AT_ONCE)
ZERO, MINUS, POINT = b"0-."
ONES = 0x0101010101010101


@inline
def _halves(value: float) -> tuple[float, float]:
    scaled = value * (2.0**27 + 1)
    high = scaled - (scaled - value)
    return high, value - high


@inline
def _quotient(number: int, divisor: int) -> int:
    """For a number of 32 bits, whose division vectors can do."""
    return np.int64(np.uint32(number) // np.uint32(divisor))


@inline
def _last_eight(number: int) -> tuple[int, int]:
    """The quotient and remainder by 10^8. Vectors have no such division, but doubles come near."""
    high = np.int64(number * 1e-8)
    low = number - 10**8 * high
    carry = np.int64(low >= 10**8) - np.int64(low < 0)
    return high + carry, low - 10**8 * carry


@inline
def _rounded(whole: int, part: float, step: int, room: float, otherwise: int) -> int:
    """The multiple of `step` nearest to whole + part, if it is within `room`. Ties go to even."""
    count = _quotient(whole, step)
    beyond = whole - step * count + part
    count += np.int64((2 * beyond > step) | ((2 * beyond == step) & (count & 1 == 1)))
    return step * count if abs(whole - step * count + part) < room else otherwise


@inline
def _digits(value: float, exponent: int, scale: float) -> int:
    """The nearest to value x scale among the whole numbers with most zeros that read as `value`."""
    product, (a, b), (c, d) = value * scale, _halves(value), _halves(scale)
    # What the product lost (Dekker 1971, Numerische Mathematik 18:224).
    lost = ((a * c - product) + a * d + b * c) + b * d
    high, low = _last_eight(np.int64(product) + np.int64(np.rint(lost)))
    # Just under half the way to the next double.
    room, part = (1 << (exponent + 20)) * scale * (2.0**-73 - 2.0**-113), lost - np.rint(lost)
    return 10**8 * high + _rounded(low, part, 100, room, _rounded(low, part, 10, room, low))


@inline
def _eight_digits(number: int) -> int:
    """A digit in each byte, from the lowest. The products divide by 100 and 10 in every field."""
    high = _quotient(number, 10_000)
    fours = high | (number - 10_000 * high) << 32
    hundreds = (fours * 10486 >> 20) & 0x0000007F0000007F
    twos = hundreds | (fours - 100 * hundreds) << 16
    tens = (twos * 103 >> 10) & 0x000F000F000F000F
    return tens | (twos - 10 * tens) << 8


@inline
def _significant(digits: int) -> int:
    """How many of eight digits come before the last zeros."""
    marks = (digits + 15 * ONES) & 16 * ONES
    marks |= marks >> 8
    marks |= marks >> 16
    return popcount(marks | marks >> 32)


@inline
def _is_usual(value: float) -> bool:
    """Whether it is known, and needs no exponent."""
    return (value == 0) | (abs(value) >= SMALLEST) & (abs(value) < 10.0**HIGHEST)


@kernel
def mark_unusual(values: Floats, marks: Flags) -> None:
    for at in range(len(values)):
        marks[at] = not _is_usual(values[at])


@inline
def _size(values: Floats, row: int) -> tuple[float, int]:
    """A usual value without its sign, and its power of two. Others count as 0."""
    size = abs(values[row]) if _is_usual(values[row]) else 0.0
    return size, (((np.int64(load_word(values, row)) >> 52) & 0x7FF) - 1023) * (size > 0)


@inline
def _find_digits(values: Floats, powers: Floats, scales: Floats, scratch: Integers) -> None:
    """The loops are short and have no branch, so the compiler gives them to vectors."""
    leading, first, middle, last, count = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for row in range(len(values)):
        size, exponent = _size(values, row)
        power = (exponent * 1233 >> 12) + 1
        leading[row] = power = power - (size < powers[np.uint64(power - LOWEST)])
        scales[row] = powers[np.uint64(16 - power - LOWEST)]
    for row in range(len(values)):
        (size, exponent), scale = _size(values, row), scales[row]
        # An eighteenth digit, 0, makes room for the point.
        last[row] = _digits(size, exponent, scale) + 9 * np.int64(size) * np.int64(min(scale, 1e16))
    for row in range(len(values)):
        ten, low = _last_eight(last[row])
        two, high = _last_eight(ten)
        tens, high, low = _quotient(two, 10), _eight_digits(high), _eight_digits(low)
        first[row], middle[row], last[row] = tens | (two - 10 * tens) << 8, high, low
        own = max(1 + (two > 10 * tens), (high != 0) * 2 + _significant(high))
        count[row] = max(own, (low != 0) * 10 + _significant(low))


@inline
def _write_usual(bits: int, scratch: Integers, row: int, text: Bytes, at: int) -> int:
    """Gives its end."""
    leading, count = scratch[0, row], scratch[4, row]
    text[np.uint64(at)] = MINUS
    at += bits < 0
    start, point = at - min(leading, 0), at + 1 + max(leading, 0)
    store(text, at, ZERO * ONES)
    store(text, start, ZERO * ONES | scratch[1, row])
    store(text, start + 2, ZERO * ONES | scratch[2, row])
    store(text, start + 10, ZERO * ONES | scratch[3, row])
    text[np.uint64(point)] = POINT
    return max(start + count, point)


@kernel
def write_decimals(
    values: Floats,
    powers: Floats,
    offsets: Integers,
    characters: Bytes,
    scales: Floats,
    scratch: Integers,
    ends: Integers,
    text: Bytes,
) -> None:
    """`offsets` and `characters` are Arrow's strings for the values that `mark_unusual` marks.

    `scales` has room for AT_ONCE values.
    """
    at, unusual = np.int64(ends[0]), 0
    for first in range(0, len(values), AT_ONCE):
        own = values[first : first + AT_ONCE]
        _find_digits(own, powers, scales, scratch)
        for row in range(len(own)):
            if _is_usual(own[row]):
                at = _write_usual(np.int64(load_word(own, row)), scratch, row, text, at)
            else:
                at = append(characters, offsets[unusual], offsets[unusual + 1], text, at)
                unusual += 1
            ends[np.uint64(first + row + 1)] = at


@inline
def _write_eight(number: int, before: int, text: Bytes, at: int) -> int:
    """Eight digits, without leading zeros if those `before` them are 0."""
    digits = _eight_digits(number)
    zeros = (before == 0) * (trailing_zeros(digits | 1 << 56) >> 3)
    store(text, at, ZERO * ONES | digits >> 8 * zeros)
    return at + 8 - zeros


@kernel
def write_integers(values: Integers, ends: Integers, text: Bytes) -> None:
    at = np.int64(ends[0])
    for row in range(len(values)):
        text[np.uint64(at)] = MINUS
        at, size = at + (values[row] < 0), np.uint64(abs(values[row]))
        high, highest = np.int64(size // np.uint64(10**8)), np.int64(size // np.uint64(10**16))
        if highest:
            at = _write_eight(highest, 0, text, at)
        if high:
            at = _write_eight(high - 10**8 * highest, highest, text, at)
        at = ends[row + 1] = _write_eight(np.int64(size) - 10**8 * high, high, text, at)
