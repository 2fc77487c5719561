"""An Arrow table's rows as lines of TSV. Numbers take the fewest digits that read back exactly."""

from collections.abc import Sequence
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import (
    Bytes,
    Text,
    holds_any,
    join_text,
    text_bytes,
    to_arrow,
    to_numpy,
    whole,
    word,
)
from famrisk_cli.formats.tables.formulas import disarmed
from famrisk_cli.resources import budget, run_each, spans

CELLS_PER_PIECE = 100_000
# Each column of a piece has a fixed cost, that of about sixty cells.
MIN_ROWS_PER_PIECE = 320
# Arrow writes fewer in the time that it takes to load the kernels.
MANY_CELLS = 200_000


def as_cells(column: Any) -> Text:
    """Any column as it is written, with quotation marks where a cell would otherwise be split."""
    cells = whole(column)
    cells = disarmed(cells) if pa.types.is_string(cells.type) else pc.cast(cells, pa.string())
    if holds_any(cells, b'\t\r\n"'):
        doubled = pc.replace_substring(cells, '"', '""')
        wrapped = join_text(word(""), doubled, word(""), separator='"')
        cells = pc.if_else(pc.match_substring_regex(cells, '[\t\r\n"]'), wrapped, cells)
    return pc.coalesce(cells, word("NA")) if cells.null_count else cells


def _lines_by_arrow(columns: Sequence[Any]) -> Bytes:
    *others, last = map(as_cells, columns)
    ended = join_text(last, word(""), separator="\n")
    offsets, characters = text_bytes(join_text(*others, ended, separator="\t") if others else ended)
    return characters[: offsets[-1]]


def _kind(column: Any) -> int:
    """0 for text, 1 for whole numbers and 2 for doubles."""
    if pa.types.is_float64(column.type):
        return 2
    return int(pa.types.is_signed_integer(column.type) and not column.null_count)


def _lines_by_kernels(columns: Sequence[Any]) -> Bytes:
    """The columns of each kind are written one after another, and then their cells are joined."""
    from famrisk_cli.kernels import decimals
    from famrisk_cli.kernels.lines import OVERRUN, copy_cells, join_cells

    rows, kinds = len(columns[0]), np.array([*map(_kind, columns)])
    places = [np.flatnonzero(kinds == kind).tolist() for kind in range(3)]
    texts = [text_bytes(as_cells(columns[place])) for place in places[0]]
    integers = np.array([to_numpy(columns[place]) for place in places[1]], np.int64).ravel()
    doubles = np.array([to_numpy(columns[place]) for place in places[2]]).ravel()
    size = sum(int(offsets[-1] - offsets[0]) for offsets, _ in texts)
    size += decimals.LONGEST * (len(integers) + len(doubles))
    cells = np.empty(size + OVERRUN, np.uint8)
    ends, first = np.zeros(len(columns) * rows + 1, np.int64), 0
    for offsets, characters in texts:
        copy_cells(offsets, characters, ends[first:], cells)
        first += rows
    if len(integers):
        decimals.write_integers(integers, ends[first:], cells)
    if len(doubles):
        decimals.mark_unusual(doubles, marks := np.empty(len(doubles), bool))
        unusual = text_bytes(as_cells(to_arrow(doubles[marks])))
        scratch, own = np.empty(decimals.SCRATCH_SHAPE, np.int64), ends[first + len(integers) :]
        scales = np.empty(decimals.AT_ONCE)
        decimals.write_decimals(doubles, decimals.POWERS, *unusual, scales, scratch, own, cells)
    lines = np.empty(ends[-1] + len(ends) - 1 + OVERRUN, np.uint8)
    join_cells(cells, ends, rows * np.argsort([place for own in places for place in own]), lines)
    return lines[:-OVERRUN]


def write_tsv_rows(file: BinaryIO, table: Any) -> None:
    """Append the rows."""
    length = CELLS_PER_PIECE // table.num_columns
    pieces = spans(len(table), max(MIN_ROWS_PER_PIECE, length))
    per_thread = 4 if length > MIN_ROWS_PER_PIECE else 2
    is_long = len(table) * table.num_columns >= MANY_CELLS

    def lines_of(rows: slice) -> Any:
        return (_lines_by_kernels if is_long else _lines_by_arrow)(table[rows].columns).data

    lines: list[Any] = []
    for batch in spans(len(pieces), per_thread * budget().threads - 1):
        # One thread writes the last batch while the others start on this one.
        tasks = [partial(lines_of, rows) for rows in pieces[batch]]
        lines = run_each(partial(file.writelines, lines), *tasks)[1:]
    file.writelines(lines)
