"""Which weights of a score are used, on which variants, and why the others are not."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from operator import methodcaller

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.reference import ScoreReference
from famrisk_cli.data.variants import (
    HUMAN_AUTOSOMES,
    Variants,
    chromosome_codes,
    chromosome_set,
    is_human,
)
from famrisk_cli.data.weights import Reason, Weights
from famrisk_cli.genotypes.keys import KeyTable, VariantKeys
from famrisk_cli.genotypes.matching import Match, match_alleles
from famrisk_cli.genotypes.rivals import rival_alleles
from famrisk_cli.kernels.matching import hash_score
from famrisk_cli.methods.scoring.absent import Absent, Extent, Genome, place_absent
from famrisk_cli.methods.scoring.sums import ADDITIVE, Terms, expected_values, variances
from famrisk_cli.resources import parallel_map


@dataclass(frozen=True, eq=False)
class Dropped:
    variants: Variants
    weight: Floats
    reason: Integers


@dataclass(frozen=True, eq=False)
class ScorePlan:
    """A score, ready to sum. `rows` hashes each term's weight, as a reference does.

    Rival terms take other ALT alleles off the REF counts of the terms `rival_of`. `constant` is
    what absent variants add; `assumed` holds the hashes and frequencies of those taken as REF.
    `absent_variance` is that of the score's other rows, or the reference's, and `doubt` says why
    they were not taken as REF.
    """

    name: str
    source: str
    digest: str
    build: str | None
    build_mismatch: bool
    has_positions: bool
    ambiguous: str
    terms: Terms
    rows: Integers
    flipped: Flags
    palindromic: Flags
    rivals: Terms
    rival_of: Integers
    dropped: Dropped
    constant: float
    assumed: tuple[Integers, Floats]
    assumed_weight: float
    assumed_variance: float
    absent_variance: float
    doubt: str | None
    reference: ScoreReference | None


def _mark_repeats(
    weights: Weights,
    keys: VariantKeys,
    values: Floats,
    match: Match,
    used: Integers,
    reason: Integers,
) -> None:
    """Of weights on one allele of one variant, use an exact duplicate once and rivals never."""
    alleles = 2 * match.variant[used].astype(np.int64) + match.swapped[used]
    repeats = np.flatnonzero(alleles[1:] == alleles[:-1])
    groups: dict[tuple[float, ...], list[int]] = {}
    for term in np.union1d(repeats, repeats + 1).tolist():
        row = int(used[term])
        shape = () if weights.per_copies is None else weights.per_copies[row].tolist()
        own = (keys.sites[row], *keys.alleles[row].tolist()) if match.implied[row] else ()
        groups.setdefault((alleles[term], *own, *shape), []).append(row)
    for rows in groups.values():
        if len(set(values[rows].tolist())) == 1:
            reason[rows[1:]] = Reason.DUPLICATE
        else:
            reason[rows] = Reason.CONFLICTING_DUPLICATE


def _is_ascending(values: Integers) -> bool:
    return bool((values[1:] > values[:-1]).all())


def row_hashes(weights: Weights, keys: VariantKeys | None = None) -> Integers:
    """References know a row by its alleles as they are written, and as if it were human."""
    variants, written = weights.variants, weights.other_as_written
    if written is not None:
        variants = replace(variants, other_allele=written)
    if not is_human():
        with chromosome_set(HUMAN_AUTOSOMES):
            variants = replace(variants, chrom=chromosome_codes(variants.chrom_name))
    return (keys if keys and variants is weights.variants else VariantKeys(variants)).row_hashes()


def score_digest(weights: Weights, hashes: Integers, values: Floats) -> str:
    """A hash of a score that its file's row order, layout and other scores do not change."""
    digest, values = np.zeros(1, np.int64), np.ascontiguousarray(values)
    shapes = [] if weights.per_copies is None else list(weights.per_copies.T.copy())
    for salt, column in enumerate([values, *shapes]):
        hash_score(hashes, 2 * salt, values, column.view(np.int64), digest)
    return digest.tobytes().hex()


@dataclass(frozen=True, eq=False)
class Planner:
    """Plans the scores of one file."""

    weights: Weights
    genotypes: Extent
    ambiguous: str
    references: Mapping[str, ScoreReference] | None
    genome: Genome | None
    impute_absent: bool

    def plans(self) -> Iterator[ScorePlan]:
        weights, keys, matches = self.weights, self._keys, {}
        hashes, heed_ids = row_hashes(weights, keys), not weights.ids_may_be_renamed
        for name, values in self.weights.scores.items():
            digest = score_digest(self.weights, hashes, values)
            reference = self.references.get(digest) if self.references else None
            rule = reference.ambiguous if reference else self.ambiguous
            if rule not in matches:
                match = match_alleles(keys, self.genotypes.keys, rule, heed_ids)
                matches[rule] = place_absent(weights, keys, self.genotypes, match, self.genome)
            yield self._plan(name, digest, hashes, matches[rule], reference)

    @cached_property
    def _keys(self) -> VariantKeys:
        return VariantKeys(self.weights.variants)

    @cached_property
    def _frequency(self) -> Floats:
        given = self.weights.frequency
        return np.broadcast_to(np.nan, len(self.weights.variants)) if given is None else given

    def _per_copies(self, rows: Integers) -> Floats:
        return ADDITIVE if self.weights.per_copies is None else self.weights.per_copies[rows]

    def _labels(self, values: Floats, absent: Absent) -> tuple[Integers, Integers]:
        """Each row's reason, and the rows that are used, in the order of their variants."""
        match = absent.match
        reason = np.where(self.weights.unusable, self.weights.unusable, match.reason)
        reason[np.isnan(values) & (self.weights.unusable == 0)] = Reason.NO_WEIGHT
        candidates = (reason == Reason.USED) & (values != 0)
        used = np.arange(len(values), dtype=np.int32)[candidates]
        if not _is_ascending(variant := match.variant[candidates]):
            alleles = 2 * variant.astype(np.int64) + match.swapped[used]
            used = used[np.argsort(alleles, kind="stable")]
            _mark_repeats(self.weights, self._keys, values, match, used, reason)
        if self.weights.per_copies is not None:
            of_ref = used[self._rival_alleles(absent, used)[0]]
            non_additive = (self._per_copies(of_ref) != ADDITIVE).any(axis=1)
            reason[of_ref[non_additive]] = Reason.NON_ADDITIVE_MULTIALLELIC
        return reason, used

    def _rival_alleles(self, absent: Absent, used: Integers) -> tuple[Integers, Integers, Flags]:
        match, genotypes = absent.match, self.genotypes.keys
        if not genotypes.has_shared_sites and not absent.on_rival.any():
            return used[:0], used[:0], np.empty(0, bool)
        variant, swapped = match.variant[used], match.swapped[used]
        implied = np.where(match.implied[used], used, -1)
        of, rows, is_other = rival_alleles(
            genotypes, variant, swapped, self.weights.variants, implied
        )
        if len(of):
            # Weights that name REF at both variants were fitted to them as split: leave them so.
            counted = (2 * variant.astype(np.int64) + swapped)[implied < 0]
            keep = (implied[of] >= 0) | ~np.isin(2 * rows.astype(np.int64) + ~is_other, counted)
            of, rows, is_other = of[keep], rows[keep], is_other[keep]
        # An allele that nobody has counts 0 on its rival's variant, unless the call is missing.
        own = np.flatnonzero(absent.on_rival[used] & ~swapped)
        return np.append(of, own), np.append(rows, variant[own]), np.append(is_other, swapped[own])

    def _rivals(self, terms: Terms, absent: Absent, used: Integers) -> tuple[Terms, Integers]:
        of, variant, swapped = self._rival_alleles(absent, used)
        order = np.argsort(variant, kind="stable")
        of, variant, swapped = of[order], variant[order], swapped[order]
        return Terms(variant, swapped, -terms.weight[of], ADDITIVE, np.zeros(len(of))), of

    def _plan(
        self,
        name: str,
        digest: str,
        hashes: Integers,
        absent: Absent,
        frozen: ScoreReference | None,
    ) -> ScorePlan:
        weights, values, match = self.weights, self.weights.scores[name], absent.match
        reason, used = self._labels(values, absent)
        in_score = values != 0
        frequency = self._frequency
        assumed: Integers = np.empty(0, np.int64)
        imputed = assumed
        if frozen:
            place = KeyTable.of(frozen.rows).find(hashes)
            frequency = np.append(frozen.frequency, np.nan)[place]
            reason[(place < 0) & np.isin(reason, (Reason.USED, Reason.NOT_FOUND))] = (
                Reason.NOT_IN_REFERENCE
            )
        if self.genome:
            is_ref = in_score & (reason == Reason.NOT_FOUND) & absent.assumed
            assumed = _distinct(np.flatnonzero(is_ref), hashes, values, reason)
        if frozen or self.impute_absent:
            lost = in_score & np.isin(reason, _LOST) & ~np.isnan(frequency)
            lost[assumed] = False
            imputed = _distinct(np.flatnonzero(lost), hashes, values, reason)
            reason[imputed] = Reason.IMPUTED_FROM_REFERENCE
        if np.count_nonzero(in_score & (reason == Reason.USED)) < len(used):
            used = used[reason[used] == Reason.USED]
        reason[assumed] = Reason.USED
        in_genome = self.genome.copies[assumed] / 2 if self.genome else np.empty(0)
        constant = sum(
            float(values[rows] @ expected_values(self._per_copies(rows), share))
            for rows, share in ((imputed, frequency[imputed]), (assumed, in_genome))
        )
        # A table that matches whole and in order shares its arrays among its scores.
        is_whole = len(used) == len(values) and _is_ascending(used)
        columns: list[np.ndarray]
        columns = [match.variant, match.swapped, values, hashes, match.flipped, match.palindromic]
        if not is_whole:
            columns = parallel_map(methodcaller("take", used.astype(np.intp)), columns)
        variant, swapped, weight, own_hashes, flipped, palindromic = columns
        # With no frequencies, one NaN stands for all.
        known = frequency[: len(used)] if is_whole or not frequency.strides[0] else frequency[used]
        terms = Terms(variant, swapped, weight, self._per_copies(used), known)
        unused = np.flatnonzero(in_score & (reason != Reason.USED))
        lacking = unused[np.isin(reason[unused], _UNOBSERVED)]
        lacking = lacking[place[lacking] >= 0] if frozen else lacking
        assumed_variance, absent_variance = (
            float(variances(values[rows], self._per_copies(rows), frequency[rows]).sum())
            for rows in (assumed, lacking)
        )
        return ScorePlan(
            name,
            weights.source,
            digest,
            weights.build,
            match.build_mismatch,
            bool(weights.variants.pos.any()),
            frozen.ambiguous if frozen and self.ambiguous != "keep" else self.ambiguous,
            terms,
            own_hashes,
            flipped,
            palindromic,
            *self._rivals(terms, absent, used),
            Dropped(
                weights.variants.take(unused),
                values[unused] * effect_sizes(self._per_copies(unused)),
                reason[unused],
            ),
            constant,
            (hashes[assumed], in_genome),
            float(np.abs(values[assumed] * effect_sizes(self._per_copies(assumed))).sum()),
            assumed_variance,
            absent_variance,
            absent.doubt,
            frozen,
        )


_LOST = (
    Reason.NOT_FOUND,
    Reason.ALLELE_MISMATCH,
    Reason.AMBIGUOUS_STRAND,
    Reason.AMBIGUOUS_INDEL,
    Reason.ID_MISMATCH,
)
_UNOBSERVED = (*_LOST, Reason.IMPUTED_FROM_REFERENCE, Reason.NON_ADDITIVE_MULTIALLELIC)


def _distinct(rows: Integers, hashes: Integers, values: Floats, reason: Integers) -> Integers:
    """Rows that match no variant, without their exact duplicates."""
    first = rows[np.unique(hashes[rows] ^ values[rows].view(np.int64), return_index=True)[1]]
    reason[np.setdiff1d(rows, first)] = Reason.DUPLICATE
    return first


def effect_sizes(per_copies: Floats) -> Floats:
    """What scales a weight to the size of an additive one, for reports."""
    return np.ptp(per_copies, axis=1) / 2
