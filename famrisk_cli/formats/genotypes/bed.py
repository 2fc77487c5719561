"""PLINK 1 filesets, with the `.bed` mapped into memory."""

import mmap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from famrisk_cli.data.arrays import Bytes, Floats, Integers, factorize
from famrisk_cli.data.genome import Coverage
from famrisk_cli.data.samples import FEMALE, MALE, UNKNOWN_SEX, Samples
from famrisk_cli.data.variants import Variants
from famrisk_cli.errors import InputError
from famrisk_cli.formats.conventions import FAM_COLUMNS
from famrisk_cli.formats.files import InputFile
from famrisk_cli.formats.genotypes import Request, fileset_prefix
from famrisk_cli.formats.people import samples_of
from famrisk_cli.formats.tables import delimited
from famrisk_cli.formats.tables.readers import TextFile, TextReader
from famrisk_cli.formats.tables.table import Table, table_of
from famrisk_cli.genotypes.matrix import MAX_CHUNK_VARIANTS
from famrisk_cli.genotypes.packed import PackedBlock
from famrisk_cli.kernels.products import GROUP, SLACK
from famrisk_cli.resources import parallel_map, run_each

MAGIC = b"\x6c\x1b\x01"
BIM_COLUMNS = ("chrom", "variant_id", "centimorgans", "pos", "allele_1", "allele_2")
# Past this many bytes between wanted rows, reading ahead fetches mostly unwanted ones.
SPARSE_GAP = 256 << 10
SAMPLED_ROWS = 128
MAX_COPIED_BYTES = 1 << 20


def is_position(name: str, cell: str) -> bool:
    return name == "pos" and cell.isdecimal()


def _read_plink_table(path: Path, names: tuple[str, ...], unused: tuple[str, ...]) -> Table:
    file = TextFile(path)
    pieces = file.pieces()
    data = next(pieces, b"")
    layout = delimited.headerless(path, data, ("\t",))
    if len(layout.names) != len(names):
        layout = delimited.headerless(path, data, ("\t", delimited.BLANKS))
    if len(layout.names) == len(names) - 1:
        names = tuple(name for name in names if name != "centimorgans")
    if len(layout.names) < len(names):
        raise InputError(
            f"{path} has {len(layout.names)} columns, where PLINK writes {len(names)} "
            f"({', '.join(names)}). Write the fileset again with plink2 --make-bed."
        )
    layout.names[: len(names)] = names
    wanted = {delimited.plain_name(name) for name in names if name not in unused}
    every = chain([data], pieces)
    reader = TextReader(path, every, layout, file, quoted=False, is_number=is_position)
    return table_of(reader, wanted.__contains__)


def read_positions(table: Table, name: str) -> Integers:
    """Base-pair positions; 0 where there is none."""
    values = table.numbers(name)
    with np.errstate(invalid="ignore"):
        positions = values.astype(np.int32)
    if (changed := (positions != values) | (positions == -(2**31))).any():
        if (wrong := changed & ~np.isnan(values)).any():
            table.fail(name, wrong, "is not a position. Write a whole number below 2^31.")
        positions[changed] = 0
    return positions


def read_bim(path: Path) -> Variants:
    table = _read_plink_table(path, BIM_COLUMNS, unused=("centimorgans",))
    texts = [partial(table.text, name) for name in ("variant_id", "chrom", "allele_1", "allele_2")]
    ids, chrom, first, second, pos = run_each(*texts, partial(read_positions, table, "pos"))
    return Variants.of(ids, chrom, pos, first, second)


def lenient_sex(table: Table) -> Integers:
    """PLINK allows any code for unknown, and sex matters only on X, which then asks for it."""
    codes, cells = (
        factorize(table.text("sex")) if table.find("sex") else (np.full(len(table), -1), [])
    )
    known = {"1": MALE, "2": FEMALE, "m": MALE, "f": FEMALE, "male": MALE, "female": FEMALE}
    return np.array([known.get(cell.lower(), UNKNOWN_SEX) for cell in [*cells, ""]], np.int8)[codes]


def read_fam(path: Path) -> tuple[Samples, Integers]:
    table = _read_plink_table(path, FAM_COLUMNS, unused=("father_id", "mother_id", "status"))
    samples = samples_of(table)
    # On every thread, so that only their sorting is left to share a step with the sexes.
    _ = samples.prints
    return samples, run_each(samples.require_unique, partial(lenient_sex, table))[1]


@dataclass(frozen=True, eq=False)
class BedSource:
    file: InputFile
    samples: Samples
    sex: Integers
    variants: Variants
    has_dosages = False
    coverage = Coverage()

    @property
    def row_bytes(self) -> int:
        return -(-len(self.samples) // 4)

    def dense(self, people: Integers, rows: Integers, dtype: np.dtype, threads: int) -> Floats:
        """People x variants. Given the counts, bed-reader opens neither the .fam nor the .bim."""
        import bed_reader

        shape = len(self.samples), len(self.variants)
        with bed_reader.open_bed(self.file.name, *shape, count_A1=True, num_threads=threads) as bed:
            values = bed.read((people, rows), dtype.name)
        self.file.require_unchanged()
        return values

    def chunks(self, rows: Integers, size: int) -> list[slice]:
        """A chunk spans at most `size` bytes of the file, since pages near a row are mapped too."""
        reach = max(GROUP, size // self.row_bytes // GROUP * GROUP)
        # The file's last rows must be copied, so they do not take a large chunk with them.
        at_end = int(np.searchsorted(rows, len(self.variants) - 1 - SLACK // self.row_bytes))
        chunks, start = [], 0
        while start < len(rows):
            stop = min(int(np.searchsorted(rows, rows[start] + reach)), start + MAX_CHUNK_VARIANTS)
            # Whole groups of rows give the same sums, however many chunks are read as one.
            stop -= (stop - start) % GROUP if start + GROUP < stop < len(rows) else 0
            if start < at_end < stop and (stop - start) * self.row_bytes > MAX_COPIED_BYTES:
                stop = start + ((at_end - start) // GROUP * GROUP or stop - start)
            chunks.append(slice(start, stop))
            start = stop
        return chunks

    @contextmanager
    def read(self, rows: Integers) -> Iterator[PackedBlock]:
        """Each chunk has its own map, which goes with the block, so resident memory stays flat."""
        offsets = len(MAGIC) + rows * self.row_bytes
        start = int(offsets[0]) // mmap.ALLOCATIONGRANULARITY * mmap.ALLOCATIONGRANULARITY
        wanted = int(offsets[-1]) + self.row_bytes + SLACK - start
        length = min(wanted, len(MAGIC) + len(self.variants) * self.row_bytes - start)
        self.file.require_unchanged()
        with self.file.explained():
            mapped = mmap.mmap(self.file.descriptor, length, prot=mmap.PROT_READ, offset=start)
        offsets -= start
        if length > len(rows) * (self.row_bytes + SPARSE_GAP) or len(rows) == 1:
            mapped.madvise(mmap.MADV_RANDOM)
            for offset in offsets.tolist():
                page = offset - offset % mmap.PAGESIZE
                mapped.madvise(mmap.MADV_WILLNEED, page, offset + self.row_bytes - page)
        block = PackedBlock(np.frombuffer(mapped, np.uint8), offsets, len(self.samples))
        # At the end of the file there is no slack for the kernels to read.
        yield block if length == wanted else PackedBlock.of(block.to_bytes(), block.people)
        self.file.require_unchanged()


def _last_byte_disagrees(tails: Bytes, people: int) -> bool:
    """Whether the ends of some rows show more or fewer people than a `.fam` of the right size has.

    Writers pad a row with one constant, usually zero, which reads as two copies of allele 1.
    """
    codes = ((tails[:, :, None] >> np.arange(0, 8, 2)) & 3).reshape(len(tails), -1)
    last = codes.shape[1] - 1 - -people % 4
    if (codes[:, last + 1 :] != codes[0, last + 1 :]).any():
        return True
    chance_of_zeros = ((codes[:, :last] == 0).sum(axis=1) + 1) / (last + 1)
    return people % 4 != 1 and not codes[:, last].any() and np.log10(chance_of_zeros).sum() < -30


def _check_bed(source: BedSource) -> None:
    path, people, variants = source.file.path, len(source.samples), len(source.variants)
    expected, tail = len(MAGIC) + variants * source.row_bytes, min(source.row_bytes, 16)
    ends = len(MAGIC) + source.row_bytes * np.arange(1, variants + 1, -(-variants // SAMPLED_ROWS))
    magic, size = source.file.read(0, len(MAGIC)), source.file.size
    tails = b"".join(source.file.read(end - tail, tail) for end in ends.tolist())
    if magic != MAGIC:
        cause = "is sample-major" if magic == MAGIC[:2] + b"\0" else "is not a PLINK .bed file"
        raise InputError(f"{path} {cause}. Write it variant-major with plink --make-bed.")
    if size != expected:
        raise InputError(
            f"{path} has {size:,} bytes, but the {people:,} people of its .fam and the "
            f"{variants:,} variants of its .bim need {expected:,}. Either the .bed is truncated, "
            "or the .fam or .bim has the wrong length. Copy the three files again from one fileset."
        )
    if _last_byte_disagrees(np.frombuffer(tails, np.uint8).reshape(-1, tail), people):
        raise InputError(
            f"{path} holds calls for a few more or fewer people than the {people:,} of its .fam, "
            "so the .fam has the wrong length. Copy the three files again from one fileset."
        )


def open_files(prefixes: Sequence[str], request: Request) -> list[BedSource]:
    """A `.fam` that is a copy of the first, as a chromosome's often is, is not parsed again."""
    prefixes = [fileset_prefix(prefix, "bfile") for prefix in prefixes]
    beds = {prefix: InputFile(f"{prefix}.bed") for prefix in prefixes}
    first = Path(f"{prefixes[0]}.fam")
    shared = read_fam(first)
    original = InputFile(first)
    content = original.read(0, original.size) if len(prefixes) > 1 else b""

    def open_one(prefix: str) -> BedSource:
        fam = Path(f"{prefix}.fam")
        is_copy = fam == first or InputFile(fam).read(0, len(content) + 1) == content
        samples, sex = shared if is_copy else read_fam(fam)
        source = BedSource(beds[prefix], samples, sex, read_bim(Path(f"{prefix}.bim")))
        source.file.require_still_named()
        _check_bed(source)
        return source

    return parallel_map(open_one, prefixes)


def open_bed(prefix: str) -> BedSource:
    return open_files([prefix], Request())[0]
