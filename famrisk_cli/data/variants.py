"""Variants: where they are, what they are called, and which allele is counted."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Flags, Integers, Text, factorize, join_text, take, to_arrow
from famrisk_cli.resources import parallel_map, spans

HUMAN_AUTOSOMES = 22
# These codes are the same in every species.
UNPLACED, X, Y, PSEUDO_AUTOSOMAL, MITOCHONDRIAL = 0, 23, 24, 25, 26
NAMED_CHROMOSOMES = {"X": X, "Y": Y, "XY": PSEUDO_AUTOSOMAL, "MT": MITOCHONDRIAL}
SYNONYMS = {"PAR1": "XY", "PAR2": "XY", "M": "MT"}
# Another species' chromosomes from 23 on are shifted by this, past those four.
SHIFT, FIRST_CONTIG = 1 << 28, 1 << 29

_autosomes = ContextVar("autosomes", default=HUMAN_AUTOSOMES)


@contextmanager
def chromosome_set(autosomes: int | None) -> Iterator[None]:
    """Inside, numbers are read as in PLINK: X, Y, XY and MT follow this many autosomes."""
    token = _autosomes.set(autosomes or HUMAN_AUTOSOMES)
    try:
        yield
    finally:
        _autosomes.reset(token)


def autosome_count() -> int:
    return _autosomes.get()


def is_human() -> bool:
    return autosome_count() == HUMAN_AUTOSOMES


def bare_name(name: str) -> str:
    return name.strip().upper().removeprefix("CHROM_").removeprefix("CHR").removesuffix(".0")


def chromosome_code(name: str) -> int:
    """The number for `chr1`, `01`, `X` or `MT`; any other contig gets a hash of its name."""
    bare = bare_name(name)
    if bare.isdecimal() and len(bare) < 9:
        number, past_autosomes = int(bare), int(bare) - autosome_count()
        if 0 < past_autosomes <= len(NAMED_CHROMOSOMES):
            return X + past_autosomes - 1
        return number if number < X or is_human() else number + SHIFT
    named = NAMED_CHROMOSOMES.get(SYNONYMS.get(bare, bare))
    return named or FIRST_CONTIG + zlib.crc32(bare.encode()) % FIRST_CONTIG


def chromosome_codes(names: Text) -> Integers:
    codes = np.empty(len(names), np.int32)

    def fill(rows: slice) -> None:
        # In a sorted file, most pieces lie on one chromosome.
        own = names[rows]
        index, distinct = factorize(own[:1] if own[1:].equals(own[:-1]) else own)
        codes[rows] = np.array([*map(chromosome_code, distinct), UNPLACED], np.int32)[index]

    parallel_map(fill, spans(len(names), 1 << 14))
    return codes


def chromosome_name(code: int) -> str:
    names = {number: name for name, number in NAMED_CHROMOSOMES.items()}
    return names.get(code, str(code % SHIFT) if code < FIRST_CONTIG else "other contigs")


def chromosome_numbers(codes: Integers) -> Integers:
    """PLINK's numbers, which are in the genome's order."""
    is_named = (codes >= X) & (codes <= MITOCHONDRIAL)
    unshifted = np.where(codes < FIRST_CONTIG, codes % SHIFT, codes)
    return np.where(is_named, codes - HUMAN_AUTOSOMES + autosome_count(), unshifted)


def is_autosome(codes: Integers) -> Flags:
    return (codes != UNPLACED) & (chromosome_numbers(codes) <= autosome_count())


@dataclass(frozen=True, eq=False)
class Variants:
    """Genotypes count copies of `allele`. A multi-allelic site is one variant per ALT allele.

    `chrom` is a `chromosome_code` and `chrom_name` is as the file spells it. `id` may hold nulls.
    """

    id: Text
    chrom_name: Text
    chrom: Integers
    pos: Integers
    allele: Text
    other_allele: Text

    @staticmethod
    def of(id: Text, chrom_name: Text, pos: Integers, allele: Text, other: Text) -> "Variants":
        return Variants(id, chrom_name, chromosome_codes(chrom_name), pos, allele, other)

    @staticmethod
    def concatenate(parts: Sequence["Variants"]) -> "Variants":
        if len(parts) == 1:
            return parts[0]
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Variants(
            *(
                np.concatenate(each) if isinstance(each[0], np.ndarray) else pa.concat_arrays(each)
                for each in columns
            )
        )

    def __len__(self) -> int:
        return len(self.pos)

    def take(self, index: Integers | Flags | slice) -> "Variants":
        return Variants(
            *(
                column[index] if isinstance(column, np.ndarray) else take(column, index)
                for column in vars(self).values()
            )
        )

    def columns(self) -> dict[str, Text]:
        """The leading columns of a table with a row per variant, named as in a weights table."""
        return {
            "variant_id": self.id,
            "chrom": self.chrom_name,
            "pos": to_arrow(self.pos),
            "effect_allele": self.allele,
            "other_allele": self.other_allele,
        }

    def names(self) -> Text:
        """As `--extract` lists them: the ID, or chrom:pos:other:allele where there is none."""
        if not self.id.null_count:
            return self.id
        place = (self.chrom_name, to_arrow(self.pos), self.other_allele, self.allele)
        return pc.coalesce(self.id, join_text(*place, separator=":"))

    def labels(self, index: Integers | Flags | slice = slice(3)) -> list[str]:
        """Some variants, for a message."""
        return join_text(*self.take(index).columns().values(), separator=":").to_pylist()
