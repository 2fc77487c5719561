"""The genetic terms laid out for sweeps: blocks of columns, holding whole regions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.genotypes.coding import Moments
from famrisk_cli.genotypes.panels import Panels
from famrisk_cli.genotypes.source import Block
from famrisk_cli.resources import spans

VARIANTS, REGIONS = GENETIC_TERMS = ("variants", "regions")
SINGLE, JOINT = range(2)
BLOCK_COLUMNS = 128
# With fewer outside the regions, the variants' background would only take the regions' signal.
MIN_LOOSE_VARIANTS = 50


def minor_frequency(moments: Moments) -> Floats:
    return np.minimum(moments.frequency, 1 - moments.frequency)


def region_weights(scheme: str, minor: Floats) -> Floats:
    """w in K = G diag(w) G', up to a constant. Beta is the squared Beta(1, 25) density of SKAT."""
    if scheme == "wss":
        return 1 / (minor * (1 - minor))
    return (1 - minor) ** 48 if scheme == "beta" else np.ones(len(minor))


def scores_of(calls: Block, coding: Floats, values: Panels) -> Floats:
    return np.matmul(coding[:, None, :], calls.code_sums(values))[:, 0]


@dataclass(frozen=True, eq=False)
class VariantBlock:
    """One block. Its columns are standardised variants, and `span` of the design's columns.

    `units` has a row per single variant and per region, as `kernels/inclusion.py` reads them.
    `loadings` scales a region's columns so that its similarity matrix has a mean diagonal of 1.
    """

    calls: Block
    coding: Floats
    span: slice
    units: Integers
    loadings: Floats

    def __len__(self) -> int:
        return len(self.coding)

    def add_effects(self, effects: Floats, sums: Panels) -> None:
        """Add X times `effects`, which is the block's columns x those of `sums`."""
        self.calls.add_products(self.coding[:, :, None] * effects[:, None, :], sums)

    def regions_by_size(self) -> Iterator[tuple[Integers, Integers]]:
        """For the regions of each size: regions x columns, and where their bases are stored."""
        term, first, size, basis, _ = self.units.T
        for count in np.unique(size[term == JOINT]):
            alike = (term == JOINT) & (size == count)
            places = basis[alike, None] + np.arange(count * count)
            yield first[alike, None] + np.arange(count), places.reshape(-1, count, count)


@dataclass(frozen=True, eq=False)
class FblmmDesign:
    """Column c is variant `variants[c]`; a variant in two regions has two columns.

    Units are numbered with the variants first, whether or not they have an effect of their own,
    and then the regions. `calls` and `coding` are those of all the variants.
    """

    blocks: list[VariantBlock]
    variants: Integers
    singles: Flags
    region_sizes: Integers
    calls: Block | None
    coding: Floats

    @staticmethod
    def none() -> "FblmmDesign":
        nothing = np.empty(0, np.int64)
        return FblmmDesign([], nothing, np.empty(0, bool), nothing, None, np.empty((0, 4)))

    @property
    def regions(self) -> int:
        return len(self.region_sizes)

    @property
    def unit_counts(self) -> Integers:
        return np.array([self.singles.sum(), np.count_nonzero(self.region_sizes)])

    @property
    def background_terms(self) -> Flags:
        """The regions have a background, and so have the variants if many lie outside them."""
        loose, has_regions = len(self.variants) - self.region_sizes.sum(), self.region_sizes.any()
        return np.array([loose >= MIN_LOOSE_VARIANTS or not has_regions, has_regions])

    def scores(self, values: Panels) -> Floats:
        """X' values, with a row for each column."""
        assert self.calls is not None
        return scores_of(self.calls, self.coding, values)[self.variants]

    def values(self, effects: Floats, dtype: DTypeLike = np.float32) -> Panels:
        """X effects, which has a row for each column."""
        assert self.calls is not None
        own = [np.bincount(self.variants, each, len(self.singles)) for each in effects.T]
        by_variant = np.array(own, dtype).T
        sums = Panels.zeros(self.calls.people, len(own), dtype)
        self.calls.add_products(self.coding[:, :, None] * by_variant[:, None, :], sums)
        return sums

    def membership(self, term: int) -> tuple[Integers, Floats]:
        """Each column's unit of this term, from 0, and its loading; -1 and 0 if it has none."""
        units = np.full(len(self.variants), -1)
        if term == SINGLE:
            own = np.unique(self.variants, return_index=True)[1]
            own = own[self.singles[self.variants[own]]]
            units[own] = np.arange(len(own))
            return units, (units >= 0) * 1.0
        sizes = self.region_sizes[self.region_sizes > 0]
        units[: sizes.sum()] = np.repeat(np.arange(len(sizes)), sizes)
        return units, (units >= 0) * np.concatenate([block.loadings for block in self.blocks])


def _packed(groups: Sequence[Integers]) -> Iterator[range]:
    """Runs of groups that fill a block. A group too large for one has a block to itself."""
    first = columns = 0
    for number, group in enumerate(groups):
        if columns and columns + len(group) > BLOCK_COLUMNS:
            yield range(first, number)
            first, columns = number, 0
        columns += len(group)
    if columns:
        yield range(first, len(groups))


def lay_out(
    calls: Block, moments: Moments, singles: Flags, regions: Sequence[Integers], scheme: str
) -> FblmmDesign:
    """`regions` lists each region's variants; some may have none. No variant is constant."""
    in_region = np.zeros(len(singles), bool)
    for members in regions:
        in_region[members] = True
    loose = np.flatnonzero(singles & ~in_region)
    groups = [*regions, *(loose[span] for span in spans(len(loose), BLOCK_COLUMNS))]
    variants = np.concatenate([*groups, np.empty(0, np.int64)])
    has_own_effect = np.zeros(len(variants), bool)
    has_own_effect[np.unique(variants, return_index=True)[1]] = True
    has_own_effect &= singles[variants]
    ends = np.cumsum([0, *map(len, groups)])
    coding, minor, sd = moments.standardised(), minor_frequency(moments), moments.sd
    blocks = []
    for run in _packed(groups):
        span = slice(int(ends[run.start]), int(ends[run.stop]))
        members = variants[span]
        # A single variant's basis is the 1 that starts each block's bases.
        units = [(SINGLE, at, 1, 0, members[at]) for at in np.flatnonzero(has_own_effect[span])]
        loadings, basis = sd[members] * np.sqrt(region_weights(scheme, minor[members])), 1
        for number in range(run.start, min(run.stop, len(regions))):
            if size := len(regions[number]):
                first = ends[number] - span.start
                loadings[first : first + size] /= np.linalg.norm(loadings[first : first + size])
                units.append((JOINT, first, size, basis, len(singles) + number))
                basis += size * size
        blocks.append(
            VariantBlock(calls.take(members), coding[members], span, np.array(units), loadings)
        )
    sizes = np.diff(ends)[: len(regions)]
    return FblmmDesign(blocks, variants, singles, sizes, calls, coding.astype(np.float32))
