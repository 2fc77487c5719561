"""FBLMM's own inputs: its terms, the pedigree and the regions, and a study for each trait."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from famrisk_cli.cohort.cohort import Cohort
from famrisk_cli.cohort.pedigree import BY_COLUMN, load_pedigree
from famrisk_cli.commands.genotypes import has_genotypes
from famrisk_cli.commands.relatives import MOST_DEFAULT_FOLDS
from famrisk_cli.commands.sources import sources_of
from famrisk_cli.data.arrays import Integers
from famrisk_cli.data.outcomes import Binary
from famrisk_cli.data.pedigree import Pedigree
from famrisk_cli.data.regions import Regions
from famrisk_cli.data.related import RelatedPairs, min_kinship
from famrisk_cli.data.samples import Samples
from famrisk_cli.data.variants import Variants
from famrisk_cli.errors import InputError, UsageError
from famrisk_cli.formats.pedigree import read_probands
from famrisk_cli.formats.pedigree_rows import PedigreeRows
from famrisk_cli.formats.people import People
from famrisk_cli.formats.regions import read_intervals
from famrisk_cli.messages import note, some
from famrisk_cli.methods.fblmm.ascent import FblmmSettings
from famrisk_cli.methods.fblmm.design import GENETIC_TERMS, REGIONS, VARIANTS
from famrisk_cli.methods.fblmm.fit import GeneticTerms
from famrisk_cli.methods.fblmm.model import RESIDUAL, TERMS
from famrisk_cli.methods.fblmm.relatives import FAMILY_TERMS, HOUSEHOLD, KINSHIP, Relatives
from famrisk_cli.methods.fblmm.study import BY_PERSON, HELD_OUT_SHARE, FblmmStudy
from famrisk_cli.methods.training import Training
from famrisk_cli.options.declare import expand_names, refuse_unused
from famrisk_cli.options.train import TrainOptions
from famrisk_cli.runtime.run import Run
from famrisk_cli.stats.families import families_of
from famrisk_cli.stats.kinship import connected_families


@dataclass(frozen=True)
class FblmmTerms:
    """`named` is None if the terms are all those that the inputs allow."""

    variances: dict[str, float] | None
    named: list[str] | None
    wanted: Sequence[str]


@dataclass(frozen=True, eq=False)
class FblmmInputs:
    regions: Regions
    rows: PedigreeRows
    household_rule: str
    studies: list[FblmmStudy]


def _fixed_variances(options: TrainOptions) -> dict[str, float] | None:
    variances = {}
    for item in expand_names(options.variances):
        term, _, number = (part.strip() for part in item.partition("="))
        try:
            variances[term] = float(number)
        except ValueError:
            variances[term] = np.nan
        if term not in (*TERMS, RESIDUAL) or not 0 < variances[term] < np.inf:
            raise UsageError(
                f"--variances has {item!r}. Write TERM=VARIANCE, with a variance above 0, for "
                f"{RESIDUAL} and for those of {', '.join(TERMS)} that the model is to have."
            )
    return variances or None


def _named_terms(options: TrainOptions, variances: dict[str, float] | None) -> list[str] | None:
    named = expand_names(options.terms) or (variances and [*variances.keys() - {RESIDUAL}])
    if named is None:
        return None
    if strange := [term for term in named if term not in TERMS]:
        raise UsageError(f"--terms has {some(strange)}. Choose among {','.join(TERMS)}.")
    if variances and set(variances) != {*named, RESIDUAL}:
        raise UsageError(
            f"--variances must give each of {', '.join([*named, RESIDUAL])}, and no other."
        )
    if set(named) & set(GENETIC_TERMS) and not has_genotypes(options):
        raise UsageError("Variants and regions need genotypes. Give --bfile, or change --terms.")
    return [term for term in TERMS if term in named]


def chosen_terms(options: TrainOptions) -> FblmmTerms:
    """The model's terms, once no option is left that they would ignore."""
    variances = _fixed_variances(options)
    named = _named_terms(options, variances)
    wanted = named if named is not None else TERMS if has_genotypes(options) else FAMILY_TERMS
    others = ("folds", "fh", "incidence", "family_h2", "family_env", "max_relatives")
    refuse_unused(options, *others, when="with --method fblmm")
    if not has_genotypes(options):
        if options.pedigree is None:
            raise UsageError(
                "--method fblmm needs genotypes (such as --bfile), --pedigree, or both."
            )
        unused = ("mind", "geno", "maf", "include_x", "extract", "exclude", "chr")
        refuse_unused(options, *unused, when="without genotypes")
    if REGIONS not in wanted:
        unused_regions = ("regions", "region_size", "region_weights")
        refuse_unused(options, *unused_regions, when="without genotypes and regions in --terms")
    if not set(wanted) & set(GENETIC_TERMS):
        when = "without genotypes and variants or regions in --terms"
        refuse_unused(options, "common_maf", "prefilter", "inclusion", when=when)
    if options.regions is not None:
        refuse_unused(options, "region_size", when="with --regions, which replaces windows")
    return FblmmTerms(variances, named, wanted)


def _family_terms(
    pedigree: Pedigree, rows: Integers, named: Sequence[str] | None, trait: str
) -> list[str]:
    """A term can be estimated only if it links two of the people, at these rows."""
    labels = {KINSHIP: connected_families(pedigree)[rows], HOUSEHOLD: pedigree.household[rows]}
    linking = [
        term for term, own in labels.items() if len(np.unique(own[own >= 0])) < (own >= 0).sum()
    ]
    if named is None:
        return linking
    for term in (term for term in named if term in labels and term not in linking):
        raise InputError(
            f"No two people with {trait} are linked by {term} in {pedigree.samples.source}. Give "
            f"a --pedigree that links them, or leave {term} out of --terms."
        )
    return [term for term in named if term in labels]


def _rehoused(
    pedigree: Pedigree, rows: Integers, families: Integers, related: RelatedPairs | None
) -> Pedigree | None:
    """With whoever is alone in the pedigree's `families` put in their close relatives' household.

    All that they share would otherwise be put down to the variants.
    """
    if not related:
        return None
    is_unlisted = np.bincount(families)[families[related.pairs]].min(axis=1) == 1
    if not (unlisted := related.take(is_unlisted & (related.kinship >= min_kinship(2)))):
        return None
    note(f"{len(unlisted):,} close pairs are in no pedigree, and are given a shared effect.")
    own = np.where(pedigree.household[rows] < 0, -1 - rows, pedigree.household[rows])
    homes, household = np.unique(own, return_inverse=True)[1], np.full(len(pedigree), -1)
    household[rows] = families_of(unlisted, homes, len(rows) // MOST_DEFAULT_FOLDS)
    return replace(pedigree, household=household)


def _require_families(families: Integers, trait: str) -> None:
    if np.bincount(families).max() > (1 - HELD_OUT_SHARE) * len(families):
        raise InputError(
            f"Over four fifths of the people with {trait} are linked into one family, so a fifth "
            "cannot be held out by family. Give --validation-split person."
        )


def _refuse_probands(pedigree: People, cases: Samples) -> None:
    probands = pedigree.samples.take(read_probands(pedigree.table))
    if recruited := np.count_nonzero(cases.rows_in(probands) >= 0) if len(probands) else 0:
        raise InputError(
            f"{recruited:,} cases are probands in {pedigree.table.path}, so these families have "
            "more disease than the population. Give its --prevalence."
        )


def _regions(options: TrainOptions, variants: Variants) -> Regions:
    if options.regions is None:
        return Regions.windows(variants, options.region_size)
    intervals = read_intervals(options.regions)
    regions = intervals.regions(variants)
    if not regions.names:
        raise InputError(
            f"No region of {options.regions} holds a variant. Check that it has the genotypes' "
            "genome build and chromosome names."
        )
    note(f"{len(regions.names):,} of {len(set(intervals.names)):,} regions hold variants.")
    if empty := sorted(set(intervals.names) - set(regions.names)):
        note(f"Regions with no variant are left out: {some(empty)}.")
    return regions


def load_inputs(
    options: TrainOptions, run: Run, chosen: FblmmTerms, training: Training
) -> FblmmInputs:
    samples, wanted, named = training.matrix.samples, chosen.wanted, chosen.named
    matrix = training.matrix if has_genotypes(options) else None
    has_family_terms = bool(set(wanted) & set(FAMILY_TERMS))
    placed = load_pedigree(
        Cohort(sources_of(options, run), samples), matrix if has_family_terms else None
    )
    rule = placed.household_rule
    pedigree, places = placed.housed(rule), placed.rows
    families = connected_families(pedigree, pedigree.household)[places]
    rehoused = _rehoused(pedigree, places, families, training.related) if named is None else None
    if training.related:
        families = families_of(training.related, families, len(families) // MOST_DEFAULT_FOLDS)
    matrix = matrix if set(wanted) & set(GENETIC_TERMS) else None
    regions = (
        _regions(options, matrix.variants) if matrix and REGIONS in wanted else Regions([], [])
    )
    genetic = GeneticTerms(
        training.traits[0].usable,
        regions.members,
        VARIANTS in wanted,
        options.common_maf,
        options.region_weights,
        options.prefilter,
    )
    iterations = options.max_iterations or FblmmSettings.max_iterations
    settings = FblmmSettings(
        options.inclusion, chosen.variances, iterations, options.seed, options.prevalence
    )
    studies = []
    for trait in training.traits:
        outcome, people = trait.outcome, trait.people
        if isinstance(outcome, Binary) and options.pedigree and not options.prevalence:
            _refuse_probands(run.people(options.pedigree), samples.take(outcome.values == 1))
        terms = _family_terms(pedigree, places[people], named, outcome.name)
        if not terms and matrix is None and named is None:
            raise InputError(
                f"Nobody with {outcome.name} has a relative in {options.pedigree}, and there are "
                "no genotypes. Check its father_id and mother_id columns."
            )
        if options.validation_repeats and options.validation_split != BY_PERSON:
            _require_families(families[people], outcome.name)
        linked = None
        if rehoused and HOUSEHOLD in _family_terms(rehoused, places[people], None, outcome.name):
            linked = Relatives.of(rehoused, places[people], [*dict.fromkeys([*terms, HOUSEHOLD])])
        studies.append(
            FblmmStudy(
                samples.take(people),
                outcome.take(people),
                training.covariates.values[people],
                Relatives.of(pedigree, places[people], terms),
                families[people],
                matrix and matrix.select_people(people),
                replace(genetic, usable=trait.usable),
                settings,
                linked,
            )
        )
    if rule != BY_COLUMN and any(HOUSEHOLD in study.relatives.terms for study in studies):
        note(f"There is no household column, so people with the same {rule} share a household.")
    return FblmmInputs(regions, placed.table, rule, studies)
