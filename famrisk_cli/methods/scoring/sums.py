"""The sums of any number of scores in one pass over the genotypes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.privacy import MIN_GROUP
from famrisk_cli.genotypes.coding import MISSING
from famrisk_cli.genotypes.matrix import CHUNK_COPIES, GenotypeMatrix, moments_of
from famrisk_cli.genotypes.packed import PackedBlock
from famrisk_cli.genotypes.panels import Panels, aligned_zeros, round_up
from famrisk_cli.genotypes.source import Block
from famrisk_cli.kernels.compiler.vectors import picks_quickly
from famrisk_cli.kernels.terms import ScaledTerms, add_terms
from famrisk_cli.kernels.triples import MASKS, STRIP, fill_tables
from famrisk_cli.messages import progress
from famrisk_cli.methods.scoring.rounding import Rounding
from famrisk_cli.methods.scoring.triples import TripleSums
from famrisk_cli.resources import (
    budget,
    parallel_map,
    run_each,
    share_out,
    spans,
    spare_memory,
    threads_within_memory,
)

ADDITIVE = np.array([[0.0, 1.0, 2.0]])
SCORES_PER_PANEL = 8
GROUP_SIZES = (4 * SCORES_PER_PANEL, SCORES_PER_PANEL, 1)
# The values of a block's rows are made a part at a time, to take less memory than the sums.
MIN_ROWS_AT_ONCE, MIN_TERMS_AT_ONCE, PEOPLE_PER_ROW = 3072, 16_384, 32
# For each person and score, in each team of threads.
SUM_BYTES, MAX_COPIED_BYTES = 32, 4 << 30
GATHERED_STRIPS, GATHERED_GROUPS = 256, 128
MIN_SAMPLED_CALLS, MAX_SOUGHT_SHARE = 10_000_000, 0.03
# Stands in for an unknown frequency where only a variance is needed.
TYPICAL_FREQUENCY = 0.25
# A pass for a whole panel takes about as long as this many passes for one score.
PANEL_COST = 2.5


@dataclass(frozen=True, eq=False)
class Terms:
    """A score's weights in the order of their variants. `per_copies` may be one row for all.

    `frequency` is the effect allele's, for missing calls; NaN asks for that of the people scored.
    """

    variant: Integers
    swapped: Flags
    weight: Floats
    per_copies: Floats
    frequency: Floats

    def __len__(self) -> int:
        return len(self.variant)

    def take(self, index: Integers | Flags | slice) -> "Terms":
        shapes = self.per_copies if self.per_copies is ADDITIVE else self.per_copies[index]
        picked = (self.variant[index], self.swapped[index], self.weight[index])
        return Terms(*picked, shapes, self.frequency[index])

    def within(self, variants: slice) -> slice:
        bounds = np.array([variants.start, variants.stop], self.variant.dtype)
        return slice(*self.variant.searchsorted(bounds).tolist())


@dataclass(frozen=True, eq=False)
class Observed:
    """Per variant of the matrix: the counted allele's frequency, whether a call is missing, and
    whether it has too few carriers for that frequency to be shared.

    Variants that were not counted have a frequency of NaN, and are taken to have missing calls.
    """

    frequency: Floats
    incomplete: Flags
    is_rare: Flags

    @staticmethod
    def nothing(variants: int) -> "Observed":
        return Observed(
            np.full(variants, np.nan), np.ones(variants, bool), np.zeros(variants, bool)
        )

    def record(self, variants: Integers, block: Block) -> None:
        called, total, _ = (sums := block.power_sums()).T
        self.is_rare[variants] = moments_of(sums, block.people).carriers < MIN_GROUP
        self.frequency[variants] = total / np.where(called > 0, 2 * called, np.nan)
        self.incomplete[variants] = called < block.people

    def of_effect_allele(self, terms: Terms) -> Floats:
        counted = self.frequency.take(terms.variant)
        return (
            np.subtract(1, counted, out=counted, where=terms.swapped)
            if terms.swapped.any()
            else counted
        )

    def fill(self, terms: Terms) -> Floats:
        return np.where(np.isnan(terms.frequency), self.of_effect_allele(terms), terms.frequency)


def expected_values(per_copies: Floats, frequency: Floats) -> Floats:
    """The mean of `per_copies` under Hardy-Weinberg proportions."""
    none, one, two = per_copies.T
    return (1 - frequency) ** 2 * none + 2 * frequency * (1 - frequency) * one + frequency**2 * two


def variances(weight: Floats, per_copies: Floats, frequency: Floats) -> Floats:
    """Of each term, under Hardy-Weinberg proportions."""
    frequency = np.where(np.isnan(frequency), TYPICAL_FREQUENCY, frequency)
    if per_copies is ADDITIVE:
        return weight**2 * 2 * frequency * (1 - frequency)
    mean, square = (expected_values(per_copies**power, frequency) for power in (1, 2))
    return weight**2 * (square - mean**2)


def _touched(scores: Sequence[Terms], variants: int) -> Integers:
    if len(scores) == 1:
        own = scores[0].variant
        return own if (is_new := own[1:] > own[:-1]).all() else own[np.append(True, is_new)]
    flags = np.zeros(variants, bool)
    for terms in scores:
        flags[terms.variant] = True
    return np.flatnonzero(flags).astype(np.int32)


def _groups(
    scores: Sequence[Terms], rows: range, variants: int, sizes: Sequence[int] = GROUP_SIZES
) -> Iterator[tuple[slice, Integers]]:
    """Scores and their variants. They go together if they share enough for that to be quicker."""
    for part in spans(len(rows), sizes[0]):
        group = slice(rows[part].start, rows[part].stop)
        touched = _touched(own := scores[group], variants)
        cost = PANEL_COST * len(spans(len(own), SCORES_PER_PANEL)) * len(touched)
        if len(own) == 1 or cost < sum(map(len, own)):
            yield group, touched
        else:
            yield from _groups(scores, rows[part], variants, sizes[1:])


def _scaled(terms: Terms, rounding: Rounding) -> ScaledTerms:
    frequency = terms.frequency if terms.frequency.strides[0] else terms.frequency[:1]
    arrays = (terms.variant, terms.swapped, terms.weight, terms.per_copies, frequency)
    return ScaledTerms._make([*map(np.ascontiguousarray, arrays), *rounding[:2]])


class _GroupSums:
    """The running sums of some scores, in whole numbers. Either kernel gives the same.

    `gaps` has each person's variances and then, beside `triples`, what fills their missing calls.
    Otherwise a lone score's variance goes in a second lane, which takes no longer than one.
    """

    def __init__(
        self,
        matrix: GenotypeMatrix,
        scores: Sequence[Terms],
        roundings: Sequence[Rounding],
        variants: Integers,
    ) -> None:
        people, count = len(matrix.samples), len(scores)
        self.scores, self.variants = [*map(_scaled, scores, roundings)], variants
        in_triples = any(each.is_long for each in roundings) and not matrix.has_dosages
        self.triples = TripleSums(people, count) if in_triples and picks_quickly() else None
        self.gaps = None
        if count > 1 or self.triples:
            columns = count * (2 if self.triples else 1)
            self.gaps = Panels.single(people, round_up(columns, 8) if count > 1 else columns)
        self.products = Panels.zeros(people, count) if count > 1 else Panels.single(people, 2)
        self.has_products = False

    def add_block(self, block: Block, variants: Integers, observed: Observed) -> None:
        first, last = self.variants.searchsorted(variants[[0, -1]]).tolist()
        own = self.variants[first : last + 1]
        own = own[own <= variants[-1]]
        least = max(MIN_ROWS_AT_ONCE, MIN_TERMS_AT_ONCE // len(self.scores))
        for part in spans(len(own), max(least, block.people // PEOPLE_PER_ROW)):
            rows = part if len(own) == len(block) else variants.searchsorted(own[part])
            self._add(block.take(rows), own[part], observed)

    def _add(self, block: Block, variants: Integers, observed: Observed) -> None:
        values = aligned_zeros((len(block), 4, self.products.columns), np.float64)
        at_gaps = aligned_zeros((len(block), self.gaps.columns if self.gaps else 1), np.float64)
        is_lone, tables = len(self.scores) == 1, None
        if self.triples and not (is_lone and _has_many_gaps(block)):
            tables = self.triples.tables(len(block))
        in_doubles = np.full(len(block), not tables)

        def fill(panel: slice) -> None:
            for lane, terms in enumerate(self.scores[panel], panel.start):
                add_terms(terms, variants, observed.frequency, lane, values, at_gaps)
            if tables:
                fill_tables(values, panel.start, panel.stop, MASKS, tables, at_gaps, in_doubles)

        parallel_map(fill, spans(len(self.scores), SCORES_PER_PANEL))
        incomplete = observed.incomplete[variants]
        if not self.gaps or (is_lone and not tables):
            values[:, MISSING, 1] = at_gaps[:, 0]
        elif self.triples and tables:
            assert isinstance(block, PackedBlock)
            self.triples.add(block, tables, at_gaps if incomplete.any() else at_gaps[:0], self.gaps)
        elif incomplete.any():
            own, at_gaps = _only(block, at_gaps, incomplete)
            own.add_at_missing(at_gaps, self.gaps)
        if in_doubles.any():
            own, values = _only(block, values, in_doubles)
            own.add_products(values, self.products)
            self.has_products = True

    def add_to(self, sums: Floats, unobserved: Floats, people: slice) -> None:
        """Both are scores x these people."""
        count = len(self.scores)
        if self.has_products:
            products = np.concatenate(self.products.data[:, people], axis=1).T
            sums += products[:count]
            if count == 1:
                unobserved += products[1]
        if self.gaps:
            unobserved += (gaps := self.gaps.data[0, people].T)[:count]
            if self.triples:
                sums += self.triples.of_people(people)
                sums += gaps[-count:]


def _has_many_gaps(block: Block) -> bool:
    """Whether seeking them would take longer than a lone score's products. Some rows tell."""
    if len(block) * block.people < MIN_SAMPLED_CALLS:
        return False
    missing = block.take(slice(None, None, 64)).counts()[:, MISSING]
    return bool(missing.mean() > MAX_SOUGHT_SHARE * block.people)


def _only(block: Block, values: Floats, rows: Flags) -> tuple[Block, Floats]:
    return (block, values) if rows.all() else (block.take(np.flatnonzero(rows)), values[rows])


def _in_teams(matrix: GenotypeMatrix, add: Callable[[slice, Block], None], size: int) -> None:
    """Each team of threads takes whole chunks, and has its own sums of `size` bytes.

    Every chunk is a pass over those, so chunks grow with them. Dosages' sums are not whole
    numbers, so they keep one order.
    """
    teams = 1
    if not matrix.has_dosages:
        teams = threads_within_memory(size + CHUNK_COPIES * max(size // 2, matrix.chunk_bytes))
        teams = min(teams, 1 + MAX_COPIED_BYTES // max(size, 1))
        wanted = max(size // 2, matrix.chunk_bytes * (budget().threads // teams // 2))
        room = (spare_memory() // teams - size) // CHUNK_COPIES
        matrix = replace(matrix, chunk_bytes=max(matrix.chunk_bytes, min(wanted, room)))
    matrix.each_block(add, most=teams)


def sum_scores(
    matrix: GenotypeMatrix,
    scores: Sequence[Terms],
    roundings: Sequence[Rounding],
    observed: Observed,
    to_count: Flags,
) -> tuple[Floats, Floats]:
    """Scores x people: the sums, and the variance of the terms at which a call is missing.

    Only the variants that the scores use are read. Those `to_count` are counted, or all if need be.
    """
    people, count = matrix.shape
    groups, is_read = [*_groups(scores, range(len(scores)), count)], np.zeros(count, bool)
    for _, touched in groups:
        is_read[touched] = True
    read = np.flatnonzero(is_read).astype(np.int32)
    must_count = len(groups) < len(scores) or any(np.isnan(own.frequency).any() for own in scores)
    copies: list[list[_GroupSums]] = []

    def add(span: slice, block: Block) -> None:
        if must_count:
            observed.record(read[span], block)
        elif len(rows := np.flatnonzero(to_count[read[span]])):
            observed.record(read[span][rows], block.take(rows))
        try:
            own = copies.pop()
        except IndexError:
            own = [_GroupSums(matrix, scores[part], roundings[part], at) for part, at in groups]
        share_out(lambda group: group.add_block(block, read[span], observed), own)
        copies.append(own)
        advance(len(block))

    with progress("Scoring", len(read)) as advance:
        _in_teams(matrix.select_variants(read), add, SUM_BYTES * people * len(scores))
    sums, unobserved = np.empty((2, len(scores), people))
    scales = np.reshape([rounding[:2] for rounding in roundings], (-1, 2, 1))

    def gather(part: slice, own: Sequence[_GroupSums], tile: slice) -> None:
        # Fresh memory that is read before it is written would fault twice.
        sums[part, tile] = unobserved[part, tile] = 0
        for copy in own:
            copy.add_to(sums[part, tile], unobserved[part, tile], tile)
        sums[part, tile] /= scales[part, 0]
        unobserved[part, tile] /= scales[part, 1]

    # From the last, so that the running sums are freed as the results take their place.
    for batch in reversed(spans(len(groups), GATHERED_GROUPS)):
        tiles = []
        for part, _ in reversed(groups[batch]):
            size = STRIP * (GATHERED_STRIPS // len(scores[part]))
            own = [copy.pop() for copy in copies]
            tiles += [partial(gather, part, own, tile) for tile in spans(people, size)]
        run_each(*tiles)
    return sums, unobserved
