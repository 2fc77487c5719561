"""Whether `gwas` needs a mixed model, and with which relatives and principal components."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from famrisk_cli.cohort.cohort import Cohort
from famrisk_cli.data.arrays import Flags, Floats
from famrisk_cli.data.outcomes import Outcome
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.messages import note, warn
from famrisk_cli.methods.kinship.search import find_relatives
from famrisk_cli.methods.structure import Structure, find_structure
from famrisk_cli.options.gwas import GwasOptions

if TYPE_CHECKING:
    from famrisk_cli.methods.association.mixed import MixedModel

SIGNS = (
    "The genotypes show signs of relatives, or of population structure that no covariate explains"
)


def _quick_tests(matrix: GenotypeMatrix, covariates: Floats, traits: Floats) -> Structure:
    structure = find_structure(matrix, covariates, traits)
    if not structure.tested:
        note("There are too few people or unlinked variants to test for relatives and structure.")
    elif not structure.found:
        note("No relatives or population structure that would inflate the tests were found.")
    return structure


def mixed_model(
    options: GwasOptions,
    cohort: Cohort,
    matrix: GenotypeMatrix,
    tested: Flags,
    outcomes: Sequence[Outcome],
    covariates: Floats,
) -> "MixedModel | None":
    """None if the plain tests serve, or were asked for."""
    is_forced = options.mixed or options.kinship is not None
    if not (options.auto or is_forced):
        return None
    own = matrix if tested.all() else matrix.select_people(tested)
    traits = np.column_stack([outcome.values[tested] for outcome in outcomes])
    structure = _quick_tests(own, covariates[tested], traits)
    if options.mixed is False and structure.found:
        warn(f"{SIGNS}. With --no-mixed, p-values may be too small.")
    if options.mixed is False or not (is_forced or structure.found):
        return None
    from famrisk_cli.formats.genotypes.decoded import for_many_passes
    from famrisk_cli.methods.association.mixed import MixedModel, require_room
    from famrisk_cli.methods.pca.selection import ancestry_covariates

    if structure.found:
        note(f"{SIGNS}.")
    require_room(own, covariates.shape[1])
    matrix = for_many_passes(matrix)
    own = matrix if tested.all() else matrix.select_people(tested)
    related = find_relatives(own) if options.kinship is None else cohort.related()
    related = related.among(own.samples)
    ancestry = (
        ancestry_covariates(own, related, covariates[tested], options.seed)
        if structure.found
        else None
    )
    if not (options.mixed or len(related) or ancestry or structure.confounding):
        note("There are no relatives, and no principal component stands out: the tests are plain.")
        return None
    components = np.full((len(tested), ancestry.scores.shape[1] if ancestry else 0), np.nan)
    components[tested] = ancestry.scores if ancestry else 0
    note(
        f"Using a mixed model, with {len(related):,} pairs of relatives and "
        f"{components.shape[1]} principal component(s) as further covariates."
    )
    covariates, related = np.hstack([covariates, components]), related.among(matrix.samples)
    return MixedModel(matrix, covariates, related, options.saddlepoint, options.seed)
