"""The posterior of the genetic effects, and the sweep that improves it.

The family effects and covariates are integrated out exactly, so each effect is judged by x'P r and
x'P x. Several starts run together, each visiting a block's units in its own order.
"""

from collections.abc import Iterator
from contextlib import nullcontext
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
    Components,
    PosteriorSums,
    UnitPrior,
    update_units,
)
from famrisk_cli.methods.fblmm.covariance import FamilyCovariance, Projection
from famrisk_cli.methods.fblmm.design import (
    GENETIC_TERMS,
    JOINT,
    SINGLE,
    FblmmDesign,
    VariantBlock,
    scores_of,
)
from famrisk_cli.methods.fblmm.priors import FblmmPrior
from famrisk_cli.resources import on_one_thread, parallel_map, spans, thread_spans

PANEL_COLUMNS = 16
PROBES = 8
# A pass over a block's Gram matrix costs the same for any cohort, so large ones take several.
PEOPLE_PER_PASS, MAX_PASSES = 6000, 8
# With fewer people, the steps of a sweep take less time than handing them to another thread.
MIN_TO_SHARE_PEOPLE = 24_000


@dataclass(frozen=True, eq=False)
class Geometry:
    """A block's X'PX, and each unit's basis and eigenvalues (terms x columns) under it.

    `overlap` is X'B, with which the covariates leave X'V^-1 r without a pass over the people.
    """

    gram: Floats
    bases: Floats
    eigenvalues: Floats
    overlap: Floats


def whitened_columns(
    calls: Block, coding: Floats, family: FamilyCovariance
) -> Iterator[tuple[slice, Panels]]:
    """V^-1 x for a few variants at a time, in single precision. Each is valid until the next."""
    columns = Panels.zeros(calls.people, PANEL_COLUMNS, np.float32)
    for span in spans(len(coding), PANEL_COLUMNS):
        columns.data.fill(0)
        own = np.eye(span.stop - span.start, PANEL_COLUMNS)
        calls.take(span).add_products(coding[span, :, None] * own[:, None, :], columns)
        yield span, family.solve(columns, columns)


def _gram(block: VariantBlock, projection: Projection, overlap: Floats) -> Floats:
    """Single precision is enough: the sweeps' fixed point is set by X'P r."""
    gram = np.zeros((len(block), len(block)), np.float32)
    for span, whitened in whitened_columns(block.calls, block.coding, projection.family):
        rest = slice(span.start, None)
        scores = scores_of(block.calls.take(rest), block.coding[rest], whitened)
        gram[rest, span] = scores[:, : span.stop - span.start]
    gram -= overlap @ overlap.T
    return np.tril(gram) + np.tril(gram, -1).T


def geometry_of(block: VariantBlock, projection: Projection) -> Geometry:
    overlap = scores_of(block.calls, block.coding, projection.basis)
    gram, regions = _gram(block, projection, overlap), list(block.regions_by_size())
    bases = np.ones(1 + sum(places.size for _, places in regions))
    eigenvalues = np.zeros((len(GENETIC_TERMS), len(block)))
    eigenvalues[SINGLE] = gram.diagonal()
    for columns, places in regions:
        loadings = block.loadings[columns][:, :, None]
        within = gram[columns[:, :, None], columns[:, None, :]] * loadings * loadings.mT
        eigenvalues[JOINT, columns], axes = np.linalg.eigh(within)
        bases[places] = loadings * axes
    return Geometry(gram.ravel(), bases, np.maximum(eigenvalues, 0), overlap)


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


def _updated(
    units: BlockUnits,
    shape: Geometry,
    prior: UnitPrior,
    scores: Floats,
    means: Floats,
    sums: PosteriorSums,
) -> Floats:
    """Update a block's units in every start, and give the changes in its columns' effects."""
    gram, changes = BlockGram(shape.gram, shape.bases, shape.eigenvalues), np.zeros_like(scores)

    def update(own: slice) -> None:
        work = np.empty((SCRATCH_ROWS, max(sums.totals.shape[2], scores.shape[1])))
        count = prior.variances.shape[1]
        components = Components(
            np.empty((*shape.eigenvalues.shape, count)), np.empty((len(units.units), count))
        )
        state = scores, means, sums, changes
        update_units(units, gram, prior, own.start, own.stop, *state, components, work)

    parallel_map(update, thread_spans(len(scores), most=units.passes))
    return changes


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
        before = self.projection.adjusted(responses[:, None] - effects.fitted)
        before = before.astype(np.float32 if starts > 1 else float)
        sums = PosteriorSums(
            np.zeros((starts, *effects.spreads.shape)),
            np.zeros((starts, len(design.singles) + design.regions)),
            np.zeros((starts, len(GENETIC_TERMS), COUNTS + prior.variances.shape[1])),
        )
        unit_prior = UnitPrior(prior.variances, prior.log_weights, scale)
        passes = 1 + min(people // PEOPLE_PER_PASS, MAX_PASSES)
        residuals, whitened = Panels.of(before), Panels.zeros(people, starts, before.dtype)
        along_covariates = np.zeros((starts, self.projection.covariates.columns))
        blocks = zip(design.blocks, self.orders, self.geometries, strict=True)
        with on_one_thread() if people < MIN_TO_SHARE_PEOPLE else nullcontext():
            for block, orders, shape in blocks:
                self.projection.family.solve(residuals, whitened)
                scores = scores_of(block.calls, block.coding, whitened).T.astype(float, "C")
                scores += along_covariates @ shape.overlap.T
                units = BlockUnits(block.units, orders, block.span.start, passes)
                changes = _updated(units, shape, unit_prior, scores, means, sums)
                along_covariates += changes @ shape.overlap
                block.add_effects(-changes.T, residuals)
        fitted = effects.fitted + (before - residuals.matrix())
        return FblmmEffects(means, fitted, *(each.mean(axis=0) for each in sums))

    def probes(self, effects: FblmmEffects, seed: int, terms: tuple[int, ...]) -> Panels:
        """People x PROBES draws of the error in these terms' fitted values, from the posterior."""
        random = np.random.default_rng([seed, PROBES])
        errors = np.zeros((len(self.design.variants), PROBES))
        if not len(errors):
            return Panels.zeros(len(effects.fitted), PROBES)
        for block, shape in zip(self.design.blocks, self.geometries, strict=True):
            spreads = np.sqrt(effects.spreads[:, block.span])
            noise = random.choice([-1.0, 1.0], (len(GENETIC_TERMS), len(block), PROBES))
            draws = noise[SINGLE] * spreads[SINGLE, :, None] * (SINGLE in terms)
            for columns, places in block.regions_by_size() if JOINT in terms else ():
                # The symmetric root, which does not depend on the eigenvectors' signs.
                bases = shape.bases[places]
                rotated = bases.mT @ (noise[JOINT, columns] / block.loadings[columns][:, :, None])
                draws[columns] += bases @ (spreads[JOINT, columns][:, :, None] * rotated)
            errors[block.span] = draws
        return self.design.values(errors, np.float64)
