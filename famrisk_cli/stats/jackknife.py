"""The block jackknife, from sums over blocks: no statistic is ever computed twice.

A statistic travels as its *replicates*, along an array's last axis: the value in everyone, then the
value without each block. Any function of sums then gives its own replicates by broadcasting.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtr, stdtrit

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.caching import cached_property
from famrisk_cli.data.fingerprints import sorted_with_rows

Side = Literal["left", "right"]
SIDES: tuple[Side, Side] = ("left", "right")


def leave_out(block_sums: Floats | Integers) -> Floats:
    """The replicates of a sum, from its part in each block."""
    total = block_sums.sum(axis=-1, keepdims=True)
    return np.concatenate([total, total - block_sums], axis=-1).astype(np.float64)


def deal_blocks(families: Integers, count: int) -> tuple[Integers, "Blocks"]:
    """People's rows block after block, given 64 random bits that a family shares.

    Blocks get equal numbers of families, whatever their status: the number of cases is part of the
    sampling error.
    """
    keys, low = sorted_with_rows(families.view(np.uint64), len(families))
    firsts = np.append(0, 1 + np.flatnonzero(keys[1:] ^ keys[:-1] > low))
    count = min(count, len(firsts))
    starts = firsts[np.arange(count) * len(firsts) // count]
    return (keys & low).view(np.int64), Blocks(np.diff(starts, append=len(keys)))


@dataclass(frozen=True, eq=False)
class Blocks:
    """People who stand block after block, `sizes[b]` of them in block b."""

    sizes: Integers

    @cached_property
    def edges(self) -> Integers:
        return np.append(0, self.sizes.cumsum())

    @cached_property
    def spans(self) -> list[slice]:
        return list(map(slice, self.edges[:-1].tolist(), self.edges[1:].tolist()))

    @cached_property
    def people(self) -> Floats:
        """The replicates of their number."""
        return leave_out(self.sizes)

    def within(self, values: Floats | Integers | Flags) -> Floats:
        """The sum of `values` in each block."""
        sums, filled = np.zeros(len(self.sizes)), self.sizes > 0
        sums[filled] = np.add.reduceat(values, self.edges[:-1][filled])
        return sums

    def take(self, chosen: Flags) -> "Blocks":
        return Blocks(np.diff(np.flatnonzero(chosen).searchsorted(self.edges)))

    def sums(self, values: Floats) -> Floats:
        return leave_out(self.within(values))

    def products(self, first: Floats, second: Floats) -> Floats:
        return leave_out(np.array([np.dot(first[span], second[span]) for span in self.spans]))


@dataclass(frozen=True, eq=False)
class Sorted:
    """Values that ascend within each block."""

    values: Floats
    blocks: Blocks

    @staticmethod
    def of(values: Floats, blocks: Blocks) -> "Sorted":
        return Sorted(np.concatenate([np.sort(values[span]) for span in blocks.spans]), blocks)

    @cached_property
    def _merged(self) -> tuple[Floats, Integers]:
        order = self.values.argsort()
        labels = np.arange(len(self.blocks.sizes), dtype=np.uint16).repeat(self.blocks.sizes)
        return self.values.take(order), labels.take(order)

    @property
    def ascending(self) -> Floats:
        return self._merged[0]

    def sums_by_block(self, in_ascending_order: Floats | Integers) -> Floats:
        sums = np.bincount(self._merged[1], in_ascending_order, len(self.blocks.sizes))
        return np.asarray(sums, float)

    def places(self, thresholds: Floats, side: Side) -> Integers:
        """Thresholds x blocks: where in `values` each would stand within each block."""
        found = [self.values[span].searchsorted(thresholds, side) for span in self.blocks.spans]
        return np.array(found).T + self.blocks.edges[:-1]


def one_step(estimate: float, influence: Floats, blocks: Blocks) -> Floats:
    """The replicates of a figure, from how far the people of each block move it."""
    sums = leave_out(influence)
    return estimate + (sums - sums[0]) * blocks.people[0] / blocks.people


def standard_error(replicates: Floats) -> Floats:
    blocks = replicates.shape[-1] - 1
    if blocks < 2:
        return np.full(replicates.shape[:-1], np.nan)
    return np.sqrt((blocks - 1) * (replicates[..., 1:] - replicates[..., :1]).var(axis=-1))


def limits(replicates: Floats) -> Floats:
    """The lower and the upper end of the 95% interval, along the first axis."""
    margin = stdtrit(replicates.shape[-1] - 2, 0.975) * standard_error(replicates)
    return np.array([replicates[..., 0] - margin, replicates[..., 0] + margin])


def p_value(replicates: Floats, one_sided: bool = False) -> float:
    """Student's test that the statistic is 0; `one_sided` takes only a positive one as evidence."""
    error = standard_error(replicates)
    if not np.isfinite(error) or (error == 0 and replicates[0] != 0):
        return math.nan
    t = replicates[0] / error if error else 0.0
    degrees = len(replicates) - 2
    return float(stdtr(degrees, -t) if one_sided else 2 * stdtr(degrees, -abs(t)))


def doubled_ranks(scores: Floats, rivals: Floats) -> Integers:
    """For each score, 2 for each of the ascending rivals that is lower and 1 for each tie."""
    lower = rivals.searchsorted(scores, "left")
    if len(rivals) and (rivals.take(lower, mode="clip") == scores).any():
        return lower + rivals.searchsorted(scores, "right")
    return 2 * lower


def auc_replicates(cases: Sorted, controls: Sorted) -> Floats:
    """Leaving a block out removes the pairs of its cases and the pairs of its controls.

    Pairs within the block are among both, so they are put back once.
    """
    below, not_above = (controls.ascending.searchsorted(cases.ascending, side) for side in SIDES)
    of_cases = cases.sums_by_block(below + not_above)
    # Going up the controls, the cases' count falls by one at each of those places.
    places = np.sort(np.concatenate([below, not_above]))
    runs = np.diff(places, prepend=0, append=len(controls.values))
    of_controls = controls.sums_by_block(np.arange(len(places), -1, -1.0).repeat(runs))
    spans = zip(cases.blocks.spans, controls.blocks.spans, strict=True)
    within = [
        doubled_ranks(cases.values[ours], controls.values[theirs]).sum() for ours, theirs in spans
    ]
    pairs = of_cases.sum() - np.append(0, of_cases + of_controls - within)
    return pairs / (2 * cases.blocks.people * controls.blocks.people)
