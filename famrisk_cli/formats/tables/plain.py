"""Plain rows, cut into columns several times quicker than Arrow's general parser does it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Bytes, Integers, strings, to_arrow
from famrisk_cli.formats.tables.delimited import MISSING_CELLS, SEPARATORS
from famrisk_cli.kernels.cells import (
    SPARE_BYTES,
    SPARE_ENDS,
    cell_key,
    copy_column,
    find_cells,
    read_decimals,
)

_SPELLINGS = [np.frombuffer(cell.encode(), np.uint8) for cell in MISSING_CELLS]
_MISSING = np.array([cell_key(cell, 0, len(cell)) for cell in _SPELLINGS])
# An empty cell starts with whatever ends it.
_INITIALS = np.zeros(256, bool)
_INITIALS[[ord(cell[0]) for cell in (*MISSING_CELLS, *SEPARATORS, "\n") if cell]] = True
_POWERS = np.array([float(10**power) for power in range(23)])


def _column(text: Bytes, ends: Integers, count: int, rows: int, size: int, kind: Any) -> Any:
    if pa.types.is_floating(kind):
        read_decimals(text, ends, count, _POWERS, values := np.empty(rows))
        if not np.isnan(values[-1]):
            return to_arrow(values)
    offsets, present = np.empty(rows + 1, np.int32), np.ones(rows, bool)
    characters = np.empty(size + SPARE_BYTES, np.uint8)
    copy_column(text, ends, count, _INITIALS, _MISSING, offsets, characters, present)
    return pc.cast(strings(offsets, characters, present), kind)


def cut_plain(text: Bytes, rows: int, separator: str, count: int, types: Mapping[int, Any]) -> Any:
    """An Arrow table; None unless each line, ended, has `count` cells that fit their types."""
    if rows * count > len(text):
        return None
    ends, sizes = np.empty(1 + rows * count + SPARE_ENDS, np.int32), np.zeros(count, np.int64)
    find_cells(text, ord(separator), rows, ends, sizes)
    if sizes[0] < 0:
        return None
    try:
        columns = [
            _column(text, ends[index:], count, rows, sizes[index], kind)
            for index, kind in types.items()
        ]
    except (pa.ArrowInvalid, UnicodeDecodeError):
        return None
    return pa.Table.from_arrays(columns, [*map(str, types)])
