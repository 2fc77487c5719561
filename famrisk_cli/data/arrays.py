"""Array types, and the passage between NumPy and Arrow.

`pa.array`, `pa.scalar`, `.to_numpy()` and any Python value given to a `compute` function import
pandas, which takes longer than most commands' work. These functions do not.
"""

from collections.abc import Iterable
from itertools import takewhile
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from famrisk_cli.data import compute as pc

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Text = Any  # An Arrow string array; pyarrow ships no types.

IN_CACHE = 1 << 16


def whole(column: Any) -> Any:
    """One Arrow array from a chunked one."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays(column.chunks or [pa.nulls(0, column.type)])


def to_arrow(values: NDArray[Any]) -> Any:
    """An Arrow array of numbers, flags or strings. NaN and None become null."""
    if values.dtype.kind in "UOT":
        return text(values.tolist())
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    present = None
    if values.dtype.kind == "f" and (absent := np.isnan(values)).any():
        present = pa.py_buffer(np.packbits(~absent, bitorder="little"))
    buffers = [present, pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_numpy(column: Any, missing: float = np.nan) -> NDArray[Any]:
    """A read-only array of an Arrow column of numbers or flags. A null flag is False."""
    column = whole(column)
    if pa.types.is_boolean(column.type):
        return to_numpy(pc.cast(column, pa.uint8()), 0).view(bool)
    data = [None, column.buffers()[1]]
    values = np.from_dlpack(pa.Array.from_buffers(column.type, len(column), data, 0, column.offset))
    if not column.null_count:
        return values
    return np.where(to_numpy(pc.is_valid(column)), values, missing)


def strings(offsets: Integers, characters: Bytes, present: Flags) -> Text:
    """An Arrow string array on this memory: the inverse of `text_bytes`."""
    buffers = np.packbits(present, bitorder="little"), offsets, characters[: offsets[-1]]
    return pa.Array.from_buffers(pa.string(), len(present), [*map(pa.py_buffer, buffers)])


def text(cells: Iterable[str | None]) -> Text:
    """An Arrow string array of Python strings."""
    cells = list(cells)
    encoded = [(cell or "").encode(errors="backslashreplace") for cell in cells]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    present = np.array([cell is not None for cell in cells], bool)
    return strings(offsets, np.frombuffer(b"".join(encoded), np.uint8), present)


def word(string: str) -> Any:
    """An Arrow string scalar."""
    return text([string])[0]


def take(column: Any, index: Integers | Flags | slice) -> Any:
    """`column[index]` for an Arrow column."""
    if isinstance(index, slice):
        return column[index]
    return (pc.filter if index.dtype == bool else pc.take)(column, to_arrow(index))


def positions(wanted: Any, among: Any) -> Integers:
    """Where each wanted value first stands among the others; -1 if nowhere, and for nulls."""
    found = pc.index_in(wanted, value_set=among, skip_nulls=True)
    return to_numpy(found, -1).astype(np.int64)


def factorize(column: Text) -> tuple[Integers, list[str]]:
    """Each cell's number among the column's distinct values (-1 for null), and those values."""
    encoded = whole(pc.dictionary_encode(column))
    return to_numpy(encoded.indices, -1), encoded.dictionary.to_pylist()


def join_text(*columns: Any, separator: str) -> Text:
    """The columns, of any type, joined cell by cell. Null reads NA."""
    cells = [pc.cast(column, pa.string()) for column in columns]
    return pc.binary_join_element_wise(
        *cells, word(separator), null_handling="replace", null_replacement="NA"
    )


def shared_start(first: str, second: str) -> int:
    """How many leading characters two strings have in common."""
    return len([*takewhile(bool, map(str.__eq__, first, second))])


def text_lengths(column: Text) -> Integers:
    """Each cell's length in bytes; 0 for null."""
    return to_numpy(pc.binary_length(column), 0)


def holds_any(column: Text, marks: bytes) -> bool:
    """Whether some cell has one of these bytes. `in` seeks a byte quicker than NumPy does."""
    offsets, characters = text_bytes(column)
    own = characters[offsets[0] : offsets[-1]]
    pieces = (own[start : start + IN_CACHE].tobytes() for start in range(0, len(own), IN_CACHE))
    return any(any(map(piece.__contains__, marks)) for piece in pieces)


def text_bytes(column: Text) -> tuple[Integers, Bytes]:
    """A string array's memory: cell i is `data[offsets[i]:offsets[i + 1]]`."""
    column = whole(column)
    _, offsets, data = column.buffers()
    ends = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
    return ends, np.frombuffer(data or b"", np.uint8)
