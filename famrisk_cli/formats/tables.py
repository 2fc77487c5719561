"""The one table reader: text or parquet in, columns of text or numbers out."""

import os
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from famrisk_cli.data.arrays import Flags, Floats, Text, text, text_bytes, to_arrow, to_numpy, whole
from famrisk_cli.errors import InputError
from famrisk_cli.formats import delimited
from famrisk_cli.formats.delimited import MISSING_CELLS, MOST_COLUMNS, Layout, plain_name
from famrisk_cli.formats.rows import count_line_ends, parse_rows
from famrisk_cli.messages import some
from famrisk_cli.options.declare import File
from famrisk_cli.resources import require_memory

NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
PADDING = " \t\n\0\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
# A cell of a semicolon-separated file whose comma cannot be marking thousands.
DECIMAL_COMMA = re.compile(rb';"?-?(0,\d+|\d+,(\d{1,2}|\d{4,}))"?[;\n]')
PARQUET_SUFFIXES = (".parquet", ".pq")
PLAIN_NUMBERS = "Save the file with decimal points and no thousands separators."

Wanted = Callable[[str], bool]


@dataclass(frozen=True, eq=False)
class Table:
    """Columns are found whatever their case and punctuation. Errors name the line and column."""

    path: Path
    names: list[str]
    cells: dict[int, Any]
    line_of: Callable[[int], int] | None = None
    preamble: list[str] = field(default_factory=list)
    has_decimal_commas: bool = False
    _numbers: dict[str, Floats | None] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(next(iter(self.cells.values())))

    @cached_property
    def _spelled_alike(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            indices.setdefault(plain_name(name), []).append(index)
        return indices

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

    def column(self, name: str) -> Any:
        """The Arrow column as it was read: strings from a text file, any type from parquet."""
        index = self._index(self.require(name))
        assert index is not None
        return self.cells[index]

    def fail(self, name: str, rows: Flags | int, problem: str) -> NoReturn:
        """Stop at the first flagged cell of a column. `problem` follows the cell's value."""
        row = rows if isinstance(rows, int) else int(np.argmax(rows))
        place = f"line {self.line_of(row)}" if self.line_of else f"row {row + 1}"
        cell = self.column(name)[row]
        is_text = pa.types.is_string(cell.type) and cell.is_valid
        value = cell.as_buffer().to_pybytes().decode(errors="replace") if is_text else cell.as_py()
        shown = "an empty cell" if value is None else repr(value)[:80]
        raise InputError(f"{self.path}, {place}, column {name}: {shown} {problem}")

    def text(self, name: str) -> Text:
        """A column as strings without the blanks around them; missing cells are null."""
        try:
            cells = whole(pc.cast(self.column(name), pa.string()))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            self.fail(name, 0, "is neither text nor a number. Store the column as one of them.")
        characters = text_bytes(cells)[1]
        if self.line_of and ((characters - np.uint8(33)) < 95).all():
            return cells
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
        return pc.if_else(is_missing, pa.nulls(1, pa.string())[0], cells)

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
        return bool(2 * self.number_like(name).sum() >= len(self) - self.text(name).null_count)

    def _signed(self, name: str) -> Text:
        return pc.replace_substring(self.text(name), "\N{MINUS SIGN}", "-")

    def plain_numbers(self, name: str) -> Floats | None:
        """The column as numbers if each cell is missing or written as programs write numbers."""
        if name in self._numbers:
            return self._numbers.pop(name)
        try:
            values = to_numpy(pc.cast(self.column(name), pa.float64(), safe=False))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeDecodeError):
            return None
        if (infinite := np.isinf(values)).any():
            self.fail(name, infinite, "is not finite. Write a number, or NA if it is unknown.")
        if self.has_decimal_commas:
            grouped = to_numpy(
                pc.match_substring_regex(self.text(name), r"^-?[1-9]\d{0,2}\.\d{3}$")
            )
            if grouped.any():
                self.fail(
                    name, grouped, f"has a point, in a file with decimal commas. {PLAIN_NUMBERS}"
                )
        return values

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
        in_doubt = not self.has_decimal_commas and (commas == may_be_thousands).all()
        if commas.any() and (in_doubt or matching(r"\.").any()):
            self.fail(
                name, commas, f"has a comma that may mark decimals or thousands. {PLAIN_NUMBERS}"
            )
        values = to_numpy(pc.cast(pc.replace_substring(cells, ",", "."), pa.float64()))
        if (infinite := np.isinf(values)).any():
            self.fail(name, infinite, "is too large. Write a number, or NA if it is unknown.")
        return values


def _chosen(names: Sequence[str], wanted: Wanted | None) -> list[int]:
    return [
        index for index, name in enumerate(names) if not wanted or wanted(plain_name(name))
    ] or [0]


def _read_parquet(path: Path, wanted: Wanted | None) -> Table:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            names = file.schema_arrow.names
            chosen = _chosen(names, wanted)
            if len(names) > MOST_COLUMNS:
                raise ValueError(f"it has more than the limit of {MOST_COLUMNS:,} columns.")
            require_memory(4 * len(chosen) * file.metadata.num_rows, f"Reading {path}")
            columns = file.read([names[index] for index in chosen]).columns
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {path} as parquet: {error} Check the file.") from None
    if not columns or not len(columns[0]):
        raise InputError(f"{path} has no rows. Check that it was written completely.")
    return Table(path, names, dict(zip(chosen, columns, strict=False)))


def table_at(
    path: Path,
    data: bytes,
    layout: Layout,
    wanted: Wanted | None = None,
    quoted: bool = True,
    more: Iterable[bytes] = (),
) -> Table:
    """The table in `data` and any `more` pieces of it. PLINK's files are not `quoted`."""
    chosen = _chosen(layout.names, wanted)
    parts: list[Any] = []
    line_finders, commas = [], False
    place, previous = layout, memoryview(b"")
    for piece in chain([data], more):
        if parts:
            place = replace(place, start=0, first_line=place.first_line + count_line_ends(previous))
        previous = memoryview(piece)[place.start :]
        if not parts or delimited.first_rows(path, piece):
            rows, line_in_piece = parse_rows(path, piece, place, chosen, quoted)
            parts.append(rows)
            line_finders.append(line_in_piece)
            commas |= place.separator == ";" and bool(DECIMAL_COMMA.search(piece, place.start))
    starts = list(accumulate(map(len, parts), initial=0))

    def line_of(row: int) -> int:
        part = bisect_right(starts, row) - 1
        return line_finders[part](row - starts[part])

    cells = dict(zip(chosen, pa.concat_tables(parts).columns, strict=True))
    return Table(path, layout.names, cells, line_of, layout.preamble, commas)


def read_table(
    file: File,
    expected: Collection[str],
    *,
    wanted: Wanted | None = None,
    name_headerless: Callable[[list[str]], Sequence[str] | None] | None = None,
) -> Table:
    """Read TSV, CSV, space-aligned text or parquet, compressed or not.

    The header is the first line that names one of the `expected` columns. Without one,
    `name_headerless` may name the columns, given the first row. `wanted`, given a column's
    `plain_name`, spares the time and the memory of reading it.
    """
    path = Path(os.fspath(file))
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return _read_parquet(path, wanted)
    pieces = delimited.read_pieces(path)
    data = next(pieces)
    layout = delimited.find_header(path, data, expected)
    if layout is None:
        layout = delimited.headerless(path, data)
        row = delimited.split(delimited.first_rows(path, data)[0], layout.separator)
        names = name_headerless(row) if name_headerless else None
        if names is None:
            raise InputError(
                f"{path} has no header with a column {next(iter(expected))}. Its first row is "
                f"{some(row, 12)[:300]}. Add a header row, or rename the column."
            )
        layout.names[: len(names)] = names
    return table_at(path, data, layout, wanted, more=pieces)
