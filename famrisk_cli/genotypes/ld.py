"""A panel's LD: its variants in order along the genome, their blocks and their correlations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.data.regions import Intervals
from famrisk_cli.data.variants import Variants
from famrisk_cli.genotypes.coding import Moments
from famrisk_cli.genotypes.gram import centred_gram
from famrisk_cli.genotypes.ld_blocks import STRIDE, LdBlocks, chromosome_spans, find_blocks
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.kernels.ld import add_crossing, pack_triangle
from famrisk_cli.resources import parallel_map, spans, threads_within_memory

Outcome = TypeVar("Outcome")

# Each tile of scanned variants is compared with itself and the next.
SCAN_TILE = 192
# A smaller r^2, or a smaller n r^2, is not counted as crossing a gap: it may be chance.
MIN_R2, MIN_CHI_SQUARE = 0.005, 22
BYTES_PER_THREAD = 32 << 20


@dataclass(frozen=True, eq=False)
class PanelGenotypes:
    """`rows` are the matrix's variants in order along the genome."""

    matrix: GenotypeMatrix
    moments: Moments
    rows: Integers

    def map_grams(
        self, groups: Sequence[Integers], use: Callable[[Floats, Floats], Outcome]
    ) -> list[Outcome]:
        """`use` on each group's Gram matrix, and on the inverse square root of its diagonal."""
        sizes = np.array([len(group) for group in groups])
        row_bytes = self.matrix.nbytes // self.matrix.shape[1]
        # Each thread needs several groups, since they differ in size.
        room = BYTES_PER_THREAD * max(2, threads_within_memory(4 * BYTES_PER_THREAD))
        reads = (np.cumsum(sizes) - sizes) * row_bytes // room
        return [
            outcome
            for read in np.unique(reads)
            for outcome in self._map_read(
                [groups[int(at)] for at in np.flatnonzero(reads == read)], use
            )
        ]

    def _map_read(
        self, groups: Sequence[Integers], use: Callable[[Floats, Floats], Outcome]
    ) -> list[Outcome]:
        wanted = np.zeros(self.matrix.shape[1], bool)
        wanted[self.rows[np.concatenate(groups)]] = True
        block, held = self.matrix.select_variants(wanted).block(), np.flatnonzero(wanted)

        def one(group: Integers) -> Outcome:
            rows = self.rows[group]
            gram = centred_gram(block.take(np.searchsorted(held, rows)), self.moments.mean[rows])
            return use(gram, gram.diagonal() ** -0.5)

        return parallel_map(one, groups)

    def correlate(self, effects: Floats) -> Floats:
        """The correlation matrix of the whole genome, times `effects`."""
        coding, weights = self.moments.standardised().astype(np.float32), np.zeros_like(effects)
        weights[self.rows] = effects
        products = self.matrix.transposed_multiply(coding, self.matrix.multiply(coding, weights))
        return products[self.rows] / self.moments.people


@dataclass(frozen=True, eq=False)
class LdPanel:
    """`triangles` gives the windows of some blocks, as `kernels.ld.pack_triangle` leaves them."""

    source: str
    variants: Variants
    people: int
    frequency: Floats
    variance: Floats
    blocks: LdBlocks
    triangles: Callable[[Integers], list[Integers]]
    genotypes: PanelGenotypes | None = None


def _crossing(genotypes: PanelGenotypes, chrom: Integers) -> Floats:
    """The sum of r^2 across each gap, estimated from every `STRIDE`th variant."""
    floor = max(MIN_R2, MIN_CHI_SQUARE / genotypes.moments.people)

    def changes(gram: Floats, scales: Floats) -> Floats:
        change = np.zeros(len(gram) + 1)
        add_crossing(gram, scales, min(SCAN_TILE, len(gram)), floor, change)
        return np.cumsum(change[:-1])

    scanned = [np.arange(each.start, each.stop, STRIDE) for each in chromosome_spans(chrom)]
    groups = [
        rows[tile.start : tile.stop + SCAN_TILE]
        for rows in scanned
        for tile in spans(len(rows), SCAN_TILE)
    ]
    sums, known = np.zeros(len(chrom)), np.concatenate(scanned)
    for group, part in zip(groups, genotypes.map_grams(groups, changes), strict=True):
        sums[group] += part
    crossing = STRIDE**2 * np.interp(np.arange(len(chrom)), known, sums[known])
    return crossing.clip(0).astype(np.float32)


def _triangle(gram: Floats, scales: Floats) -> Integers:
    triangle = np.empty(len(gram) * (len(gram) - 1) // 2, np.int16)
    pack_triangle(gram, scales, triangle)
    return triangle


def _places(chrom: Integers, pos: Integers) -> Integers:
    return (chrom.astype(np.int64) << 32) + np.maximum(pos, 0)


def ld_of_genotypes(
    source: str, matrix: GenotypeMatrix, moments: Moments, intervals: Intervals | None = None
) -> LdPanel:
    """Finds the blocks, or takes them from `intervals`. Correlations are computed when asked for.

    Every variant must vary.
    """
    places = _places(matrix.variants.chrom, matrix.variants.pos)
    rows = np.argsort(places, kind="stable")
    genotypes, variants = PanelGenotypes(matrix, moments, rows), matrix.variants.take(rows)
    given = None
    if intervals is not None:
        ends = [_places(intervals.chrom, each) for each in (intervals.start, intervals.end)]
        given = np.searchsorted(places[rows], np.concatenate(ends), "right")
    blocks = find_blocks(variants.chrom, _crossing(genotypes, variants.chrom), given)

    def triangles(numbers: Integers) -> list[Integers]:
        return genotypes.map_grams(
            [np.arange(*each) for each in blocks.windows[numbers]], _triangle
        )

    frequency, variance = (
        each[rows].astype(np.float32) for each in (moments.frequency, moments.sd**2)
    )
    return LdPanel(
        source, variants, moments.people, frequency, variance, blocks, triangles, genotypes
    )
