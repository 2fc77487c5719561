"""Fitting FBLMM: the family terms alone, then the pre-filter, then every term together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.outcomes import Binary, Outcome
from famrisk_cli.genotypes.coding import Moments
from famrisk_cli.genotypes.matrix import moments_of
from famrisk_cli.genotypes.panels import Panels
from famrisk_cli.genotypes.source import Block
from famrisk_cli.jobs import Checkpoint
from famrisk_cli.methods.fblmm.ascent import Ascent, FblmmSettings, Progress
from famrisk_cli.methods.fblmm.covariance import FamilyCovariance, Projection
from famrisk_cli.methods.fblmm.design import (
    GENETIC_TERMS,
    SINGLE,
    FblmmDesign,
    lay_out,
    minor_frequency,
    scores_of,
)
from famrisk_cli.methods.fblmm.effects import (
    FblmmEffects,
    Sweeper,
    geometries_of,
    visiting_orders,
    whitened_columns,
)
from famrisk_cli.methods.fblmm.model import RESIDUAL, with_intercept
from famrisk_cli.methods.fblmm.priors import FIRST_SHARE, FblmmPrior
from famrisk_cli.methods.fblmm.probit import first_sites
from famrisk_cli.methods.fblmm.relatives import Relatives
from famrisk_cli.methods.fblmm.variances import Likelihood
from famrisk_cli.resources import parallel_map, spans
from famrisk_cli.stats.logistic import independent_columns

STARTS = 8
FIRST_RATIO, FIRST_BACKGROUND = 0.3, 0.1
PAPER_INCLUSION = 0.1
# The prior precision of a standardised covariate's probit coefficient, which tames separation.
PROBIT_RIDGE = 0.01
SCREEN_COLUMNS = 256
# A disease's family variances settle slowly, and the genetic terms will move them again.
WARM_UP_STEPS = 10


@dataclass(frozen=True, eq=False)
class GeneticTerms:
    """What to make of the variants. `usable` marks those that pass QC."""

    usable: Flags
    regions: Sequence[Integers]
    with_singles: bool
    common_maf: float
    region_weights: str
    prefilter: float | None


@dataclass(frozen=True, eq=False)
class FblmmFit:
    """A finished ascent. `basis` turns an intercept and the covariates into the fitted columns.

    The responses are the outcome less `offset`, lest a large mean swamp their sums of squares.
    """

    sweeper: Sweeper
    progress: Progress
    basis: Floats
    moments: Moments | None
    status: Floats | None
    offset: float


def _covariate_basis(covariates: Floats) -> Floats:
    """Standardises the covariates, and leaves out those that the others determine."""
    sd = covariates.std(axis=0)
    varies = np.ptp(covariates, axis=0) > 0
    basis = np.diag([1, *(1 / np.where(varies, sd, np.inf))])
    basis[0, 1:] = -covariates.mean(axis=0) * basis.diagonal()[1:]
    columns = with_intercept(covariates) @ basis
    return basis[:, independent_columns(columns.T @ columns)]


def _first_progress(outcome: Outcome, relatives: Relatives, settings: FblmmSettings) -> Progress:
    people, fixed = len(relatives), settings.variances
    values = outcome.values
    responses, weights = (
        first_sites(values) if isinstance(outcome, Binary) else (values, np.ones(people))
    )
    ratios = [fixed[term] / fixed[RESIDUAL] if fixed else FIRST_RATIO for term in relatives.terms]
    prior = FblmmPrior.with_inclusion(
        np.zeros(len(GENETIC_TERMS), int), 1, np.ones(len(GENETIC_TERMS))
    )
    return Progress(
        responses, weights, np.array(ratios), 1.0, prior, FblmmEffects.none(people, 0, 1)
    )


def _p_values(calls: Block, moments: Moments, projection: Projection, null: Progress) -> Floats:
    """The mixed-model score test of each variant, under the family terms alone."""
    coding = moments.standardised()

    def information(part: slice) -> Floats:
        own, codes = calls.take(part), coding[part]
        return np.concatenate(
            [
                scores_of(own.take(span), codes[span], whitened).diagonal()
                for span, whitened in whitened_columns(own, codes, projection.family)
            ]
        )

    known = np.concatenate(parallel_map(information, spans(len(coding), SCREEN_COLUMNS)))
    known -= (scores_of(calls, coding, projection.basis) ** 2).sum(axis=1)
    scores = scores_of(calls, coding, projection.apply(Panels.of(null.responses[:, None])))
    return chdtrc(1, scores[:, 0] ** 2 / np.maximum(known * null.scale, 1e-300))


def _design(
    calls: Block, terms: GeneticTerms, moments: Moments, projection: Projection, null: Progress
) -> FblmmDesign:
    used = terms.usable & (moments.squares > 0)
    common = used & (minor_frequency(moments) >= terms.common_maf)
    if terms.prefilter is not None:
        used &= ~common | (_p_values(calls, moments, projection, null) <= terms.prefilter)
    regions = [members[used[members]] for members in terms.regions]
    singles = used & common & terms.with_singles
    return lay_out(calls, moments, singles, regions, terms.region_weights)


def _first_prior(
    sweeper: Sweeper, null: Progress, settings: FblmmSettings, is_binary: bool
) -> FblmmPrior:
    units, variance = sweeper.design.unit_counts, null.scale * (1 + null.ratios.sum())
    if fixed := settings.variances:
        totals = np.array([fixed.get(term, 1.0) for term in GENETIC_TERMS])
        totals /= fixed[RESIDUAL] if is_binary else 1
        return FblmmPrior.with_inclusion(units, settings.inclusion or PAPER_INCLUSION, totals)
    if settings.inclusion is not None:
        return FblmmPrior.with_inclusion(
            units, settings.inclusion, np.full(2, FIRST_SHARE * variance)
        )
    information = np.concatenate([shape.eigenvalues[SINGLE] for shape in sweeper.geometries])
    background = FIRST_BACKGROUND * variance * sweeper.design.background_terms / units.clip(1)
    return FblmmPrior.on_grid(units, background, max(information.mean(), 1) / null.scale, variance)


def fit_fblmm(
    outcome: Outcome,
    covariates: Floats,
    relatives: Relatives,
    calls: Block | None,
    terms: GeneticTerms,
    settings: FblmmSettings,
    checkpoint: Checkpoint,
    name: str,
) -> FblmmFit:
    """Nobody's outcome or covariates may be unknown. `name` is that of the checkpoint."""
    binary = isinstance(outcome, Binary)
    status = outcome.values if binary else None
    fixed_scale = settings.variances[RESIDUAL] if settings.variances else None
    likelihood = Likelihood(1.0 if binary else fixed_scale)
    basis = _covariate_basis(covariates)
    columns = Panels.of(with_intercept(covariates) @ basis)

    def projection_at(progress: Progress) -> Projection:
        family = FamilyCovariance(relatives, progress.ratios, progress.weights)
        return Projection(family, columns, PROBIT_RIDGE * binary)

    offset = 0.0 if binary else float(outcome.values.mean())
    first = _first_progress(replace(outcome, values=outcome.values - offset), relatives, settings)
    ascent = Ascent(
        Sweeper(FblmmDesign.none(), [], projection_at(first), []), likelihood, status, settings
    )
    if calls is None:
        null = ascent.run(first, Checkpoint(), name)
        return FblmmFit(ascent.sweeper, null, basis, None, status, offset)
    warm_up = replace(settings, max_iterations=WARM_UP_STEPS) if binary else settings
    null = replace(ascent, settings=warm_up).run(first, Checkpoint(), name)
    moments = moments_of(calls.power_sums(), len(relatives))
    design = _design(calls, terms, moments, projection_at(null), null)
    if not design.blocks:
        ascent.sweeper = ascent.sweeper.under(projection_at(null))
        null = ascent.run(null, Checkpoint(), name)
        return FblmmFit(
            replace(ascent.sweeper, design=design), null, basis, moments, status, offset
        )
    starts = 1 if settings.inclusion == 1 else STARTS
    saved = checkpoint.load(name)
    now = Progress.from_state(saved) if saved else null
    projection, orders = projection_at(now), visiting_orders(design, starts, settings.seed)
    sweeper = Sweeper(design, orders, projection, geometries_of(design, projection))
    if not saved:
        prior = _first_prior(sweeper, null, settings, binary)
        effects = FblmmEffects.none(len(relatives), len(design.variants), starts)
        now = Progress(null.responses, null.weights, null.ratios, null.scale, prior, effects)
    ascent = Ascent(sweeper, likelihood, status, settings)
    now = ascent.run(now, checkpoint, name)
    return FblmmFit(ascent.sweeper, now, basis, moments, status, offset)
