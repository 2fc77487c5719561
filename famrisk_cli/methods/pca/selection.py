"""Components that describe ancestry: who and which variants to fit on, and how many to keep."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.privacy import MIN_GROUP
from famrisk_cli.data.related import RelatedPairs
from famrisk_cli.data.variants import Variants
from famrisk_cli.errors import InputError
from famrisk_cli.genotypes.coding import Moments
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.messages import note, setting
from famrisk_cli.methods.kinship.search import autosomal, find_relatives
from famrisk_cli.methods.kinship.survey import evenly
from famrisk_cli.methods.pca.fit import Components, memory_needed, principal_components
from famrisk_cli.methods.pca.projection import MIN_FREQUENCY, Loadings, project
from famrisk_cli.methods.pca.pruning import MAX_R2, unlinked_variants
from famrisk_cli.methods.qc import TOLERANCE
from famrisk_cli.methods.training import hold_if_it_fits
from famrisk_cli.resources import require_memory
from famrisk_cli.stats.basis import covariate_basis
from famrisk_cli.stats.families import families_of, unrelated_set

# Before pruning. More add nothing to an estimate of ancestry.
MAX_VARIANTS, MAX_COVARIATE_VARIANTS = 400_000, 100_000
# Nor do more people, and the search for relatives grows with their square.
MIN_PEOPLE, MAX_PEOPLE = 2 * MIN_GROUP, 100_000
MAX_REFITS = 4
# A component is local if this share of the variants, side by side, carry half of it.
LOCAL_SHARE, MIN_FOR_LOCAL = 0.02, 1000
MAX_COVARIATES, BULK = 20, 5
# Of the next eigenvalue: a smaller gap sets no component apart.
MIN_GAP = 0.05
# Of a component's variance: where the covariates leave less, it is not added to them.
MIN_UNEXPLAINED = 0.02
# Of the people, in families of over MIN_GROUP: with more, the components describe those families.
LARGE_FAMILY_SHARE = 1 / 3
# A heritable trait's R² on the components is expected to be at most their share of the genotypes'
# variance. Chance may multiply that by this much.
DRIFT_MARGIN = 3


@dataclass(frozen=True)
class PcaSettings:
    """With `covariates`, `count` is ignored, and only components that stand out are kept."""

    count: int = MAX_COVARIATES + BULK
    maf: float = MIN_FREQUENCY
    tolerance: float = 0.01
    seed: int = 1
    covariates: bool = False


@dataclass(frozen=True, eq=False)
class Ancestry:
    """`scores` and `distance` are everyone's, and `found` is the fit on some of them.

    If not `shareable`, some loadings rest on fewer than `MIN_GROUP` people.
    """

    variants: Variants
    found: Components
    scores: Floats
    distance: Floats
    shareable: bool

    @property
    def loadings(self) -> Loadings:
        return Loadings(self.found.loadings, self.found.frequency)

    def describes_families(self, related: RelatedPairs, traits: Sequence[Floats]) -> bool:
        """As in a colony of animals, where adjusting would only take out true effects."""
        families = families_of(related)
        if np.mean(np.bincount(families)[families] > MIN_GROUP) < LARGE_FAMILY_SHARE:
            return False
        share = self.scores.var(axis=0) @ self.found.eigenvalues
        for trait in traits:
            known = ~np.isnan(trait)
            fitted = covariate_basis(self.scores[known]).T @ trait[known]
            if fitted[1:] @ fitted[1:] > DRIFT_MARGIN * share * known.sum() * trait[known].var():
                return False
        return True


def standing_out(eigenvalues: Floats) -> int:
    """How many lie above the last gap that is too wide for the bulk (Onatski 2010).

    The bulk's spacing is measured, since linkage widens it.
    """
    gaps, count = -np.diff(eigenvalues), len(eigenvalues) - BULK
    gaps[gaps < MIN_GAP * eigenvalues[1:]] = 0
    while count > 0:
        bulk = np.arange(count, count + BULK)
        slope = np.polyfit(bulk ** (2 / 3), eigenvalues[bulk], 1)[0]
        wide = int(np.flatnonzero(gaps[:count] > 2 * abs(slope)).max(initial=-1)) + 1
        if wide == count:
            break
        count = wide
    return max(count, 0)


def local_regions(found: Components) -> dict[int, slice]:
    """The components that describe one stretch of the genome, such as an inversion."""
    if len(found.frequency) < MIN_FOR_LOCAL:
        return {}
    window = int(LOCAL_SHARE * len(found.frequency))
    running = np.pad(Loadings(found.loadings, found.frequency).shares().cumsum(0), ((1, 0), (0, 0)))
    shares = running[window:] - running[:-window]
    return {
        number: slice(start, start + window)
        for number, start in enumerate(shares.argmax(axis=0))
        if shares[start, number] > 0.5
    }


def _dominant_people(scores: Floats) -> Flags:
    """Those behind a component that describes only a few people, and whose loadings would too.

    The effective number, 1 / sum of u^4, is a third of the people for a component of noise.
    """
    squares = scores**2
    squares = squares[:, 1 / (squares**2).sum(axis=0) < min(MIN_GROUP, len(scores) / 6)]
    return np.asarray((squares >= squares.max(axis=0) / 4).any(axis=1))


def _common(moments: Moments, maf: float) -> Flags:
    minor = np.minimum(moments.frequency, 1 - moments.frequency)
    kept = (moments.squares > 0) & (minor >= maf - TOLERANCE)
    if not kept.any():
        raise InputError(
            f"No variant varies among the {moments.people:,} people with a frequency of {maf:g}. "
            f"Lower {setting('maf')}, or project them onto a reference with {setting('loadings')}."
        )
    return kept


def _widely_carried(moments: Moments, settings: PcaSettings) -> Flags:
    """Or any that are common, in a cohort too small for loadings that can be shared."""
    common = _common(moments, settings.maf)
    carried = common & (moments.carriers >= MIN_GROUP)
    return carried if moments.people >= MIN_PEOPLE and carried.any() else common


def _left_out(found: Components) -> tuple[Flags, Flags] | None:
    """The people and the variants that the fit should be repeated without, if there are any."""
    outliers, local = _dominant_people(found.scores), np.zeros(len(found.frequency), bool)
    outliers &= len(outliers) - outliers.sum() >= MIN_PEOPLE
    for region in local_regions(found).values():
        local[region] = True
    return (outliers, local) if (outliers.any() or local.any()) and not local.all() else None


def _fit(
    matrix: GenotypeMatrix, moments: Moments, settings: PcaSettings, may_repeat: bool = False
) -> Components:
    precise = not settings.covariates
    is_flawed = (lambda found: bool(_left_out(found))) if may_repeat and precise else None
    found = principal_components(
        matrix, moments, settings.count, settings.tolerance, settings.seed, precise, is_flawed
    )
    return found if precise else found.take(np.arange(standing_out(found.eigenvalues)))


def _room_for(matrix: GenotypeMatrix, count: int) -> int:
    needed = memory_needed(*matrix.shape, count)
    require_memory(
        needed + 3 * min(matrix.chunk_bytes, matrix.nbytes), f"Finding {count} principal components"
    )
    return needed


def _through_relatives(related: RelatedPairs, people: Integers, found: Components) -> Floats:
    """What a projection overshoots: the part of a person that a fitted relative has too.

    That part shaped the loadings, so it does not shrink, and must not be corrected for shrinking.
    """
    own, shared = np.zeros((2, len(related.samples), len(found.eigenvalues)))
    own[people] = found.scores
    for one, other in (related.pairs.T, related.pairs.T[::-1]):
        np.add.at(shared, one, 2 * related.kinship[:, None] * own[other])
    return shared * (1 / found.shrinkage - 1)


def _with_everyone(
    matrix: GenotypeMatrix,
    related: RelatedPairs,
    people: Integers,
    moments: Moments,
    found: Components,
) -> Ancestry:
    loadings = Loadings(found.loadings, found.frequency)
    scores = np.empty((matrix.shape[0], len(found.eigenvalues)))
    scores[people] = found.scores
    if len(others := np.setdiff1d(np.arange(len(scores)), people)):
        scores[others] = project(matrix.select_people(others), loadings).components
        scores[others] -= _through_relatives(related, people, found)[others]
    excess = project(matrix, Loadings(found.loadings[:, :0], found.frequency)).excess
    # Those who gave the frequencies are that much nearer to them than a new person is.
    excess[people] += np.array([2, 1]) / len(people)
    shareable = moments.carriers.min() >= MIN_GROUP and not _dominant_people(found.scores).any()
    distance = loadings.distance(scores, excess)
    return Ancestry(matrix.variants, found, scores, distance, bool(shareable))


def plain_components(matrix: GenotypeMatrix, settings: PcaSettings, hold: bool) -> Ancestry:
    """Of everyone, on every variant that is frequent enough."""
    needed = _room_for(matrix, settings.count)
    matrix = hold_if_it_fits(matrix, needed) if hold else matrix
    moments = matrix.moments()
    if not (kept := _common(moments, settings.maf)).all():
        note(f"{(~kept).sum():,} variants are constant or too rare, and {kept.sum():,} are left.")
        matrix, moments = matrix.select_variants(kept), moments.take(kept)
    found, nobody = _fit(matrix, moments, settings), RelatedPairs.none(matrix.samples)
    return _with_everyone(matrix, nobody, np.arange(matrix.shape[0]), moments, found)


def _unrelated_people(related: RelatedPairs) -> Integers:
    people, total = np.flatnonzero(unrelated_set(related)), len(related.samples)
    if len(people) < min(total, MIN_PEOPLE):
        note(f"Only {len(people):,} people are unrelated, so the components are found on everyone.")
        return np.arange(total)
    if len(people) < total:
        note(
            f"{total - len(people):,} relatives are left out of the components' fit, and projected."
        )
    return people


def ancestry_components(
    matrix: GenotypeMatrix, related: RelatedPairs | None, settings: PcaSettings
) -> Ancestry:
    """Found on unrelated people and common, unlinked variants. The other people are projected.

    Relatives are sought unless they are given.
    """
    people = np.arange(matrix.shape[0])
    if len(people) > MAX_PEOPLE:
        note(f"The components are found on a random {MAX_PEOPLE:,} people, and the rest projected.")
        shuffled = np.random.default_rng(settings.seed).permutation(matrix.samples.order())
        people = np.sort(shuffled[:MAX_PEOPLE])
    if related is None:
        related = find_relatives(matrix.select_people(people)).among(matrix.samples)
    people = people[_unrelated_people(related.among(matrix.samples.take(people)))]
    fitted = matrix.select_people(people)
    common = np.flatnonzero(_widely_carried(fitted.moments(), settings))
    most = MAX_COVARIATE_VARIANTS if settings.covariates else MAX_VARIANTS
    rows = common[evenly(len(common), most)]
    rows = rows[unlinked_variants(fitted.select_variants(rows))]
    note(
        f"Components: {len(common):,} of {matrix.shape[1]:,} variants are common enough, and "
        f"pruning to r² below {MAX_R2:g} leaves {len(rows):,}."
    )
    for refits in range(MAX_REFITS + 1):
        fitted = matrix.select_people(people).select_variants(rows)
        fitted = hold_if_it_fits(fitted, _room_for(fitted, settings.count))
        moments = fitted.moments()
        kept = _widely_carried(moments, settings)
        rows, moments = rows[kept], moments.take(kept)
        found = _fit(fitted.select_variants(kept), moments, settings, refits < MAX_REFITS)
        del fitted
        if refits == MAX_REFITS or not (left_out := _left_out(found)):
            break
        outliers, local = left_out
        note(
            f"A component describes a few people or one region, so the fit is repeated without "
            f"{outliers.sum():,} people, who are projected, and {local.sum():,} variants."
        )
        people, rows = people[~outliers], rows[~local]
    return _with_everyone(matrix.select_variants(rows), related, people, moments, found)


def ancestry_covariates(
    matrix: GenotypeMatrix, related: RelatedPairs, covariates: Floats, seed: int
) -> Ancestry | None:
    """The components that stand out, if the covariates leave any. Unknown scores are 0."""
    ancestry = ancestry_components(
        autosomal(matrix), related, PcaSettings(seed=seed, covariates=True)
    )
    scores, basis = np.nan_to_num(ancestry.scores), covariate_basis(covariates)
    unexplained = (scores - basis @ (basis.T @ scores)).var(axis=0)
    if not (unexplained > MIN_UNEXPLAINED * scores.var(axis=0)).any():
        return None
    return replace(ancestry, scores=scores)
