"""X'X for one block of variants."""

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.genotypes.dosages import DosageBlock
from famrisk_cli.genotypes.packed import PackedBlock
from famrisk_cli.genotypes.panels import aligned_zeros, round_up
from famrisk_cli.genotypes.source import Block
from famrisk_cli.kernels.gram import (
    ACROSS,
    LANE_PEOPLE,
    PLANES,
    VECTOR_PEOPLE,
    centre_pairs,
    count_over_missing,
    count_pairs,
)
from famrisk_cli.resources import parallel_map, spans, thread_spans

# The planes of a tile of people stay in the second-level cache.
TILE_PEOPLE = 16_384
# Fewer people do not repay a thread and its own table of counts.
THREAD_PEOPLE = 2048


def _pair_counts(block: PackedBlock, people: slice) -> tuple[Integers, Integers]:
    count, share = len(block), people.stop - people.start
    size = round_up(-(-share // -(-share // TILE_PEOPLE)), VECTOR_PEOPLE)
    planes = aligned_zeros((count, PLANES, size // 64), np.uint64)
    by_lane = aligned_zeros((size // LANE_PEOPLE + 1, round_up(count, ACROSS)), np.uint32)
    sums, counts = np.zeros((count, 2), np.int64), np.zeros((3, count, count), np.int32)
    for tile in spans(share, size):
        present = np.packbits(np.arange(2 * size) < 2 * (tile.stop - tile.start), bitorder="little")
        offsets = block.offsets + (people.start + tile.start) // 4
        count_pairs(block.calls, offsets, present, planes, sums, counts[0])
        if sums[:, 1].any():
            scratch = by_lane[1:], by_lane[0]
            count_over_missing(block.calls, offsets, tile.stop - tile.start, *scratch, *counts[1:])
    return sums, counts


def _packed_gram(block: PackedBlock, mean: Floats) -> Floats:
    (sums, counts), *others = parallel_map(
        lambda people: _pair_counts(block, people), thread_spans(block.people, THREAD_PEOPLE)
    )
    for more_sums, more_counts in others:
        sums += more_sums
        counts += more_counts
    gram = np.empty((len(block), len(block)))
    centre_pairs(sums, counts, mean, block.people, gram)
    return gram


def centred_gram(block: Block, mean: Floats) -> Floats:
    """X'X in double precision, where X is copies less `mean`, with missing calls at 0."""
    mean = np.ascontiguousarray(mean, np.float64)
    if isinstance(block, PackedBlock):
        return _packed_gram(block, mean)
    assert isinstance(block, DosageBlock)
    dense = block.centred(mean)
    return dense @ dense.T
