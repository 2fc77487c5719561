"""The blocks of variants that a sweep visits."""

from collections.abc import Iterator, Sequence

import numpy as np

from famrisk_cli.genotypes.dosages import DosageBlock
from famrisk_cli.genotypes.matrix import COUNTS_WITH_GAPS, GenotypeMatrix
from famrisk_cli.genotypes.packed import PackedBlock
from famrisk_cli.genotypes.source import Block


def block_size(people: int) -> int:
    """Large blocks spread the cost of a Python call; in a large cohort their Gram costs more."""
    return 256 if people < 100_000 else 128


def _joined(blocks: Sequence[Block]) -> Block:
    """A copy of the blocks' variants, in turn."""
    packed = [block for block in blocks if isinstance(block, PackedBlock)]
    if len(packed) == len(blocks):
        rows = np.concatenate([block.to_bytes() for block in packed])
        return PackedBlock.of(rows, packed[0].people)
    dosages = [block.dense(np.tile(COUNTS_WITH_GAPS, (len(block), 1))) for block in blocks]
    return DosageBlock(np.concatenate(dosages))


def even_blocks(matrix: GenotypeMatrix) -> Iterator[tuple[slice, Block]]:
    """Blocks whose edges do not depend on the files, their chunks or the memory limit."""
    size, count = block_size(matrix.shape[0]), matrix.shape[1]
    pieces: list[Block] = []
    for chunk, block in matrix.blocks():
        for start in range(chunk.start // size * size, chunk.stop, size):
            stop = min(start + size, count)
            piece = block.take(slice(max(0, start - chunk.start), stop - chunk.start))
            if stop > chunk.stop:
                pieces.append(_joined([piece]))
            else:
                yield slice(start, stop), _joined([*pieces, piece]) if pieces else piece
                pieces = []
