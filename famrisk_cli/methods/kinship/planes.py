"""Calls turned from rows of variants to bit planes of people, and what pairs of people share."""

import numpy as np

from famrisk_cli.data.arrays import Bytes, Floats, Integers
from famrisk_cli.genotypes.coding import dosage_coding
from famrisk_cli.genotypes.matrix import GenotypeMatrix, HeldSource
from famrisk_cli.genotypes.packed import PackedBlock
from famrisk_cli.genotypes.panels import aligned_zeros
from famrisk_cli.genotypes.source import Block
from famrisk_cli.kernels import king
from famrisk_cli.kernels.king import STEP_VARIANTS, VECTOR_PEOPLE, WORDS
from famrisk_cli.resources import parallel_map, spans, thread_spans, threads_within_memory

# Of the calls that are turned at a time.
PIECE_BYTES = 8 << 20
PAIRS_PER_TASK = 4096
# Fewer variants do not repay a thread and its own counts.
MIN_RUN = 2048


def steps_for(variants: int) -> int:
    return -(-variants // STEP_VARIANTS)


def piece_variants(people: int) -> int:
    return STEP_VARIANTS * int(np.clip(4 * PIECE_BYTES // (people * STEP_VARIANTS), 1, 32))


def reading_bytes(matrix: GenotypeMatrix) -> int:
    """What turning one piece takes."""
    people, variants = matrix.shape
    piece = people * min(piece_variants(people), variants) // 2
    return 2 * min(matrix.chunk_bytes, matrix.nbytes) + piece


def calls_of(matrix: GenotypeMatrix) -> PackedBlock:
    """The matrix in memory, with its dosages as hard calls."""
    packed = PackedBlock.empty(matrix.shape[1], matrix.shape[0])

    def copy(variants: slice, block: Block) -> None:
        if isinstance(block, PackedBlock):
            block.copy_to(packed.rows[variants])
        else:
            _call(block.dense(dosage_coding(len(block)).astype(np.float32)), packed.rows[variants])

    matrix.each_block(copy, packed.calls.nbytes)
    return packed


def _call(dosages: Floats, rows: Bytes) -> None:
    parallel_map(lambda own: king.call_dosages(dosages[own], rows[own]), thread_spans(len(rows)))


def held_calls(matrix: GenotypeMatrix) -> GenotypeMatrix:
    return GenotypeMatrix.of(
        [HeldSource(matrix.samples, matrix.sex, matrix.variants, calls_of(matrix))]
    )


def empty_planes(people: int, variants: int) -> Integers:
    """With an odd number of steps, so that people's rows do not compete for cache lines."""
    return aligned_zeros((people, steps_for(variants) | 1, 2, WORDS), np.uint64)


def _fill(planes: Integers, calls: PackedBlock, first_step: int) -> None:
    def fill(people: slice) -> None:
        square = aligned_zeros((STEP_VARIANTS, WORDS), np.uint64)
        offsets = calls.offsets + people.start // 4
        king.fill_planes(calls.calls, offsets, first_step, square, planes[people])

    parallel_map(fill, thread_spans(len(planes), VECTOR_PEOPLE))


def planes_of(matrix: GenotypeMatrix, stages: list[Integers]) -> Integers:
    """These sets of variants in turn. Each ascends, and all but the last fill whole steps."""
    planes, size = (
        empty_planes(matrix.shape[0], sum(map(len, stages))),
        piece_variants(matrix.shape[0]),
    )
    pieces = [variants[piece] for variants in stages for piece in spans(len(variants), size)]
    steps = np.cumsum([0, *(steps_for(len(piece)) for piece in pieces)])
    parallel_map(
        lambda at: _fill(planes, calls_of(matrix.select_variants(pieces[at])), steps[at]),
        range(len(pieces)),
        threads_within_memory(reading_bytes(matrix), planes.nbytes),
    )
    return planes


def add_sharing(planes: Integers, pairs: Integers, counts: Integers) -> None:
    parallel_map(
        lambda own: king.count_sharing(planes, pairs[own], counts[own]),
        spans(len(pairs), PAIRS_PER_TASK),
    )


def no_sharing(pairs: int) -> Integers:
    return np.zeros((pairs, len(king.COUNTS)), np.int32)


def sharing(matrix: GenotypeMatrix, pairs: Integers) -> Integers:
    """Pairs x COUNTS, over every variant, in one pass that keeps only the pairs' people."""
    counts, involved = no_sharing(len(pairs)), np.zeros(matrix.shape[0], bool)
    if not len(pairs):
        return counts
    involved[pairs] = True
    matrix, places = matrix.select_people(involved), (np.cumsum(involved) - 1).astype(np.int32)
    pairs, size = places[pairs], piece_variants(matrix.shape[0])

    def count(variants: slice) -> Integers:
        run, own = matrix.select_variants(variants), no_sharing(len(pairs))
        planes = empty_planes(run.shape[0], min(size, run.shape[1]))
        for piece in spans(run.shape[1], size):
            calls = calls_of(run.select_variants(piece))
            _fill(planes, calls, 0)
            planes[:, steps_for(len(calls)) :] = 0
            add_sharing(planes, pairs, own)
        return own

    runs, variants = threads_within_memory(reading_bytes(matrix) + counts.nbytes), matrix.shape[1]
    return sum(parallel_map(count, spans(variants, max(MIN_RUN, -(-variants // runs)))), counts)


def kinships(counts: Integers, inbred_hets: float) -> Floats:
    """Of pairs x COUNTS. NaN or minus infinity where one of a pair has no heterozygous call."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return king.kinship_of(counts.T, inbred_hets)
