"""BGEN files. The bgen library reads the header and variant list; it holds the GIL, so the
probabilities of layout 2 are inflated and decoded here, on every thread.
"""

import os
import sqlite3
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import bgen
import deflate
import numpy as np
import pyarrow as pa

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.data.genome import Coverage
from famrisk_cli.data.samples import Samples
from famrisk_cli.errors import InputError, UsageError
from famrisk_cli.formats.conventions import read_oxford_types
from famrisk_cli.formats.files import InputFile
from famrisk_cli.formats.genotypes import Request
from famrisk_cli.formats.genotypes.bed import lenient_sex
from famrisk_cli.formats.genotypes.decoded import (
    Decode,
    DecodedSource,
    Sites,
    samples_named,
)
from famrisk_cli.formats.people import open_people, samples_of
from famrisk_cli.kernels.unpacking import decode_bgen
from famrisk_cli.messages import note

INDEX_QUERY = (
    "SELECT file_start_position, rsid, chromosome, position, allele1, allele2 FROM Variant "
    "ORDER BY file_start_position"
)
# How many records are compared with an index, and with one that is older than its file.
CHECKED_RECORDS, CHECKED_IF_OLDER = 64, 4096
LIBRARY_ERRORS = (ValueError, RuntimeError, OSError, IndexError, OverflowError, MemoryError)
DECODING_ERRORS = (ValueError, struct.error, deflate.DeflateError, pa.ArrowException, OSError)
# With fewer, a block inflates in less time than threads take to hand the GIL over.
FEW_PEOPLE = 2000

_in_turn = threading.Lock()


def _damaged(path: Path, cause: object) -> InputError:
    return InputError(f"Cannot read {path} as BGEN: {cause}. Check that it was copied whole.")


def _identifiers(record: bytes) -> tuple[list[bytes], int, list[bytes], int]:
    """A record's three names, its position, its alleles, and where its genotype block starts."""
    at, names, alleles = 0, [], []
    for _ in range(3):
        names.append(record[at + 2 : (at := at + 2 + struct.unpack_from("<H", record, at)[0])])
    (pos, count), at = struct.unpack_from("<IH", record, at), at + 6
    for _ in range(count):
        alleles.append(record[at + 4 : (at := at + 4 + struct.unpack_from("<I", record, at)[0])])
    return names, pos, alleles, at


def _is_as_listed(record: bytes, listed: Any) -> bool:
    """Whether a record starts as a row of the index says."""
    try:
        (_, *names), pos, alleles, _ = _identifiers(record)
    except struct.error:
        return False
    return (*map(os.fsdecode, names), pos, *map(os.fsdecode, alleles)) == listed[1:]


@dataclass(frozen=True, eq=False)
class BgenSource(DecodedSource):
    """Record r lies from offsets[r] to offsets[r + 1]."""

    offsets: Integers
    compression: str | None
    is_indexed: bool

    def _listed(self, rows: Integers) -> list[Any]:
        """The position and alleles that the index has for each row."""
        own = self.variants.take(rows)
        alleles = (map(str.encode, each.to_pylist()) for each in (own.other_allele, own.allele))
        return [*zip(own.pos.tolist(), *alleles, strict=True)]

    def _probabilities(self, record: bytes, at: int, alleles: int) -> bytes:
        if not self.compression:
            return record[at:]
        (size,) = struct.unpack_from("<I", record, at)
        if size > 10 + len(self.samples) * (1 + 2 * alleles * (alleles + 1)):
            raise ValueError("its genotype block is too long")
        if self.compression == "zlib":
            return deflate.zlib_decompress(memoryview(record)[at + 4 :], size)
        return pa.decompress(memoryview(record)[at + 4 :], size, "zstd", asbytes=True)

    def _read(self, records: Integers) -> Iterator[bytes]:
        """Neighbours are read together."""
        starts, stops = self.offsets[records].tolist(), self.offsets[records + 1].tolist()
        edges = [0, *(np.flatnonzero(np.diff(records) > 1) + 1).tolist(), len(records)]
        for first, end in pairwise(edges):
            run = self.file.read(at := starts[first], stops[end - 1] - at)
            yield from (run[starts[own] - at : stops[own] - at] for own in range(first, end))

    def _inflated(self, rows: Integers) -> tuple[list[bytes], list[int]]:
        """Each row's probability block, and its number of alleles."""
        blocks, counts = [], []
        listed = self._listed(rows) if self.is_indexed else None
        for place, record in enumerate(self._read(self.sites.record[rows])):
            try:
                _, pos, alleles, at = _identifiers(record)
                if listed and (pos, *alleles) != listed[place]:
                    raise InputError(
                        f"{self.path} does not have the variant at {self.sites.label(rows[place])} "
                        "that its .bgi lists. Index the file again, or delete the index."
                    )
                blocks.append(self._probabilities(record, at + 4, len(alleles)))
            except DECODING_ERRORS as error:
                raise _damaged(self.path, f"at {self.sites.label(rows[place])}, {error}") from None
            counts.append(len(alleles))
        return blocks, counts

    def _decode(self, rows: Integers, out: Floats) -> None:
        with _in_turn if len(self.samples) < FEW_PEOPLE else nullcontext():
            blocks, counts = self._inflated(rows)
        about = np.column_stack([[*map(len, blocks)], self.sites.alt[rows], counts])
        joined, fault = b"".join([*blocks, bytes(8)]), np.zeros(1, np.int64)
        decode_bgen(np.frombuffer(joined, np.uint8), about, out, fault)
        if fault[0]:
            label = self.sites.label(rows[fault[0] - 1])
            raise _damaged(self.path, f"{label} is damaged or more than diploid")

    def decoder(self) -> AbstractContextManager[Decode]:
        return nullcontext(self._decode)


def _indexed_records(file: InputFile, header: Any) -> list[Any] | None:
    """The records of a `.bgi` index, if there is one for this very file with all their alleles."""
    index = Path(f"{file.path}.bgi")
    if not index.is_file():
        return None
    try:
        with closing(sqlite3.connect(f"{index.resolve().as_uri()}?immutable=1", uri=True)) as data:
            described = data.execute("SELECT file_size, first_1000_bytes FROM Metadata").fetchone()
            counts = data.execute("SELECT count(*), max(number_of_alleles) FROM Variant").fetchone()
            if described != (file.size, file.read(0, 1000)) or counts != (header.nvariants, 2):
                return None
            records = data.execute(INDEX_QUERY).fetchall()
    except sqlite3.Error:
        return None
    # New positions or alleles leave a file's size and first bytes as they were.
    count = CHECKED_IF_OLDER if index.stat().st_mtime_ns < file.written_at else CHECKED_RECORDS
    for listed in records[:: -(-len(records) // count)]:
        size = 1000 + sum(len(str(cell)) for cell in listed)
        if not _is_as_listed(file.read(listed[0], size), listed):
            return None
    return records


def _read_sample_file(path: str) -> tuple[Samples, Integers]:
    table = open_people(path)
    if table.coding != "01" and not read_oxford_types(table):
        raise InputError(
            f"{path} lacks the second line of a .sample file, which starts with 0. Add it."
        )
    table.read_only(lambda name: name == "sex")
    return samples_of(table).require_unique(), lenient_sex(table)


def open_bgen(name: str, sample_file: str | None, id_delimiter: str | None) -> BgenSource:
    path, file = Path(name), InputFile(name)
    try:
        with bgen.BgenReader(file.name, delay_parsing=True) as reader:
            header = reader.header
            names = reader.samples if header.has_sample_ids and not sample_file else None
            indexed = _indexed_records(file, header)
            records = indexed or [
                (each.fileoffset, each.rsid, each.chrom, each.pos, ref, ",".join(alts))
                for each in reader
                for ref, *alts in [each.alleles]
            ]
    except LIBRARY_ERRORS as error:
        raise _damaged(path, error) from None
    if header.layout != 2:
        raise InputError(f"{path} is BGEN 1.1. Convert it with plink2 --export bgen-1.2.")
    if len(records) != header.nvariants:
        raise _damaged(path, f"it has {len(records):,} of its {header.nvariants:,} variants")
    if sample_file:
        samples, sex = _read_sample_file(sample_file)
    elif names:
        samples, sex = samples_named(names, path, id_delimiter), np.zeros(len(names), np.int8)
    else:
        raise InputError(f"{path} does not name its people. Give its .sample file with --sample.")
    if len(samples) != header.nsamples:
        raise InputError(
            f"{samples.source} has {len(samples):,} people and {path} has {header.nsamples:,}. "
            "Give the .sample file that came with it."
        )
    sites = Sites.of_records([record[1:] for record in records], path)
    offsets = np.array([*(record[0] for record in records), file.size])
    note(f"{path}: using dosages from the genotype probabilities.")
    return BgenSource(
        file, samples, sex, sites, True, Coverage(), offsets, header.compression, bool(indexed)
    )


def open_files(names: Sequence[str], request: Request) -> list[BgenSource]:
    samples = list(request.sample_files) or [""]
    if len(samples) not in (1, len(names)):
        raise UsageError("Give one --sample for all the --bgen files, or one for each.")
    paired = zip(names, samples * len(names), strict=False)
    return [open_bgen(*pair, request.id_delimiter) for pair in paired]
