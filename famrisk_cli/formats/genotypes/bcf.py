"""BCF 2 (VCF specification, section 6). cyvcf2 takes 30 ns a call, and holds the GIL."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
import pyarrow as pa

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import (
    Bytes,
    Integers,
    Text,
    factorize,
    positions,
    take,
    text_lengths,
    to_arrow,
)
from famrisk_cli.data.arrays import text as text_of
from famrisk_cli.errors import InputError
from famrisk_cli.formats.genotypes.decoded import Sites, samples_named
from famrisk_cli.formats.genotypes.seekable import SeekableText
from famrisk_cli.formats.genotypes.vcf import (
    ENDING,
    FIELDS,
    LONGEST_HEADER,
    PIECE_BYTES,
    VcfSource,
    coverage_of,
    describe_fields,
    field_places,
    require_shared_blocks,
)
from famrisk_cli.formats.genotypes.vcf_fields import END_OF_CALL, NO_ALLELE, dosages_of
from famrisk_cli.kernels.bcf import (
    CALLS,
    CELLS,
    CONTIG,
    FIXED_BYTES,
    POS,
    SPAN,
    decode_bcf_calls,
    decode_bcf_dosages,
    find_fields,
    scan_bcf,
)
from famrisk_cli.kernels.unpacking import NO_CALL
from famrisk_cli.kernels.vcf import FIXED_COLUMNS, NO_FIELD, START
from famrisk_cli.resources import budget, parallel_map, require_memory

MAGIC = b"BCF\2"
TYPES = {0: "i1", 1: "i1", 2: "<i2", 3: "<i4", 5: "<f4", 7: "u1"}
PARSING_ERRORS = (ValueError, LookupError, struct.error, TypeError)


def _allele_numbers(coded: Integers) -> Integers:
    is_end = coded == np.iinfo(coded.dtype).min + 1
    return np.where(is_end, END_OF_CALL, np.maximum((coded >> 1) - 1, NO_ALLELE))


@dataclass(frozen=True, eq=False)
class BcfSource(VcfSource):
    def _decode_record(self, data: Bytes, at: int, row: int, out: np.ndarray) -> None:
        """Any record, at tens of microseconds."""
        people, alt = len(self.samples), int(self.sites.alt[row])
        alleles = int(self.sites.listed_alleles[row])
        places = self.fields[self.sites.record[row]].tolist()
        every = np.empty((1 + max(places), 3), np.int64)
        find_fields(data, len(data) - len(ENDING), at, people, every)
        fields = {
            name: np.ndarray((people, width), TYPES[kind], data, start)
            for name, place in zip(FIELDS, places, strict=True)
            if place != NO_FIELD
            for kind, width, start in [every[place].tolist()]
        }
        if "GT" in fields:
            fields["GT"] = _allele_numbers(fields["GT"])
        dosages = dosages_of(fields, alt, alleles, bool(self.sites.may_be_haploid[row]))
        out[:people] = dosages if self.has_dosages else np.nan_to_num(dosages, nan=NO_CALL)

    def decode_run(self, rows: Integers, out: np.ndarray) -> None:
        (data, table), people = self.read_run(rows), len(self.samples)
        size, done = len(data) - len(ENDING), np.zeros(len(rows), bool)
        if self.has_dosages:
            decode_bcf_dosages(data, size, table, np.empty(people, np.int8), out, done)
        else:
            decode_bcf_calls(data, size, table, people, out, done)
        for place in np.flatnonzero(~done).tolist():
            row = int(rows[place])
            try:
                self._decode_record(data, table[place, START], row, out[place])
            except PARSING_ERRORS as error:
                label = self.sites.label(row)
                raise InputError(f"{self.path}, at {label}: {error}. Mend the record.") from None


def _dictionary(header: str, kinds: str, *first: str) -> dict[int, str]:
    """Records refer to names by IDX, or else by their order in the header."""
    numbers = {name: number for number, name in enumerate(first)}
    for line in re.findall(rf"^##(?:{kinds})=(<.*)>", header, re.MULTILINE):
        entries = dict(re.findall(r'[<,] *(\w+)=("(?:[^"\\]|\\.)*"|[^,]*)', line))
        numbers.setdefault(entries["ID"], int(entries.get("IDX", len(numbers))))
    return {number: name for name, number in numbers.items()}


def _scan(text: SeekableText, start: int, people: int) -> Iterator[tuple[Integers, Text]]:
    """A stretch at a time: the numbers and the cells of `scan_bcf`, with places in the file."""
    left = b""
    while start < text.size:
        size = 8 + sum(struct.unpack_from("<II", left)) if len(left) >= 8 else 8
        if start + size > text.size:
            raise ValueError("its last record is cut short")
        require_memory(2 * size, f"Reading {text.path}")
        reach = start + len(left)
        firsts = range(reach, reach + max(size, 2 * budget().threads * PIECE_BYTES), PIECE_BYTES)
        pieces = parallel_map(lambda first: text.read(first, first + PIECE_BYTES), firsts)
        data = np.frombuffer(b"".join([left, *pieces, ENDING]), np.uint8)
        size, found = len(data) - len(ENDING), np.zeros(3, np.int64)
        most = size // FIXED_BYTES + 1
        numbers, ends = np.empty((most, CALLS + 1), np.int64), np.empty(CELLS * most + 1, np.int32)
        scan_bcf(data, size, people, numbers, cells := np.empty(2 * size, np.uint8), ends, found)
        count, reached, is_damaged = found.tolist()
        if is_damaged:
            raise ValueError(f"the record at byte {start + reached:,} is damaged")
        ends = ends[: CELLS * count + 1]
        buffers = [None, *(pa.py_buffer(own.copy()) for own in (ends, cells[: ends[-1]]))]
        yield (
            numbers[:count] + start * (np.arange(CALLS + 1) == CALLS),
            pa.Array.from_buffers(pa.binary(), CELLS * count, buffers),
        )
        left, start = data[reached:size].tobytes(), start + reached


def _described(header: str, numbers: Integers, cells: Text) -> tuple[Sites, Integers, list[str]]:
    """The sites, each record's number among the distinct FORMATs, and those."""
    contigs, keys = _dictionary(header, "contig"), _dictionary(header, "FILTER|INFO|FORMAT", "PASS")
    *words, fields = (take(cells, np.arange(at, len(cells), CELLS)) for at in range(CELLS))
    ids, ref, alts = (pc.cast(own, pa.string()) for own in words)
    is_named = positions(ids, text_of(["", "."])) < 0
    ids = pc.if_else(to_arrow(is_named), ids, text_of([None])[0])
    used, contig = np.unique(numbers[:, CONTIG], return_inverse=True)
    chrom = take(text_of(contigs[number] for number in used.tolist()), contig)
    codes, packed = factorize(fields)
    unpacked = (struct.iter_unpack("=I", cast(bytes, own)) for own in packed)
    formats = [":".join(keys[key] for (key,) in own) for own in unpacked]
    pos = (numbers[:, POS] + 1).astype(np.int32)
    return Sites.split(ids, chrom, pos, ref, alts), codes, formats


def is_bcf(text: SeekableText) -> bool:
    return text.read(0, len(MAGIC)) == MAGIC


def open_bcf(text: SeekableText, id_delimiter: str | None) -> BcfSource:
    path = text.path
    try:
        body = 9 + min(struct.unpack("<I", text.read(5, 9))[0], LONGEST_HEADER)
        header = bytes(text.read(9, body)).decode(errors="replace").rstrip("\0\r\n")
        names = header[header.rindex("#CHROM\t") :].split("\t")[FIXED_COLUMNS:]
        samples = samples_named(names, path, id_delimiter)
        scanned = [each for each in _scan(text, body, len(samples)) if len(each[0])]
        if not scanned:
            raise InputError(f"{path} has no variants. Check that it was written completely.")
        numbers = np.concatenate([own for own, _ in scanned])
        cells = pa.concat_arrays([own for _, own in scanned])
        sites, codes, formats = _described(header, numbers, cells)
    except PARSING_ERRORS as error:
        raise InputError(f"Cannot read {path} as BCF: {error!r}. Copy it again.") from None
    require_shared_blocks(path, formats, len(samples), has_ends=True)
    fields, sex = field_places(formats)[codes], np.zeros(len(samples), np.int8)
    has_dosages = describe_fields(path, fields, sites)
    is_longer = numbers[:, SPAN] > text_lengths(sites.variants.other_allele)[sites.alt == 1]
    coverage = coverage_of(header, path, sites, (numbers[:, POS] + numbers[:, SPAN]) * is_longer)
    places = np.append(numbers[:, CALLS], text.size)
    return BcfSource(text.file, samples, sex, sites, has_dosages, coverage, text, places, fields)
