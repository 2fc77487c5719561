"""Where a table's columns come from. A file is opened once, however often it is read."""

import os
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from famrisk_cli.errors import InputError
from famrisk_cli.formats.files import InputFile
from famrisk_cli.formats.tables import delimited
from famrisk_cli.formats.tables.delimited import (
    COMPRESSIONS,
    MAX_COLUMNS,
    MISSING_CELLS,
    Layout,
    NoRowsError,
    plain_name,
)
from famrisk_cli.formats.tables.pieces import MAX_ROWS, Lines, parse_pieces
from famrisk_cli.formats.tables.rows import as_text
from famrisk_cli.resources import require_memory

SAMPLED_ROWS = 20
LINE_SOUGHT = 4096

NumberTest = Callable[[str, str], object]


class TextFile(InputFile):
    """A text file or a pipe, in runs of whole lines."""

    def _chunks(self) -> Iterator[bytes]:
        with self.stream() as file:
            codec = COMPRESSIONS.get(self.path.suffix.lower())
            stream = pa.CompressedInputStream(file, codec) if codec else file
            while chunk := stream.read(delimited.CHUNK if codec else self._to_line_end(file)):
                yield chunk

    def _to_line_end(self, file: BinaryIO) -> int:
        """A chunk that stops at the end of a line need not be copied."""
        most = delimited.CHUNK
        if not self.size > most:
            return most
        near = max(0, most - LINE_SOUGHT)
        end = self.read(file.tell() + near, most - near).rfind(b"\n")
        return near + end + 1 if end >= 0 else most

    def pieces(self) -> Iterator[bytes]:
        chunks = self._chunks()
        if delimited.format_suffix(self.path) == ".ped":
            chunks = delimited.without_genotypes(chunks)
        return delimited.whole_lines(self.path, chunks)


class TextReader:
    """The columns of text with a known layout. PLINK's files are not `quoted`.

    `again` starts the text anew; without it, as for a pipe, it can be read only once.
    """

    def __init__(
        self,
        path: Path,
        pieces: Iterable[bytes],
        layout: Layout,
        again: TextFile | None = None,
        *,
        quoted: bool = True,
        max_rows: int = MAX_ROWS,
        is_number: NumberTest | None = None,
    ) -> None:
        self.path, self.layout = path, layout
        self.lines = Lines()
        self.has_decimal_commas = False
        self._rest = iter(pieces)
        self._head = next(self._rest)
        self._size = again.size if again else 0
        self._again = again.pieces if again and not again.is_pipe else None
        self._quoted, self._max_rows, self._is_number = quoted, max_rows, is_number

    @property
    def can_read_again(self) -> bool:
        return self._again is not None

    def _first_rows(self, count: int) -> list[list[str]]:
        rows = delimited.first_rows(self.path, self._head, self.layout.start, count)
        return [delimited.split(row, self.layout.separator) for row in rows]

    def first_row(self) -> list[str]:
        return next(iter(self._first_rows(1)), [])

    def skip_line(self) -> None:
        """Leave out the first line that is not blank."""
        for line, end in delimited.lines(self.path, self._head, self.layout.start):
            self.layout = replace(self.layout, start=end, first_line=self.layout.first_line + 1)
            if line.strip():
                break

    def keep_copy(self) -> None:
        """Let a pipe be read again, from a temporary file without a name."""
        if self._again or self.lines.rows:
            return
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, copy.close)
        sizes: list[int] = []

        def copied(piece: bytes) -> bytes:
            sizes.append(copy.write(piece))
            return piece

        def again() -> Iterator[bytes]:
            copy.seek(0)
            return map(copy.read, sizes)

        copied(self._head)
        self._rest, self._again = map(copied, self._rest), again

    def _number_columns(self, indices: Collection[int]) -> list[int]:
        """The columns whose text, to judge by the first rows, nobody will ask for."""
        is_long = len(self._head) > delimited.CHUNK // 2
        # Semicolons may come with decimal commas.
        if not (self._is_number and is_long and self._again) or self.layout.separator == ";":
            return []
        rows, found = self._first_rows(SAMPLED_ROWS), []
        for index in indices:
            cells = {cell for row in rows for cell in row[index : index + 1]} - {*MISSING_CELLS}
            is_number = partial(self._is_number, plain_name(self.layout.names[index]))
            if cells and all(map(is_number, cells)):
                found.append(index)
        return found

    def read(self, indices: Collection[int], as_written: bool = False) -> dict[int, Any]:
        """Some columns, in one pass: as numbers where that is safe and not `as_written`."""
        numbers = [] if as_written else self._number_columns(indices)
        # The first column shows which lines are comments.
        types = {**as_text(sorted({0, *indices})), **dict.fromkeys({*numbers} - {0}, pa.float64())}
        if self.lines.rows:
            assert self._again, "keep_copy() comes before the first read of a pipe"
        pieces = self._again() if self._again and self.lines.rows else None
        found = parse_pieces(
            self.path,
            pieces or chain([self._head], self._rest),
            self.layout,
            types,
            self._quoted,
            self._max_rows,
            self._size,
        )
        if self.lines.rows not in (0, found.lines.rows):
            raise InputError(f"{self.path} changed while it was read. Run the command again.")
        self.lines, self.has_decimal_commas = found.lines, found.has_decimal_commas
        cells = {index: found.cells[index] for index in indices}
        if not_numbers := [index for index, column in cells.items() if column is None]:
            cells |= self.read(not_numbers, as_written=True)
        return cells


class ParquetReader:
    def __init__(self, path: Path, max_rows: int) -> None:
        import pyarrow.parquet

        self.path, self._input = path, InputFile(path)
        with self._explained():
            self._file = pyarrow.parquet.ParquetFile(pa.OSFile(os.fsencode(self._input.name)))
            self.names: list[str] = self._file.schema_arrow.names
            self._rows = self._file.metadata.num_rows
            if len(self.names) > MAX_COLUMNS:
                raise ValueError(f"it has more than the limit of {MAX_COLUMNS:,} columns.")
            if self._rows > max_rows:
                raise ValueError(f"it has more than the limit of {max_rows:,} rows.")
        if not (self.names and self._rows):
            raise NoRowsError.of(path)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, pa.ArrowException) as error:
            raise InputError(
                f"Cannot read {self.path} as parquet: {error} Check the file."
            ) from None

    def read(self, indices: Collection[int]) -> dict[int, Any]:
        require_memory(16 * len(indices) * self._rows, f"Reading {self.path}")
        with self._explained():
            table = self._file.read(list({self.names[index] for index in indices}))
            if table.num_rows != self._rows:
                raise ValueError("some of its rows are absent.")
            # Table refuses a name that is repeated, so any of its columns will do.
            columns = dict(zip(table.column_names, table.columns, strict=True))
        self._input.require_unchanged()
        return {index: columns[self.names[index]] for index in indices}
