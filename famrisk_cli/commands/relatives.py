"""The relatives that `train` and `gwas` find, among their people and the others genotyped."""

import numpy as np

from famrisk_cli.cohort.cohort import Cohort
from famrisk_cli.cohort.genotypes import whole_files
from famrisk_cli.data.arrays import Integers
from famrisk_cli.data.related import MAX_DEGREE, RelatedPairs, min_kinship
from famrisk_cli.data.samples import Samples
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.messages import note
from famrisk_cli.methods.kinship.search import KinshipSearch, autosomal
from famrisk_cli.methods.kinship.survey import SAMPLED_VARIANTS, SCREEN_VARIANTS, evenly
from famrisk_cli.models.overlap import shares_a_family
from famrisk_cli.stats.families import families_for_folds

# No family may outgrow a fold, and no trainer has more by default.
MOST_DEFAULT_FOLDS = 10
# If none of so many people has a tested relative, under 1% of the rest do (p = 0.007).
SAMPLED_PEOPLE = 500


def _everyone(matrix: GenotypeMatrix) -> GenotypeMatrix:
    """In the files. If few variants were chosen, the files' others help to find relatives."""
    whole = autosomal(whole_files(matrix, with_variants=matrix.shape[1] < SCREEN_VARIANTS))
    return whole.select_variants(evenly(whole.shape[1], SAMPLED_VARIANTS))


def _searched(matrix: GenotypeMatrix) -> tuple[GenotypeMatrix, slice]:
    """Everyone in the files, and the rows whose pairs are wanted."""
    whole = _everyone(matrix)
    people, training = whole.shape[0], matrix.shape[0]
    if 2 * training > people:
        return whole, slice(0, people)
    # With the training people last, the pairs of the others are skipped.
    order = np.argsort(whole.samples.rows_in(matrix.samples) >= 0, kind="stable")
    return whole.select_people(order), slice(people - training, people)


def _in_genotypes(matrix: GenotypeMatrix) -> RelatedPairs:
    whole, rows = _searched(matrix)
    if not whole.shape[1]:
        note("Relatives are not sought, since the genotypes have no autosomes.")
        return RelatedPairs.none(matrix.samples)
    search = KinshipSearch.of(whole, MAX_DEGREE)
    reach = "to the third degree"
    if search.cut_off > min_kinship(MAX_DEGREE):
        reach = f"down to a kinship of {search.cut_off:.3f}, which chance can reach"
    people, variants = whole.shape
    note(f"Relatives are sought in {variants:,} variants of {people:,} people, {reach}.")
    return search.relatives(rows)


def relatives_for_training(cohort: Cohort, matrix: GenotypeMatrix, search: bool) -> RelatedPairs:
    """From the table of kinships, or else from the files under `matrix`, the training people's."""
    if cohort.sources.kinship is not None:
        related = cohort.related()
    elif search and matrix.shape[1]:
        related = _in_genotypes(matrix)
    else:
        return RelatedPairs.none(matrix.samples)
    own, outside = related.among(matrix.samples), related.relatives_of(matrix.samples)
    note(
        f"Relatives: {len(own):,} pairs among the {matrix.shape[0]:,} training people, and "
        f"{len(outside):,} other people who are related to one of them."
    )
    return related


def _across(whole: GenotypeMatrix, one: Integers, other: Integers) -> RelatedPairs:
    """With the fewer people last, the pairs within the larger group are skipped."""
    fewer, more = sorted((one, other), key=len)
    search = KinshipSearch.of(whole.select_people(np.append(more, fewer)), MAX_DEGREE)
    return search.relatives(slice(len(more), len(more) + len(fewer)))


def untested_relatives(cohort: Cohort, matrix: GenotypeMatrix, search: bool) -> Samples:
    """Of the people of `matrix`, whom `gwas` tests. A sample may spare the quadratic search."""
    people = matrix.samples
    has_others = any(len(part.source.samples) > len(people) for part in matrix.parts)
    if not (search and has_others) or cohort.sources.kinship is not None:
        return cohort.related().relatives_of(people)
    whole = _everyone(matrix)
    order = whole.samples.order()
    is_tested = whole.samples.rows_in(people) >= 0
    tested, others = np.flatnonzero(is_tested), order[~is_tested[order]]
    if not (len(others) and whole.shape[1]):
        return cohort.related().relatives_of(people)
    sample = np.sort(np.random.default_rng(0).permutation(others)[:SAMPLED_PEOPLE])
    found = _across(whole, tested, sample).relatives_of(people)
    if len(found) and len(sample) < len(others):
        found = _across(whole, tested, sample := np.sort(others)).relatives_of(people)
    note(f"Relatives: {len(found):,} of {len(sample):,} untested people have one who was tested.")
    return found


def relatives_outside(related: RelatedPairs, matrix: GenotypeMatrix) -> tuple[Samples, Samples]:
    """The relatives of the matrix's people: by kinship, and by their FID in its files."""
    everyone = matrix.parts[0].source.samples
    by_fid = everyone.take(shares_a_family(everyone, matrix.samples))
    return related.relatives_of(matrix.samples), by_fid


def training_families(related: RelatedPairs, known: Integers, folds: int | None) -> Integers:
    return families_for_folds(related, known, max(folds or 0, MOST_DEFAULT_FOLDS))
