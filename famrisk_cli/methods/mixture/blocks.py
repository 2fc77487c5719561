"""The blocks of variants that a sweep visits, and their products."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.genotypes.coding import centred_coding, dosage_coding
from famrisk_cli.genotypes.dosages import DosageBlock
from famrisk_cli.genotypes.gram import centred_gram
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.genotypes.packed import PackedBlock, Selection
from famrisk_cli.genotypes.panels import Panels, panel_lanes, round_up
from famrisk_cli.genotypes.source import Block
from famrisk_cli.kernels.compiler import Lanes
from famrisk_cli.kernels.mixture import BAND, Rows, subtract_products

# Below this, multiplying decoded calls costs less than tables and Gram matrices do.
FEW_PEOPLE = 6000
DECODED_CALLS, MAX_DECODED_VARIANTS = 1_500_000, 4096
# A longer block saves a sweep or two, but its update, which one thread makes, grows as its square.
GRAM_VARIANTS = 128


def has_few_people(shape: tuple[int, int]) -> bool:
    return shape[0] < FEW_PEOPLE


def block_size(shape: tuple[int, int]) -> int:
    """Decoded blocks are long, to spread the cost of a Python call."""
    if has_few_people(shape):
        return min(MAX_DECODED_VARIANTS, 2 ** int(np.log2(DECODED_CALLS / shape[0])))
    return GRAM_VARIANTS


def gram_width(shape: tuple[int, int]) -> int:
    """How many variants are updated together."""
    return BAND if has_few_people(shape) else block_size(shape)


def _in_bands(rows: Floats) -> Floats:
    return np.pad(rows, ((0, -len(rows) % BAND), (0, 0))) if len(rows) % BAND else rows


def band_products(rows: Floats) -> Floats:
    """Each row's products with the `BAND` rows of its group."""
    groups = _in_bands(rows).reshape(-1, BAND, rows.shape[1])
    return (groups @ groups.swapaxes(1, 2)).reshape(-1, BAND)[: len(rows)]


def _joined(blocks: Sequence[Block]) -> Block:
    """A copy of the blocks' variants, in turn."""
    packed = [block for block in blocks if isinstance(block, PackedBlock)]
    if len(packed) == len(blocks):
        ends = np.cumsum([len(block) for block in packed])
        joined = PackedBlock.empty(int(ends[-1]), packed[0].people)
        for block, rows in zip(packed, np.split(joined.rows, ends[:-1]), strict=True):
            block.copy_to(rows)
        return joined
    dosages = [block.dense(dosage_coding(len(block))) for block in blocks]
    return DosageBlock(np.concatenate(dosages))


def even_blocks(matrix: GenotypeMatrix) -> Iterator[tuple[slice, Block]]:
    """Blocks whose edges do not depend on the files, their chunks or the memory limit.

    In a large cohort, all the whole blocks of a chunk of calls come together.
    """
    size, count = block_size(matrix.shape), matrix.shape[1]
    together = not (has_few_people(matrix.shape) or matrix.has_dosages)
    pieces: list[Block] = []
    for chunk, block in matrix.blocks(wide=together):
        start, end = chunk.start // size * size, chunk.stop // size * size
        while start < chunk.stop:
            stop = min(max(start + size, end if together and not pieces else 0), count)
            piece = block.take(slice(max(0, start - chunk.start), stop - chunk.start))
            if stop > chunk.stop:
                pieces.append(_joined([piece]))
            else:
                yield slice(start, stop), _joined([*pieces, piece]) if pieces else piece
                pieces = []
            start = stop


class CentredBlock:
    """Blocks of calls as X: copies less `mean`, with missing calls at 0, in single precision."""

    def __init__(self, variants: slice, block: PackedBlock, mean: Floats) -> None:
        self.variants, self.block, self._mean = variants, block, mean
        self.coding = centred_coding(mean).astype(np.float32)

    def grams(self, rows: slice, loadings: Floats) -> tuple[Floats, Floats]:
        """X'X of one block, and the part of it that the covariates explain."""
        return centred_gram(self.block.take(rows), self._mean[rows]), _outer(loadings)

    def sums(self) -> Floats:
        """X'1, by counting calls, which is quicker than a product."""
        called, total, _ = self.block.power_sums().T
        return total - called * self._mean

    def products(self, residuals: Panels) -> Floats:
        """X'R."""
        return np.einsum("jc,jck->jk", self.coding, self.block.code_sums(residuals))

    def add(self, effects: Floats, sums: Panels) -> None:
        """sums += X W."""
        if effects.any():
            self.block.add_products(np.einsum("jc,jk->jck", self.coding, effects), sums)


@dataclass(frozen=True, eq=False)
class CentredDosages:
    """The `CentredBlock` of dosages, with X' written out for all the products of a visit."""

    variants: slice
    x: Floats

    def grams(self, rows: slice, loadings: Floats) -> tuple[Floats, Floats]:
        return _outer(self.x[rows]), _outer(loadings)

    def products(self, residuals: Panels) -> Floats:
        return _dense_products(self.x, residuals)

    def add(self, effects: Floats, sums: Panels) -> None:
        if effects.any():
            sums.data[:, : sums.people] += self.x.T @ in_panels(effects)


def decoded(block: Block, mean: Floats) -> Floats:
    """X' for all of the block's people."""
    if isinstance(block, DosageBlock):
        return block.centred(mean.astype(np.float32))
    return block.dense(centred_coding(mean).astype(np.float32))


def centred(variants: slice, block: Block, mean: Floats, people: Selection | None) -> "OwnBlock":
    """X for these people, or for all."""
    if isinstance(block, DosageBlock):
        return CentredDosages(variants, block.centred(mean.astype(np.float32), people))
    assert isinstance(block, PackedBlock)
    return CentredBlock(variants, block.select(people) if people else block, mean)


@dataclass(frozen=True, eq=False)
class DecodedBlock:
    """The `CentredBlock` of a small cohort: some `people` of `x`, which all the folds share."""

    variants: slice
    x: Floats
    people: Integers

    @property
    def _own(self) -> Floats:
        return self.x if len(self.people) == self.x.shape[1] else self.x.take(self.people, axis=1)

    def grams(self, rows: slice, loadings: Floats) -> tuple[Floats, Floats]:
        return band_products(self._own[rows]), band_products(loadings)

    def products(self, residuals: Panels) -> Floats:
        return _dense_products(self._own, residuals)

    def add(self, effects: Floats, sums: Panels) -> None:
        weights = in_panels(-_in_bands(effects))
        subtract_products(Rows(self.x, self.people, sums.data), weights, Lanes(sums.lanes))


OwnBlock = CentredBlock | CentredDosages | DecodedBlock


def _outer(rows: Floats) -> Floats:
    exact = rows.astype(np.float64)
    return exact @ exact.T


def _dense_products(x: Floats, residuals: Panels) -> Floats:
    return np.hstack(list(x @ residuals.data[:, : residuals.people]))[:, : residuals.columns]


def in_panels(matrix: Floats) -> Floats:
    """Panels x rows x lanes, in single precision. The last column fills the spare lanes."""
    rows, columns = matrix.shape
    lanes = panel_lanes(columns, np.float32)
    if columns % lanes:
        matrix = matrix[:, np.arange(round_up(columns, lanes)).clip(max=columns - 1)]
    return matrix.reshape(rows, -1, lanes).swapaxes(0, 1).astype(np.float32, "C")
