"""X'X for one block of variants."""

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.genotypes.coding import allele_counts
from famrisk_cli.genotypes.dosages import DosageBlock
from famrisk_cli.genotypes.packed import PackedBlock
from famrisk_cli.genotypes.panels import aligned_zeros, round_up
from famrisk_cli.genotypes.source import Block
from famrisk_cli.kernels.gram import PLANES, VECTOR_PEOPLE, fill_gram, split_planes
from famrisk_cli.resources import parallel_map, spans, thread_spans

ROWS_PER_PIECE = 32


def centred_coding(mean: Floats) -> Floats:
    """Copies less `mean`, and 0 for a missing call."""
    return allele_counts(mean) - mean[:, None]


def centred_dosages(block: Block, mean: Floats) -> Floats:
    """Variants x people in the precision of `mean`, as `centred_coding` gives them."""
    assert isinstance(block, DosageBlock)
    dense = block.dosages - mean[:, None]
    np.copyto(dense, 0, where=np.isnan(dense))
    return dense


def _packed_gram(block: PackedBlock, mean: Floats) -> Floats:
    count, padded = len(block), round_up(block.people, VECTOR_PEOPLE)
    present = np.packbits(np.arange(2 * padded) < 2 * block.people, bitorder="little")
    planes = aligned_zeros((count, PLANES * padded // 64), np.uint64)
    sums, gram = np.empty((count, 2), np.int64), np.empty((count, count))
    parallel_map(
        lambda rows: split_planes(
            block.calls, block.offsets[rows], present, planes[rows], sums[rows]
        ),
        thread_spans(count),
    )
    longest_first = [np.arange(count)[rows] for rows in reversed(spans(count, ROWS_PER_PIECE))]
    parallel_map(
        lambda rows: fill_gram(planes, sums, mean, block.people, rows, gram), longest_first
    )
    return gram


def centred_gram(block: Block, mean: Floats) -> Floats:
    """X'X in double precision, where X is copies less `mean`, with missing calls at 0."""
    mean = np.ascontiguousarray(mean, np.float64)
    if isinstance(block, PackedBlock):
        return _packed_gram(block, mean)
    dense = centred_dosages(block, mean)
    return dense @ dense.T
