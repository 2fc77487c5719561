"""BCF, VCF gzipped in one piece, and indexed look-ups in either, through cyvcf2."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cyvcf2
import numpy as np
from cyvcf2.cyvcf2 import set_htslib_log_level

from famrisk_cli.data.arrays import Floats, Integers, text
from famrisk_cli.data.variants import Variants, chromosome_code
from famrisk_cli.errors import InputError
from famrisk_cli.formats.decoded import Decode, DecodedSource, Sites, samples_named
from famrisk_cli.formats.vcf import describe_fields, field_places
from famrisk_cli.kernels.unpacking import NO_CALL
from famrisk_cli.messages import note

NO_ALLELE, END_OF_CALL = -1, -2
# An index is used when the file has this many records for each site wanted.
RECORDS_PER_LOOK_UP = 200
# Padded alleles can put a variant this far before its site.
PADDING = 50


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # cyvcf2 raises plain exceptions.
        raise InputError(f"Cannot read {path} as VCF or BCF: {error}. Check the file.") from None


def _open(path: Path) -> Any:
    set_htslib_log_level(0)
    # An absolute path, so that htslib never takes it for a URL.
    return cyvcf2.VCF(os.path.abspath(path))


def _dosages(record: Any, alt: int, people: int) -> Floats:
    """By the rules of `kernels/vcf.py`."""
    dosages, is_haploid = np.full(people, np.nan, np.float32), np.zeros(people, bool)
    if "GT" in record.FORMAT:
        calls = record.genotype.array()[:, :-1]
        if calls.shape[1] > 2:
            raise ValueError(f"{record.CHROM}:{record.POS} is more than diploid")
        is_haploid = (calls[:, -1] == END_OF_CALL) | (calls.shape[1] == 1)
        first, second = calls[:, 0], np.where(is_haploid, calls[:, 0], calls[:, -1])
        called = (first > NO_ALLELE) & (second > NO_ALLELE)
        is_haploid &= called
        np.add(first == alt, second == alt, out=dosages, where=called, dtype=np.float32)
    if "DS" in record.FORMAT:
        given = record.format("DS")[:, alt - 1]
        given = np.where(is_haploid & (given <= 1), 2 * given, given)
    elif "GP" in record.FORMAT:
        shares, alleles = record.format("GP"), 1 + max(1, len(record.ALT))
        copies = np.array([(a == alt) + (b == alt) for b in range(alleles) for a in range(b + 1)])
        total, listed = np.nansum(shares, axis=1), np.isfinite(shares).sum(axis=1)
        paired = np.nan_to_num(shares) @ copies[: shares.shape[1]]
        given = np.where(listed == alleles, 2 * shares[:, alt], paired)
        given = given / np.where(np.abs(total - 1) < 0.1, total, np.nan)
    else:
        return dosages
    if ((given < 0) | (given > 2.01)).any():
        raise ValueError(f"{record.CHROM}:{record.POS} has a dosage outside 0 to 2")
    return np.where(np.isnan(given), dosages, np.minimum(given, 2))


@dataclass
class Cursor:
    """htslib reads forwards only, so going back starts again."""

    restart: Callable[[], Iterator[Any]]
    records: Iterator[Any] = field(default_factory=lambda: iter(()))
    number: float = np.inf
    record: Any = None

    def seek(self, number: int) -> Any:
        if number < self.number:
            self.records, self.number = self.restart(), -1
        while self.number < number:
            self.record, self.number = next(self.records), self.number + 1
        return self.record


@dataclass(frozen=True, eq=False)
class HtslibSource(DecodedSource):
    cursor: Cursor

    def shares(self, count: int) -> list[slice]:
        return [slice(0, count)]

    @contextmanager
    def decoder(self) -> Iterator[Decode]:
        def decode(rows: Integers, out: np.ndarray) -> None:
            for row, own in zip(rows.tolist(), out, strict=True):
                record = self.cursor.seek(int(self.sites.record[row]))
                dosages = _dosages(record, int(self.sites.alt[row]), len(self.samples))
                own[: len(dosages)] = (
                    dosages if self.has_dosages else np.nan_to_num(dosages, nan=NO_CALL)
                )

        with _reading(self.path):
            yield decode


def _windows(contigs: list[str], wanted: Variants) -> list[tuple[str, int, int]]:
    """Stretches around the wanted sites, which do not overlap."""
    windows = []
    for contig in contigs:
        sites = np.unique(wanted.pos[wanted.chrom == chromosome_code(contig)])
        for run in (
            np.split(sites, np.flatnonzero(np.diff(sites) > 2 * PADDING) + 1) if len(sites) else ()
        ):
            windows.append((contig, max(1, int(run[0]) - PADDING), int(run[-1]) + PADDING))
    return windows


def _look_up(path: Path, windows: list[tuple[str, int, int]]) -> Iterator[Any]:
    file = _open(path)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "no intervals found")
        found = [(file(f"{contig}:{start}-{stop}"), start) for contig, start, stop in windows]
        for records, start in found:
            yield from (record for record in records if start <= record.POS)


def _source(
    path: Path, records: Callable[[], Iterator[Any]], id_delimiter: str | None
) -> HtslibSource:
    samples = samples_named(_open(path).samples, path, id_delimiter)
    listed = [
        (each.ID, each.CHROM, each.POS, each.REF, ",".join(each.ALT), ":".join(each.FORMAT))
        for each in records()
    ]
    sites = Sites.of_records([record[:-1] for record in listed], path)
    has_dosages = describe_fields(path, field_places([record[-1] for record in listed]), sites)
    sex = np.zeros(len(samples), np.int8)
    return HtslibSource(path, samples, sex, sites, has_dosages, Cursor(records))


def open_with_htslib(path: Path, id_delimiter: str | None) -> HtslibSource:
    with _reading(path):
        return _source(path, lambda: iter(_open(path)), id_delimiter)


def open_at_sites(path: Path, wanted: Variants, id_delimiter: str | None) -> HtslibSource | None:
    """Only the records near some sites, if the file's index makes that the quicker way."""
    with _reading(path):
        file = _open(path)
        if file.num_records < RECORDS_PER_LOOK_UP * len(wanted):
            return None
        # One record is always read, since a source needs a variant even where none is wanted.
        first = next(file)
        start = Variants.of(
            text([None]), text([first.CHROM]), np.array([first.POS]), text([None]), text([None])
        )
        windows = _windows(file.seqnames, Variants.concatenate([start, wanted]))
        note(f"{path}: reading {len(windows):,} stretches through the index.")
        return _source(path, lambda: _look_up(path, windows), id_delimiter)
