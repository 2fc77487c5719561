"""Scanning BCF records, and decoding the usual ones. Every buffer ends in SLACK readable bytes."""

import numpy as np

from famrisk_cli.data.arrays import Bytes, Flags, Floats, Integers
from famrisk_cli.kernels.compiler import inline, kernel
from famrisk_cli.kernels.compiler.vectors import load_word, store
from famrisk_cli.kernels.unpacking import NO_CALL
from famrisk_cli.kernels.vcf import (
    ALLELES,
    ALT,
    COMMA,
    DS,
    GP,
    GT,
    HDS,
    MAY_BE_HAPLOID,
    NO_FIELD,
    START,
)

INT8, INT16, INT32, FLOAT, CHARACTER = 1, 2, 3, 5, 7
END_OF_VECTOR = 0x81
# The two lengths, CHROM, POS, the span, QUAL, and the numbers of alleles, people and fields.
FIXED_BYTES = 32
# A record's cells are its ID, REF, ALTs and the keys of its FORMAT fields.
CELLS = 4
CONTIG, POS, SPAN, CALLS = range(4)


@inline
def _unsigned(data: Bytes, at: int, size: int) -> int:
    return np.int64(load_word(data, at)) & ((1 << 8 * size) - 1)


@inline
def _size(kind: int) -> int:
    return 4 if kind in (INT32, FLOAT) else 2 if kind == INT16 else 1


@inline
def _integer(data: Bytes, at: int) -> tuple[int, int]:
    """A typed integer, and where it ends."""
    size = _size(data[at] & 15)
    return _unsigned(data, at + 1, size), at + 1 + size


@inline
def _vector(data: Bytes, at: int) -> tuple[int, int, int]:
    """A typed vector's type and length, and where its values start."""
    count, start = np.int64(data[at] >> 4), at + 1
    if count == 15:
        count, start = _integer(data, at + 1)
    return np.int64(data[at] & 15), count, start


@inline
def _field(data: Bytes, at: int, people: int) -> tuple[int, int, int, int, int]:
    """A FORMAT field's key, type and values per person, and their start and end."""
    key, at = _integer(data, at)
    kind, width, start = _vector(data, at)
    return key, kind, width, start, start + people * width * _size(kind)


@kernel
def scan_bcf(
    data: Bytes,
    size: int,
    people: int,
    numbers: Integers,
    cells: Bytes,
    ends: Integers,
    found: Integers,
) -> None:
    """The whole records in `size` bytes. `ends` gets a 0, and then the end of each of the `cells`.

    `found` gets the number of records, where the next starts, and 1 if that one is damaged.
    """
    first, record, used = 0, 0, 0
    ends[0] = 0
    while first + 8 <= size:
        calls = first + 8 + _unsigned(data, first, 4)
        last = calls + _unsigned(data, first + 4, 4)
        if last > size:
            break
        found[2], at = 1, first + FIXED_BYTES
        if calls < at or _unsigned(data, first + 28, 3) != people:
            return
        alleles = _unsigned(data, first + 26, 2)
        for word in range(1 + alleles):
            _, length, at = _vector(data, at)
            if at + length > calls:
                return
            if word > 2:
                cells[used], used = COMMA, used + 1
            for _ in range(length):
                cells[used], used, at = data[at], used + 1, at + 1
            for cell in range(min(word, 2), 3):
                ends[CELLS * record + 1 + cell] = used
        at = calls
        for _ in range(data[first + 31]):
            key, kind, _, _, at = _field(data, at, people)
            if at > last or not (kind <= INT32 or kind in (FLOAT, CHARACTER)):
                return
            store(cells, used, np.uint32(key))
            used += 4
        if alleles == 0 or _unsigned(data, first + 12, 4) == 2**31 - 1:
            return
        for column in range(CALLS):
            numbers[record, column] = np.int32(_unsigned(data, first + 8 + 4 * column, 4))
        numbers[record, CALLS], ends[CELLS * (record + 1)] = calls, used
        record, first = record + 1, last
        found[0], found[1], found[2] = record, first, 0


@inline
def _pair_of_bytes(data: Bytes, size: int, at: int, people: int) -> int:
    """Where the values of a GT field start, or -1 unless each person has two of one byte."""
    _, kind, width, start, end = _field(data, at, people)
    return start if kind == INT8 and width == 2 and end <= size else -1


@inline
def _count_copies(pairs: Bytes, alt: int, alleles: int, counts: Integers) -> tuple[bool, bool]:
    """Says whether ALT lists every allele, and whether all calls are diploid. This vectorises."""
    largest, singles, code = np.int8(0), np.int8(0), np.int8(min(alt + 1, 127))
    for person in range(len(pairs) // 2):
        is_single = pairs[2 * person + 1] == END_OF_VECTOR
        first = np.int8(np.int8(pairs[2 * person]) >> 1)
        second = first if is_single else np.int8(np.int8(pairs[2 * person + 1]) >> 1)
        copies = np.int8((first == code) + (second == code))
        counts[person] = copies if min(first, second) > 0 else np.int8(NO_CALL)
        largest, singles = max(largest, first, second), np.int8(singles | is_single)
    return largest <= alleles, singles == 0


@kernel
def decode_bcf_calls(
    data: Bytes, size: int, rows: Integers, people: int, counts: Integers, done: Flags
) -> None:
    """`rows` are as in `kernels.vcf`. Only valid records with one byte an allele get `done`."""
    for row in range(len(rows)):
        start = _pair_of_bytes(data, size, rows[row, START], people)
        if start >= 0:
            pairs = data[start : start + 2 * people]
            done[row] = _count_copies(pairs, rows[row, ALT], rows[row, ALLELES], counts[row])[0]


@kernel
def decode_bcf_dosages(
    data: Bytes, size: int, rows: Integers, counts: Integers, dosages: Floats, done: Flags
) -> None:
    """Only valid records of diploid people get `done`, and only if they need no HDS or GP."""
    people = dosages.shape[1]
    for row in range(len(rows)):
        at, alt, own = rows[row, START], rows[row, ALT], dosages[row]
        has_others = rows[row, HDS] != NO_FIELD or rows[row, GP] != NO_FIELD
        counts[:] = NO_CALL
        if has_others and (rows[row, MAY_BE_HAPLOID] or rows[row, DS] == NO_FIELD):
            continue
        if rows[row, GT] != NO_FIELD:
            start = _pair_of_bytes(data, size, at, people)
            pairs = data[start : start + 2 * people]
            if start < 0 or _count_copies(pairs, alt, rows[row, ALLELES], counts) != (True, True):
                continue
        kind, width, start = FLOAT, 0, 0
        for _ in range(rows[row, DS] + 1):
            _, kind, width, start, at = _field(data, min(at, size), people)
        is_usual = kind == FLOAT and at <= size
        for person in range(people * is_usual):
            dosage = np.float32(np.nan)
            if alt <= width:
                bits = load_word(data, start + 4 * (person * width + alt - 1))
                dosage = np.uint32(bits).view(np.float32)
            called = np.float32(np.nan) if counts[person] == NO_CALL else np.float32(counts[person])
            own[person] = min(dosage, np.float32(2)) if dosage == dosage else called
            is_usual &= (0 <= dosage <= 2.01) or (dosage != dosage and not has_others)
        done[row] = is_usual


@kernel
def find_fields(data: Bytes, size: int, at: int, people: int, fields: Integers) -> None:
    """The type, values per person and start of each of a record's first fields."""
    for field in range(len(fields)):
        _, kind, width, start, at = _field(data, min(at, size), people)
        fields[field, 0], fields[field, 1], fields[field, 2] = kind, width, start
