"""One outcome's training data, to be fitted whole or split 80/20 as in the paper."""

from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.data.samples import Samples
from famrisk_cli.data.traits import Outcome
from famrisk_cli.genotypes.coding import allele_counts
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.jobs import Checkpoint
from famrisk_cli.methods.fblmm.ascent import Settings
from famrisk_cli.methods.fblmm.fit import GeneticTerms, fit_fblmm
from famrisk_cli.methods.fblmm.relatives import Relatives
from famrisk_cli.methods.fblmm.summary import Trained, summarise
from famrisk_cli.stats.metrics import auc
from famrisk_cli.stats.resampling import validation_set

HELD_OUT_SHARE = 0.2
COVERAGE = 0.95
GROUPS = ("known_families", "new_families")
METRICS = ("people", "pearson_r", "rmse", "auc", "coverage")
FEWEST_TO_JUDGE = 3


def _metrics(outcome: Floats, estimate: Floats, covered: Floats | None) -> list[float]:
    """`covered` is None for a disease."""
    if len(outcome) < FEWEST_TO_JUDGE:
        return [len(outcome), *[np.nan] * (len(METRICS) - 1)]
    varies = np.ptp(outcome) > 0 and np.ptp(estimate) > 1e-12 * np.ptp(outcome)
    return [
        len(outcome),
        np.corrcoef(outcome, estimate)[0, 1] if varies else np.nan,
        np.sqrt(np.mean((outcome - estimate) ** 2)),
        auc(estimate, outcome) if covered is None else np.nan,
        np.nan if covered is None else covered.mean(),
    ]


@dataclass(frozen=True, eq=False)
class Study:
    """Everyone has an outcome and every covariate. `families` are what a split may keep whole."""

    samples: Samples
    outcome: Outcome
    covariates: Floats
    relatives: Relatives
    families: Integers
    matrix: GenotypeMatrix | None
    terms: GeneticTerms
    settings: Settings

    def train(self, people: Integers, checkpoint: Checkpoint, name: str) -> Trained:
        covariates = self.covariates[people]
        calls = None if self.matrix is None else self.matrix.select_people(people).block()
        inputs = self.outcome.take(people), covariates, self.relatives.take(people), calls
        fit = fit_fblmm(*inputs, self.terms, self.settings, checkpoint, name)
        return summarise(fit, covariates, self.settings.seed)

    def validate(self, by_family: bool, repeat: int, checkpoint: Checkpoint, name: str) -> Floats:
        """GROUPS x METRICS on one random fifth. Everything is learnt from the other people."""
        values, count = self.outcome.values, len(self.samples)
        seed = int(np.random.default_rng([self.settings.seed, repeat]).integers(1 << 62))
        cases = values == 1 if self.outcome.binary else None
        families = self.families if by_family else np.arange(count)
        held_out = validation_set(self.samples, cases, HELD_OUT_SHARE, seed, families)
        training = np.flatnonzero(~held_out)
        trained = self.train(training, checkpoint, name)
        model, genetic = trained.model, np.zeros(count)
        if self.matrix is not None:
            coding, unseen = allele_counts(2 * trained.frequency), self.matrix.select_people(held_out)
            genetic[held_out] = unseen.multiply(coding, trained.weights) - model.score_mean
        records = trained.records.placed(training, count)
        prediction = model.predict(self.covariates, genetic, self.relatives, records)
        estimate = model.estimates(prediction.mean, prediction.variance)
        low, high = model.interval(prediction, COVERAGE)
        covered = ((low <= values) & (values <= high)).astype(float)
        groups = held_out & prediction.has_relatives, held_out & ~prediction.has_relatives
        return np.array(
            [_metrics(values[g], estimate[g], None if model.binary else covered[g]) for g in groups]
        )
