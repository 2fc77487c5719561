"""Summing planned scores over a cohort, with the parts that depend on who is in it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.samples import MALE, UNKNOWN_SEX
from famrisk_cli.errors import InputError
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.messages import setting, some
from famrisk_cli.methods.scoring.plan import ScorePlan
from famrisk_cli.methods.scoring.rounding import Rounding, rounding_of
from famrisk_cli.methods.scoring.sex_chromosome import haploid_in_males
from famrisk_cli.methods.scoring.sums import Observed, Terms, sum_scores
from famrisk_cli.resources import parallel_map

MIN_FOR_FREQUENCIES = 50
# An A/T or C/G variant is on the wrong strand if its frequency is this far from the weights' and
# that near to its complement.
FAR, NEAR = 0.3, 0.15
# Other variants show how often ancestry or chance alone gives such a frequency.
MAX_CONTROLS = 5_000
# In a small batch, fewer such variants than this are no evidence.
MIN_CONTRADICTED = 5


def _checked(plan: ScorePlan) -> Flags:
    """The A/T and C/G terms with a known frequency, unless that is of REF among several alleles."""
    if plan.ambiguous != "auto" or not plan.palindromic.any():
        return np.zeros(len(plan.terms), bool)
    flags = plan.palindromic & ~np.isnan(plan.terms.frequency)
    flags[plan.rival_of] = False
    return flags


def _to_verify(plan: ScorePlan, people: int) -> Flags:
    is_due = not plan.reference and people >= MIN_FOR_FREQUENCIES
    return _checked(plan) if is_due else np.zeros(len(plan.terms), bool)


def _controls(plan: ScorePlan) -> Integers:
    rows = np.flatnonzero(~plan.palindromic & ~np.isnan(plan.terms.frequency))
    return rows[:: 1 + len(rows) // MAX_CONTROLS]


def _has_other_frequency(terms: Terms, observed: Observed) -> Flags:
    seen = observed.of_effect_allele(terms)
    return (np.abs(seen - terms.frequency) > FAR) & (np.abs(1 - seen - terms.frequency) < NEAR)


def contradicting_reference(plan: ScorePlan, observed: Observed, people: int) -> Flags:
    """A/T and C/G terms with the other allele's frequency, if other terms have that far less often.

    They are never dropped, which would make a person's sum depend on the batch.
    """
    flags = _checked(plan) & (plan.reference is not None)
    if not (checked := np.count_nonzero(flags)):
        return flags
    flags[flags] = _has_other_frequency(plan.terms.take(flags), observed)
    controls = _has_other_frequency(plan.terms.take(_controls(plan)), observed)
    is_small = people < MIN_FOR_FREQUENCIES
    expected = checked * (controls.sum() + is_small) / max(1, len(controls))
    limit = max(2 * expected + 4 * expected**0.5, is_small * (MIN_CONTRADICTED - 1))
    return flags & (flags.sum() > limit)


def contradicted(plan: ScorePlan, observed: Observed, people: int) -> Flags:
    """A/T and C/G terms whose frequency in the cohort is that of the other allele."""
    if (flags := _to_verify(plan, people)).any():
        flags[flags] = _has_other_frequency(plan.terms.take(flags), observed)
    return flags


def settled_terms(plan: ScorePlan, observed: Observed, people: int) -> Terms:
    """The plan's terms, given the counts at its doubtful and multi-allelic variants."""
    terms = plan.terms
    if (wrong := contradicted(plan, observed, people)).any():
        terms = replace(terms, weight=np.where(wrong, 0, terms.weight))
    if len(plan.rivals) and not plan.reference:
        frequency, of = terms.frequency.copy(), plan.rival_of
        unknown = np.isnan(frequency[of])
        frequency[of] = observed.fill(terms.take(of))
        rival = np.nan_to_num(observed.of_effect_allele(plan.rivals))
        np.subtract.at(frequency, of[unknown], rival[unknown])
        terms = replace(terms, frequency=frequency)
    return terms


def _halve_male_x(
    matrix: GenotypeMatrix,
    scores: list[Terms],
    plans: list[ScorePlan],
    roundings: list[Rounding],
    observed: Observed,
) -> Floats:
    """Scores x people: what to add so that males carry 0 or 1 copies."""
    changes = []
    for terms, plan in zip(scores, plans, strict=True):
        on_x = terms.take(haploid_in_males(matrix, plan, terms.variant))
        none, one, two = np.broadcast_to(on_x.per_copies, (len(on_x), 3)).T
        change = np.stack([0 * none, (none - one) / 2, one - two], axis=1)
        frequency = np.nan_to_num(observed.fill(on_x))
        changes.append(replace(on_x, per_copies=change, frequency=frequency))
    added = np.zeros((len(scores), len(matrix.samples)))
    if not any(map(len, changes)):
        return added
    if (unknown := matrix.sex == UNKNOWN_SEX).any():
        raise InputError(
            f"{setting('male_x')} 0/1 needs everyone's sex to score chromosome X, and "
            f"{matrix.samples.source} gives none for {some(matrix.samples.labels(unknown))}. Fill "
            "it in, or use 0/2."
        )
    if (male := matrix.sex == MALE).any():
        males, none_counted = matrix.select_people(male), np.zeros(matrix.shape[1], bool)
        added[:, male], _ = sum_scores(males, changes, roundings, observed, none_counted)
    return added


def sum_plans(
    matrix: GenotypeMatrix, plans: Sequence[ScorePlan], variants: slice, male_x: Sequence[str]
) -> tuple[Floats, Floats, Observed]:
    """As `sum_scores`, over the terms on this run of the matrix's variants."""
    people, count = matrix.shape
    observed, (early, to_count) = Observed.nothing(count), np.zeros((2, count), bool)
    shares = [plan.terms.within(variants) for plan in plans]
    rivals = []
    for plan, share in zip(plans, shares, strict=True):
        early[plan.terms.variant[share][_to_verify(plan, people)[share]]] = True
        if plan.reference and (checked := _checked(plan)).any():
            checked[_controls(plan)] = True
            to_count[plan.terms.variant[checked]] = True
        own = (share.start <= plan.rival_of) & (plan.rival_of < share.stop)
        rivals.append(plan.rivals.take(own))
        early[rivals[-1].variant] = early[plan.terms.variant[plan.rival_of[own]]] = True
    counted = np.flatnonzero(early)
    for span, block in matrix.select_variants(counted).blocks():
        observed.record(counted[span], block)
    owners = [*range(len(plans)), *(score for score, terms in enumerate(rivals) if len(terms))]
    scores = [
        settled_terms(plan, observed, people).take(share)
        for plan, share in zip(plans, shares, strict=True)
    ] + [terms for terms in rivals if len(terms)]
    roundings = parallel_map(lambda own: rounding_of(own.terms.weight, own.terms.per_copies), plans)
    roundings = [roundings[owner] for owner in owners]
    sums, unobserved = sum_scores(matrix, scores, roundings, observed, to_count)
    if halved := [row for row, owner in enumerate(owners) if male_x[owner] == "0/1"]:
        own_scores, own_plans = (
            [scores[row] for row in halved],
            [plans[owners[row]] for row in halved],
        )
        own_roundings = [roundings[row] for row in halved]
        sums[halved] += _halve_male_x(matrix, own_scores, own_plans, own_roundings, observed)
    sums[owners[len(plans) :]] += sums[len(plans) :]
    return sums[: len(plans)], unobserved[: len(plans)], observed
