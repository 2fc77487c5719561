"""The sizes of a job, judged from its options and from samples of its files."""

import os
import re
import struct
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from famrisk_cli.data.samples import MAX_PEOPLE
from famrisk_cli.errors import InputError
from famrisk_cli.formats.tables.delimited import CHUNK, COMPRESSIONS
from famrisk_cli.formats.tables.table import PARQUET_SUFFIXES
from famrisk_cli.genotypes.matrix import CHUNK_BYTES
from famrisk_cli.options.common import RunOptions
from famrisk_cli.options.declare import expand_names
from famrisk_cli.runtime.identity import files_by_option

MAX_VARIANTS = 500_000_000
SAMPLE_BYTES, HEAD_BYTES, MAX_DECOMPRESSED = 1 << 15, 1 << 20, 1 << 26
# Zstandard gives nothing until it has a whole block. bzip2 is too slow to sample.
COMPRESSED_SAMPLES = {"gzip": 1 << 16, "zstd": 1 << 18, "bz2": 0}
# A compressed call may become a dosage of four bytes.
MAX_EXPANSION = 32
PEOPLE_TABLES = ("pred", "scores", "fh", "pheno", "ukb")
TABLES = (*PEOPLE_TABLES, "covar", "pcs", "pedigree", "weights", "sumstats")
VCF_LABELS = 9
COMMENT = re.compile(r"#(#|.*=)")
NUMBER = re.compile(r"[-+.\deE]*|NA|nan")

Files = Mapping[str, Sequence[Path]]


@dataclass(frozen=True)
class Sizes:
    """`people` and `variants` are those used, of the `listed` ones. `terms` are covariates'.

    `scores` are also the columns to evaluate, and `effects` the weights of all scores together.
    `chunk` and `text` are the bytes of genotypes and of a table that are read at a time.
    """

    listed_people: int
    listed_variants: int
    people: int
    variants: int
    outcomes: int = 1
    terms: int = 0
    scores: int = 1
    weights: int = 0
    effects: int = 0
    relatives: int = 0
    statistics: int = 0
    chunk: int = 0
    text: int = 0


def _is_readable(path: Path) -> bool:
    return path.is_file() and os.access(path, os.R_OK)


def _decompressed(data: bytes, codec: str, head: int) -> tuple[bytes, int]:
    """The start of the text, and its length as far as the data go."""
    start, length = b"", 0
    # Data that are cut short end in an error.
    with suppress(OSError), pa.CompressedInputStream(pa.BufferReader(data), codec) as stream:
        while length < MAX_DECOMPRESSED and (piece := stream.read(SAMPLE_BYTES // 8)):
            start, length = start + piece if length < head else start, length + len(piece)
    return start, length


def _sampled_text(path: Path, head: int = SAMPLE_BYTES) -> tuple[list[bytes], int]:
    """Samples of a file's text, the first from its start; and about how long it all is."""
    codec = "gzip" if path.suffix == ".bcf" else COMPRESSIONS.get(path.suffix.lower())
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if codec:
            start, length = _decompressed(data := file.read(COMPRESSED_SAMPLES[codec]), codec, head)
            return [start], size * length // max(1, len(data))
        starts = sorted({0, max(0, size - head) // 2, max(0, size - head)})
        return [os.pread(file.fileno(), head, start) for start in starts], size


def _filled_lines(sample: bytes) -> int:
    """Blank lines, of which some files have many, are no rows. Nor is text with no line end."""
    characters = np.frombuffer(sample.translate(None, b" \t") + b"\n", np.uint8)
    is_end = (characters == ord("\n")) | (characters == ord("\r"))
    return int(np.count_nonzero(is_end[1:] > is_end[:-1])) if is_end[:-1].any() else 0


@dataclass(frozen=True)
class Glimpse:
    """About how many `rows` and bytes of `text` a table has, and its `start`, if it tells."""

    rows: int = 0
    text: int = 0
    start: bytes = b""

    @staticmethod
    def of(path: Path) -> "Glimpse":
        if not _is_readable(path):
            return Glimpse()
        if path.suffix.lower() in PARQUET_SUFFIXES:
            import pyarrow.parquet

            # Its reader reports a damaged file.
            with suppress(OSError, ValueError), path.open("rb") as file:
                stored = pyarrow.parquet.read_metadata(file)
                return Glimpse(stored.num_rows, 0, "\t".join(stored.schema.names).encode())
            return Glimpse()
        samples, size = _sampled_text(path)
        rows = sum(map(_filled_lines, samples))
        return Glimpse(size * rows // max(1, sum(map(len, samples))), size, samples[0])

    @cached_property
    def lines(self) -> list[str]:
        first = self.start.decode(errors="replace").splitlines()
        return [line for line in first if line.strip() and not COMMENT.match(line)] or [""]

    def cells(self, line: str) -> list[str]:
        return line.split(next((mark for mark in "\t;," if mark in self.lines[0]), None))

    @property
    def names(self) -> list[str]:
        return self.cells(self.lines[0].lstrip("#"))

    def scores(self) -> int:
        from famrisk_cli.formats.layouts.weight_columns import is_reserved

        return max(1, sum(not is_reserved(name) for name in self.names))

    def terms(self, chosen: Sequence[str], categorical: Collection[str]) -> int:
        """Of covariates: one for a number, and one for each level that is seen of a category."""
        from famrisk_cli.formats.covariates import MAX_LEVELS

        rows, count = [self.cells(line) for line in self.lines[1:-1]], 0
        for at, name in enumerate(self.names):
            if name in chosen or not (chosen or name in ("FID", "IID")):
                seen = {row[at] for row in rows if at < len(row)}
                is_category = name in categorical or not all(map(NUMBER.fullmatch, seen))
                count += min(len(seen), MAX_LEVELS) if is_category else 1
        return count


def estimated_rows(path: Path) -> int:
    return Glimpse.of(path).rows


def _bgen_shape(path: Path) -> tuple[int, int]:
    """People and variants, if the header is one; its reader reports any other."""
    if not _is_readable(path):
        return 0, 0
    with path.open("rb") as file:
        variants, people, magic = struct.unpack("<8xII4s", file.read(20).ljust(20))
    return (people, variants) if magic == b"bgen" else (0, 0)


def _vcf_shape(path: Path) -> tuple[int, int]:
    """The people of the sampled header, and the records that so many would make of the file."""
    if not _is_readable(path):
        return 0, 0
    samples, size = _sampled_text(path, HEAD_BYTES)
    header, _, records = samples[0].partition(b"#CHROM")[2].partition(b"\n")
    people = max(0, header.count(b"\t") + 1 - VCF_LABELS)
    if path.suffix != ".bcf" and (count := records.count(b"\n")):
        return people, size * count // len(records)
    return people, size // (2 * people + 40) if people else 0


def _genotype_shapes(files: Files) -> tuple[dict[Path, int], dict[Path, int]]:
    """The people and the variants of each file."""
    people, variants = dict[Path, int](), dict[Path, int]()
    for option, endings in (("bfile", (".fam", ".bim")), ("pfile", (".psam", ".pvar"))):
        for counts, ending in zip((people, variants), endings, strict=True):
            named = files.get(option, [])
            found = [path for path in named if path.name.endswith((ending, f"{ending}.zst"))]
            counts |= {path: estimated_rows(path) for path in found}
    for path in files.get("bgen", []):
        people[path], variants[path] = _bgen_shape(path)
    return people, variants


def about(count: int, what: str) -> str:
    return f"about {round(count, 2 - len(str(count))):,} {what}"


def _within_limit(counts: dict[Path, int], total: int, limit: int, what: str) -> int:
    if total > limit:
        raise InputError(
            f"There are {about(total, what)} (see {max(counts, key=counts.__getitem__)}), and the "
            f"limit is {limit:,}. Split the files, and run each share by itself."
        )
    return total


def _is_given(given: Mapping[str, Any], *options: str) -> bool:
    return any(map(given.get, options))


def sizes_of(options: RunOptions) -> tuple[Sizes, Sizes]:
    """The least and the most that the job may be. A job past a limit is refused."""
    files, given = files_by_option(options), vars(options)
    tables = {name: [*map(Glimpse.of, files.get(name, []))] for name in (*TABLES, "keep")}
    rows = {name: [table.rows for table in tables[name]] for name in tables}
    by_people, by_variants = _genotype_shapes(files)
    # The index or the weights may spare a VCF from being read whole.
    vcfs = [*map(_vcf_shape, files.get("vcf", []))]
    if not by_people and not vcfs:
        name = next((name for name in PEOPLE_TABLES if rows[name]), "pheno")
        by_people = dict(zip(files.get(name, []), rows[name], strict=True))
    people = _within_limit(by_people, max(by_people.values(), default=0), MAX_PEOPLE, "people")
    variants = _within_limit(by_variants, sum(by_variants.values()), MAX_VARIANTS, "variants")
    people = max([people, *(shape[0] for shape in vcfs)])
    most_variants = variants + sum(shape[1] for shape in vcfs)
    encoded = [path for option in ("pfile", "bgen", "vcf") for path in files.get(option, [])]
    decoded = MAX_EXPANSION * sum(path.stat().st_size for path in encoded)
    covariates = expand_names(given.get("covar_cols"))
    least = Sizes(
        listed_people=people,
        listed_variants=variants,
        people=0 if _is_given(given, "keep", "remove") else people,
        variants=0 if _is_given(given, "extract", "exclude", "chr") else variants,
        outcomes=max(1, len(expand_names(given.get("pheno_col")))),
        terms=len(covariates),
        weights=max(rows["weights"], default=0),
        relatives=sum(rows["pedigree"]),
        statistics=sum(rows["sumstats"]),
        chunk=min(max(people * variants // 4, decoded), CHUNK_BYTES),
        text=min(2 * CHUNK, max([0, *(table.text for name in TABLES for table in tables[name])])),
    )
    categorical = [name.partition("=")[0] for name in expand_names(given.get("categorical"))]
    terms = sum(table.terms(covariates, categorical) for table in tables["covar"])
    scores = [own.scores() for own in tables["weights"]]
    chosen = expand_names(given.get("pred_cols") or given.get("score_col"))
    others = chosen or [name for own in tables["pred"] + tables["scores"] for name in own.names]
    return least, replace(
        least,
        listed_variants=most_variants,
        people=min([people, *(count for count in rows["keep"] if count)]),
        variants=most_variants,
        terms=max(terms, len(covariates)),
        scores=max(1, sum(scores), len(others)),
        effects=sum(count * own for count, own in zip(rows["weights"], scores, strict=True)),
    )
