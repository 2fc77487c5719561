"""Coordinate updates of many regressions at once, a block of variants at a time.

For each block, one product gives the gradient X'R of every column, a rule updates the block's
effects against its Gram matrix, and a second product carries the steps into the residuals. The
result is that of updating one variant at a time, at the cost of two matrix products.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.genotypes.dosages import DosageBlock
from famrisk_cli.genotypes.gram import centred_coding, centred_gram
from famrisk_cli.genotypes.matrix import COUNTS_WITH_GAPS, GenotypeMatrix
from famrisk_cli.genotypes.packed import PackedBlock, Selection
from famrisk_cli.genotypes.panels import Panels
from famrisk_cli.genotypes.source import Block
from famrisk_cli.methods.training import covariate_basis
from famrisk_cli.resources import budget, parallel_map

Item = TypeVar("Item")
# rule(variants, gram, gradient, effects) moves `effects`, and keeps gradient -= gram @ step.
Rule = Callable[[slice, Floats, Floats, Floats], None]

# A variant with less than this share of its variance left by the covariates gets no effect.
LEAST_OWN_VARIANCE = 1e-4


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


def share_threads(work: Callable[[Item], None], items: Sequence[Item]) -> None:
    """A thread per item if they divide evenly; else each item in turn, free to use every thread."""
    if len(items) % budget().threads == 0:
        parallel_map(work, items)
    else:
        for item in items:
            work(item)


class Design:
    """X for some of a matrix's people: copies less `mean`, with the covariates projected out.

    The projection is never formed. With Q a basis of the covariates, X'(I - QQ')R needs only Q'R
    and the block's loadings X'Q. Gram blocks are kept up to `cache_bytes`, and else recomputed.
    """

    def __init__(
        self,
        people: Integers,
        total: int,
        mean: Floats,
        covariates: Floats,
        dtype: DTypeLike = np.float32,
        cache_bytes: float = np.inf,
    ) -> None:
        self.people, self.mean, self.dtype = people, mean, np.dtype(dtype)
        self.basis = covariate_basis(covariates[people])
        self.coding = centred_coding(mean).astype(dtype)
        self._selection = None if len(people) == total else Selection(people, total)
        self._basis_panels = Panels.of(self.basis.astype(dtype))
        self._cache: dict[int, tuple[Floats, Floats]] = {}
        self._cache_bytes = cache_bytes

    def own(self, block: Block) -> Block:
        """This design's people, from a block of the whole matrix."""
        return block.select(self._selection) if self._selection else block

    def project(self, values: Floats) -> Floats:
        return values - self.basis @ (self.basis.T @ values)

    def products(self, variants: slice, own: Block, residuals: Panels) -> Floats:
        """X'R before the projection."""
        return (self.coding[variants, None, :] @ own.code_sums(residuals))[:, 0]

    def add(self, variants: slice, own: Block, effects: Floats, sums: Panels) -> None:
        """sums += X W before the projection."""
        own.add_products(self.coding[variants, :, None] * effects[:, None, :], sums)

    def gram(self, variants: slice, own: Block) -> tuple[Floats, Floats]:
        """The block's projected Gram matrix, and its loadings."""
        if variants.start in self._cache:
            return self._cache[variants.start]
        loadings = self.products(variants, own, self._basis_panels)
        gram = centred_gram(own, self.mean[variants])
        before = gram.diagonal().copy()
        gram -= loadings.astype(np.float64) @ loadings.T
        spent = gram.diagonal() <= LEAST_OWN_VARIANCE * np.maximum(before, 1e-3)
        gram[spent] = gram[:, spent] = 0
        found = gram.astype(self.dtype), loadings
        self._cache_bytes -= found[0].nbytes + loadings.nbytes
        if self._cache_bytes >= 0:
            self._cache[variants.start] = found
        return found


@dataclass(eq=False)
class Fit:
    """Regressions of one outcome on one design, a column each.

    `residuals` are unprojected, and `explained` is Q'R. `changes` holds, for each block and column,
    the squared length of X times its last step. `resting` names the blocks that a sweep passes by.
    """

    design: Design
    rule: Rule
    effects: Floats
    residuals: Panels
    explained: Floats
    changes: dict[int, Floats] = field(default_factory=dict)
    resting: frozenset[int] = frozenset()

    @staticmethod
    def start(design: Design, outcome: Floats, effects: Floats, rule: Rule) -> "Fit":
        """`outcome` is for the whole matrix. Follow with `subtract_effects` if any are not zero."""
        columns = effects.shape[1]
        projected = design.project(outcome[design.people]).astype(design.dtype)
        residuals = Panels.of(np.broadcast_to(projected[:, None], (len(projected), columns)))
        explained = np.zeros((design.basis.shape[1], columns))
        return Fit(design, rule, np.array(effects, design.dtype, order="C"), residuals, explained)

    def subtract(self, variants: slice, own: Block, step: Floats, loadings: Floats) -> None:
        if step.any():
            self.design.add(variants, own, -step, self.residuals)
            self.explained -= loadings.T @ step

    def update(self, variants: slice, own: Block, gram: Floats, loadings: Floats) -> None:
        gradient = self.design.products(variants, own, self.residuals)
        gradient -= loadings @ self.explained
        gradient[gram.diagonal() == 0] = 0
        effects = self.effects[variants]
        step, fall = -effects, gradient.copy()
        self.rule(variants, gram, gradient, effects)
        step += effects
        fall -= gradient
        self.changes[variants.start] = np.einsum("jk,jk->k", step, fall)
        self.subtract(variants, own, step, loadings)


def _visit(
    matrix: GenotypeMatrix,
    fits: Sequence[Fit],
    act: Callable[[Fit, slice, Block, Floats, Floats], None],
) -> None:
    """One pass. Fits on one design share its selection of people and its Gram blocks."""
    for variants, block in even_blocks(matrix):
        awake = [fit for fit in fits if variants.start not in fit.resting]
        actions = []
        for design in dict.fromkeys(fit.design for fit in awake):
            own = design.own(block)
            shared = (variants, own, *design.gram(variants, own))
            actions += [partial(act, fit, *shared) for fit in awake if fit.design is design]
        share_threads(lambda action: action(), actions)


def sweep(matrix: GenotypeMatrix, fits: Sequence[Fit]) -> None:
    """Update every block of every fit, in one pass over the genotypes."""
    _visit(matrix, fits, Fit.update)


def subtract_effects(matrix: GenotypeMatrix, fits: Sequence[Fit]) -> None:
    """Take the starting effects of new fits out of their residuals."""

    def subtract(fit: Fit, variants: slice, own: Block, gram: Floats, loadings: Floats) -> None:
        fit.subtract(variants, own, fit.effects[variants], loadings)

    _visit(matrix, fits, subtract)
