"""The posterior of the genetic effects, and the sweep that improves it.

The family effects and covariates are integrated out exactly, so each effect is judged by x'P r and
x'P x. Several starts run together, each visiting a block's units in its own order.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.genotypes.panels import Panels
from famrisk_cli.genotypes.source import Block
from famrisk_cli.kernels.inclusion import (
    COUNTS,
    SCRATCH_ROWS,
    BlockGram,
    BlockUnits,
    PosteriorSums,
    UnitPrior,
    update_units,
)
from famrisk_cli.methods.fblmm.covariance import Projection
from famrisk_cli.methods.fblmm.design import GENETIC_TERMS, JOINT, SINGLE, FblmmDesign, VariantBlock, scores_of
from famrisk_cli.methods.fblmm.priors import FblmmPrior
from famrisk_cli.resources import parallel_map, spans

PANEL_COLUMNS = 16
PROBES = 8
# A pass over a block's Gram matrix costs the same for any cohort, so large ones take several.
PEOPLE_PER_PASS, MAX_PASSES = 6000, 8


@dataclass(frozen=True, eq=False)
class Geometry:
    """A block's X'PX, and each unit's basis and eigenvalues (terms x columns) under it."""

    gram: Floats
    bases: Floats
    eigenvalues: Floats


def whitened_columns(
    calls: Block, coding: Floats, projection: Projection
) -> Iterator[tuple[slice, Panels]]:
    """P x for a few variants at a time, in single precision. Each is valid until the next."""
    people = projection.covariates.people
    plain, whitened = (Panels.zeros(people, PANEL_COLUMNS, np.float32) for _ in range(2))
    for span in spans(len(coding), PANEL_COLUMNS):
        plain.data.fill(0)
        own = np.eye(span.stop - span.start, PANEL_COLUMNS)
        calls.take(span).add_products(coding[span, :, None] * own[:, None, :], plain)
        yield span, projection.apply(plain, whitened)


def _gram(block: VariantBlock, projection: Projection) -> Floats:
    """Single precision is enough: the sweeps' fixed point is set by X'P r."""
    gram = np.zeros((len(block), len(block)), np.float32)
    for span, whitened in whitened_columns(block.calls, block.coding, projection):
        rest = slice(span.start, None)
        scores = scores_of(block.calls.take(rest), block.coding[rest], whitened)
        gram[rest, span] = scores[:, : span.stop - span.start]
    return np.tril(gram) + np.tril(gram, -1).T


def geometry_of(block: VariantBlock, projection: Projection) -> Geometry:
    gram, regions = _gram(block, projection), list(block.regions_by_size())
    bases = np.ones(1 + sum(places.size for _, places in regions))
    eigenvalues = np.zeros((len(GENETIC_TERMS), len(block)))
    eigenvalues[SINGLE] = gram.diagonal()
    for columns, places in regions:
        loadings = block.loadings[columns][:, :, None]
        within = gram[columns[:, :, None], columns[:, None, :]] * loadings * loadings.mT
        eigenvalues[JOINT, columns], axes = np.linalg.eigh(within)
        bases[places] = loadings * axes
    return Geometry(gram.ravel(), bases, np.maximum(eigenvalues, 0))


def geometries_of(design: FblmmDesign, projection: Projection) -> list[Geometry]:
    return parallel_map(lambda block: geometry_of(block, projection), design.blocks)


@dataclass(frozen=True, eq=False)
class FblmmEffects:
    """`means` is terms x starts x columns and `fitted` is people x starts.

    The rest are means over the starts: `spreads` (terms x columns) is the posterior variance along
    each axis of each unit, and `totals` is what `update_units` adds up for each term.
    """

    means: Floats
    fitted: Floats
    spreads: Floats
    inclusion: Floats
    totals: Floats

    @staticmethod
    def none(people: int, columns: int, starts: int) -> "FblmmEffects":
        terms = len(GENETIC_TERMS)
        means, fitted = np.zeros((terms, starts, columns)), np.zeros((people, starts))
        return FblmmEffects(
            means, fitted, np.zeros((terms, columns)), np.zeros(0), np.zeros((terms, COUNTS))
        )


def visiting_orders(design: FblmmDesign, starts: int, seed: int) -> list[Integers]:
    random = np.random.default_rng(seed)
    return [np.argsort(random.random((starts, len(block.units)))) for block in design.blocks]


@dataclass(frozen=True, eq=False)
class Sweeper:
    """What a sweep needs that changes only with the covariance."""

    design: FblmmDesign
    orders: list[Integers]
    projection: Projection
    geometries: list[Geometry]

    def under(self, projection: Projection) -> "Sweeper":
        """The sweeper for another covariance. This one is emptied, to save its memory."""
        self.geometries.clear()
        return replace(
            self, projection=projection, geometries=geometries_of(self.design, projection)
        )

    def sweep(
        self, responses: Floats, effects: FblmmEffects, prior: FblmmPrior, scale: float
    ) -> FblmmEffects:
        design, means, (people, starts) = self.design, effects.means.copy(), effects.fitted.shape
        # One start is BLUP, which can be exact. Otherwise single precision serves.
        before = (responses[:, None] - effects.fitted).astype(np.float32 if starts > 1 else float)
        residuals, whitened = Panels.of(before), Panels.zeros(people, starts, before.dtype)
        spreads = np.zeros_like(effects.spreads)
        inclusion = np.zeros(len(design.singles) + design.regions)
        totals = np.zeros((len(GENETIC_TERMS), COUNTS + prior.variances.shape[1]))
        kept = PosteriorSums(spreads, inclusion, totals)
        discarded = PosteriorSums(*map(np.zeros_like, kept))
        passes = [discarded] * min(people // PEOPLE_PER_PASS, MAX_PASSES) + [kept]
        unit_prior = UnitPrior(prior.variances, prior.log_weights, scale)
        work = np.empty((SCRATCH_ROWS, max([totals.shape[1], *map(len, design.blocks)])))
        for block, orders, shape in zip(design.blocks, self.orders, self.geometries, strict=True):
            self.projection.apply(residuals, whitened)
            scores = scores_of(block.calls, block.coding, whitened).T.copy()
            changes = np.zeros_like(scores)
            units = BlockUnits(block.units, orders, block.span.start)
            gram = BlockGram(shape.gram, shape.bases, shape.eigenvalues)
            for sums in passes:
                update_units(units, gram, unit_prior, scores, means, sums, changes, work)
            block.add_effects(-changes.T, residuals)
        fitted = effects.fitted + (before - residuals.matrix())
        return FblmmEffects(means, fitted, spreads / starts, inclusion / starts, totals / starts)

    def probes(self, effects: FblmmEffects, seed: int, terms: tuple[int, ...]) -> Panels:
        """People x PROBES draws of the error in these terms' fitted values, from the posterior."""
        random = np.random.default_rng([seed, PROBES])
        errors = Panels.zeros(len(effects.fitted), PROBES)
        for block, shape in zip(self.design.blocks, self.geometries, strict=True):
            spreads = np.sqrt(effects.spreads[:, block.span])
            noise = random.choice([-1.0, 1.0], (len(GENETIC_TERMS), len(block), PROBES))
            draws = noise[SINGLE] * spreads[SINGLE, :, None] * (SINGLE in terms)
            for columns, places in block.regions_by_size() if JOINT in terms else ():
                # The symmetric root, which does not depend on the eigenvectors' signs.
                bases = shape.bases[places]
                rotated = bases.mT @ (noise[JOINT, columns] / block.loadings[columns][:, :, None])
                draws[columns] += bases @ (spreads[JOINT, columns][:, :, None] * rotated)
            block.add_effects(draws, errors)
        return errors
