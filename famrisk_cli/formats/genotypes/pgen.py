"""PLINK 2 filesets, through pgenlib."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pgenlib

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Integers, join_text, to_arrow, to_numpy, word
from famrisk_cli.data.genome import Coverage
from famrisk_cli.data.samples import Samples
from famrisk_cli.errors import InputError
from famrisk_cli.formats.files import InputFile
from famrisk_cli.formats.genotypes import Request, fileset_prefix
from famrisk_cli.formats.genotypes.bed import is_position, lenient_sex, read_positions
from famrisk_cli.formats.genotypes.decoded import Decode, DecodedSource, Sites
from famrisk_cli.formats.genotypes.headers import require_chromosome_set, stated_build
from famrisk_cli.formats.people import open_people, samples_of
from famrisk_cli.formats.tables.table import read_table
from famrisk_cli.messages import note, some

HEADERLESS_PVAR = {
    6: ("CHROM", "ID", "CM", "POS", "ALT", "REF"),
    5: ("CHROM", "ID", "POS", "ALT", "REF"),
}
HARD_CALL_MODES, VARIABLE_MODES = (0x01, 0x02), (0x10, 0x11)
RECORDS_PER_INDEX_BLOCK = 65_536
DOSAGE_BITS = 0x60


def _has_dosages(file: InputFile, records: int) -> bool:
    """From the record types in the header, which pgenlib does not show (PGEN format, 2.2)."""
    header = file.read(0, 12).ljust(12, b"\0")
    mode, control = header[2], header[11]
    if mode not in VARIABLE_MODES:
        return mode not in HARD_CALL_MODES
    if not 4 <= control & 15 < 8:
        return False  # Record types of fewer than eight bits cannot mark dosages.
    at = 12 + 8 * -(-records // RECORDS_PER_INDEX_BLOCK)
    for first in range(0, records, RECORDS_PER_INDEX_BLOCK):
        count = min(RECORDS_PER_INDEX_BLOCK, records - first)
        if (np.frombuffer(file.read(at, count), np.uint8) & DOSAGE_BITS).any():
            return True
        at += count * (2 + (control & 3) + (control >> 4 & 3))
        at += -(-count // 8) if control >> 6 == 3 else 0
    return False


@dataclass(frozen=True, eq=False)
class PgenSource(DecodedSource):
    idle_readers: list[Any] = field(default_factory=list)

    def _open(self) -> Any:
        alleles = self.sites.alleles[self.sites.alt == 1]
        offsets = np.cumsum(np.append(0, alleles)).astype(np.uintp) if alleles.max() > 2 else None
        return pgenlib.PgenReader(
            os.fsencode(self.file.name), len(self.samples), len(alleles), allele_idx_offsets=offsets
        )

    def _decode(self, reader: Any, rows: Integers, out: np.ndarray) -> None:
        records, alts = self.sites.record[rows].astype(np.uint32), self.sites.alt[rows]
        read = reader.read_dosages_list if self.has_dosages else reader.read_list
        edges = [0, *(np.flatnonzero(alts[1:] != alts[:-1]) + 1).tolist(), len(rows)]
        for start, stop in pairwise(edges):
            read(records[start:stop], out[start:stop], int(alts[start]))
        if self.has_dosages:
            np.copyto(out, np.nan, where=out < 0)

    @contextmanager
    def decoder(self) -> Iterator[Decode]:
        try:
            reader = self._idle_reader() or self._open()
            yield lambda rows, out: self._decode(reader, rows, out)
        except RuntimeError as error:
            raise InputError(
                f"Cannot read {self.path}: {' '.join(str(error).split())} It is damaged, or its "
                ".psam or .pvar has the wrong length. Copy the three files again from one fileset."
            ) from None
        self.idle_readers.append(reader)

    def _idle_reader(self) -> Any:
        with suppress(IndexError):
            return self.idle_readers.pop()


def _read_pvar(prefix: str) -> tuple[Sites, Coverage]:
    path = (
        f"{prefix}.pvar.zst"
        if not os.path.exists(f"{prefix}.pvar") and os.path.exists(f"{prefix}.pvar.zst")
        else f"{prefix}.pvar"
    )
    wanted = {"chrom", "pos", "id", "ref", "alt"}.__contains__
    table = read_table(
        path,
        ["CHROM"],
        wanted=wanted,
        is_number=is_position,
        name_headerless=lambda row: HEADERLESS_PVAR.get(len(row)),
    )
    ids, chrom, ref, alts = map(table.text, ("ID", "CHROM", "REF", "ALT"))
    header = "\n".join(table.preamble)
    require_chromosome_set(header, table.path)
    sites = Sites.split(ids, chrom, read_positions(table, "POS"), ref, alts)
    return sites, Coverage(stated_build(header))


def _read_psam(path: str) -> tuple[Samples, Integers]:
    """Where someone has several samples, each one's SID is joined to the IID."""
    table = open_people(path).read_only(lambda name: name in ("sex", "sid"))
    samples = samples_of(table)
    if table.find("SID") and samples.repeated().any():
        first, sid = samples.first_rows(), table.text("SID")
        has_sid = to_numpy(pc.not_equal(sid, word("0"))) & (np.bincount(first)[first] > 1)
        iid = pc.if_else(to_arrow(has_sid), join_text(samples.iid, sid, separator="_"), samples.iid)
        samples = Samples(samples.fid, iid, samples.source)
        note(
            f"{path}: samples that share an IID are named IID_SID: {some(samples.labels(has_sid))}."
        )
    return samples.require_unique(), lenient_sex(table)


def open_pgen(prefix: str) -> PgenSource:
    prefix = fileset_prefix(prefix, "pfile")
    file = InputFile(f"{prefix}.pgen")
    people, (sites, coverage) = _read_psam(f"{prefix}.psam"), _read_pvar(prefix)
    file.require_still_named()
    has_dosages = _has_dosages(file, int(sites.record[-1]) + 1)
    source = PgenSource(file, *people, sites, has_dosages, coverage)
    with source.decoder():
        note(f"{file.path}: using {'dosages' if has_dosages else 'hard calls'}.")
    return source


def open_files(prefixes: Sequence[str], request: Request) -> list[PgenSource]:
    return [*map(open_pgen, prefixes)]
