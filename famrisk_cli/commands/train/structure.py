"""Principal components as further covariates of `train`, where the given ones leave structure."""

from dataclasses import replace
from typing import Any

import numpy as np

from famrisk_cli.cohort.cohort import Cohort
from famrisk_cli.commands.sources import sources_of
from famrisk_cli.data.arrays import Flags, Integers
from famrisk_cli.data.privacy import MIN_GROUP
from famrisk_cli.data.related import RelatedPairs
from famrisk_cli.data.traits import Covariate, Covariates
from famrisk_cli.formats.documents import file_digest
from famrisk_cli.messages import note
from famrisk_cli.methods.structure import find_structure
from famrisk_cli.methods.training import Training
from famrisk_cli.models.ancestry import extent_of, own_component_names
from famrisk_cli.runtime.run import Run
from famrisk_cli.stats.families import families_of, unrelated_set


def _surely_unrelated(related: RelatedPairs, families: Integers) -> Flags:
    """Only one of a small family that the pairs do not hold together, as when variants are few."""
    people = unrelated_set(related)
    parts = np.bincount(families[np.unique(families_of(related), return_index=True)[1]])
    is_broken = (parts > 1) & (np.bincount(families)[: len(parts)] <= MIN_GROUP)
    if is_broken.any():
        order = related.samples.order()
        doubtful = order[(people & np.isin(families, np.flatnonzero(is_broken)))[order]]
        people[doubtful] = False
        people[doubtful[np.unique(families[doubtful], return_index=True)[1]]] = True
    return people


def with_components(training: Training, seed: int) -> Training:
    """Relatives are kept out of the test, where their likeness would pass for ancestry."""
    matrix, covariates = training.matrix, training.covariates
    if not matrix.shape[1]:
        return training
    related = training.related or RelatedPairs.none(matrix.samples)
    people = _surely_unrelated(related, training.families)
    traits = np.column_stack([trait.target[people] for trait in training.traits])
    unrelated = matrix if people.all() else matrix.select_people(people)
    structure = find_structure(unrelated, covariates.values[people], traits)
    if not structure.tested:
        note("There are too few unrelated people or unlinked variants to test for structure.")
        return training
    ancestry = None
    if structure.found:
        from famrisk_cli.methods.pca.selection import ancestry_covariates

        ancestry = ancestry_covariates(matrix, related, covariates.values, seed)
    if ancestry is None:
        note("No population structure was found beyond what the covariates explain.")
        return training
    if ancestry.describes_families(related, [trait.target for trait in training.traits]):
        note(
            "The principal components tell large families apart, and those differ no more than "
            "inheritance explains. So the components are not covariates, and the weights keep that."
        )
        return training
    names = own_component_names(ancestry.scores.shape[1])
    note(
        f"The genotypes show population structure that no covariate explains, so {len(names)} "
        "principal component(s) join the covariates. predict works them out for new people."
    )
    columns = (*covariates.columns, *map(Covariate, names))
    covariates = Covariates(columns, np.hstack([covariates.values, ancestry.scores]))
    return replace(training, covariates=covariates, ancestry=ancestry)


def covariate_entries(run: Run, training: Training) -> dict[str, Any]:
    """The model's covariates and components, whose loadings this writes."""
    ancestry, covariates = training.ancestry, training.covariates
    cohort = Cohort(sources_of(run.options, run), training.matrix.samples)
    extent = extent_of(cohort, covariates, ancestry.distance if ancestry else None)
    if ancestry is None:
        return {"covariates": covariates.columns, "extent": extent}
    from famrisk_cli.commands.pca.files import write_loadings

    suffix, count = write_loadings(run, ancestry), ancestry.scores.shape[1]
    return {
        "covariates": covariates.columns[:-count],
        "components": count,
        "loadings": {"suffix": suffix, "sha256": file_digest(run.outputs.path(suffix))},
        "extent": extent,
    }
