"""Each trait as the fits see it: a standardised outcome, and designs for everyone and for folds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.data.outcomes import Binary
from famrisk_cli.methods.mixture.sweeps import Allowance, Design
from famrisk_cli.methods.training import Training, Trait
from famrisk_cli.stats.basis import covariate_basis
from famrisk_cli.stats.resampling import assign_folds

DEFAULT_FOLDS = 5
# By default folds are held out only until there are enough people, and cases, to tell priors apart,
ENOUGH_PEOPLE, ENOUGH_CASES = 4000, 300
# or until the folds' effects would take more memory than the genotypes of a small cohort.
MAX_FOLD_VARIANTS = 2_000_000


@dataclass(frozen=True, eq=False)
class Split:
    """Of `parts` parts of a trait's people, those that are held out in turn."""

    held_out: list[Integers]
    parts: int


@dataclass(frozen=True, eq=False)
class Fold:
    fitted: Design
    held_out: Design


@dataclass(frozen=True, eq=False)
class MixtureProblem:
    """`outcome` is the target over `scale`, its standard deviation after the covariates.

    `variances` are 0 for variants that fail QC. `held_out` is the folds' people in turn, and
    `held_out_basis` spans their covariates. The people were split into `parts`.
    """

    name: str
    outcome: Floats
    scale: float
    variances: Floats
    everyone: Design
    folds: tuple[Fold, ...]
    parts: int
    held_out: Integers
    held_out_basis: Floats

    def adjusted(self, values: Floats) -> Floats:
        """Values of the held-out people, less their fit on the covariates."""
        return values - self.held_out_basis @ (self.held_out_basis.T @ values)


def _parts(training: Training, trait: Trait, folds: int | None, seed: int) -> list[Integers]:
    """The people of each part, smallest first. Status plays no part, so traits share them."""
    families = training.families[trait.people]
    count = folds or int(np.clip(np.count_nonzero(np.bincount(families)), 2, DEFAULT_FOLDS))
    parts = assign_folds(training.matrix.samples.take(trait.people), None, count, seed, families)
    return sorted((trait.people[parts == part] for part in range(count)), key=len)


def max_folds(variants: int) -> int:
    return int(np.clip(MAX_FOLD_VARIANTS // variants, 1, DEFAULT_FOLDS))


def _enough(trait: Trait, parts: list[Integers]) -> list[Integers]:
    most = min(len(parts), max_folds(len(trait.usable)))
    for count in range(1, most):
        values = trait.outcome.values[np.concatenate(parts[:count])]
        rarer = (
            min(values.sum(), len(values) - values.sum())
            if isinstance(trait.outcome, Binary)
            else np.inf
        )
        if len(values) >= ENOUGH_PEOPLE and rarer >= ENOUGH_CASES:
            return parts[:count]
    return parts[:most]


def split_traits(training: Training, folds: int | None, seed: int) -> list[Split]:
    known: dict[bytes, list[Integers]] = {}
    splits = []
    for trait in training.traits:
        if (key := trait.people.tobytes()) not in known:
            known[key] = _parts(training, trait, folds, seed)
        splits.append(Split(known[key] if folds else _enough(trait, known[key]), len(known[key])))
    return splits


def _without(people: Integers, part: Integers) -> Integers:
    return people[np.isin(people, part, invert=True, kind="table")]


def pose_problems(
    training: Training, splits: Sequence[Split], allowance: Allowance
) -> list[MixtureProblem]:
    """Traits with the same people get the same designs, and so share their Gram blocks."""
    covariates = training.covariates.values
    designs: dict[tuple[bytes, bytes], Design] = {}

    def pose(trait: Trait, split: Split) -> MixtureProblem:
        def design(people: Integers) -> Design:
            key = trait.people.tobytes(), people.tobytes()
            if key not in designs:
                designs[key] = Design(people, trait.moments.mean, covariates, allowance)
            return designs[key]

        used = split.held_out
        everyone, held_out = design(trait.people), np.concatenate(used)
        residual = everyone.project(trait.target[trait.people])
        scale = float(np.sqrt(residual @ residual / (len(residual) - everyone.basis.shape[1])))
        return MixtureProblem(
            trait.outcome.name,
            trait.target / scale,
            scale,
            trait.moments.sd**2 * trait.usable,
            everyone,
            tuple(Fold(design(_without(trait.people, part)), design(part)) for part in used),
            split.parts,
            held_out,
            covariate_basis(covariates[held_out]),
        )

    return [pose(*pair) for pair in zip(training.traits, splits, strict=True)]
