"""The rows in one piece of a text table whose layout is known, as Arrow columns."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Bytes, Integers, text_bytes
from famrisk_cli.errors import InputError
from famrisk_cli.formats.tables.delimited import (
    BLANKS,
    LONGEST_LINE,
    MISSING_CELLS,
    NOT_A_ROW,
    Layout,
    split,
)
from famrisk_cli.messages import some, warn
from famrisk_cli.resources import require_memory, spans

MAX_LINES_IN_A_ROW = 50
MAX_NARROW = 64
BYTES_PER_LINE = 220
NEWLINE = ord("\n")

Rows = list[tuple[int, bytes]]
Types = Mapping[int, Any]  # The Arrow type of each column to read.


@dataclass(frozen=True, eq=False)
class Parsed:
    """`lines` has each row's line within the piece, from 0; None if no line was skipped."""

    table: Any
    lines: Integers | None
    line_ends: int


def _single_blanks(body: memoryview) -> bytes:
    """The text with one space for each run of blanks, and none at the ends of lines."""
    ended = bytes(body).replace(b"\t", b" ") + b"\n"
    characters = np.frombuffer(ended, np.uint8)
    blank, gap = characters == ord(" "), characters <= ord(" ")
    if not (blank[0] or (gap[:-2] & gap[1:-1]).any() or blank[-2:].any()):
        return ended
    blank[:-1] &= blank[1:] | (characters[1:] == ord("\n"))
    return (b"\n" + characters[~blank].tobytes()).replace(b"\n ", b"\n")[1:]


@lru_cache(1)
def _numbered(columns: int) -> list[str]:
    return [str(column) for column in range(columns)]


def _parse(body: Any, layout: Layout, types: Types, quoted: bool) -> Any:
    """An Arrow table, or None if a row or a cell does not fit."""
    named = {str(column): kind for column, kind in types.items()}
    # In glibc's heap the few cells kept of a wide piece stop its pages from being used again.
    pool = pa.mimalloc_memory_pool() if len(layout.names) > MAX_NARROW else None
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(body)),
            pyarrow.csv.ReadOptions(
                column_names=_numbered(len(layout.names)),
                block_size=2 * LONGEST_LINE,
                use_threads=len(body) > 4 * LONGEST_LINE,
            ),
            pyarrow.csv.ParseOptions(delimiter=layout.separator, quote_char=quoted and '"'),
            pyarrow.csv.ConvertOptions(
                column_types=named,
                include_columns=list(named),
                null_values=MISSING_CELLS,
                strings_can_be_null=True,
                check_utf8=False,
            ),
            memory_pool=pool,
        )
    except pa.ArrowInvalid:
        return None


def _cell_count(row: bytes, layout: Layout, quoted: bool) -> int:
    line = row.decode(errors="replace")
    return len(split(line, layout.separator)) if quoted else line.count(layout.separator) + 1


def _ends_in_quotes(row: bytes, layout: Layout) -> bool:
    """Whether a quoted cell is still open at the end of the line. 5'10" opens none."""
    if not row.count(b'"') % 2:
        return False
    return len(split(f"{row.decode(errors='replace')}{layout.separator}x", layout.separator)) == (
        _cell_count(row, layout, quoted=True)
    )


def _with_broken_cells_joined(numbered: Iterator[tuple[int, bytes]], layout: Layout) -> Rows:
    """Spreadsheets keep line breaks inside quoted cells. Each becomes a space."""
    rows = []
    for number, row in numbered:
        if NOT_A_ROW.match(row):
            rows.append((number, row))
            continue
        parts = [row]
        while _ends_in_quotes(b" ".join(parts), layout):
            more = next(numbered, (0, None))[1]
            # A stray mark must not swallow the rows below it.
            is_row = more is not None and more.count(layout.separator.encode()) + 1 >= len(
                layout.names
            )
            if more is None or is_row or len(parts) == MAX_LINES_IN_A_ROW:
                return [*rows, (number, row)]
            parts.append(more)
        rows.append((number, b" ".join(parts)))
    return rows


def _fault(row: bytes, layout: Layout, quoted: bool) -> str | None:
    if len(row) > LONGEST_LINE:
        return "is longer than the limit of 4 MB"
    if quoted and _ends_in_quotes(row, layout):
        return "has a quotation mark that does not close"
    if (count := _cell_count(row, layout, quoted)) != len(layout.names):
        shown = row[:60].decode(errors="replace")
        return f"has {count:,} cells ({shown!r}) where there are {len(layout.names):,} columns"
    return None


def _refuse_faults(path: Path, layout: Layout, rows: Rows, quoted: bool) -> None:
    for number, row in rows:
        if fault := _fault(row, layout, quoted):
            raise InputError(f"{path}, line {number}, {fault}. Mend or remove the line.")


def parse_line_by_line(
    path: Path, data: bytes, layout: Layout, types: Types, quoted: bool
) -> Parsed | None:
    """For text with filler rows, comments, line breaks in cells or a fault. None if it has no row.

    If a cell does not fit its type, every column is left as text.
    """
    body = data[layout.start :]
    line_ends = count_line_ends(body)
    require_memory(3 * len(body) + BYTES_PER_LINE * line_ends, f"Reading {path} line by line")
    body = _single_blanks(memoryview(body)) if layout.separator == BLANKS else body
    numbered = enumerate(body.split(b"\n"), layout.first_line)
    every = (
        _with_broken_cells_joined(numbered, layout) if quoted and b'"' in body else list(numbered)
    )
    rows = [(number, row) for number, row in every if not NOT_A_ROW.match(row)]
    if not rows:
        return None
    _refuse_faults(path, layout, rows[-1:], quoted)
    body = b"\n".join(row for _, row in rows) + b"\n"
    table = _parse(body, layout, types, quoted) or _parse(body, layout, as_text(types), quoted)
    if table is None or table.num_rows != len(rows):
        _refuse_faults(path, layout, rows, quoted)
        raise InputError(f"{path} cannot be read as a table. Save it again as TSV or CSV.")
    hidden = [n for n, row in every if row.startswith(b"#") and not _fault(row, layout, quoted)]
    if hidden:
        warn(f"{path}: rows that start with # are comments and were skipped (line {some(hidden)}).")
    return Parsed(table, np.array([number for number, _ in rows]) - layout.first_line, line_ends)


def as_text(columns: Iterable[int]) -> Types:
    return dict.fromkeys(columns, pa.string())


def count_line_ends(data: bytes | memoryview) -> int:
    """Several times quicker than `bytes.count`, in spans that stay in the cache."""
    characters = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(characters[at] == NEWLINE)) for at in spans(len(data), 1 << 20))


def _filled_lines(characters: Bytes) -> Integers:
    """The lines, from 0, that are not empty."""
    ends = np.append(np.flatnonzero(characters == NEWLINE), len(characters))
    return np.flatnonzero(np.diff(ends, prepend=-1) > 1)


def parse_at_once(
    data: bytes, layout: Layout, types: Types, quoted: bool, is_long: bool
) -> Parsed | None:
    """For text that has only rows and empty lines; None for any other.

    If a cell does not fit its type, every column is left as text. A file that `is_long` repays
    the loading of kernels.
    """
    end = len(data)
    while end > layout.start and data[end - 1] == NEWLINE:
        end -= 1
    body: bytes | memoryview = memoryview(data)[layout.start : end + 1]
    characters = np.frombuffer(body, np.uint8)[: end - layout.start]
    if layout.separator == BLANKS:
        body = _single_blanks(characters.data)
    between_rows, table = count_line_ends(characters.data), None
    if is_long and body[-1:] == b"\n" and not (quoted and b'"' in data):
        from famrisk_cli.formats.tables.plain import cut_plain

        ended = np.frombuffer(body, np.uint8)
        table = cut_plain(ended, 1 + between_rows, layout.separator, len(layout.names), types)
    table = table or _parse(body, layout, types, quoted)
    table = table or _parse(body, layout, as_text(types), quoted)
    last_line = data[max(layout.start, data.rfind(b"\n", 0, end) + 1) : end]
    # Arrow lets a quotation mark stay open at the end of the text.
    if not table or _has_filler(table) or (quoted and _ends_in_quotes(last_line, layout)):
        return None
    line_ends = between_rows + len(data) - end
    if table.num_rows == 1 + between_rows:
        return Parsed(table, None, line_ends)
    filled = _filled_lines(characters)
    return Parsed(table, filled, line_ends) if table.num_rows == len(filled) else None


def _has_filler(table: Any) -> bool:
    """Whether some row may be blank or a comment, though it has the right number of cells."""
    columns = table.columns
    if all(column.null_count for column in columns):
        empty = reduce(pc.and_, map(pc.is_null, columns))
        if pc.any(empty).as_py():
            return True
    offsets, characters = text_bytes(columns[0])
    initials = characters.take(offsets[:-1], mode="clip") if len(characters) else characters
    return bool(((initials == ord("#")) | (initials == ord(" "))).any())
