"""A score's match report, its reference, and any reason to refuse its sums."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Flags, Floats, Integers, to_arrow
from famrisk_cli.data.privacy import MIN_GROUP, pooled_frequencies
from famrisk_cli.data.reference import ScoreReference
from famrisk_cli.data.variants import UNPLACED, Variants, chromosome_name
from famrisk_cli.data.weights import Reason
from famrisk_cli.messages import note, setting, some, warn
from famrisk_cli.methods.scoring.cohort import (
    MIN_FOR_FREQUENCIES,
    contradicted,
    contradicting_reference,
    settled_terms,
)
from famrisk_cli.methods.scoring.plan import Dropped, ScorePlan, effect_sizes
from famrisk_cli.methods.scoring.sums import Observed, variances

# These rows were never to be used, so they do not count against the overlap.
UNCOUNTED = (Reason.DUPLICATE, Reason.NOT_IN_REFERENCE)
MIN_OVERLAP_FOR_MODELS = 0.75
# Below this share of sites found, position matches are what chance would give.
CHANCE_LEVEL = 0.1
# Variants on the wrong strand with less of the variance than this do not stop a score.
MAX_WRONG_STRAND_SHARE = 0.001


@dataclass(frozen=True, eq=False)
class MatchReport:
    """`kept` marks the plan's terms that count."""

    plan: ScorePlan
    kept: Flags
    dropped: Dropped

    @staticmethod
    def of(plan: ScorePlan) -> "MatchReport":
        return MatchReport(plan, np.ones(len(plan.terms), bool), plan.dropped)

    def without(self, terms: Flags, reason: Reason, variants: Variants) -> "MatchReport":
        if not terms.any():
            return self
        lost = self.plan.terms.take(terms)
        named, swapped = variants.take(lost.variant), to_arrow(lost.swapped)
        named = replace(
            named,
            allele=pc.if_else(swapped, named.other_allele, named.allele),
            other_allele=pc.if_else(swapped, named.allele, named.other_allele),
        )
        dropped = Dropped(
            Variants.concatenate([self.dropped.variants, named]),
            np.append(self.dropped.weight, lost.weight * effect_sizes(lost.per_copies)),
            np.append(self.dropped.reason, np.full(len(lost), reason, np.int8)),
        )
        return MatchReport(self.plan, self.kept & ~terms, dropped)

    @property
    def used(self) -> int:
        return int(np.count_nonzero(self.kept)) + len(self.plan.assumed[0])

    @property
    def _missed(self) -> Flags:
        return ~np.isin(self.dropped.reason, UNCOUNTED)

    @property
    def overlap(self) -> float:
        return self.used / max(1, self.used + int(np.count_nonzero(self._missed)))

    @cached_property
    def weight_share(self) -> float:
        """The share of the summed absolute weights that is used."""
        terms = self.plan.terms
        sizes = np.abs(terms.weight)
        sizes *= effect_sizes(terms.per_copies)
        used = sizes.sum(where=self.kept) + self.plan.assumed_weight
        return float(used / (used + np.nansum(np.abs(self.dropped.weight[self._missed])) or 1))

    @property
    def variance_share(self) -> float:
        """The share of the variance of the weights, or of the reference, that is used."""
        plan, terms = self.plan, self.plan.terms
        if not plan.absent_variance and self.kept.all():
            return 1.0
        own = variances(terms.weight, terms.per_copies, terms.frequency)
        total = own.sum() + plan.assumed_variance + plan.absent_variance
        return float(1 - (own[~self.kept].sum() + plan.absent_variance) / (total or 1))

    def observed_shares(self, observed: Observed, people: int, unobserved: Floats) -> Floats:
        """Each person's share of the variance, given that of their missing calls.

        A score without a reference becomes one, so its absent variants are no part of it.
        """
        share = self.variance_share if self.plan.reference else 1.0
        if not unobserved.any():
            return np.broadcast_to(share, len(unobserved))
        terms = settled_terms(self.plan, observed, people)
        own = variances(terms.weight, terms.per_copies, observed.fill(terms))
        total = own.sum(where=self.kept) + self.plan.assumed_variance
        return share * (1 - unobserved / total).clip(0).round(12)

    def largest_missing(self, count: int = 3) -> list[str]:
        if not len(self.dropped.reason):
            return []
        sizes = np.where(self._missed, np.nan_to_num(np.abs(self.dropped.weight)), 0)
        rows: Integers = np.argpartition(-sizes, min(count, len(sizes)) - 1)[:count]
        rows = rows[np.argsort(-sizes[rows], kind="stable")]
        rows = rows[sizes[rows] > 0]
        labels = self.dropped.variants.labels(rows)
        return [
            f"{label} ({self.dropped.weight[row]:.3g})"
            for label, row in zip(labels, rows, strict=True)
        ]

    def reasons(self) -> str:
        counts = np.bincount(self.dropped.reason).tolist()
        return ", ".join(f"{n:,} {Reason(code).name.lower()}" for code, n in enumerate(counts) if n)

    def absent_chromosomes(self, present: Integers) -> list[str]:
        lost = self.dropped.variants.chrom[self.dropped.reason == Reason.NOT_FOUND]
        return [
            *map(chromosome_name, sorted({*lost[~np.isin(lost, present)].tolist()} - {UNPLACED}))
        ]

    def shortfall(self, chosen: float | None, variants: Variants, present: Integers) -> str | None:
        """Why too few weights matched, and what to do. A model's limit cannot be `chosen`."""
        min_overlap = MIN_OVERLAP_FOR_MODELS if chosen is None else chosen
        if self.used and self.overlap >= min_overlap:
            return None
        if not self.used and not len(self.dropped.reason):
            return None  # A null model: every weight is 0, and so is every sum.
        lost, reason = self.dropped.variants, self.dropped.reason
        findable = (reason == Reason.NOT_FOUND) & (lost.pos > 0) & np.isin(lost.chrom, present)
        absent = self.absent_chromosomes(present)
        if self.plan.doubt:
            advice = f"Absent sites are not taken as REF: {self.plan.doubt}. Mend that"
        elif self.plan.build_mismatch or self.used < CHANCE_LEVEL * findable.sum():
            build = f" (the weights are on {self.plan.build})" if self.plan.build else ""
            advice = f"This looks like a build mismatch{build}: use weights on the genotypes' build"
        elif absent:
            advice = f"The genotypes lack chromosomes {some(absent, 25)}: add those files"
        elif not self.used and not lost.pos.any() and (reason == Reason.NOT_FOUND).all():
            advice = (
                "The weights have no positions, and their IDs are not the genotypes': use weights "
                "with positions, such as the PGS Catalog's harmonised files"
            )
        elif 2 * np.count_nonzero(reason == Reason.AMBIGUOUS_STRAND) > len(reason):
            advice = f"If both files are on one strand, give {setting('ambiguous')} keep"
        else:
            advice = (
                f"Use imputed genotypes, or {setting('absent_is_reference')} for a VCF that lists "
                "only variant sites"
            )
        found = (
            f"only {self.overlap:.1%} of the weights match" if self.used else "no variants match"
        )
        limit = "the limit" if chosen is None else setting("min_overlap")
        return (
            f"{found} ({self.reasons()}), and {limit} is {min_overlap:g}. Unmatched weights "
            f"include {some(lost.labels())}; the genotypes have {some(variants.labels())}. "
            f"{advice}{f', or lower {limit}' if self.used and chosen else ''}."
        )


def _strand_fault(
    plan: ScorePlan, observed: Observed, variants: Variants, people: int
) -> str | None:
    if not (wrong := contradicting_reference(plan, observed, people)).any():
        return None
    own = variances(plan.terms.weight, plan.terms.per_copies, plan.terms.frequency)
    examples = some(variants.labels(plan.terms.variant[wrong]))
    finding = (
        f"{wrong.sum():,} A/T and C/G variants ({examples}) "
        "have the frequency that their other allele has in the reference, so they seem to be on "
        "the other strand"
    )
    if own[wrong].sum() < MAX_WRONG_STRAND_SHARE * own.sum():
        warn(f"{plan.name}: {finding}. They have too little weight to matter.")
        return None
    return (
        f"{finding}. Put the genotypes on the reference's strand, or leave such variants out with "
        f"{setting('exclude')}. If the strand is right, give score {setting('ambiguous')} keep."
    )


def settle(
    plan: ScorePlan, observed: Observed, variants: Variants, people: int, male_x: str
) -> tuple[MatchReport, ScoreReference, str | None]:
    """After the pass: the match report, the reference, and any fault in the sums."""
    terms = settled_terms(plan, observed, people)
    frequency, incomplete = observed.fill(terms), observed.incomplete[terms.variant]
    unknown = np.isnan(plan.terms.frequency)
    wrong = contradicted(plan, observed, people)
    report = MatchReport.of(plan).without(wrong, Reason.FREQUENCY_MISMATCH, variants)
    fault = None
    if plan.reference or people < MIN_FOR_FREQUENCIES:
        # So few people's frequencies would give away their genotypes.
        frequency = plan.terms.frequency
        if (unknown & incomplete).any():
            cause = "the reference was made from too few people" if plan.reference else ""
            fault = (
                f"{np.count_nonzero(unknown & incomplete):,} variants have missing calls and no "
                f"known frequency, and {cause or f'{people} people are too few to estimate one'}. "
                f"Give {setting('reference')} from a run on at least {MIN_FOR_FREQUENCIES} people, "
                "or add effect_freq to the weights."
            )
    else:
        report = report.without(np.isnan(frequency), Reason.NO_CALLS, variants)
        # A frequency that stood in for a missing call must stay, or the sum would not be repeated.
        is_rare = unknown & observed.is_rare[terms.variant] & report.kept
        frequency = pooled_frequencies(frequency, is_rare & ~incomplete, people)
        if exposed := np.count_nonzero(is_rare & incomplete):
            note(
                f"{plan.name}: {exposed:,} variants with missing calls have fewer than {MIN_GROUP} "
                "carriers, and the reference keeps their frequencies. Do not share it, or a model "
                "fitted on this score, unless you leave them out or add effect_freq to the weights."
            )
    if plan.reference:
        fault = fault or _strand_fault(plan, observed, variants, people)
        return report, replace(plan.reference, name=plan.name, had_missing_calls=True), fault
    rows = plan.rows
    if len(plan.assumed[0]) or not report.kept.all():
        rows = np.append(rows[report.kept], plan.assumed[0])
        frequency = np.append(frequency[report.kept], plan.assumed[1])
    reference = ScoreReference(
        plan.name,
        plan.digest,
        rows,
        frequency,
        plan.ambiguous,
        male_x,
        had_missing_calls=bool(incomplete.any()),
        variance_share=max(0.0, report.variance_share),
    )
    return report, reference, fault
