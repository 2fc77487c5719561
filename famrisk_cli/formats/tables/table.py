"""A table's columns as text or numbers, read when they are first used."""

import os
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import (
    Flags,
    Floats,
    Text,
    take,
    text,
    text_bytes,
    to_arrow,
    to_numpy,
    whole,
)
from famrisk_cli.errors import InputError
from famrisk_cli.formats.tables import delimited
from famrisk_cli.formats.tables.delimited import MISSING_CELLS, plain_name
from famrisk_cli.formats.tables.formulas import restored
from famrisk_cli.formats.tables.numbers import FORMATTED, NUMBER, is_huge, numbers_or_nan
from famrisk_cli.formats.tables.pieces import MAX_ROWS, MAX_TEXT
from famrisk_cli.formats.tables.readers import NumberTest, ParquetReader, TextFile, TextReader
from famrisk_cli.messages import some
from famrisk_cli.options.declare import File
from famrisk_cli.resources import require_memory, return_memory

PADDING = " \t\n\0\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
READ_AHEAD = 4
PARQUET_SUFFIXES = (".parquet", ".pq")
PLAIN_NUMBERS = "Save the file with decimal points and no thousands separators."

Wanted = Callable[[str], bool]


@dataclass(eq=False)
class Table:
    """Columns are found whatever their case and punctuation. Errors name the line and column.

    `cells` holds the columns read so far. Using another reads it, in one pass with all that were
    named to `want`. `coding` ("01" or "12") and `kinds` are what the file's format implies.
    `auxiliary` columns are used only when they are named. `preamble` is above the header.
    """

    path: Path
    names: list[str]
    cells: dict[int, Any]
    reader: TextReader | ParquetReader | None = None
    coding: str | None = None
    kinds: dict[str, str] = field(default_factory=dict)
    auxiliary: set[str] = field(default_factory=set)
    preamble: list[str] = field(default_factory=list)
    _wanted: set[int] = field(default_factory=set, init=False, repr=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False, repr=False)
    _numbers: dict[str, Floats | None] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        if not self.cells:
            self._read(min(self._wanted, default=0))
        return len(next(iter(self.cells.values())))

    @property
    def text_reader(self) -> TextReader | None:
        return self.reader if isinstance(self.reader, TextReader) else None

    @property
    def _has_decimal_commas(self) -> bool:
        return bool(self.text_reader and self.text_reader.has_decimal_commas)

    @cached_property
    def _spelled_alike(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            indices.setdefault(plain_name(name), []).append(index)
        return indices

    def add_alias(self, alias: str, index: int) -> None:
        self._spelled_alike.setdefault(plain_name(alias), [index])

    def want(self, names: Iterable[str | None]) -> None:
        """Have the next pass over the file read these columns too, where it has them."""
        for name in filter(None, names):
            self._wanted.update(self._spelled_alike.get(plain_name(name), ()))

    def read_only(self, wanted: Wanted | None = None) -> "Table":
        """Read now all the columns that will ever be used, chosen by their `plain_name`."""
        self._wanted.update(
            index for index, name in enumerate(self.names) if not wanted or wanted(plain_name(name))
        )
        self._read(min(self._wanted, default=0), is_last=True)
        return self

    def _read(self, index: int, is_last: bool = False) -> None:
        with self._lock:
            if index in self.cells or self.reader is None:
                return
            # Going through the columns in order must not take a pass for each.
            run = next(back for back in range(index + 1) if index - back - 1 not in self.cells)
            ahead = range(index, min(index + 1 + READ_AHEAD * run, len(self.names)))
            indices = {*self._wanted, *ahead} - self.cells.keys()
            if self.text_reader and not is_last and len(indices) < len(self.names):
                self.text_reader.keep_copy()
            self.cells |= self.reader.read(indices)

    def release(self, names: Iterable[str]) -> None:
        """Free columns that have been used, if the file can be read again should they be needed."""
        if self.reader is None or (self.text_reader and not self.text_reader.can_read_again):
            return
        for index in filter(None, map(self._index, names)):
            self._wanted.discard(index)
            self.cells.pop(index, None)
        self._numbers.clear()
        return_memory()

    def kind(self, name: str) -> str | None:
        """Whether the file calls a column "binary", "quantitative" or a "category"."""
        return self.kinds.get(self.require(name))

    def place_of(self, row: int) -> str:
        reader = self.text_reader
        return f"line {reader.lines.line_of(row)}" if reader else f"row {row + 1}"

    def _index(self, name: str) -> int | None:
        alike = self._spelled_alike.get(plain_name(name), [])
        found = [index for index in alike if self.names[index] == name] or alike
        if len(found) > 1:
            raise InputError(
                f"{self.path} has {len(found)} columns named {name}. Rename or drop one."
            )
        return found[0] if found else None

    def find(self, *spellings: str) -> str | None:
        """The table's name for the first of these columns that it has."""
        found = (index for name in spellings if (index := self._index(name)) is not None)
        return next((self.names[index] for index in found), None)

    def require(self, *spellings: str) -> str:
        name = self.find(*spellings)
        if name is None:
            columns = some([name for name in self.names if name], 30)
            raise InputError(
                f"{self.path} has no column {spellings[0]}. Its columns are {columns}. Check the "
                "name or add the column."
            )
        return name

    def _place(self, name: str) -> int:
        index = self._index(self.require(name))
        assert index is not None
        self._read(index)
        return index

    def _stored(self, name: str) -> tuple[int, Any]:
        index = self._place(name)
        cells = self.cells[index]
        if isinstance(cells, pa.ChunkedArray) and cells.num_chunks > 1:
            if cells.nbytes > MAX_TEXT:
                raise InputError(
                    f"{self.path}, column {name}, is larger than the limit of 2 GB. Split the file."
                )
            require_memory(cells.nbytes, f"Reading {self.path}")
        # Joined once, which frees the pieces.
        cells = self.cells[index] = whole(cells)
        return index, cells

    def column(self, name: str) -> Any:
        """The Arrow column as it is written: strings from a text file, any type from parquet."""
        index, cells = self._stored(name)
        if self.text_reader and not pa.types.is_string(cells.type):
            # A long file's numbers were parsed without keeping their text.
            with self._lock:
                cells = whole(self.text_reader.read([index], as_written=True)[index])
            self.cells[index] = cells
        return cells

    def are_equal(self, first: str, second: str) -> bool:
        """True only if two columns have the same cells."""
        ours, theirs = (self.cells[self._place(name)] for name in (first, second))
        return bool(pa.types.is_string(ours.type) and type(ours) is type(theirs) and ours == theirs)

    def fail(self, name: str, rows: Flags | int, problem: str) -> NoReturn:
        """Stop at the first flagged cell of a column. `problem` follows the cell's value."""
        row = rows if isinstance(rows, int) else int(np.argmax(rows))
        cell = self.column(name)[row]
        is_text = pa.types.is_string(cell.type) and cell.is_valid
        value = cell.as_buffer().to_pybytes().decode(errors="replace") if is_text else cell.as_py()
        shown = "an empty cell" if value is None else repr(value)[:80]
        raise InputError(f"{self.path}, {self.place_of(row)}, column {name}: {shown} {problem}")

    def text(self, name: str) -> Text:
        """A column as strings without the blanks around them; missing cells are null."""
        try:
            cells = whole(pc.cast(self.column(name), pa.string()))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            self.fail(name, 0, "is neither text nor a number. Store the column as one of them.")
        characters = text_bytes(cells)[1]
        is_plain = characters.min(initial=33) > 32 and characters.max(initial=0) < 128
        if self.text_reader and is_plain:
            return restored(cells)
        try:
            cells.validate(full=True)
        except pa.ArrowInvalid:
            raw = cells.view(pa.binary()).to_pylist()
            broken = [bool(cell) and "\ufffd" in cell.decode(errors="replace") for cell in raw]
            self.fail(name, np.array(broken), "is not UTF-8 text. Save the file as 'CSV UTF-8'.")
        # macOS writes an accent as a character of its own.
        cells = pc.utf8_normalize(cells, "NFC") if (characters > 127).any() else cells
        cells = pc.utf8_trim_whitespace(pc.utf8_trim(cells, PADDING))
        is_missing = pc.is_in(cells, value_set=text(MISSING_CELLS))
        cells = pc.if_else(is_missing, pa.nulls(1, pa.string())[0], cells)
        return restored(cells) if self.text_reader else cells

    def ids(self, name: str) -> Text:
        """As `text`, but 12 for 12.0 if every cell is so: pandas writes IDs with gaps that way."""
        column = self.column(name)
        if pa.types.is_floating(column.type):
            values = self.numbers(name)
            if (inexact := (values % 1 > 0) | (np.abs(values) > 2**53)).any():
                self.fail(name, inexact, "is not a whole number. Store IDs as text.")
            return pc.cast(pc.cast(to_arrow(values), pa.int64()), pa.string())
        cells = self.text(name)
        for sample in (cells[:100], cells):
            if not pc.all(pc.match_substring_regex(sample, r"^-?\d+\.0$"), min_count=0).as_py():
                return cells
        return pc.utf8_slice_codeunits(cells, 0, -2)

    def words(self, name: str) -> Text:
        """As `text`, without what typing varies: case, letter width and a final full stop."""
        cells = self.text(name)
        if (text_bytes(cells)[1] > 127).any():
            cells = pc.utf8_normalize(cells, "NFKC")
        return pc.utf8_rtrim(pc.utf8_lower(cells), ".")

    def number_like(self, name: str) -> Flags:
        """Which cells look like numbers, with a decimal point or comma."""
        cells = pc.replace_substring(self._signed(name), ",", ".")
        return to_numpy(pc.match_substring_regex(cells, NUMBER))

    def holds_numbers(self, name: str) -> bool:
        """Whether most cells are numbers: a stray word among them is an error, not a category."""
        # Kept for the reader of the column, who comes next.
        values = self._numbers[name] = self.plain_numbers(name)
        if values is not None:
            return True
        cells = self._signed(name)
        numeric = self.number_like(name) | to_numpy(pc.match_substring_regex(cells, FORMATTED))
        return bool(2 * numeric.sum() >= len(self) - cells.null_count)

    def _signed(self, name: str) -> Text:
        return pc.replace_substring(self.text(name), "\N{MINUS SIGN}", "-")

    def _require_moderate(self, name: str, values: Floats) -> None:
        if (huge := is_huge(values)).any():
            is_finite = np.isfinite(values[np.argmax(huge)])
            problem = "is too large. Rescale the column" if is_finite else "is not finite. Mend it"
            self.fail(name, huge, f"{problem}, or write NA if it is unknown.")

    def plain_numbers(self, name: str) -> Floats | None:
        """The column as numbers if each cell is missing or written as programs write numbers."""
        if name in self._numbers:
            return self._numbers.pop(name)
        try:
            values = to_numpy(pc.cast(self._stored(name)[1], pa.float64(), safe=False))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeDecodeError):
            return None
        self._require_moderate(name, values)
        if self._has_decimal_commas:
            grouped = to_numpy(
                pc.match_substring_regex(self.text(name), r"^-?[1-9]\d{0,2}\.\d{3}$")
            )
            if grouped.any():
                self.fail(
                    name, grouped, f"has a point, in a file with decimal commas. {PLAIN_NUMBERS}"
                )
        return values

    def numbers_or_nan(self, name: str) -> Floats:
        """As `numbers`, with NaN for what a failed calculation leaves, such as inf or -nan."""
        cells = self._stored(name)[1]
        if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
            return numbers_or_nan(cells)
        cells = self.text(name)
        values = numbers_or_nan(cells)
        # A cell with digits is a number in another format, unless it is like 1.#INF or 1e999.
        unread = take(cells, np.isnan(values))
        is_written_otherwise = pc.and_not(
            pc.match_substring_regex(unread, r"^[^#]*\pN[^#]*$"),
            pc.match_substring_regex(unread, NUMBER),
        )
        return self.numbers(name) if pc.any(is_written_otherwise).as_py() else values

    def numbers(self, name: str) -> Floats:
        """A column as read-only numbers; missing cells are NaN."""
        if (values := self.plain_numbers(name)) is not None:
            return values
        cells = self._signed(name)

        def matching(pattern: str) -> Flags:
            return to_numpy(pc.match_substring_regex(cells, pattern))

        if (wrong := to_numpy(pc.is_valid(cells)) & ~self.number_like(name)).any():
            self.fail(name, wrong, "is not a number. Write a plain number, or NA if it is unknown.")
        commas = matching(",")
        may_be_thousands = matching(r"^[+-]?[1-9]\d{0,2},\d{3}$")
        in_doubt = not self._has_decimal_commas and (commas == may_be_thousands).all()
        if commas.any() and (in_doubt or matching(r"\.").any()):
            self.fail(
                name, commas, f"has a comma that may mark decimals or thousands. {PLAIN_NUMBERS}"
            )
        values = to_numpy(pc.cast(pc.replace_substring(cells, ",", "."), pa.float64()))
        self._require_moderate(name, values)
        return values


def open_table(
    file: File,
    expected: Collection[str],
    *,
    name_headerless: Callable[[list[str]], Sequence[str] | None] | None = None,
    max_rows: int = MAX_ROWS,
    is_number: NumberTest | None = None,
    special: Callable[[Path, bytes, Iterable[bytes]], Table | None] | None = None,
) -> Table:
    """The header of parquet, or of TSV, CSV or space-aligned text, compressed or not.

    The header is the first line that names one of the `expected` columns. Without one,
    `name_headerless` may name the columns, given the first row. `is_number`, given a column's
    `plain_name` and a cell, saves keeping the text of a column of numbers. `special`, given the
    first piece of text and the rest, may read a format of its own.
    """
    path = Path(os.fspath(file))
    if path.suffix.lower() in PARQUET_SUFFIXES:
        parquet = ParquetReader(path, max_rows)
        return Table(path, parquet.names, {}, parquet)
    source = TextFile(file)
    pieces = source.pieces()
    data = next(pieces)
    if special and (table := special(path, data, pieces)) is not None:
        return table
    layout = delimited.find_header(path, data, expected)
    if layout is None:
        layout = delimited.headerless(path, data)
        row = delimited.split(delimited.first_rows(path, data, layout.start)[0], layout.separator)
        names = name_headerless(row) if name_headerless else None
        if names is None:
            raise InputError(
                f"{path} has no header with a column {next(iter(expected))}. Its first row is "
                f"{some(row, 12)[:300]}. Add a header row, or rename the column."
            )
        layout.names[: len(names)] = names
    layout.names[:] = restored(text(layout.names)).to_pylist()
    every = chain([data], pieces)
    reader = TextReader(path, every, layout, source, max_rows=max_rows, is_number=is_number)
    return Table(path, layout.names, {}, reader, preamble=layout.preamble)


def read_table(
    file: File, expected: Collection[str], *, wanted: Wanted | None = None, **how: Any
) -> Table:
    """`open_table`, and its columns read at once: all, or those whose `plain_name` is `wanted`."""
    return open_table(file, expected, **how).read_only(wanted)


def table_of(reader: TextReader, wanted: Wanted | None = None) -> Table:
    """As `read_table`, for text whose layout the caller knows."""
    return Table(reader.path, reader.layout.names, {}, reader).read_only(wanted)
