"""Single-variant tests of any number of outcomes, in one read of the genotypes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from statistics import NormalDist

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.outcomes import Binary, Outcome
from famrisk_cli.data.samples import MALE, UNKNOWN_SEX
from famrisk_cli.data.variants import MITOCHONDRIAL, X, Y
from famrisk_cli.genotypes.matrix import (
    CHUNK_COPIES,
    MAX_CHUNK_VARIANTS,
    GenotypeMatrix,
    moments_of,
)
from famrisk_cli.genotypes.packed import Selection
from famrisk_cli.genotypes.source import Block
from famrisk_cli.kernels.tails import two_sided_log_p
from famrisk_cli.messages import progress
from famrisk_cli.methods.association.linear import LinearTest
from famrisk_cli.methods.association.logistic import ScoreTest
from famrisk_cli.resources import require_memory, threads_within_memory
from famrisk_cli.stats.basis import covariate_basis

# For each variant of a chunk, and each outcome or covariate.
SUM_BYTES = 128


@dataclass(frozen=True, eq=False)
class Associations:
    """One outcome's tests, per copy of the counted allele; NaN where a variant cannot be tested.

    `people` have a call, and `frequency` is among them. `carriers` lack the commonest genotype.
    """

    people: Floats
    frequency: Floats
    beta: Floats
    se: Floats
    minus_log10_p: Floats
    carriers: Floats

    @property
    def statistic(self) -> Floats:
        return self.beta / self.se

    @property
    def inflation(self) -> float:
        """The genomic control factor: the median p-value's chi-squared over its expectation."""
        tested = self.minus_log10_p[~np.isnan(self.minus_log10_p)]
        if not len(tested):
            return np.nan
        quantile = NormalDist().inv_cdf
        return (quantile(10 ** -min(float(np.median(tested)), 300) / 2) / quantile(1 / 4)) ** 2

    def without(self, variants: Flags) -> "Associations":
        """With NaN for all that is known of these variants' carriers."""
        names = ("frequency", "beta", "se", "minus_log10_p")
        return replace(
            self, **{name: np.where(variants, np.nan, getattr(self, name)) for name in names}
        )

    def strongest(self, count: int) -> Integers:
        """The tested variants with the smallest p-values, in the matrix's order."""
        ranked = np.argsort(-self.minus_log10_p, kind="stable")
        return np.sort(ranked[: min(count, np.isfinite(self.minus_log10_p).sum())])


def minus_log10_p(statistic: Floats, df: Floats | float) -> Floats:
    """Two-sided, from Student's t or the normal, even where p itself underflows."""
    log_p = np.empty(len(statistic))
    two_sided_log_p(statistic, np.full(len(statistic), df), log_p)
    return np.abs(log_p) / np.log(10)


def usable_people(outcome: Outcome, covariates: Floats) -> Flags:
    return ~(np.isnan(outcome.values) | np.isnan(covariates).any(axis=1))


def obstacle(values: Floats, basis: Floats) -> str | None:
    """Why an outcome, known for all the people of a `covariate_basis`, cannot be tested."""
    if len(values) < basis.shape[1] + 2:
        return f"only {len(values):,} people have it and every covariate"
    if values.min() == values.max():
        return f"it is {values[0]:g} for all {len(values):,} people"
    centred = values - values.mean()
    if ((basis.T @ centred) ** 2).sum() > (1 - 1e-10) * (centred @ centred):
        return "the covariates determine it"
    return None


class _OutcomeGroup:
    """The outcomes that are known for the same people, and their tests."""

    def __init__(
        self,
        people: Flags,
        outcomes: dict[int, Outcome],
        covariates: Floats,
        saddlepoint: bool,
        residuals: Floats | None,
    ) -> None:
        self._selection = None if people.all() else Selection(np.flatnonzero(people), len(people))
        basis = covariate_basis(covariates[people])
        known = {number: outcome.values[people] for number, outcome in outcomes.items()}
        testable = [number for number, values in known.items() if not obstacle(values, basis)]
        residuals = None if residuals is None else residuals[people]
        self._tests: list[tuple[list[int], LinearTest | ScoreTest]] = [
            ([number], ScoreTest(known[number], basis, saddlepoint, residuals))
            for number in testable
            if isinstance(outcomes[number], Binary)
        ]
        if linear := [number for number in testable if not isinstance(outcomes[number], Binary)]:
            self._tests.append((linear, LinearTest([known[number] for number in linear], basis)))

    def results(self, block: Block) -> Iterator[tuple[int, list[Floats]]]:
        """Each outcome's number, and the fields of its `Associations`."""
        block = block.select(self._selection) if self._selection else block
        moments = moments_of(block.power_sums(), block.people)
        frequency = np.where(moments.called > 0, moments.frequency, np.nan)
        carriers = moments.carriers
        for numbers, test in self._tests:
            for number, found in zip(numbers, test.effects(block, moments), strict=True):
                evidence = minus_log10_p(found.beta / found.se, found.df)
                yield number, [moments.called, frequency, found.beta, found.se, evidence, carriers]


def _outcome_groups(
    outcomes: Sequence[Outcome], covariates: Floats, saddlepoint: bool, residuals: Floats | None
) -> list[_OutcomeGroup]:
    groups: dict[bytes, dict[int, Outcome]] = {}
    for number, outcome in enumerate(outcomes):
        if (people := usable_people(outcome, covariates)).any():
            groups.setdefault(people.tobytes(), {})[number] = outcome
    # Gaps decide how many designs there are.
    # Each design is held twice over, and the one being built five times.
    designs = 2 * (len(groups) + sum(isinstance(outcome, Binary) for outcome in outcomes)) + 3
    columns = designs * (covariates.shape[1] + 8) + 4 * len(outcomes)
    require_memory(8 * len(covariates) * columns, f"Testing {len(outcomes):,} outcome(s)")
    return [
        _OutcomeGroup(np.frombuffer(people, bool), group, covariates, saddlepoint, residuals)
        for people, group in groups.items()
    ]


def _strata(matrix: GenotypeMatrix, covariates: Floats) -> Iterator[tuple[Flags, Floats]]:
    """Variants and their covariates, NaN for people who are left out.

    As in plink2, X has sex as a further covariate, and Y is tested among males.
    """
    chrom, male = matrix.variants.chrom, matrix.sex == MALE
    unknown = matrix.sex == UNKNOWN_SEX
    on_x, on_y = (chrom == X) & ~unknown.all(), chrom == Y
    yield ~on_x & ~on_y, covariates
    for variants, left_out in ((on_x, unknown), (on_y, ~male)):
        if variants.any():
            yield variants, np.column_stack([covariates, np.where(left_out, np.nan, male)])


def association_table(
    matrix: GenotypeMatrix,
    outcomes: Sequence[Outcome],
    covariates: Floats,
    saddlepoint: bool,
    residuals: Floats | None = None,
) -> Floats:
    """What `associate` finds, as outcomes x the fields of `Associations` x variants.

    `residuals` are a mixed model's, for one disease.
    """
    shape = (len(outcomes), len(fields(Associations)), matrix.shape[1])
    results = np.full(shape, np.nan)
    results[:, 0] = 0
    sums = SUM_BYTES * (len(outcomes) + covariates.shape[1]) * min(shape[2], MAX_CHUNK_VARIANTS)
    working = CHUNK_COPIES * matrix.chunk_bytes + sums

    def test_block(
        groups: list[_OutcomeGroup], places: Integers, rows: slice, block: Block
    ) -> None:
        for group in groups:
            for number, columns in group.results(block):
                results[number][:, places[rows]] = columns
        advance(len(block))

    with progress("Testing variants", matrix.shape[1]) as advance:
        for variants, their_covariates in _strata(matrix, covariates):
            if not len(places := np.flatnonzero(variants)):
                continue
            groups = _outcome_groups(outcomes, their_covariates, saddlepoint, residuals)
            test = partial(test_block, groups, places)
            matrix.select_variants(variants).each_block(test, most=threads_within_memory(working))
    # Files store a haploid call as two copies.
    copies = np.where(np.isin(matrix.variants.chrom, (Y, MITOCHONDRIAL)), 2.0, 1.0)
    results[:, 2:4] *= copies
    return results


def associate(
    matrix: GenotypeMatrix,
    outcomes: Sequence[Outcome],
    covariates: Floats,
    *,
    saddlepoint: bool = True,
) -> list[Associations]:
    """Linear regression for a quantitative outcome, and the logistic score test for a disease.

    `covariates` is people x terms, with no intercept. NaN in an outcome or covariate leaves that
    person out of that outcome's tests.
    """
    table = association_table(matrix, outcomes, covariates, saddlepoint)
    return [Associations(*columns) for columns in table]
