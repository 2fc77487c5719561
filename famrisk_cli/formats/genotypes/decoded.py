"""What the formats that must be decoded share: split sites, and blocks filled in parallel."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Flags, Integers, Text, text, text_lengths, to_numpy, word
from famrisk_cli.data.genome import Coverage
from famrisk_cli.data.samples import Samples
from famrisk_cli.data.variants import MITOCHONDRIAL, Variants, X, Y
from famrisk_cli.errors import InputError
from famrisk_cli.formats.files import InputFile
from famrisk_cli.genotypes.dosages import DosageBlock
from famrisk_cli.genotypes.matrix import GenotypeMatrix, even_chunks
from famrisk_cli.genotypes.packed import PackedBlock
from famrisk_cli.genotypes.source import Block
from famrisk_cli.kernels.unpacking import pack_counts
from famrisk_cli.resources import budget, parallel_map, spans, spare_memory, thread_spans

# Counts are packed while they are still in the second-level cache.
BATCH_BYTES = 400 << 10

Decode = Callable[[Integers, np.ndarray], None]


@dataclass(frozen=True, eq=False)
class Sites:
    """A file's records as one variant per ALT allele. `alt` numbers it in its record, from 1."""

    variants: Variants
    record: Integers
    alt: Integers
    alleles: Integers

    @staticmethod
    def split(ids: Text, chrom: Text, pos: Integers, ref: Text, alts: Text) -> "Sites":
        """`alts` is comma-separated, or null where a record has none."""
        records = Variants.of(ids, chrom, pos, alts, ref)
        if not pc.any(pc.match_substring(alts, ",")).as_py():
            ones = np.ones(len(pos), np.int32)
            return Sites(records, np.arange(len(pos)), ones, 2 * ones)
        lists = pc.split_pattern(pc.coalesce(alts, word("")), ",")
        record, starts = to_numpy(pc.list_parent_indices(lists)), to_numpy(lists.offsets)
        split = Variants(**vars(records.take(record)) | {"allele": lists.flatten()})
        alt = 1 + np.arange(len(record)) - starts[record]
        return Sites(split, record, alt, 1 + np.diff(starts)[record])

    @staticmethod
    def of_records(records: list[tuple[str | None, str, int, str, str]], path: Path) -> "Sites":
        """From each record's ID, chromosome, position, REF and ALTs."""
        if not records:
            raise InputError(f"{path} has no variants. Check that it was written completely.")
        ids, chrom, pos, ref, alts = zip(*records, strict=True)
        named = text(None if id == "." else id or None for id in ids)
        return Sites.split(named, text(chrom), np.array(pos, np.int32), text(ref), text(alts))

    @cached_property
    def listed_alleles(self) -> Integers:
        """As `alleles`, but 1 where a record has no ALT."""
        return self.alleles - ((self.alleles == 2) & (text_lengths(self.variants.allele) == 0))

    @cached_property
    def may_be_haploid(self) -> Flags:
        return np.isin(self.variants.chrom, (X, Y, MITOCHONDRIAL))

    def label(self, row: int) -> str:
        return f"{self.variants.chrom_name[int(row)]}:{self.variants.pos[row]}"


def samples_named(names: list[str], path: Path, delimiter: str | None) -> Samples:
    """People from single IDs, which `delimiter` may split into FID and IID."""
    if not names:
        raise InputError(f"{path} has no people. Give a file with genotypes.")
    if not delimiter:
        return Samples.of(None, text(names), str(path)).require_unique()
    fid, found, iid = zip(*(name.partition(delimiter) for name in names), strict=True)
    if not all(found):
        name = names[found.index("")]
        raise InputError(f"{path} has the ID {name}, with no {delimiter}. Leave out --id-delim.")
    return Samples.of(text(fid), text(iid), str(path)).require_unique()


class _Rows:
    """Room for some of a source's rows."""

    def __init__(self, source: "DecodedSource", count: int) -> None:
        people = len(source.samples)
        self.block: Block
        self.array: np.ndarray
        if source.has_dosages:
            self.array = np.empty((count, people), np.float32)
            self.block = DosageBlock(self.array)
        else:
            self.block = packed = PackedBlock.empty(count, people)
            self.array = packed.rows
        self._used, self._claiming = 0, threading.Lock()

    def claim(self, count: int) -> slice | None:
        with self._claiming:
            if self._used + count > len(self.array):
                return None
            self._used += count
            return slice(self._used - count, self._used)


@dataclass(frozen=True, eq=False)
class DecodedSource:
    """A source whose subclass fills rows of counts or dosages, on several threads if it can."""

    file: InputFile
    samples: Samples
    sex: Integers
    sites: Sites
    has_dosages: bool
    coverage: Coverage
    # The rows that have been decoded, and each variant's place among them or -1.
    _kept: tuple[_Rows, Integers] | None = field(default=None, kw_only=True)

    @property
    def path(self) -> Path:
        return self.file.path

    @property
    def variants(self) -> Variants:
        return self.sites.variants

    def decoder(self) -> AbstractContextManager[Decode]:
        """A context with a function, for one thread, that decodes ascending rows into an array.

        That holds float32 dosages if the source has them, else int8 counts in rows padded to 4.
        """
        raise NotImplementedError

    def shares(self, count: int) -> list[slice]:
        return thread_spans(count)

    def chunks(self, rows: Integers, size: int) -> list[slice]:
        return even_chunks(len(rows), len(self.samples), self.has_dosages, size)

    def keeping(self, count: int) -> "DecodedSource":
        """The same source, which decodes only once the first `count` rows that are read."""
        return replace(self, _kept=(_Rows(self, count), np.full(len(self.variants), -1)))

    def _fill(self, rows: Integers, out: np.ndarray) -> None:
        people = len(self.samples)
        batch = max(1, BATCH_BYTES // people)

        def fill(share: slice) -> None:
            counts = np.zeros((min(batch, len(rows)), -(-people // 4) * 4), np.int8)
            with self.decoder() as decode:
                for part in spans(share.stop - share.start, batch):
                    wanted = rows[share][part]
                    if self.has_dosages:
                        decode(wanted, out[share][part])
                        continue
                    decode(wanted, counts[: len(wanted)])
                    pack_counts(counts[: len(wanted)].view(np.uint32), out[share][part])

        try:
            parallel_map(fill, self.shares(len(rows)))
        finally:
            self.file.require_unchanged()

    def _block(self, rows: Integers) -> Block:
        if self._kept:
            kept, places = self._kept
            new = rows[places[rows] < 0]
            if room := kept.claim(len(new)):
                if len(new):
                    self._fill(new, kept.array[room])
                    places[new] = np.arange(room.start, room.stop)
                found = places[rows]
                is_run = (np.diff(found) == 1).all()
                return kept.block.take(slice(found[0], found[-1] + 1) if is_run else found)
        self._fill(rows, (own := _Rows(self, len(rows))).array)
        return own.block

    def read(self, rows: Integers) -> AbstractContextManager[Block]:
        return nullcontext(self._block(rows))


def for_many_passes(matrix: GenotypeMatrix) -> GenotypeMatrix:
    """What must be decoded stays in memory, if that leaves a solver room for its own copy."""
    decoded = {part: part.source for part in matrix.parts if isinstance(part.source, DecodedSource)}
    size = sum(
        len(part.rows) * len(source.samples) * (4 if source.has_dosages else 1 / 4)
        for part, source in decoded.items()
    )
    if not 0 < 3 * size <= spare_memory() - budget().plan.most:
        return matrix
    parts = [
        replace(part, source=decoded[part].keeping(len(part.rows))) if part in decoded else part
        for part in matrix.parts
    ]
    return replace(matrix, parts=tuple(parts))
