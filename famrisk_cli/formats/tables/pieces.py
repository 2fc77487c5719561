"""A long text table, parsed piece by piece on every thread while the next pieces are read."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Integers, strings, text_bytes, to_numpy
from famrisk_cli.errors import InputError
from famrisk_cli.formats.tables import delimited
from famrisk_cli.formats.tables.delimited import CHUNK, COMPRESSIONS, Layout, NoRowsError
from famrisk_cli.formats.tables.rows import (
    MAX_NARROW,
    Parsed,
    Types,
    count_line_ends,
    parse_at_once,
    parse_line_by_line,
)
from famrisk_cli.resources import budget, parallel_map, require_memory, run_each, spare_memory

# A cell of a semicolon-separated file whose comma cannot be marking thousands.
DECIMAL_COMMA = re.compile(rb';"?-?(0,\d+|\d+,(\d{1,2}|\d{4,}))"?[;\n]')
MAX_ROWS = 100_000_000
MAX_PIECES_AT_ONCE = 16
MAX_TEXT = (1 << 31) - 1
# A long table is narrow, and has more than so many chunks.
LONG_CHUNKS = 4
# Where few cells are kept, this many threads parse as fast as one reads.
MAX_SKIMMED = 3
# Parsing takes up to 12 times the text, and the next batch is sized before this one is parsed.
BYTES_PER_PIECE = 24 * CHUNK


class _Text:
    """A column of strings, as the pieces in which it came."""

    def __init__(self) -> None:
        self._chunks: list[Any] = []

    def extend(self, columns: list[Any], expected_rows: int) -> None:
        self._chunks += [chunk for column in columns for chunk in column.chunks]

    def finished(self) -> Any:
        return pa.chunked_array(self._chunks)


def _with_room(values: np.ndarray, used: int, needed: int, expected: int) -> np.ndarray:
    if needed <= len(values):
        return values
    # Pages that are never written cost nothing.
    larger = np.zeros(2 * max(needed, expected), values.dtype)
    larger[:used] = values[:used]
    return larger


class _LongText:
    """A column of strings in one array, so that each piece's memory serves the next."""

    def __init__(self) -> None:
        self._offsets, self._characters = np.zeros(1, np.int32), np.empty(0, np.uint8)
        self._present, self._rows = np.empty(0, bool), 0

    def extend(self, columns: list[Any], expected_rows: int) -> None:
        memory = [*map(text_bytes, columns)]
        rows = [*accumulate(map(len, columns), initial=self._rows)]
        sizes = (int(offsets[-1]) for offsets, _ in memory)
        starts = [*accumulate(sizes, initial=int(self._offsets[self._rows]))]
        expected = starts[-1] * expected_rows // max(1, rows[-1])
        self._characters = _with_room(self._characters, starts[0], starts[-1], expected)
        self._offsets = _with_room(self._offsets, rows[0] + 1, rows[-1] + 1, expected_rows)
        self._present = _with_room(self._present, rows[0], rows[-1], expected_rows)

        def copy(piece: int) -> None:
            (offsets, characters), column = memory[piece], columns[piece]
            own = slice(rows[piece], rows[piece + 1])
            self._characters[starts[piece] : starts[piece + 1]] = characters[: offsets[-1]]
            np.add(offsets[1:], starts[piece], out=self._offsets[1:][own])
            self._present[own] = to_numpy(pc.is_valid(column)) if column.null_count else True

        parallel_map(copy, range(len(columns)))
        self._rows = rows[-1]

    def finished(self) -> Any:
        offsets, present = self._offsets[: self._rows + 1], self._present[: self._rows]
        return pa.chunked_array([strings(offsets, self._characters, present)])


class _Numbers:
    """A column of numbers in one array, so that each piece's memory serves the next."""

    def __init__(self) -> None:
        self._values, self._rows, self._holds_text = np.empty(0), 0, False

    def extend(self, columns: list[Any], expected_rows: int) -> None:
        if self._holds_text:
            return
        rows = [*accumulate(map(len, columns), initial=self._rows)]
        self._values = _with_room(self._values, rows[0], rows[-1], expected_rows)
        self._rows = rows[-1]

        def copy(piece: int) -> None:
            values = to_numpy(pc.cast(columns[piece], pa.float64()))
            self._values[rows[piece] : rows[piece + 1]] = values

        try:
            parallel_map(copy, range(len(columns)))
        except (pa.ArrowInvalid, UnicodeDecodeError):
            self._holds_text = True

    def finished(self) -> Any:
        """Missing cells are NaN. None if some cell was no plain number."""
        buffers = [None, pa.py_buffer(self._values)]
        return (
            None if self._holds_text else pa.Array.from_buffers(pa.float64(), self._rows, buffers)
        )


_Column = _Text | _LongText | _Numbers


@dataclass(eq=False)
class Lines:
    """Where the rows of each piece stand in the file."""

    rows: int = 0
    _first_rows: list[int] = field(default_factory=list)
    _places: list[tuple[int, Integers | None]] = field(default_factory=list)

    def add(self, part: Parsed, first_line: int) -> None:
        self._first_rows.append(self.rows)
        self._places.append((first_line, part.lines))
        self.rows += part.table.num_rows

    def line_of(self, row: int) -> int:
        part = bisect_right(self._first_rows, row) - 1
        (first_line, lines), row = self._places[part], row - self._first_rows[part]
        return first_line + (row if lines is None else int(lines[row]))


@dataclass(frozen=True, eq=False)
class Columns:
    """A column is None in `cells` if it was to be numbers and is not."""

    cells: dict[int, Any]
    lines: Lines
    has_decimal_commas: bool


def _next_batch(pieces: Iterator[bytes], count: int) -> list[bytes]:
    count = min(count, spare_memory() // BYTES_PER_PIECE)
    return list(islice(pieces, max(1, count)))


def _bytes_to_parse(piece: bytes, layout: Layout) -> int:
    """Arrow keeps an offset for each cell that it meets, and one for each that it stores."""
    tail = piece[-(1 << 16) :]
    cells = len(layout.names) * len(piece) * tail.count(b"\n") // max(1, len(tail))
    return 2 * len(piece) + 12 * min(cells, len(piece))


def _extend(columns: Mapping[int, _Column], tables: list[Any], expected_rows: int) -> None:
    def extend(index: int) -> None:
        columns[index].extend([table.column(str(index)) for table in tables], expected_rows)

    parallel_map(extend, columns)


def parse_pieces(
    path: Path,
    pieces: Iterator[bytes],
    layout: Layout,
    types: Types,
    quoted: bool,
    max_rows: int,
    size: int,
) -> Columns:
    """`layout` is that of the first piece. `size` is the file's, or 0 if it is not known."""
    is_long = size > LONG_CHUNKS * delimited.CHUNK and 1 < len(layout.names) <= MAX_NARROW
    # A compressed file's text may pass what one array of strings can hold.
    fits = size <= MAX_TEXT and path.suffix.lower() not in COMPRESSIONS
    text = _LongText if is_long and fits else _Text
    columns: dict[int, _Column] = {
        index: text() if pa.types.is_string(kind) else _Numbers() for index, kind in types.items()
    }
    lines, line, below = Lines(), layout.first_line, replace(layout, start=0)
    is_mostly_skipped = 20 * len(types) < len(layout.names)
    count = min(3 * budget().threads - 1, MAX_SKIMMED if is_mostly_skipped else MAX_PIECES_AT_ONCE)
    read, reading = partial(_next_batch, pieces, count), f"Reading {path}"
    # Nothing is parsed while the first batch is read, so it is a short one.
    batch, parsed_bytes, stored, has_decimal_commas = _next_batch(pieces, 2), 0, 0, False
    while batch:
        require_memory(working := sum(_bytes_to_parse(each, layout) for each in batch), reading)
        places = [layout, *[below] * (len(batch) - 1)]
        tasks = [
            partial(parse_at_once, piece, place, types, quoted, is_long)
            for piece, place in zip(batch, places, strict=True)
        ]
        results = run_each(read, *tasks)
        tables = []
        for piece, place, quick in zip(batch, places, results[1:], strict=True):
            place = replace(place, first_line=line)
            if part := quick or parse_line_by_line(path, piece, place, types, quoted):
                lines.add(part, line)
                tables.append(part.table)
            line += part.line_ends if part else count_line_ends(piece[place.start :])
            parsed_bytes += len(piece)
            if place.separator == ";" and DECIMAL_COMMA.search(piece, place.start):
                has_decimal_commas = True
        if lines.rows > max_rows:
            raise InputError(f"{path} has more than the limit of {max_rows:,} rows. Split it.")
        expected_rows = max(lines.rows, min(max_rows, lines.rows * size // max(1, parsed_bytes)))
        _extend(columns, tables, expected_rows)
        # Refuse a long file now, with the amount for all of it.
        stored += sum(table.nbytes for table in tables)
        if results[0] and expected_rows > lines.rows:
            to_come = stored * (expected_rows - lines.rows) / lines.rows
            require_memory(to_come + working / len(batch), reading)
        batch, layout = results[0], below
    if not lines.rows:
        raise NoRowsError.of(path)
    cells = {index: column.finished() for index, column in columns.items()}
    return Columns(cells, lines, has_decimal_commas)
