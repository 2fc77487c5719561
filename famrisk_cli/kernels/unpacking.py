"""Decoding other genotype formats into allele counts or dosages, and packing counts.

Haploid calls are doubled, as in a `.bed`. A decoder's `fault` gets the number, from 1, of the
first row that it cannot read.
"""

import numpy as np

from famrisk_cli.data.arrays import Bytes, Floats, Integers
from famrisk_cli.kernels.compiler import inline, kernel
from famrisk_cli.kernels.compiler.vectors import load_word

NO_CALL = -9  # As pgenlib writes it.


@kernel
def pack_counts(counts: Integers, packed: Bytes) -> None:
    """Rows of int8 counts (0, 1, 2 or NO_CALL), viewed as uint32, to rows of `.bed` codes."""
    for row in range(len(counts)):
        fours, codes = counts[row], packed[row]
        for byte in range(len(fours)):
            four = np.uint32(fours[byte])
            high = np.uint32(~four & 0x02020202)
            low = np.uint32((~(four | (four >> 1)) | (four >> 7)) & 0x01010101)
            codes[byte] = np.uint32((high | low) * 0x01041040) >> 24


@inline
def _bits(block: Bytes, start: int, value: int, bits: int) -> int:
    at = value * bits
    return np.int64(load_word(block, start + (at >> 3)) >> np.uint64(at & 7)) & ((1 << bits) - 1)


@inline
def _bgen_copies(
    block: Bytes, start: int, first: int, bits: int, alleles: int, allele: int, haplotypes: int
) -> int:
    """Expected copies of one allele, times 2^bits - 1; `haplotypes` is 0 for an unphased pair.

    Each list of probabilities leaves out its last. Pairs run 00, 01, 11, 02, 12, 22...
    """
    copies, whole = 0, (1 << bits) - 1
    for haplotype in range(haplotypes):
        rest = whole
        for each in range(alleles - 1):
            share = _bits(block, start, first + haplotype * (alleles - 1) + each, bits)
            copies, rest = copies + share * (each == allele), rest - share
        copies += rest * (allele == alleles - 1)
    rest = whole
    for larger in range(alleles if haplotypes == 0 else 0):
        for smaller in range(larger + 1):
            is_last = smaller == alleles - 1
            at = first + larger * (larger + 1) // 2 + smaller
            share = rest if is_last else _bits(block, start, at, bits)
            copies, rest = copies + share * ((smaller == allele) + (larger == allele)), rest - share
    return copies


@inline
def _decode_bgen_block(block: Bytes, size: int, allele: int, alleles: int, dosages: Floats) -> bool:
    """Says whether the block is sound."""
    people = len(dosages)
    start = 10 + people
    if size < start or _bits(block, 0, 0, 32) != people:
        return False
    phased, bits = block[start - 2], np.int64(block[start - 1])
    if not (0 < bits <= 32 and allele < alleles == _bits(block, 4, 0, 16)):
        return False
    ploidies = block[8 : 8 + people]
    if bits == 8 and alleles == 2 and block[6] == 2 == block[7] and size == start + 2 * people:
        # What UK Biobank and most others write, in a loop that vectorises.
        pairs, first_copies = block[start:], np.int32(1 if phased else 2)
        for person in range(people):
            lacking = first_copies * np.int32(pairs[2 * person]) + np.int32(pairs[2 * person + 1])
            dosage = np.float32(np.int32(510 - lacking)) / np.float32(255)
            dosages[person] = (
                np.float32(np.nan) if ploidies[person] > 127 else max(dosage, np.float32(0))
            )
        return True
    first = 0
    for person in range(people):
        ploidy = np.int64(ploidies[person] & 63)
        haplotypes = ploidy if phased or ploidy == 1 else 0
        count = (
            haplotypes * (alleles - 1)
            if haplotypes
            else (alleles * (alleles + 1) // 2 - 1) * (ploidy > 0)
        )
        if ploidy > 2 or (first + count) * bits > 8 * (size - start):
            return False
        dosages[person] = np.nan
        if ploidy > 0 and ploidies[person] < 128:
            copies = _bgen_copies(block, start, first, bits, alleles, allele, haplotypes)
            dosages[person] = min(2.0, max(0.0, copies * (3 - ploidy) / ((1 << bits) - 1)))
        first += count
    return True


@kernel
def decode_bgen(blocks: Bytes, rows: Integers, dosages: Floats, fault: Integers) -> None:
    """Probability blocks of BGEN layout 2, end to end, and 8 more bytes that can be read.

    Each of the `rows` has its block's size, the allele to count and the number of alleles.
    """
    at = 0
    for row in range(len(rows)):
        size, allele, alleles = rows[row, 0], rows[row, 1], rows[row, 2]
        if not _decode_bgen_block(blocks[at:], size, allele, alleles, dosages[row]):
            fault[0] = row + 1
            return
        at += size
