"""One outcome's training data, to be fitted whole or split 80/20 as in the paper."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.data.outcomes import Binary, Outcome
from famrisk_cli.data.privacy import MIN_GROUP
from famrisk_cli.data.samples import Samples
from famrisk_cli.genotypes.coding import allele_counts
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.jobs import Checkpoint
from famrisk_cli.methods.fblmm.ascent import FblmmSettings
from famrisk_cli.methods.fblmm.fit import GeneticTerms, fit_fblmm
from famrisk_cli.methods.fblmm.model import RESIDUAL, Records
from famrisk_cli.methods.fblmm.relatives import HOUSEHOLD, Relatives
from famrisk_cli.methods.fblmm.summary import Trained, summarise
from famrisk_cli.resources import budget, on_one_thread, require_memory
from famrisk_cli.stats.metrics import auc
from famrisk_cli.stats.resampling import validation_set

HELD_OUT_SHARE = 0.2
COVERAGE = 0.95
BY_PERSON, BY_FAMILY = SPLITS = ("person", "family")
GROUPS = ("known_families", "new_families")
METRICS = ("people", "pearson_r", "rmse", "auc", "coverage")
# With fewer people, a block's work takes less time than handing it to another thread.
MIN_FOR_THREADS = 10_000
BYTES_PER_PERSON, BYTES_PER_CELL, BYTES_PER_COLUMN = 2000, 64, 3200
BYTES_PER_PAIR, BYTES_PER_PAIR_AT_WORK = 16, 40


def require_room(
    matrix: GenotypeMatrix, covariates: int, regions: Sequence[Integers] = (), beside: int = 0
) -> None:
    """A fit holds the genotypes, and a few numbers for each pair of variants in a region."""
    (people, variants), threads = matrix.shape, budget().threads
    sizes = np.sort([0, *map(len, regions)])
    needed = beside + matrix.nbytes + 2 * min(matrix.chunk_bytes, matrix.nbytes)
    needed += (BYTES_PER_PERSON + BYTES_PER_CELL * (covariates + 2 * threads)) * people
    needed += BYTES_PER_COLUMN * max(variants, sizes.sum()) + BYTES_PER_PAIR * (sizes**2).sum()
    needed += BYTES_PER_PAIR_AT_WORK * (sizes[-threads:] ** 2).sum()
    require_memory(needed, f"FBLMM on {people:,} people and {variants:,} variants")


def _metrics(outcome: Floats, estimate: Floats, covered: Floats | None) -> list[float]:
    """`covered` is None for a disease."""
    if len(outcome) < MIN_GROUP:
        return [len(outcome), *[np.nan] * (len(METRICS) - 1)]
    varies = np.ptp(outcome) > 0 and np.ptp(estimate) > 1e-12 * np.ptp(outcome)
    return [
        len(outcome),
        np.corrcoef(outcome, estimate)[0, 1] if varies else np.nan,
        np.sqrt(np.mean((outcome - estimate) ** 2)),
        auc(estimate, outcome) if covered is None else np.nan,
        np.nan if covered is None else covered.mean(),
    ]


def _without_households(trained: Trained) -> Trained:
    """New people cannot be placed in these households, so their variance joins the residual's."""
    model, variances = trained.model, dict(trained.model.variances)
    shared = variances.pop(HOUSEHOLD)
    variances[RESIDUAL] += shared
    # A probit's link takes the residual as 1, and the rest as error in the score.
    error = shared * model.binary
    model = replace(
        model,
        variances=variances,
        score_error=model.score_error + error,
        score_error_in_family=model.score_error_in_family + error,
    )
    effects = trained.family_effects[:, :-1]
    return replace(trained, model=model, family_effects=effects, identifiable=True)


@dataclass(frozen=True, eq=False)
class FblmmStudy:
    """Everyone has an outcome and every covariate. `families` are what a split may keep whole.

    `linked` is `relatives` with households for those whom only their genotypes relate.
    """

    samples: Samples
    outcome: Outcome
    covariates: Floats
    relatives: Relatives
    families: Integers
    matrix: GenotypeMatrix | None
    terms: GeneticTerms
    settings: FblmmSettings
    linked: Relatives | None = None

    def train(self, people: Integers, checkpoint: Checkpoint, name: str) -> Trained:
        covariates = self.covariates[people]
        calls = None
        if self.matrix is not None:
            matrix = self.matrix.select_people(people)
            require_room(matrix, covariates.shape[1], self.terms.regions)
            calls = matrix.block()
        relatives = (self.linked or self.relatives).take(people)
        inputs = self.outcome.take(people), covariates, relatives, calls
        with on_one_thread() if len(people) < MIN_FOR_THREADS else nullcontext():
            fit = fit_fblmm(*inputs, self.terms, self.settings, checkpoint, name)
            trained = summarise(fit, covariates, self.settings)
        return trained if relatives.terms == self.relatives.terms else _without_households(trained)

    def validate(self, split: str, repeat: int, checkpoint: Checkpoint, name: str) -> Floats:
        """GROUPS x METRICS on one random fifth. Everything is learnt from the other people."""
        count = len(self.samples)
        seed = int(np.random.default_rng([self.settings.seed, repeat]).integers(1 << 62))
        cases = self.outcome.values == 1 if isinstance(self.outcome, Binary) else None
        families = self.families if split == BY_FAMILY else np.arange(count)
        held_out = validation_set(self.samples, cases, HELD_OUT_SHARE, seed, families)
        training, values = np.flatnonzero(~held_out), self.outcome.values[held_out]
        trained = self.train(training, checkpoint, name)
        model = trained.model
        genetic: Floats = np.zeros(len(values))
        if self.matrix is not None:
            coding, unseen = (
                allele_counts(2 * trained.frequency),
                self.matrix.select_people(held_out),
            )
            genetic = unseen.multiply(coding, trained.weights) - model.score_mean
        records = Records.none(count).with_rows(training, trained.records)
        covariates = self.covariates[held_out]
        prediction = model.predict(covariates, genetic, self.relatives, records, held_out)
        estimate = model.estimates(prediction.mean, prediction.variance)
        low, high = model.interval(prediction, COVERAGE)
        covered = ((low <= values) & (values <= high)).astype(float)
        # Whatever the model's terms, so that models are compared on the same people.
        known = np.isin(self.families[held_out], self.families[training])
        return np.array(
            [
                _metrics(values[group], estimate[group], None if model.binary else covered[group])
                for group in (known, ~known)
            ]
        )


@dataclass(frozen=True, eq=False)
class FblmmResult:
    """`validations` holds repeats x GROUPS x METRICS for each kind of split."""

    study: FblmmStudy
    trained: Trained
    validations: dict[str, Floats]
