"""VCF text: one scan lists the variants, and then only wanted lines are read."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Bytes, Integers, Text, factorize, text_lengths, to_numpy
from famrisk_cli.data.arrays import text as text_of
from famrisk_cli.data.genome import UNSPECIFIED_ALLELES, Coverage
from famrisk_cli.errors import InputError
from famrisk_cli.formats.genotypes.bed import read_positions
from famrisk_cli.formats.genotypes.decoded import (
    Decode,
    DecodedSource,
    Sites,
    samples_named,
)
from famrisk_cli.formats.genotypes.headers import require_chromosome_set, stated_build
from famrisk_cli.formats.genotypes.seekable import SeekableText
from famrisk_cli.formats.tables.delimited import Layout
from famrisk_cli.formats.tables.readers import TextReader
from famrisk_cli.formats.tables.table import table_of
from famrisk_cli.kernels.vcf import (
    FIXED_COLUMNS,
    NO_FIELD,
    SLACK,
    decode_calls,
    decode_dosages,
    scan_records,
)
from famrisk_cli.messages import note, warn
from famrisk_cli.resources import parallel_map, spans

KEPT_COLUMNS = ["CHROM", "POS", "ID", "REF", "ALT", "INFO", "FORMAT"]
# In the order of preference.
FIELDS = ("DS", "HDS", "GP", "GT")
PIECE_BYTES = 2 << 20
LONGEST_HEADER = 256 << 20
LONGEST_FIXED_COLUMNS = 64 << 20
# Lines closer than a BGZF block are read together.
NEAR = 64 << 10
ENDING = b"\n" + bytes(SLACK)


def _buffer(text: SeekableText, start: int, stop: int) -> Bytes:
    return np.frombuffer(text.read(start, stop, ENDING), np.uint8)


@dataclass(frozen=True, eq=False)
class VcfSource(DecodedSource):
    """Per record: where its calls start, and the places of the `FIELDS`."""

    text: SeekableText
    starts: Integers
    fields: Integers

    def read_run(self, rows: Integers) -> tuple[Bytes, Integers]:
        """The content that holds these rows, and the table of them that the kernels take."""
        sites, records = self.sites, self.sites.record[rows]
        start = int(self.starts[records[0]])
        text = _buffer(self.text, start, int(self.starts[records[-1] + 1]))
        described = self.starts[records] - start, sites.alt[rows], sites.listed_alleles[rows]
        columns = [*described, sites.may_be_haploid[rows], self.fields[records]]
        return text, np.column_stack(columns).astype(np.int64, order="C")

    def decode_run(self, rows: Integers, out: np.ndarray) -> None:
        (text, table), fault = self.read_run(rows), np.zeros(1, np.int64)
        if self.has_dosages:
            decode_dosages(text, table, out, fault)
        else:
            decode_calls(text, table, len(self.samples), out, fault)
        if fault[0]:
            label = self.sites.label(rows[fault[0] - 1])
            raise InputError(
                f"{self.path}, at {label}, does not have a haploid or "
                f"diploid genotype for each of its {len(self.samples):,} people, with alleles that "
                "ALT lists and dosages from 0 to 2. Mend the line."
            )

    @contextmanager
    def decoder(self) -> Iterator[Decode]:
        def decode(rows: Integers, out: np.ndarray) -> None:
            records = self.sites.record[rows]
            starts, stops = self.starts[records], self.starts[records + 1]
            is_far = (starts[1:] - stops[:-1] > NEAR) | (np.diff(starts // (2 * PIECE_BYTES)) > 0)
            for start, stop in pairwise([0, *(np.flatnonzero(is_far) + 1).tolist(), len(rows)]):
                self.decode_run(rows[start:stop], out[start:stop])

        yield decode


def _read_header(text: SeekableText) -> bytes:
    """Without its last newline."""
    size = NEAR
    while True:
        head = bytes(text.read(0, size))
        start = head.find(b"\n#CHROM\t")
        if start >= 0 and (end := head.find(b"\n", start + 1)) >= 0:
            return head[:end]
        if size >= min(text.size, LONGEST_HEADER) or not head.startswith(b"##"):
            raise InputError(
                f"{text.path} has no VCF header with variants after it. Check the file."
            )
        size *= 4


def _scan_piece(text: SeekableText, piece: slice) -> tuple[bytes, Integers]:
    """The kept columns of the lines that start in this piece, and where their calls start."""
    limit, margin = min(piece.stop, text.size - 1) - piece.start, 4 << 10
    while margin <= LONGEST_FIXED_COLUMNS:
        buffer = _buffer(text, piece.start, piece.stop + margin)
        heads, starts = np.empty(len(buffer), np.uint8), np.empty(limit // 2 + 1, np.int64)
        found = np.zeros(3, np.int64)
        scan_records(buffer, limit, len(buffer) - len(ENDING), heads, starts, found)
        if not found[2] or piece.stop + margin >= text.size:
            return heads[: found[1]].tobytes(), starts[: found[0]] + piece.start
        margin *= 8
    raise InputError(f"{text.path} has a line whose first nine columns pass the limit of 64 MB.")


def field_places(formats: list[str]) -> Integers:
    """For each FORMAT, the places of the `FIELDS`. GT counts only at the start."""
    places = {
        cell: [keys.index(key) if key in keys else NO_FIELD for key in FIELDS[:-1]]
        + [0 if keys[0] == "GT" else NO_FIELD]
        for cell in set(formats)
        for keys in [cell.split(":")]
    }
    return np.array([places[cell] for cell in formats], np.int16).reshape(-1, len(FIELDS))


def describe_fields(path: Path, fields: Integers, sites: Sites) -> bool:
    """Log which fields are used, and say whether any is a dosage."""
    firsts = np.flatnonzero(sites.alt == 1)
    present = fields != NO_FIELD
    # No standard orders the haplotype dosages of several ALT alleles.
    present[:, FIELDS.index("HDS")] &= sites.alleles[firsts] == 2
    if (unusable := ~present.any(axis=1)).any():
        raise InputError(
            f"{path} has no GT, DS or GP field at {sites.label(firsts[unusable.argmax()])}, nor "
            "HDS for one ALT allele. Call its genotypes first."
        )
    choice = present.argmax(axis=1)
    counts = zip(FIELDS, np.bincount(choice).tolist(), strict=False)
    note(f"{path}: using {', '.join(f'{key} at {n:,} sites' for key, n in counts if n)}.")
    if (sites.may_be_haploid[firsts] & ~present[:, 1:].any(axis=1)).any():
        warn(
            f"{path} has DS alone on X, Y or MT, which does not show who is haploid. Everyone's "
            "dosage is taken to run from 0 to 2."
        )
    return bool((choice < FIELDS.index("GT")).any())


def coverage_of(header: str, path: Path, sites: Sites, ends: Integers) -> Coverage:
    """`ends` has each record's END, or 0."""
    require_chromosome_set(header, path)
    variants = sites.variants
    is_block = to_numpy(pc.is_in(variants.allele, value_set=text_of(UNSPECIFIED_ALLELES)))
    if not is_block.any() and not ends.any():
        return Coverage(stated_build(header))
    is_block = is_block | (sites.listed_alleles == 1)
    last = np.maximum(ends[sites.record], variants.pos + text_lengths(variants.other_allele) - 1)
    return Coverage(stated_build(header), np.where(is_block, last, 0) if is_block.any() else None)


def require_shared_blocks(path: Path, formats: Iterable[str], people: int, has_ends: bool) -> None:
    """From VCF 4.5, each person may have blocks of their own length, in LEN."""
    if any("LEN" in each.split(":") for each in formats) and (people > 1 or not has_ends):
        raise InputError(
            f"{path} gives the lengths of its reference blocks by person, in LEN. Give one "
            "person's gVCF with END in INFO, or a VCF with everyone's calls at each site."
        )


def _block_ends(info: Text) -> Integers:
    if info.null_count == len(info):
        return np.zeros(len(info), np.int32)
    found = pc.extract_regex(info, r"(?:^|;)END=(?P<end>\d{1,9})(?:;|$)").flatten()[0]
    return to_numpy(pc.cast(found, "int32"), 0)


def open_vcf(text: SeekableText, id_delimiter: str | None) -> VcfSource:
    path, body = text.path, len(head := _read_header(text))
    header, _, last_line = head.decode(errors="replace").rpartition("\n")
    samples = samples_named(last_line.rstrip().split("\t")[FIXED_COLUMNS:], path, id_delimiter)
    pieces = [
        slice(body + each.start, body + each.stop) for each in spans(text.size - body, PIECE_BYTES)
    ]
    heads, starts = zip(*parallel_map(lambda piece: _scan_piece(text, piece), pieces), strict=True)
    layout = Layout("\t", KEPT_COLUMNS.copy(), 0, head.count(b"\n") + 2, [])
    table = table_of(TextReader(path, [b"".join(heads)], layout, quoted=False))
    call_starts = np.concatenate([*starts, [text.size]])
    if len(table) != len(call_starts) - 1:
        raise InputError(f"{path} has comments or empty rows among its variants. Remove them.")
    ids, chrom, ref, alts = map(table.text, ("ID", "CHROM", "REF", "ALT"))
    sites = Sites.split(ids, chrom, read_positions(table, "POS"), ref, alts)
    (codes, formats), ends = factorize(table.text("FORMAT")), _block_ends(table.text("INFO"))
    require_shared_blocks(path, formats, len(samples), bool(ends.any()))
    fields = field_places([*formats, ""])[codes]
    described = describe_fields(path, fields, sites), coverage_of(header, path, sites, ends)
    sex = np.zeros(len(samples), np.int8)
    return VcfSource(text.file, samples, sex, sites, *described, text, call_starts, fields)
