"""The layout of a text table: where its header is, what separates its cells, which lines count."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

from famrisk_cli.errors import InputError
from famrisk_cli.resources import require_memory

BLANKS = " "
SEPARATORS = ("\t", ";", ",", "|", BLANKS)
MISSING_CELLS = ["", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "."]
COMPRESSIONS = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
MAX_TITLE_LINES = 50
LONGEST_LINE = 4 << 20
MAX_COLUMNS = 100_000
# Small enough for the allocator to use the same pages again, which halves the time of reading.
CHUNK = 4 << 20
PED_CELLS_BYTES = 4096

_LINE = re.compile(rb"([^\n]*)\n?")
_UCSC_TITLES = re.compile(rb"(?:(?:#.*\n){0,50}(?:browser [a-z]|track \w+=).*\n){1,50}")
_GENOTYPED_LINE = re.compile(rb"^[ \t]*(?:\S+[ \t]+){4}-?\d[ \t][^\r\n]{1000}", re.MULTILINE)
NOT_A_ROW = re.compile(rb'[\s,;|"]*$|\s*"?#')


class NoRowsError(InputError):
    """An error for most tables, but a list may be empty."""

    @staticmethod
    def of(path: Path) -> "NoRowsError":
        return NoRowsError(f"{path} has no rows. Check that it was written completely.")


@dataclass(frozen=True)
class Layout:
    """Rows start at byte `start`, on line `first_line`; `preamble` is the text above the header."""

    separator: str
    names: list[str]
    start: int
    first_line: int
    preamble: list[str]
    has_header: bool = True


@lru_cache(4096)
def plain_name(name: str) -> str:
    """A column name without its case, punctuation or leading #."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def format_suffix(path: Path) -> str:
    """`.fam` for `a.fam` and `a.FAM.gz`."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def without_genotypes(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A `.ped` cut to six cells a line, if genotypes follow them: such lines have no limit."""
    first = next(chunks, b"")
    if not _GENOTYPED_LINE.search(first[: 1 << 16]):
        yield from chain([first], chunks)
        return
    start = b""
    for chunk in chain([first], chunks, [b"\n"]):
        *ended, start = (line[:PED_CELLS_BYTES] for line in (start + chunk).split(b"\n"))
        if ended:
            yield b"".join(b" ".join(line.split(None, 6)[:6]) + b"\n" for line in ended)


def _too_long(path: Path, line: bytes) -> InputError:
    return InputError(
        f"{path} has a line longer than the limit of 4 MB, which starts "
        f"{line[:30].decode(errors='replace')!r}. Check that the file is a table."
    )


def whole_lines(path: Path, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The text in runs of whole lines, with Unix line ends and no byte-order mark."""
    chunk, rest = next(chunks, b"").removeprefix(b"\xef\xbb\xbf"), b""
    if b"\0" in chunk[:4096] or chunk.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(
            f"{path} is not UTF-8 text. If it is a workbook or UTF-16 ('Unicode text'), save it as "
            "'CSV UTF-8'; if it is compressed or parquet, end its name in .gz, .zst or .parquet."
        )
    for following in chain(chunks, [b""]):
        # A last \r may be half of a line end, so it waits for the next piece.
        end = chunk.rfind(b"\n") + 1
        end = max(end, chunk.rfind(b"\r", end, -1) + 1) if following else len(chunk)
        if following and not end:
            rest, chunk = b"", rest + chunk + following
            if len(chunk) - len(following) > LONGEST_LINE:
                raise _too_long(path, chunk)
            continue
        piece = rest + memoryview(chunk)[:end] if rest else chunk[:end]
        rest, chunk = chunk[end:], following
        require_memory(4 * len(piece), f"Reading {path}")
        piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in piece else piece
        # Only the first line can span two chunks.
        if len(piece) > LONGEST_LINE and piece.find(b"\n", 0, LONGEST_LINE + 1) < 0:
            raise _too_long(path, piece)
        yield piece


def _require_narrow(path: Path, line: bytes) -> None:
    cells = max(len(line.split(None, MAX_COLUMNS)), *(line.count(mark) + 1 for mark in b"\t;,|"))
    if cells > MAX_COLUMNS:
        raise InputError(
            f"{path} has a line with more than the limit of {MAX_COLUMNS:,} columns. Keep only "
            "the columns that you need, with a row per person or variant."
        )


def lines(path: Path, data: bytes, start: int = 0) -> Iterator[tuple[str, int]]:
    """Each line from byte `start`, and the byte at which the next begins."""
    while start < len(data):
        found = _LINE.match(data, start, start + LONGEST_LINE + 1)
        assert found
        if len(found[1]) > LONGEST_LINE:
            raise _too_long(path, found[1])
        if len(found[1]) >= MAX_COLUMNS:
            _require_narrow(path, found[1])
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
    rows = (line for line, _ in lines(path, data, start) if not NOT_A_ROW.match(line.encode()))
    return list(islice(rows, count))


def _names_over(header: list[str], row: list[str]) -> list[str] | None:
    """A name for each cell of the row, if the header can stand over it."""
    if len(row) == len(header) + 1:
        # R's write.table leaves its column of row names unnamed.
        return ["", *header] if row[-1] or len(header) == 1 else [*header, ""]
    return header[: len(row)] if len(row) <= len(header) and not any(header[len(row) :]) else None


def _is_delimited_header(line: str, wanted: set[str]) -> bool:
    cells = re.split(r"[\t;,|]", line)
    return len(cells) > 1 and not wanted.isdisjoint(map(plain_name, cells))


def find_header(path: Path, data: bytes, expected: Collection[str]) -> Layout | None:
    """The first line that holds an expected column name and fits the row under it."""
    wanted = {plain_name(name) for name in expected}
    preamble: list[str] = []
    ragged: Layout | None = None
    titles = 0
    for line, end in lines(path, data):
        titles += not line.startswith("#")
        for separator in () if line.startswith("##") else SEPARATORS:
            header = split(line, separator)
            is_prose = separator == BLANKS and header[:1] == ["#"]
            if is_prose or wanted.isdisjoint(map(plain_name, header)):
                continue
            # Each near miss reads ahead, so comments that look like headers are limited too.
            titles += line.startswith("#")
            row = first_rows(path, data, end)
            cells = split(row[0], separator) if row else header
            # A title may have as many words as the header under it has columns.
            if separator == BLANKS and row and _is_delimited_header(row[0], wanted):
                continue
            names = _names_over(header, cells)
            layout = Layout(separator, names or header, end, len(preamble) + 2, preamble.copy())
            # A title such as "IID" over a wider table is no header.
            if names and (len(header) > 1 or len(cells) == 1):
                return layout
            # "Subject ID" between tabs is one name, not two.
            is_tabbed = separator == BLANKS and row and 0 < line.count("\t") == row[0].count("\t")
            ragged = ragged or (layout if len(header) > 1 and not is_tabbed else None)
        preamble.append(line)
        if titles > MAX_TITLE_LINES:
            break
    return ragged


def headerless(path: Path, data: bytes, separators: Sequence[str] = SEPARATORS) -> Layout:
    """The layout of a file with no header; its columns are named 1, 2, 3..."""
    titles = _UCSC_TITLES.match(data)
    start = titles.end() if titles else 0
    row = first_rows(path, data, start)
    if not row:
        raise NoRowsError.of(path)
    separator = max(separators, key=lambda separator: len(split(row[0], separator)))
    # Between tabs a cell may hold blanks, except in PLINK's files, which name their separators.
    if separators is SEPARATORS and row[0].strip().count("\t") > 1:
        separator = "\t"
    names = [str(column + 1) for column in range(len(split(row[0], separator)))]
    return Layout(separator, names, start, 1 + data.count(b"\n", 0, start), [], has_header=False)
