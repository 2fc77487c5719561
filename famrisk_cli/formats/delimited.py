"""The layout of a text table: where its header is, what separates its cells, which lines count."""

import csv
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from famrisk_cli.data.arrays import Integers
from famrisk_cli.errors import InputError
from famrisk_cli.messages import some

BLANKS = " "
SEPARATORS = ("\t", ";", ",", "|", BLANKS)
MISSING_CELLS = ["", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "."]
COMPRESSIONS = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
MOST_TITLE_LINES = 50
LONGEST_LINE = 4 << 20

_LINE = re.compile(rb"([^\n]*)\n?")
_NOT_A_ROW = re.compile(rb'[\s,;|"]*$|\s*"?#')


@dataclass(frozen=True)
class Layout:
    """Rows start at byte `start`, on line `first_line`; `preamble` is the text above the header."""

    separator: str
    names: list[str]
    start: int
    first_line: int
    preamble: list[str]


def plain_name(name: str) -> str:
    """A column name without its case, punctuation or leading #."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def read_bytes(path: Path) -> bytes:
    """A text file's content, decompressed, with Unix line ends and no byte-order mark."""
    try:
        with path.open("rb") as file:
            codec = COMPRESSIONS.get(path.suffix.lower())
            data = (pa.CompressedInputStream(file, codec) if codec else file).read()
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"Cannot read {path}: {cause}. Check the path and the file.") from None
    if b"\0" in data[:4096]:
        raise InputError(
            f"{path} is not UTF-8 text. If it is a workbook or UTF-16 ('Unicode text'), save it as "
            "'CSV UTF-8'; if it is compressed or parquet, end its name in .gz, .zst or .parquet."
        )
    data = data.removeprefix(b"\xef\xbb\xbf")
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def lines(path: Path, data: bytes, start: int = 0) -> Iterator[tuple[str, int]]:
    """Each line from byte `start`, and the byte at which the next begins."""
    while start < len(data):
        found = _LINE.match(data, start, start + LONGEST_LINE + 1)
        assert found
        if len(found[1]) > LONGEST_LINE:
            raise InputError(f"{path} has a line longer than the limit of 4 MB. Is it a table?")
        start = found.end()
        yield found[1].decode(errors="replace"), start


def split(line: str, separator: str) -> list[str]:
    if separator == BLANKS:
        line = " ".join(line.split())
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]
    except csv.Error:
        return [line]


def first_rows(path: Path, data: bytes, start: int = 0, count: int = 1) -> list[str]:
    rows = (line for line, _ in lines(path, data, start) if not _NOT_A_ROW.match(line.encode()))
    return list(islice(rows, count))


def _names_over(header: list[str], row: list[str]) -> list[str] | None:
    """A name for each cell of the row, if the header can stand over it."""
    if len(row) == len(header) + 1:
        # R's write.table leaves its column of row names unnamed.
        return ["", *header] if row[-1] or len(header) == 1 else [*header, ""]
    return header[: len(row)] if len(row) <= len(header) and not any(header[len(row) :]) else None


def find_header(path: Path, data: bytes, expected: Collection[str]) -> Layout | None:
    """The first line that holds an expected column name and fits the row under it."""
    wanted = {plain_name(name) for name in expected}
    preamble: list[str] = []
    ragged: Layout | None = None
    titles = 0
    for line, end in lines(path, data):
        for separator in SEPARATORS:
            header = split(line, separator)
            is_prose = separator == BLANKS and header[:1] in (["#"], ["##"])
            if is_prose or wanted.isdisjoint(map(plain_name, header)):
                continue
            row = first_rows(path, data, end)
            cells = split(row[0], separator) if row else header
            names = _names_over(header, cells)
            layout = Layout(separator, names or header, end, len(preamble) + 2, preamble.copy())
            # A title such as "IID" over a wider table is no header.
            if names and (len(header) > 1 or len(cells) == 1):
                return layout
            ragged = ragged or (layout if len(header) > 1 else None)
        preamble.append(line)
        titles += not line.startswith("#")
        if titles > MOST_TITLE_LINES:
            break
    return ragged


def headerless(path: Path, data: bytes, separators: Sequence[str] = SEPARATORS) -> Layout:
    """The layout of a file with no header; its columns are named 1, 2, 3..."""
    row = first_rows(path, data)
    if not row:
        raise InputError(f"{path} has no rows. Check that it was written completely.")
    separator = max(separators, key=lambda separator: len(split(row[0], separator)))
    names = [str(column + 1) for column in range(len(split(row[0], separator)))]
    return Layout(separator, names, 0, 1, [])


def _single_blanks(body: memoryview) -> bytes:
    """The text with one space for each run of blanks, and none at the ends of lines."""
    characters = np.frombuffer(bytes(body).replace(b"\t", b" ") + b"\n", np.uint8)
    blank = characters == ord(" ")
    blank[:-1] &= blank[1:] | (characters[1:] == ord("\n"))
    return (b"\n" + characters[~blank].tobytes()).replace(b"\n ", b"\n")[1:]


def _parse(body: Any, layout: Layout, columns: list[str], quoted: bool) -> Any:
    return pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(body)),
        pyarrow.csv.ReadOptions(
            column_names=[str(column) for column in range(len(layout.names))],
            block_size=LONGEST_LINE,
        ),
        pyarrow.csv.ParseOptions(delimiter=layout.separator, quote_char=quoted and '"'),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(columns, pa.string()),
            include_columns=columns,
            null_values=MISSING_CELLS,
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )


def _complain(
    path: Path, layout: Layout, rows: list[tuple[int, bytes]], quoted: bool
) -> InputError:
    for number, row in rows:
        line = row.decode(errors="replace")
        cells = split(line, layout.separator) if quoted else line.split(layout.separator)
        if len(row) > LONGEST_LINE:
            cause = "is longer than the limit of 4 MB"
        elif quoted and line.count('"') % 2:
            cause = "has a quotation mark that does not close on that line"
        elif len(cells) != len(layout.names):
            cause = f"has {len(cells)} cells ({some(cells)[:200]}) where others have {len(layout.names)}"
        else:
            continue
        return InputError(f"{path}, line {number}, {cause}. Mend or remove the line.")
    return InputError(f"{path} cannot be read as a table. Save it again as TSV or CSV.")


def parse_rows(
    path: Path, data: bytes, layout: Layout, columns: Sequence[int], quoted: bool
) -> tuple[Any, Callable[[int], int]]:
    """The chosen columns as an Arrow table of strings, and a way from a row to its line."""
    keys = [str(column) for column in columns]
    end = len(data)
    while end > layout.start and data[end - 1] == ord("\n"):
        end -= 1
    body: bytes | memoryview = memoryview(data)[layout.start : end + 1]
    count = 1 + np.count_nonzero(np.frombuffer(body, np.uint8)[: end - layout.start] == ord("\n"))
    if layout.separator == BLANKS:
        body = _single_blanks(memoryview(body))
    try:
        table = _parse(body, layout, keys, quoted)
        if table.num_rows == count and not _has_filler(table):
            return table, lambda row: layout.first_line + row
    except pa.ArrowInvalid:
        pass
    # Blank rows, comments or a fault: go line by line.
    numbered = enumerate(bytes(body).split(b"\n"), layout.first_line)
    rows = [(number, row) for number, row in numbered if not _NOT_A_ROW.match(row)]
    if not rows:
        raise InputError(f"{path} has no rows. Check that it was written completely.")
    try:
        table = _parse(b"\n".join(row for _, row in rows) + b"\n", layout, keys, quoted)
    except pa.ArrowInvalid:
        raise _complain(path, layout, rows, quoted) from None
    if table.num_rows != len(rows):
        raise _complain(path, layout, rows, quoted)
    numbers: Integers = np.array([number for number, _ in rows])
    return table, lambda row: int(numbers[row])


def _has_filler(table: Any) -> bool:
    """Whether some row may be blank or a comment, though it has the right number of cells."""
    first = table.column(0)
    return all(column.null_count for column in table.columns) or any(
        pc.any(pc.starts_with(first, mark)).as_py() for mark in "# "
    )
