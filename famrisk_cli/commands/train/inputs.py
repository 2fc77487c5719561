"""From the options of `train` to each trait's people and variants."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from famrisk_cli.cohort.cohort import Cohort
from famrisk_cli.commands.genotypes import on_usable_chromosomes, open_genotypes
from famrisk_cli.commands.liabilities import as_liabilities
from famrisk_cli.commands.relatives import (
    relatives_for_training,
    relatives_outside,
    training_families,
)
from famrisk_cli.commands.sources import pedigree_settings, sources_of
from famrisk_cli.commands.train.structure import with_components
from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.outcomes import Binary, Outcome
from famrisk_cli.data.privacy import MIN_GROUP, pool_covariates, warn_of_pooling
from famrisk_cli.data.related import RelatedPairs
from famrisk_cli.data.samples import Samples
from famrisk_cli.data.traits import Covariates
from famrisk_cli.errors import InputError
from famrisk_cli.formats.genotypes.decoded import for_many_passes
from famrisk_cli.genotypes.coding import Moments
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.messages import note
from famrisk_cli.methods.qc import Tally, passing_people, passing_variants
from famrisk_cli.methods.training import Training, Trait
from famrisk_cli.options.declare import refuse_unused
from famrisk_cli.options.train import TrainOptions
from famrisk_cli.runtime.run import Run
from famrisk_cli.stats.basis import covariate_basis

# The values to fit, and the family model behind them if there is one.
Target = tuple[Floats, Mapping[str, Any] | None]

MIN_PEOPLE, MIN_CASES = 20, 5


@dataclass(frozen=True)
class QcDefaults:
    """The share of missing calls, in a person or a variant, and both papers' lowest frequency.

    A trainer that takes fewer than `MIN_GROUP` carriers writes those weights to a private table.
    """

    max_missing: float = 0.1
    min_frequency: float = 0.001
    min_carriers: int = MIN_GROUP


def _require_enough(outcome: Outcome, covariates: Covariates) -> None:
    known = ~np.isnan(outcome.values)
    values = outcome.values[known]
    found, enough = f"{len(values):,} people", len(values) >= MIN_PEOPLE + len(covariates.terms)
    if isinstance(outcome, Binary):
        found += f" ({values.sum():,.0f} cases)"
        enough &= min(values.sum(), len(values) - values.sum()) >= MIN_CASES
    if not enough:
        raise InputError(
            f"{outcome.name} has {found} with an outcome and every covariate. Training "
            f"needs {MIN_PEOPLE} more people than covariates and, for a disease, {MIN_CASES} "
            "cases and as many controls. Check --pheno, --covar, --keep and --mind."
        )
    basis = covariate_basis(covariates.values[known])
    centred = values - values.mean()
    if np.var(centred - basis @ (basis.T @ centred)) <= 1e-12 * centred.var() + 1e-300:
        raise InputError(
            f"{outcome.name} is constant, or follows from the covariates, among the {found} "
            "in training. Check --pheno-col and --covar-cols."
        )
    note(f"{outcome.name}: training on {found}.")


def _eligible_people(outcomes: Sequence[Outcome], covariates: Covariates) -> Flags:
    has_outcome = np.any([~np.isnan(outcome.values) for outcome in outcomes], axis=0)
    eligible = has_outcome & ~covariates.incomplete
    if not eligible.all():
        note(
            f"Of {len(eligible):,} people, {(~has_outcome).sum():,} have no outcome and "
            f"{(has_outcome & ~eligible).sum():,} more lack a covariate: they are left out."
        )
    return eligible


def _pool_rare_values(outcomes: Sequence[Outcome], covariates: Covariates) -> None:
    """In place, among the people of each outcome, since each has its own effects."""
    changed = []
    for known in {(own := ~np.isnan(each.values)).tobytes(): own for each in outcomes}.values():
        values = covariates.values if known.all() else covariates.values[known]
        terms = dict(zip(covariates.terms, values.T, strict=True))
        if pooled := pool_covariates(terms, covariates.columns):
            covariates.values[known] = values
            changed += pooled
    if changed:
        warn_of_pooling([*dict.fromkeys(changed)])


def _targets(
    options: TrainOptions,
    cohort: Cohort,
    matrix: GenotypeMatrix,
    outcomes: Sequence[Outcome],
    related: RelatedPairs,
) -> tuple[list[Target], Integers, tuple[Samples, ...], tuple[Samples, ...]]:
    """What is fitted for each outcome, the families to keep whole, the relatives whose statuses
    count, and all the relatives in a pedigree.
    """
    if options.fh is None and options.pedigree is None:
        unused = ("incidence", "family_h2", "family_env", "max_relatives")
        refuse_unused(options, *unused, when="without --fh or --pedigree")
        return [(outcome.values, None) for outcome in outcomes], matrix.samples.families(), (), ()
    from famrisk_cli.commands.train.family_liability import family_liability

    refuse_unused(options, "time_col", when="with --fh or --pedigree")
    if options.fh is not None:
        refuse_unused(
            options, "pedigree", "incidence", "family_env", "max_relatives", when="with --fh"
        )
    genotyped, settings = matrix.parts[0].source.samples, pedigree_settings(options)
    found = [
        family_liability(cohort, each, genotyped, related, settings, options.folds)
        for each in outcomes
    ]
    targets: list[Target] = [(each.outcome.values, each.summary) for each in found]
    return targets, found[0].families, tuple(each.relatives for each in found), (found[0].outside,)


def _variant_qc(
    matrix: GenotypeMatrix, people: Integers, qc: QcDefaults, counted: Tally | None
) -> tuple[Moments, Flags]:
    if not matrix.shape[1]:
        return matrix.moments(), np.empty(0, bool)
    if len(people) < matrix.shape[0]:
        matrix, counted = matrix.select_people(people), None
    geno, maf = qc.max_missing, qc.min_frequency
    passing, moments = passing_variants(matrix, geno, maf, counted)
    usable = passing & (moments.squares > 0)
    if constant := passing.sum() - usable.sum():
        note(f"{constant:,} more variants do not vary, and are left out.")
    if not usable.any():
        raise InputError(
            f"No variant varies and passes --geno {geno:g} and --maf {maf:g} among the "
            f"{len(people):,} people in training. Raise --geno or lower --maf."
        )
    if rare := np.count_nonzero(is_rare := usable & (moments.carriers < qc.min_carriers)):
        finding = (
            f"{rare:,} variants have fewer than {qc.min_carriers} carriers, whose outcomes their "
            "weights would give away."
        )
        if rare == usable.sum():
            raise InputError(f"All {finding} Train on more people, or give --method fblmm.")
        note(f"{finding} They are left out.")
    return moments, usable & ~is_rare


def _narrowed(trait: Trait, kept: Flags) -> Trait:
    return replace(trait, moments=trait.moments.take(kept), usable=trait.usable[kept])


def _traits(
    matrix: GenotypeMatrix,
    outcomes: Sequence[Outcome],
    targets: Sequence[Target],
    qc: QcDefaults,
    counted: Tally | None,
) -> list[Trait]:
    """Traits with the same people share one round of QC. `counted` is the whole matrix's."""
    checked: dict[bytes, tuple[Moments, Flags]] = {}
    traits = []
    for outcome, (target, liability) in zip(outcomes, targets, strict=True):
        outcome.values[np.isnan(target)] = np.nan
        people = np.flatnonzero(~np.isnan(target))
        if people.tobytes() not in checked:
            checked[people.tobytes()] = _variant_qc(matrix, people, qc, counted)
        traits.append(Trait(outcome, target, people, *checked[people.tobytes()], liability))
    return traits


def load_training(
    options: TrainOptions,
    run: Run,
    qc: QcDefaults,
    check_size: Callable[[GenotypeMatrix, int], None],
    genotyped: bool = True,
) -> Training:
    """`check_size` sees the genotypes and the number of covariate terms before any call is read."""
    sources = sources_of(options, run)
    if genotyped:
        matrix = for_many_passes(on_usable_chromosomes(open_genotypes(options), options.include_x))
    else:
        matrix = GenotypeMatrix.without_variants(Cohort.load(sources).samples)
    cohort = Cohort(sources, matrix.samples)
    outcomes = as_liabilities(cohort, cohort.outcomes())
    covariates = cohort.covariates(outcomes)
    chosen = _eligible_people(outcomes, covariates)
    mind = qc.max_missing if options.mind is None else options.mind
    counted = None
    if genotyped and chosen.any():
        candidates = matrix.select_people(chosen)
        check_size(candidates, len(covariates.terms))
        passing, counted = passing_people(candidates, mind)
        chosen[chosen], counted = passing, counted if passing.all() else None
        if not chosen.any():
            raise InputError(
                f"Everyone in {matrix.samples.source} has a larger share of missing calls than "
                f"--mind {mind:g} allows. Raise --mind and --geno, or drop the incomplete variants "
                "with famrisk qc --mind 1 and --extract."
            )
    people = np.flatnonzero(chosen)
    matrix, covariates = matrix.select_people(people), covariates.take(people)
    outcomes = [outcome.take(people) for outcome in outcomes]
    for outcome in outcomes:
        _require_enough(outcome, covariates)
    _pool_rare_values(outcomes, covariates)
    cohort = cohort.take(people)
    related = relatives_for_training(cohort, matrix, options.auto)
    targets, families, relatives, outside = _targets(options, cohort, matrix, outcomes, related)
    outside += relatives_outside(related, matrix)
    related = related.among(matrix.samples)
    families = training_families(related, families, options.folds)
    geno = qc.max_missing if options.geno is None else options.geno
    maf = qc.min_frequency if options.maf is None else options.maf
    qc = replace(qc, max_missing=geno, min_frequency=maf)
    traits = _traits(matrix, outcomes, targets, qc, counted)
    del counted
    kept = np.any([trait.usable for trait in traits], axis=0)
    narrowed = tuple(_narrowed(trait, kept) for trait in traits)
    training = Training(
        matrix.select_variants(kept),
        covariates,
        narrowed,
        families,
        relatives,
        cohort.codings,
        related,
        outside,
    )
    return with_components(training, options.seed) if options.auto else training
