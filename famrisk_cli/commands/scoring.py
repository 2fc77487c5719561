"""From genotypes and weights files to sums, for `score` and for whatever else needs scores."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from famrisk_cli.commands.genome import read_genome
from famrisk_cli.commands.genotypes import open_genotypes
from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.data.reference import ScoreReference
from famrisk_cli.data.variants import Variants, X
from famrisk_cli.data.weights import Weights
from famrisk_cli.errors import InputError, UsageError
from famrisk_cli.formats.layouts.weight_columns import WEIGHTS_ROLES
from famrisk_cli.formats.weights import file_stem, read_weight_sets, read_weights
from famrisk_cli.genotypes.keys import VariantKeys
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.jobs import Shard, State
from famrisk_cli.messages import Listener, Recorder, listening, note, some, warn
from famrisk_cli.methods.scoring.absent import Extent, Genome
from famrisk_cli.methods.scoring.cohort import sum_plans
from famrisk_cli.methods.scoring.outcome import MatchReport, settle
from famrisk_cli.methods.scoring.plan import Planner, ScorePlan, row_hashes
from famrisk_cli.methods.scoring.sums import Observed
from famrisk_cli.models.provenance import behind_weights
from famrisk_cli.models.training_ids import TrainingIds
from famrisk_cli.options.declare import File, expand_names, listed
from famrisk_cli.options.score import WeightsOptions
from famrisk_cli.resources import parallel_map, require_memory, sizes_found

if TYPE_CHECKING:
    from famrisk_cli.models.model import Scores

Parts = Callable[[Callable[[Shard], State]], list[State]]

BYTES_PER_WEIGHT = 120
FEW_WEIGHTS = 1 << 20  # Bytes.
NOT_WEIGHTS = (".json", ".log", ".md", ".html", ".md5", ".tbi")


@dataclass(frozen=True, eq=False)
class Scored:
    """One score, or one file that could not be read. With a `fault` there are no sums.

    `observed` has each person's share of the score's variance.
    """

    name: str
    source: str
    report: MatchReport | None = None
    fault: str | None = None
    sums: Floats | None = None
    observed: Floats | None = None
    reference: ScoreReference | None = None
    training_ids: Sequence[TrainingIds] = ()

    @property
    def message(self) -> str:
        return (
            f"Score {self.name} ({self.source}): {self.fault}" if self.report else f"{self.fault}"
        )


def weights_files(options: WeightsOptions) -> list[Path]:
    files = []
    for path in (Path(os.fspath(file)) for file in listed(options.weights)):
        inside = sorted(path.iterdir()) if path.is_dir() else []
        found = [
            file
            for file in inside
            if file.is_file() and file.suffix not in NOT_WEIGHTS and not file.name.startswith(".")
        ]
        if path.is_dir() and not found:
            raise InputError(f"The folder {path} holds no weights files. Check the path.")
        files += found or [path]
    if not files:
        raise UsageError("No weights were given. Give --weights FILE.")
    return list(dict.fromkeys(files))


def _read(options: WeightsOptions, path: Path) -> list[Weights]:
    given = {role: name for role in WEIGHTS_ROLES if (name := getattr(options, f"{role}_col"))}
    return read_weight_sets(path, given, expand_names(options.weight_cols))


def open_for_scoring(options: WeightsOptions) -> GenotypeMatrix:
    """A few weights that all have positions can be looked up in a VCF's index."""
    files, sites = weights_files(options), None
    if (
        options.vcf
        and not options.absent_is_reference
        and all(map(Path.is_file, files))
        and sum(map(os.path.getsize, files)) < FEW_WEIGHTS
    ):
        with listening(Listener()), suppress(InputError):
            sets = [weights for path in files for weights in _read(options, path)]
            sites = Variants.concatenate([weights.variants for weights in sets])
    return open_genotypes(options, sites if sites and (sites.pos > 0).all() else None)


def _named_apart(scores: list[Scored]) -> list[Scored]:
    """Scores that share a name get their file's name before it, and then a number."""
    counts = Counter([*(score.name for score in scores), "FID", "IID"])
    seen: Counter[str] = Counter()
    renamed = []
    for score in scores:
        stem = file_stem(Path(score.source))
        name = (
            score.name if counts[score.name] == 1 or stem == score.name else f"{stem}_{score.name}"
        )
        seen[name] += 1
        name += f"_{seen[name]}" if seen[name] > 1 else ""
        report = score.report and replace(score.report, plan=replace(score.report.plan, name=name))
        renamed.append(replace(score, name=name, report=report))
    return renamed


@dataclass
class Scorer:
    """`references`, if given, freeze the scores; one that has no reference there is a fault.

    Absent variants count at their mean if there is a reference, or with `impute_absent`.
    """

    matrix: GenotypeMatrix
    references: Sequence[ScoreReference] | None = None
    ambiguous: str = "auto"
    min_overlap: float | None = None
    male_x: str = "0/2"
    impute_absent: bool = False
    _extent: Extent = field(init=False)
    chromosomes: Integers = field(init=False)

    def __post_init__(self) -> None:
        self._extent = Extent(self.matrix, VariantKeys(self.matrix.variants))
        chrom = self.matrix.variants.chrom
        self.chromosomes = np.array([*{chrom[0], *chrom[1:][chrom[1:] != chrom[:-1]].tolist()}])

    def _judged(self, score: Scored, report: MatchReport, fault: str | None = None) -> Scored:
        fault = fault or report.shortfall(self.min_overlap, self.matrix.variants, self.chromosomes)
        return replace(score, report=report, fault=fault)

    def match(self, weights: Weights, genome: Genome | None = None) -> Iterator[Scored]:
        """Plan one table's scores. No genotypes are read."""
        size = len(weights.variants) * (BYTES_PER_WEIGHT + 40 * len(weights.scores))
        require_memory(size, f"Matching {weights.source}")
        frozen = {reference.weights: reference for reference in self.references or ()}
        rules = (self.ambiguous, frozen, genome, self.impute_absent)
        behind = behind_weights(weights)
        for plan in Planner(weights, self._extent, *rules).plans():
            score = Scored(plan.name, plan.source, training_ids=behind.get(plan.name, ()))
            fault = None
            if self.references is not None and not plan.reference:
                names = some([reference.name for reference in self.references])
                fault = (
                    f"these weights are not those of the reference or model, which has {names}. "
                    "Give the weights that it was made from."
                )
            yield self._judged(score, MatchReport.of(plan), fault)

    def genome(self, options: WeightsOptions, weights: Weights) -> Genome | None:
        if not (options.absent_is_reference or self._extent.has_blocks):
            return None
        return read_genome(
            weights, self.matrix.variants, options.fasta, options.absent_is_reference
        )

    def match_files(self, options: WeightsOptions) -> list[Scored]:
        scores: list[Scored] = []
        for path in weights_files(options):
            try:
                sets = [(each, self.genome(options, each)) for each in _read(options, path)]
            except InputError as error:
                scores.append(Scored(file_stem(path), str(path), fault=str(error)))
            else:
                for weights, genome in sets:
                    scores += self.match(weights, genome)
        return _named_apart(scores)

    def _male_x(self, plan: ScorePlan) -> str:
        """The option, or the reference's. It is frozen as 0/2 for a score with nothing on X."""
        if plan.reference:
            return plan.reference.male_x
        on_x = X in self.chromosomes and (self.matrix.variants.chrom[plan.terms.variant] == X).any()
        return self.male_x if on_x else "0/2"

    def sum(
        self, scores: list[Scored], parts: Parts = lambda compute: [compute(Shard())]
    ) -> list[Scored]:
        """Sum the scores that have no fault, in one pass."""
        people, count = self.matrix.shape
        sound = {row: s.report.plan for row, s in enumerate(scores) if s.report and not s.fault}
        plans = list(sound.values())
        sizes_found(scores=len(plans), effects=sum(len(plan.terms) for plan in plans))
        male_x = [self._male_x(plan) for plan in plans]
        if X in self.chromosomes:
            note(f"Chromosome X: males count {' or '.join(sorted(set(male_x)))}.")

        def compute(shard: Shard) -> State:
            sums, unobserved, observed = sum_plans(self.matrix, plans, shard.span(count), male_x)
            counted = np.flatnonzero(~np.isnan(observed.frequency))
            seen = {name: values[counted] for name, values in vars(observed).items()}
            return {"sums": sums, "unobserved": unobserved, "counted": counted, **seen}

        states, observed = parts(compute), Observed.nothing(count)
        sums, unobserved = (
            reduce(np.add, (part[key] for part in states)) for key in ("sums", "unobserved")
        )
        for part in states:
            for name, values in vars(observed).items():
                values[part["counted"]] = part[name]

        def settled(place: int) -> tuple[Scored, Recorder]:
            plan, variants = plans[place], self.matrix.variants
            with listening(told := Recorder()):
                report, reference, fault = settle(plan, observed, variants, people, male_x[place])
            score = self._judged(scores[rows[place]], report, fault)
            if not score.fault:
                sums[place] += plan.constant
                shares = unobserved[place]
                shares[:] = report.observed_shares(observed, people, shares)
                score = replace(score, sums=sums[place], observed=shares, reference=reference)
            return score, told

        scores, rows = scores.copy(), [*sound]
        for row, (score, told) in zip(rows, parallel_map(settled, range(len(rows))), strict=True):
            scores[row] = score
            told.replay()
        return scores

    def describe(self, score: Scored) -> None:
        """Log how a sound score's weights fared."""
        assert score.report
        report, name = score.report, score.name
        lost = f" Not used: {report.reasons()}." if len(report.dropped.reason) else ""
        share = report.weight_share
        note(f"{name}: {report.used:,} weights used, {share:.1%} of the total weight.{lost}")
        if report.plan.build_mismatch:
            warn(
                f"{name}: build mismatch: shared IDs differ in position, so only IDs were matched."
            )
        if report.plan.doubt:
            warn(f"{name}: absent sites are not taken as REF: {report.plan.doubt}.")
        if absent := report.absent_chromosomes(self.chromosomes):
            warn(f"{name}: the genotypes lack chromosomes {some(absent, 25)}.")
        if lost and share < min(0.9, report.overlap - 0.05):
            warn(f"{name}: the largest weights are missing: {', '.join(report.largest_missing())}.")

    def for_model(self, matched: list[Scored], needs_frequencies: File | None = None) -> "Scores":
        """The sums of scores that must all be sound. Without a reference, all the weights count."""
        from famrisk_cli.models.model import Scores

        for score in (each for each in matched if each.fault):
            raise InputError(score.message)
        scores, observed = self.sum(matched) if matched else [], []
        for score in scores:
            if not (score.report and score.reference) or score.observed is None:
                raise InputError(score.message)
            unknown = np.isnan(score.report.plan.terms.frequency).any()
            if needs_frequencies and score.reference.had_missing_calls and unknown:
                raise InputError(
                    f"Some calls are missing, and neither {needs_frequencies} nor {score.source} "
                    "has the allele frequencies to stand in for them. Add effect_freq to the "
                    "weights, or run `famrisk score` and give --scores."
                )
            self.describe(score)
            share = 1 if score.report.plan.reference else score.report.variance_share
            observed.append(share * score.observed)
        samples = self.matrix.samples
        sums = np.reshape([score.sums for score in scores], (len(scores), len(samples))).T
        behind = [each for score in scores for each in score.training_ids]
        shares = np.reshape(observed, sums.T.shape).T
        return Scores(samples, sums, self.matrix, training_ids=behind).judged(shares)


def _chosen(matched: Mapping[str, Scored], wanted: Mapping[str, str], advice: str) -> list[Scored]:
    """`wanted` has the name of each score by its key among the `matched`."""
    if lacking := [name for key, name in wanted.items() if key not in matched]:
        faults = [score.message for score in matched.values() if score.fault]
        raise InputError(faults[0] if faults else f"--weights has no score {some(lacking)}{advice}")
    return [matched[key] for key in wanted]


def by_reference(options: WeightsOptions, references: Sequence[ScoreReference]) -> "Scores":
    scorer = Scorer(open_for_scoring(options), references)
    scores = scorer.match_files(options)
    matched = {each.report.plan.digest if each.report else each.name: each for each in scores}
    _chosen(matched, {each.weights: each.name for each in references}, ". Add that file.")
    return scorer.for_model([matched[each.weights] for each in references])


def by_name(
    options: WeightsOptions, names: Sequence[str], model: File, impute_absent: bool
) -> "Scores":
    """For a model that knows its scores only by name."""
    scorer = Scorer(open_for_scoring(options), impute_absent=impute_absent)
    matched = {score.name: score for score in scorer.match_files(options)}
    advice = f", which {model} needs. If it is one of {some([*matched], 20)}, give --score-col."
    return scorer.for_model(_chosen(matched, {name: name for name in names}, advice), model)


def _frozen(score: Scored) -> Scored:
    assert score.report
    plan = score.report.plan
    reference = ScoreReference(
        plan.name, plan.digest, plan.rows, plan.terms.frequency, plan.ambiguous, "0/2", True
    )
    return replace(score, report=replace(score.report, plan=replace(plan, reference=reference)))


def _without_unseen_carriers(weights: Weights, common: Weights) -> Weights:
    """Only a call makes someone a carrier: whether a rare site is listed depends on the batch."""
    assert weights.frequency is not None
    is_common = np.isin(row_hashes(weights), row_hashes(common))
    frequency = np.where(is_common, weights.frequency, weights.frequency.round())
    return replace(weights, frequency=frequency)


def by_training_frequencies(
    options: WeightsOptions, path: Path | None, columns: Sequence[str], common: Path | None = None
) -> "Scores":
    """For the weights of `train`, whose frequencies are the reference: the batch plays no part.

    If `common` has the same weights without rare variants, it alone decides who has enough data:
    genotypes seldom list a variant that only some training people carry.
    """
    scorer = Scorer(open_genotypes(options), impute_absent=True)
    if path is None:
        return scorer.for_model([])

    def matched(scorer: Scorer, weights: Weights) -> list[Scored]:
        return [*map(_frozen, scorer.match(weights, scorer.genome(options, weights)))]

    shared = read_weights(common or path, weight_columns=columns)
    scores = scorer.for_model(matched(scorer, shared))
    if common is None:
        return scores
    weights = _without_unseen_carriers(read_weights(path, weight_columns=columns), shared)
    scorer, values = replace(scorer, min_overlap=0), scores.values.copy()
    for score, own in zip(scorer.sum(matched(scorer, weights)), values.T, strict=True):
        if score.sums is None or score.report is None:
            raise InputError(score.message)
        note(f"{score.name}: with rare variants, {score.report.used:,} weights used.")
        own[:] = np.where(np.isnan(own), np.nan, score.sums)
    return replace(scores, values=values)
