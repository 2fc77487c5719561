"""Explicit SIMD inside kernels. These names only exist there: `lowering.py` gives them meaning.

A vector has `+ - * /`, and `& | ^ << >> ~` if it holds integers; the right side may be a scalar.
They are LLVM's portable vectors, split or joined to fit the CPU.
"""

from typing import Any

import numpy as np

from famrisk_cli.kernels.compiler.jit import Lanes, has_feature

Vector = Any


def _only_in_kernels() -> Any:
    raise TypeError("Vector operations work only inside a kernel.")


def width(lanes: Lanes) -> int:
    """The number of lanes, as a constant."""
    return _only_in_kernels()


def load(array: np.ndarray, at: int, lanes: Lanes) -> Vector:
    """`lanes` elements, from element `at` of the flattened array."""
    return _only_in_kernels()


def load_words(array: np.ndarray, at: int, lanes: Lanes) -> Vector:
    """`lanes` unsigned 64-bit words, from element `at`; no alignment is needed."""
    return _only_in_kernels()


def load_word(array: np.ndarray, at: int) -> Any:
    """One unsigned 64-bit word, from element `at`."""
    return _only_in_kernels()


def store(array: np.ndarray, at: int, value: Any) -> None:
    """Write the bytes of a vector or a scalar, from element `at` of the flattened array."""
    _only_in_kernels()


def zeros(array: np.ndarray, lanes: Lanes) -> Vector:
    """A vector of zeros of the array's type."""
    return _only_in_kernels()


def doubles(vector: Vector) -> Vector:
    """Signed integers as doubles."""
    return _only_in_kernels()


def pick(low: Vector, high: Vector, places: Vector) -> Vector:
    """Of the 32 integers of 32 bits in two vectors, those that the low 5 bits of `places` name."""
    return _only_in_kernels()


def picks_quickly() -> bool:
    """Outside kernels: whether `pick` is one instruction on this CPU, rather than one a lane."""
    return has_feature("avx512f")


def total(vector: Vector) -> Any:
    """The sum of the lanes."""
    return _only_in_kernels()


def equal_lanes(vector: Vector, value: int) -> Any:
    """An unsigned 64-bit word, with a bit set for each lane of integers that has this value."""
    return _only_in_kernels()


def up_to(vector: Vector, limit: float) -> Vector:
    """The lanes of floats that are at most `limit`, and 0 in the others."""
    return _only_in_kernels()


def popcount(bits: Any) -> Any:
    """The number of set bits of an integer, or of each lane."""
    return _only_in_kernels()


def trailing_zeros(bits: Any) -> int:
    return _only_in_kernels()


def prefetch(array: np.ndarray, at: int) -> None:
    """Start fetching an element's cache line. Any address is safe."""
    _only_in_kernels()


def count_up(counters: np.ndarray, at: int) -> int:
    """Add one to a 64-bit counter that threads share, and give what it was."""
    return _only_in_kernels()


def read_count(counters: np.ndarray, at: int) -> int:
    """Such a counter. What other threads wrote before they counted can then be read."""
    return _only_in_kernels()


def yield_core() -> None:
    """Let any other thread have this core."""
    _only_in_kernels()
