"""Doubles as text, in the fewest digits that read back exactly, and with no exponent."""

import numpy as np

from famrisk_cli.data.arrays import Bytes, Flags, Floats, Integers
from famrisk_cli.kernels.compiler import inline, kernel
from famrisk_cli.kernels.compiler.vectors import load_word, popcount, store

# The powers of ten between which Arrow, too, writes no exponent.
LOWEST, HIGHEST = -6, 10
# Those that scale such a number to 17 digits are exact doubles.
POWERS = np.array([float(f"1e{power}") for power in range(LOWEST, 17 - LOWEST)])
# With a sign; and how far past its end the writing of a number may reach.
LONGEST, OVERRUN = 25, 32
ZERO, MINUS, POINT = b"0-."
ONES = 0x0101010101010101


@inline
def _halves(value: float) -> tuple[float, float]:
    scaled = value * (2.0**27 + 1)
    high = scaled - (scaled - value)
    return high, value - high


@inline
def _quotient(number: int, divisor: int) -> int:
    """Unsigned division is the quicker."""
    return np.int64(np.uint64(number) // np.uint64(divisor))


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
    whole, part = np.int64(product) + np.int64(np.rint(lost)), lost - np.rint(lost)
    # Just under half the way to the next double.
    room = (1 << (exponent + 20)) * scale * (2.0**-73 - 2.0**-113)
    return _rounded(whole, part, 100, room, _rounded(whole, part, 10, room, whole))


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
def _write_column(
    values: Floats, powers: Floats, scratch: Integers, ends: Integers, text: Bytes
) -> None:
    """Short loops with no branch let the CPU overlap the rows."""
    leading, first, middle, last = scratch[0], scratch[1], scratch[2], scratch[3]
    for row in range(len(values)):
        size = abs(values[row]) if values[row] == values[row] else 0.0
        exponent = (((np.int64(load_word(values, row)) >> 52) & 0x7FF) - 1023) * (size > 0)
        power = (exponent * 1233 >> 12) + 1
        leading[row] = power = power - (size < powers[np.uint64(power - LOWEST)])
        scale = powers[np.uint64(16 - power - LOWEST)]
        # An eighteenth digit, 0, makes room for the point.
        last[row] = _digits(size, exponent, scale) + 9 * np.int64(size) * np.int64(min(scale, 1e16))
    for row in range(len(values)):
        ten = _quotient(last[row], 10**8)
        first[row] = two = _quotient(ten, 10**8)
        middle[row] = _eight_digits(ten - 10**8 * two)
        last[row] = _eight_digits(last[row] - 10**8 * ten)
    at = np.int64(ends[0])
    for row in range(len(values)):
        text[np.uint64(at)] = MINUS
        at += np.int64(load_word(values, row)) < 0
        start, point = at - min(leading[row], 0), at + 1 + max(leading[row], 0)
        tens = _quotient(first[row], 10)
        store(text, at, ZERO * ONES)
        store(text, start, ZERO * ONES | tens | (first[row] - 10 * tens) << 8)
        store(text, start + 2, ZERO * ONES | middle[row])
        store(text, start + 10, ZERO * ONES | last[row])
        text[np.uint64(point)] = POINT
        count = 1 + (first[row] > 10 * tens)
        count = max(count, (middle[row] != 0) * 2 + _significant(middle[row]))
        count = max(count, (last[row] != 0) * 10 + _significant(last[row]))
        at = ends[row + 1] = max(start + count, point)


@kernel
def write_decimals(
    values: Floats, powers: Floats, scratch: Integers, ends: Integers, text: Bytes, written: Flags
) -> None:
    """Cell i of `values`, which is columns x rows, ends at ends[i + 1]. `scratch` is 4 x rows.

    NaN is written as 0. A column is left empty, and not `written`, if a value needs an exponent.
    """
    ends[0], rows = 0, values.shape[1]
    for column in range(len(values)):
        own, own_ends, has_exponent = values[column], ends[column * rows :], False
        for row in range(rows):
            size = abs(own[row])
            has_exponent |= (size > 0) & (size < powers[0]) | (size >= 10.0**HIGHEST)
        written[column] = not has_exponent
        if has_exponent:
            own_ends[1 : rows + 1] = own_ends[0]
        else:
            _write_column(own, powers, scratch, own_ends, text)
