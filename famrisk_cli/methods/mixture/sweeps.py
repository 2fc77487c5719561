"""Coordinate updates of many regressions at once, a block of variants at a time.

For each block, one product gives the gradient X'R of every column, a rule updates the block's
effects against its Gram matrix, and a second product carries the steps into the residuals. The
result is that of updating one variant at a time, at the cost of two matrix products. With few
people, one kernel takes all three steps for eight variants at a time.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.caching import cached_property
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.genotypes.packed import Selection
from famrisk_cli.genotypes.panels import Panels
from famrisk_cli.genotypes.source import Block
from famrisk_cli.kernels.mixture import Gram, Rows, update_by_gram, update_by_people
from famrisk_cli.methods.mixture.blocks import (
    CentredBlock,
    DecodedBlock,
    OwnBlock,
    block_size,
    centred,
    decoded,
    even_blocks,
    gram_width,
    has_few_people,
    in_panels,
)
from famrisk_cli.methods.mixture.priors import MixtureRule
from famrisk_cli.methods.mixture.schedule import sweep_blocks
from famrisk_cli.resources import parallel_map, run_each, share_out, spans
from famrisk_cli.stats.basis import covariate_basis

Item = TypeVar("Item")

# A variant with less than this share of its variance left by the covariates gets no effect.
MIN_OWN_VARIANCE = 1e-4


@dataclass
class Allowance:
    """Bytes left for keeping Gram blocks. Those that pass it are computed again when needed."""

    left: float

    def take(self, count: int, size: int) -> int:
        """How many of `count` things of this size may be kept."""
        granted = int(np.clip(self.left / size, 0, count))
        self.left -= size * granted
        return granted


def _diagonal(gram: Floats) -> tuple[Integers, Integers]:
    """Where x'x lies in a Gram matrix, or in its band."""
    return np.arange(len(gram)), np.arange(len(gram)) % gram.shape[1]


class Design:
    """X for some of a matrix's people: copies less `mean`, with the covariates projected out.

    The projection is never formed. With Q a basis of the covariates, X'(I - QQ')R needs only Q'R
    and the block's loadings X'Q.
    """

    def __init__(
        self, people: Integers, mean: Floats, covariates: Floats, allowance: Allowance
    ) -> None:
        self.people, self.mean = people, mean
        self.basis = covariate_basis(covariates[people])
        total = len(covariates)
        self._selection = None if len(people) == total else Selection(people, total)
        shape = total, len(mean)
        self.is_small, self.block_size = has_few_people(shape), block_size(shape)
        self._widths, self._allowance = (gram_width(shape), self.basis.shape[1]), allowance
        self._kept: list[Floats] = []
        self._is_known = np.zeros(-(-len(mean) // self.block_size), bool)

    @cached_property
    def _basis_panels(self) -> Panels:
        return Panels.of(self.basis.astype(np.float32))

    def own(self, variants: slice, block: Block) -> OwnBlock:
        """This design's people, from a block of the whole matrix."""
        if self.is_small:
            return DecodedBlock(variants, decoded(block, self.mean[variants]), self.people)
        return centred(variants, block, self.mean[variants], self._selection)

    def project(self, values: Floats) -> Floats:
        return values - self.basis @ (self.basis.T @ values)

    def loadings(self, own: OwnBlock) -> Floats:
        if self.basis.shape[1] == 1 and isinstance(own, CentredBlock):
            return (own.sums()[:, None] * self.basis[0]).astype(np.float32)
        return np.ascontiguousarray(own.products(self._basis_panels))

    def blocks(self, variants: slice) -> slice:
        return slice(variants.start // self.block_size, -(-variants.stop // self.block_size))

    def _room(self, variants: int) -> list[Floats]:
        return [np.empty((variants, width), np.float32) for width in self._widths]

    def gram(self, own: OwnBlock) -> tuple[Floats, Floats]:
        """Each block's projected Gram matrix, or with few people a band of it, and the loadings."""
        if not self._kept:
            self._kept = self._room(self._allowance.take(len(self.mean), 4 * sum(self._widths)))
        if own.variants.stop > len(self._kept[0]):
            gram, loadings = self._room(own.variants.stop - own.variants.start)
        else:
            gram, loadings = (each[own.variants] for each in self._kept)
            if self._is_known[self.blocks(own.variants)].all():
                return gram, loadings
            self._is_known[self.blocks(own.variants)] = True
        loadings[:] = self.loadings(own)

        def project(rows: slice) -> None:
            products, explained = own.grams(rows, loadings[rows])
            diagonal = _diagonal(products)
            least = MIN_OWN_VARIANCE * np.maximum(products[diagonal], 1e-3)
            np.subtract(products, explained, out=gram[rows, : products.shape[1]])
            gram[rows][diagonal] *= gram[rows][diagonal] > least

        share_out(project, spans(len(gram), self.block_size))
        return gram, loadings

    def forget_grams(self) -> None:
        self._allowance.left += sum(each.nbytes for each in self._kept)
        self._kept, self._is_known[:] = [], False


@dataclass(eq=False)
class MixtureFit:
    """Regressions of one outcome on one design, a column each.

    `residuals` are unprojected, and `explained` is Q'R in panels. For each block and column,
    `moved` is |X step|^2 of the last visit, or inf before the first, and `sizes` is the sum of
    x'x b^2. Sweeps omit `skipped` blocks.
    """

    design: Design
    rule: MixtureRule
    effects: Floats
    residuals: Panels
    explained: Floats
    moved: Floats
    sizes: Floats
    skipped: Flags

    @staticmethod
    def begin(
        design: Design, rule: MixtureRule, effects: Floats, residuals: Floats, blocks: int
    ) -> "MixtureFit":
        panels = Panels.zeros(len(residuals), residuals.shape[1], np.float32)
        panels.data[:, : panels.people] = in_panels(residuals)
        shape = blocks, panels.columns
        return MixtureFit(
            design,
            rule,
            effects,
            panels,
            in_panels(design.basis.T @ residuals),
            moved=np.full(shape, np.inf),
            sizes=np.zeros(shape),
            skipped=np.zeros(blocks, bool),
        )

    def update(self, own: OwnBlock, products: Floats, loadings: Floats) -> None:
        blocks, size = self.design.blocks(own.variants), self.design.block_size
        is_first = bool(np.isinf(self.moved[blocks.start, 0]))
        update = self.rule.update(own.variants, self.effects, size, products.shape[1], is_first)
        gram, residuals = Gram(products, loadings, self.explained), self.residuals
        visited, columns = np.flatnonzero(~self.skipped[blocks]), residuals.columns
        if isinstance(own, DecodedBlock):
            covariates = Rows(loadings, np.arange(loadings.shape[1]), self.explained)
            update_by_people(Rows(own.x, own.people, residuals.data), covariates, products, update)
        elif isinstance(own, CentredBlock):
            sweep_blocks(own.block, own.coding, size * visited, residuals, gram, update)
        else:
            steps = in_panels(own.products(residuals))
            update_by_gram(gram, steps[:, None], update)
            own.add(-np.hstack(list(steps))[:, :columns], residuals)
        self.moved[blocks][visited] = update.moved[visited, :columns]
        self.sizes[blocks][visited] = update.sizes[visited, :columns]


def _for_each_item(
    variants: slice,
    block: Block,
    items: Iterable[tuple[Design, Item]],
    prepare: Callable[[Design, OwnBlock], Callable[[Item], object]],
) -> None:
    """In parallel. Items on one design share its calls, and a small cohort's folds share theirs."""
    groups: dict[Design, list[Item]] = {}
    for design, item in items:
        groups.setdefault(design, []).append(item)

    def visit(design: Design) -> None:
        share_out(prepare(design, design.own(variants, block)), groups[design])

    def visit_folds(folds: list[Design]) -> None:
        x = decoded(block, folds[0].mean[variants])
        visits = parallel_map(
            lambda fold: prepare(fold, DecodedBlock(variants, x, fold.people)), folds
        )
        steps = [
            partial(visit, item)
            for fold, visit in zip(folds, visits, strict=True)
            for item in groups[fold]
        ]
        run_each(*steps)

    share_out(visit, [design for design in groups if not design.is_small])
    by_mean: dict[int, list[Design]] = {}
    for design in groups:
        if design.is_small:
            by_mean.setdefault(id(design.mean), []).append(design)
    share_out(visit_folds, [*by_mean.values()])


def _updater(design: Design, own: OwnBlock) -> Callable[[MixtureFit], None]:
    gram, loadings = design.gram(own)
    return lambda fit: fit.update(own, gram, loadings)


def sweep(matrix: GenotypeMatrix, fits: Sequence[MixtureFit]) -> None:
    """Update every block of every fit in one pass."""
    for variants, block in even_blocks(matrix):
        active = [fit for fit in fits if not fit.skipped[fit.design.blocks(variants)].all()]
        _for_each_item(variants, block, [(fit.design, fit) for fit in active], _updater)


def marginal_chi_squares(
    matrix: GenotypeMatrix, pairs: Sequence[tuple[Design, Floats]]
) -> list[Floats]:
    """(x'y)^2 / x'x of each variant, for each design and its projected outcome of variance 1."""

    def tester(design: Design, own: OwnBlock) -> Callable[[tuple[Panels, Floats]], None]:
        gram = design.gram(own)[0]
        squares = gram[_diagonal(gram)]
        squares[squares <= 0] = np.inf

        def test(item: tuple[Panels, Floats]) -> None:
            item[1][own.variants] = own.products(item[0])[:, 0] ** 2 / squares

        return test

    items = [
        (design, (Panels.of(y[:, None].astype(np.float32)), np.empty(matrix.shape[1], np.float32)))
        for design, y in pairs
    ]
    for variants, block in even_blocks(matrix):
        _for_each_item(variants, block, items, tester)
    return [found for _, (_, found) in items]


def _adder(design: Design, own: OwnBlock) -> Callable[[tuple[Floats, Panels]], None]:
    return lambda each: own.add(each[0][own.variants], each[1])


def multiply_each(matrix: GenotypeMatrix, pairs: Sequence[tuple[Design, Floats]]) -> list[Floats]:
    """X W, unprojected, for each design and its effects, in one pass."""
    sums = [Panels.zeros(len(design.people), each.shape[1], np.float32) for design, each in pairs]
    needed = [
        (pair[0], (pair[1], to)) for pair, to in zip(pairs, sums, strict=True) if pair[1].any()
    ]
    for variants, block in even_blocks(matrix) if needed else ():
        _for_each_item(variants, block, needed, _adder)
    return [each.matrix() for each in sums]
