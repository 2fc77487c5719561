"""A long text table, parsed piece by piece on every thread while the next pieces are read."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from famrisk_cli.errors import InputError
from famrisk_cli.formats.delimited import Layout
from famrisk_cli.formats.rows import (
    Parsed,
    Types,
    count_line_ends,
    parse_at_once,
    parse_line_by_line,
)
from famrisk_cli.resources import MEGABYTE, budget, parallel_map, spare_memory

# A cell of a semicolon-separated file whose comma cannot be marking thousands.
DECIMAL_COMMA = re.compile(rb';"?-?(0,\d+|\d+,(\d{1,2}|\d{4,}))"?[;\n]')
MOST_ROWS = 100_000_000
MOST_PIECES_AT_ONCE = 16
# A piece, its parsed cells and the piece that is read meanwhile, with room to spare.
BYTES_PER_PIECE = 32 * MEGABYTE


@dataclass(eq=False)
class Pieces:
    """The parsed pieces that have rows, and the row and the line at which each starts."""

    parts: list[Parsed] = field(default_factory=list)
    first_rows: list[int] = field(default_factory=lambda: [0])
    first_lines: list[int] = field(default_factory=list)
    has_decimal_commas: bool = False

    def add(self, part: Parsed, first_line: int) -> None:
        self.parts.append(part)
        self.first_rows.append(self.first_rows[-1] + part.table.num_rows)
        self.first_lines.append(first_line)

    def column(self, index: int) -> Any:
        """None if the column is of one type in some pieces and of another in others."""
        chunks = [chunk for part in self.parts for chunk in part.table.column(str(index)).chunks]
        return pa.chunked_array(chunks) if len({chunk.type for chunk in chunks}) == 1 else None

    def line_finder(self) -> Callable[[int], int]:
        """From a row to its line, without holding on to the cells."""
        skips, first_rows, first_lines = (
            [p.lines for p in self.parts],
            self.first_rows,
            self.first_lines,
        )

        def line_of(row: int) -> int:
            part = bisect_right(first_rows, row) - 1
            lines, row = skips[part], row - first_rows[part]
            return first_lines[part] + (row if lines is None else int(lines[row]))

        return line_of


def _next_batch(pieces: Iterator[bytes], threads: int) -> list[bytes]:
    count = min(3 * threads - 1, MOST_PIECES_AT_ONCE, spare_memory() // BYTES_PER_PIECE)
    return list(islice(pieces, max(1, count)))


def parse_pieces(
    path: Path,
    pieces: Iterator[bytes],
    layout: Layout,
    types: Types,
    quoted: bool,
    most_rows: int = MOST_ROWS,
) -> Pieces:
    """`layout` is that of the first piece."""
    found, line, below = Pieces(), layout.first_line, replace(layout, start=0)
    read = partial(_next_batch, pieces, budget().threads)
    batch = read()
    while batch:
        places = [layout, *[below] * (len(batch) - 1)]
        tasks = [
            partial(parse_at_once, piece, place, types, quoted)
            for piece, place in zip(batch, places, strict=True)
        ]
        results: list[Any] = parallel_map(lambda task: task(), [read, *tasks])
        for piece, place, quick in zip(batch, places, results[1:], strict=True):
            place = replace(place, first_line=line)
            part = quick or parse_line_by_line(path, piece, place, types, quoted)
            if part:
                found.add(part, line)
            line += part.line_ends if part else count_line_ends(piece[place.start :])
            if place.separator == ";" and DECIMAL_COMMA.search(piece, place.start):
                found.has_decimal_commas = True
        if found.first_rows[-1] > most_rows:
            raise InputError(
                f"{path} has more than the limit of {most_rows:,} rows. Split it, and run each part."
            )
        batch, layout = results[0], below
    if not found.parts:
        raise InputError(f"{path} has no rows. Check that it was written completely.")
    return found
