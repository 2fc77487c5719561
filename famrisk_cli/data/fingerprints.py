"""64-bit fingerprints of strings. Sorting them is quicker than Arrow's hash tables.

Equal strings have equal fingerprints, and different ones almost never do. Whatever must be exact
is checked against the strings.
"""

import numpy as np
from numpy.typing import NDArray

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Integers, Text, positions, take, text_bytes, to_numpy
from famrisk_cli.resources import parallel_map, spans

Prints = NDArray[np.uint64]

_ODD = np.uint64(0x9E3779B97F4A7C15)
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_MAX_WORDS = 16
_IN_CACHE = 1 << 15


def scrambled(values: Prints) -> Prints:
    """A one-to-one mix in which every bit moves every other."""
    for shift in (32, 29):
        values = values * _ODD
        values ^= values >> np.uint64(shift)
    return values


def fingerprints(column: Text) -> Prints:
    """Of strings without nulls: their length and their first 128 bytes."""
    prints = np.empty(len(column), np.uint64)

    def fill(rows: slice) -> None:
        prints[rows] = _fingerprints(column[rows])

    parallel_map(fill, spans(len(column), _IN_CACHE))
    return prints


def _fingerprints(column: Text) -> Prints:
    offsets, data = text_bytes(column)
    padded = np.concatenate([data[offsets[0] : offsets[-1]], np.zeros(8 * _MAX_WORDS, np.uint8)])
    word_at = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    starts, lengths = (offsets[:-1] - offsets[0]).astype(np.intp), np.diff(offsets)
    prints = lengths.astype(np.uint64) * _ODD
    for at in range(0, min(lengths.max(initial=0), 8 * _MAX_WORDS), 8):
        # Past a string's end the word is 0 and adds nothing, so other strings' lengths are moot.
        word = word_at[at:][starts] & _FIRST_BYTES.take(lengths - at, mode="clip")
        prints += scrambled(word) * np.uint64(2 * at + 1)
    return prints


def all_differ(prints: Prints) -> bool:
    """True proves that the strings differ; False only suggests that some repeat."""
    ascending = np.sort(prints)
    return not (ascending[1:] == ascending[:-1]).any()


def sorted_with_rows(prints: Prints, most_rows: int) -> tuple[Prints, np.uint64]:
    """Ascending, each with its row in its low bits, and their mask: far quicker than argsort."""
    low = np.uint64((1 << most_rows.bit_length()) - 1)
    keys = prints & ~low
    keys |= np.arange(len(prints), dtype=np.uint32)
    keys.sort()
    return keys, low


def match_distinct(wanted: Text, ours: Prints, among: Text, theirs: Prints) -> Integers:
    """As `positions`, and quicker where few of the strings repeat."""
    if not len(theirs):
        return np.full(len(ours), -1)
    most_rows = max(len(ours), len(theirs))
    (our_keys, low), (their_keys, _) = parallel_map(
        lambda prints: sorted_with_rows(prints, most_rows), (ours, theirs)
    )
    rows, mistaken = np.empty(len(ours), np.int64), np.empty(len(ours), bool)

    def meet(part: slice) -> None:
        keys = our_keys[part]
        first, last = their_keys.searchsorted(np.array([keys[0] & ~low, keys[-1] | low]))
        near = their_keys[max(0, first - 1) : last + 1]
        met = near.take(near.searchsorted(keys & ~low), mode="clip")
        rows[(keys & low).view(np.int64)] = np.where(
            met ^ keys <= low, (met & low).view(np.int64), -1
        )

    def check(part: slice) -> None:
        same = to_numpy(pc.equal(wanted[part], take(among, rows[part].clip(0))))
        mistaken[part] = (rows[part] >= 0) & ~same

    for step in (meet, check):
        parallel_map(step, spans(len(ours), _IN_CACHE))
    if mistaken.any():
        rivals = np.flatnonzero(np.isin(theirs & ~low, ours[mistaken] & ~low))
        rows[mistaken] = np.append(rivals, -1)[
            positions(take(wanted, mistaken), take(among, rivals))
        ]
    return rows
