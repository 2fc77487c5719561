"""Joining cells into lines. Cell i of `text` lies between ends[i] and ends[i + 1]."""

import numpy as np

from famrisk_cli.data.arrays import Bytes, Integers
from famrisk_cli.kernels.compiler import Lanes, inline, kernel
from famrisk_cli.kernels.compiler.vectors import load, store

TAB, NEWLINE = b"\t\n"
# Text is copied so many bytes at a time, which may pass its end.
OVERRUN = 32
STEP = Lanes(OVERRUN)


@inline
def append(characters: Bytes, start: int, stop: int, text: Bytes, at: int) -> int:
    """Copy some characters to `at`, and give their end."""
    for step in range(stop - start):
        text[np.uint64(at + step)] = characters[np.uint64(start + step)]
    return at + stop - start


@kernel
def copy_cells(offsets: Integers, characters: Bytes, ends: Integers, text: Bytes) -> None:
    """Write Arrow's strings from ends[0] on."""
    append(characters, offsets[0], offsets[-1], text, ends[0])
    shift = ends[0] - offsets[0]
    for cell in range(len(offsets)):
        ends[cell] = offsets[cell] + shift


@kernel
def join_cells(text: Bytes, ends: Integers, firsts: Integers, lines: Bytes) -> None:
    """Column c has the cells from firsts[c] on."""
    at = 0
    for row in range((len(ends) - 1) // len(firsts)):
        for first in firsts:
            start = ends[np.uint64(first + row)]
            size = ends[np.uint64(first + row + 1)] - start
            store(lines, at, load(text, start, STEP))
            done = OVERRUN
            while done < size:
                store(lines, at + done, load(text, start + done, STEP))
                done += OVERRUN
            lines[np.uint64(at + size)] = TAB
            at += size + 1
        lines[np.uint64(at - 1)] = NEWLINE
