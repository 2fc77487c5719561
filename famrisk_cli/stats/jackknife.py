"""The block jackknife, from sums over blocks: no statistic is ever computed twice.

A statistic travels as its *replicates*, along an array's last axis: the value in everyone, then the
value without each block. Any function of sums then gives its own replicates by broadcasting.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from famrisk_cli.data.arrays import Flags, Floats, Integers


def leave_out(block_sums: Floats) -> Floats:
    """The replicates of a sum, from its part in each block."""
    total = block_sums.sum(axis=-1, keepdims=True)
    return np.concatenate([total, total - block_sums], axis=-1).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Blocks:
    """Each person's block, from 0 to `count` - 1."""

    labels: Integers
    count: int

    @staticmethod
    def of(labels: Integers) -> "Blocks":
        """Blocks numbered afresh, so that none is empty."""
        used = np.bincount(labels) > 0
        return Blocks(labels if used.all() else (np.cumsum(used) - 1)[labels], int(used.sum()))

    def take(self, index: Integers | Flags) -> "Blocks":
        return Blocks(self.labels[index], self.count)

    def sums(self, values: Floats | None = None) -> Floats:
        """The replicates of the sum of `values`, or of the number of people."""
        return leave_out(np.bincount(self.labels, values, self.count).astype(np.float64))

    def sums_from(self, starts: Integers, *values: Floats | None) -> list[Floats]:
        """As `sums`, over the people from each start to the end: starts x replicates."""
        edges, place = np.unique(starts, return_inverse=True)
        lengths = np.diff(edges, append=len(self.labels))
        cells = np.repeat(np.arange(len(edges)) * self.count, lengths) + self.labels[edges[0] :]

        def tail_sums(each: Floats | None) -> Floats:
            weights = None if each is None else each[edges[0] :]
            parts = np.bincount(cells, weights, len(edges) * self.count).reshape(len(edges), -1)
            return leave_out(parts[::-1].cumsum(axis=0)[::-1][place])

        return [tail_sums(each) for each in values]


def standard_error(replicates: Floats) -> Floats:
    blocks = replicates.shape[-1] - 1
    if blocks < 2:
        return np.full(replicates.shape[:-1], np.nan)
    return np.sqrt((blocks - 1) * (replicates[..., 1:] - replicates[..., :1]).var(axis=-1))


def p_value(replicates: Floats, one_sided: bool = False) -> float:
    """Student's test that the statistic is 0; `one_sided` takes only a positive one as evidence."""
    error = standard_error(replicates)
    if not np.isfinite(error) or (error == 0 and replicates[0] != 0):
        return math.nan
    t = replicates[0] / error if error else 0.0
    degrees = len(replicates) - 2
    return float(stdtr(degrees, -t) if one_sided else 2 * stdtr(degrees, -abs(t)))


def auc_replicates(
    cases: Floats, case_blocks: Blocks, controls: Floats, control_blocks: Blocks
) -> Floats:
    """The AUC's replicates, from scores in ascending order.

    Leaving a block out removes the pairs of its cases and the pairs of its controls. Pairs within
    the block are in both, so they are put back once. Pairs count 2, and ties 1.
    """
    count, size = case_blocks.count, len(controls)
    below, not_above = controls.searchsorted(cases, "left"), controls.searchsorted(cases, "right")
    ends = np.bincount(np.concatenate([below, not_above]), minlength=size + 1)
    of_cases = np.bincount(case_blocks.labels, below + not_above, count)
    of_controls = np.bincount(control_blocks.labels, 2 * len(cases) - ends[:size].cumsum(), count)

    # A stable sort of 16-bit labels is a radix sort, and keeps each block in order of score.
    by_block = np.argsort(control_blocks.labels.astype(np.uint16), kind="stable")
    keys = control_blocks.labels[by_block] * size + by_block
    by_block = np.argsort(case_blocks.labels.astype(np.uint16), kind="stable")
    labels = case_blocks.labels[by_block]
    beaten = sum(keys.searchsorted(labels * size + end[by_block]) for end in (below, not_above))
    before = keys.searchsorted(np.arange(count) * size)
    within = np.bincount(labels, beaten - 2 * before[labels], count)

    pairs = of_cases.sum() - np.concatenate([[0], of_cases + of_controls - within])
    return pairs / (2 * case_blocks.sums() * control_blocks.sums())
