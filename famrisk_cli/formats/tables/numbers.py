"""How numbers are written, and reading them where a bad cell is no error."""

from typing import Any

import numpy as np
import pyarrow as pa

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Floats, to_numpy

NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
# What a spreadsheet's number formats make: 1,234.5, 1 234,5, 12% and (0.5).
FORMATTED = r"^[(+-]?\d+([.,'\pZ]\d{3})*([.,]\d+)?\pZ?[%)-]?$"
# No measurement is larger, and sums of such numbers' squares overflow.
MAX_MAGNITUDE = 1e50


def is_huge(values: Floats) -> Any:
    return (values > MAX_MAGNITUDE) | (values < -MAX_MAGNITUDE)


def numbers_or_nan(cells: Any) -> Floats:
    """An Arrow column of text or numbers, with NaN for words, infinities and huge values."""
    try:
        values = to_numpy(pc.cast(cells, pa.float64(), safe=False))
    except pa.ArrowInvalid:
        is_number = pc.match_substring_regex(cells, NUMBER)
        missing = pa.nulls(1, cells.type)[0]
        values = to_numpy(pc.cast(pc.if_else(is_number, cells, missing), pa.float64()))
    return np.where(huge, np.nan, values) if (huge := is_huge(values)).any() else values
