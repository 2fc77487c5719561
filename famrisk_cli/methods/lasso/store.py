"""Products with chosen variants, which are held in memory or read when they are needed.

Variants are always multiplied in the same groups, so a memory limit changes no bit of a result.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.genotypes.packed import Selection
from famrisk_cli.genotypes.panels import Panels, round_up
from famrisk_cli.genotypes.source import Block
from famrisk_cli.kernels.products import GROUP
from famrisk_cli.resources import budget, parallel_map, spans, spare_memory

PIECE_BYTES = 8 << 20
# Multiplying dosages takes this many times their size.
DOSAGE_SCRATCH = 16
MIN_PIECE_VARIANTS, MAX_PIECE_VARIANTS, MAX_HELD_PIECE = 64, 512, 4096
SAMPLE_PEOPLE = 2048


@dataclass(frozen=True, eq=False)
class Store:
    """`block` holds the variants `held`: the first of those that will be asked for.

    Correlations are taken from the people of `sample`.
    """

    matrix: GenotypeMatrix
    sample: Selection
    held: Integers | None = None
    block: Block | None = None

    @staticmethod
    def of(matrix: GenotypeMatrix) -> "Store":
        people, order = matrix.shape[0], matrix.samples.order()
        count = min(people, SAMPLE_PEOPLE)
        spaced = order[np.arange(count) * people // count]
        matrix = replace(matrix, chunk_bytes=min(matrix.chunk_bytes, 2 * PIECE_BYTES))
        return Store(matrix, Selection(np.sort(spaced), people))

    @property
    def people(self) -> int:
        return self.matrix.shape[0]

    @property
    def _row_bytes(self) -> int:
        return self.matrix.nbytes // self.matrix.shape[1]

    @property
    def piece(self) -> int:
        """How many variants are read at once."""
        size = self._row_bytes * (DOSAGE_SCRATCH if self.matrix.has_dosages else 1)
        return min(MAX_PIECE_VARIANTS, max(GROUP, PIECE_BYTES // size // GROUP * GROUP))

    @property
    def scratch_bytes(self) -> int:
        """What reading takes: each thread maps a chunk, and copies a piece out of it."""
        piece = max(PIECE_BYTES, self.piece * self._row_bytes)
        return budget().threads * (self.matrix.chunk_bytes + 4 * piece)

    def holding(self, rows: Integers, reserve: float) -> "Store":
        """A store for only these variants, holding as many as leave `reserve` bytes spare."""
        count = int((spare_memory() - reserve - self.scratch_bytes) // self._row_bytes)
        if self.block is not None or count < 1 or not len(rows):
            return self
        return replace(self, held=rows[:count], block=self._copy(rows[:count]))

    def _copy(self, rows: Integers) -> Block:
        return self.matrix.select_variants(rows).block()

    def _holds(self, rows: Integers) -> bool:
        return self.held is not None and bool((rows[-1:] <= self.held[-1]).all())

    def _most_at_once(self, rows: Integers) -> int:
        """Calls that are held take no room to read."""
        return MAX_HELD_PIECE if self._holds(rows) and not self.matrix.has_dosages else self.piece

    @contextmanager
    def _reading(self, rows: Integers) -> Iterator[Block]:
        """From memory; else straight from a file, if they are in one chunk of it; else a copy."""
        if self.held is not None and self.block is not None and self._holds(rows):
            is_whole = self.held[-1] + 1 == len(self.held)
            yield self.block.take(rows if is_whole else np.searchsorted(self.held, rows))
        elif self.matrix.has_dosages:
            yield self._copy(rows)
        else:
            with closing(self.matrix.blocks(rows)) as blocks:
                span, block = next(blocks)
                yield block if span.stop == len(rows) else self._copy(rows)

    def sampled(self, rows: Integers) -> Block:
        """A few variants' calls in the people of the sample."""
        with self._reading(rows) as calls:
            return calls.select(self.sample)

    def scores(self, rows: Integers, coding: Floats, effects: Floats) -> Floats:
        """X B as lanes x people, for lanes x rows of effects and the rows' coding."""
        used = np.flatnonzero(effects.any(axis=0))
        weights = effects.T.astype(coding.dtype)
        sums = Panels.zeros(self.people, len(effects), coding.dtype)
        for piece in (used[span] for span in spans(len(used), self._most_at_once(rows))):
            with self._reading(rows[piece]) as calls:
                calls.add_products(coding[piece, :, None] * weights[piece, None], sums)
        return np.ascontiguousarray(sums.matrix().T)

    def gradients(self, rows: Integers, codings: list[Floats], residuals: Panels) -> Floats:
        """X'R as lanes x rows, given the rows' coding for each lane."""
        gradients = np.empty((residuals.columns, len(rows)), residuals.data.dtype)
        changes = [at for at in range(1, len(codings)) if codings[at] is not codings[at - 1]]
        runs = [slice(*ends) for ends in pairwise([0, *changes, len(codings)])]

        def fill(piece: slice) -> None:
            with self._reading(rows[piece]) as calls:
                sums = calls.code_sums(residuals)
            for lanes in runs:
                products = codings[lanes.start][piece, :, None] * sums[:, :, lanes]
                by_code = products[:, 0] + products[:, 1] + products[:, 2] + products[:, 3]
                gradients[lanes, piece] = by_code.T

        # Twice the threads, so that the pieces also divide evenly when one more comes to help.
        count = round_up(len(rows) // (most := self._most_at_once(rows)) + 1, 2 * budget().threads)
        size = round_up(max(len(rows) // count + 1, MIN_PIECE_VARIANTS), GROUP)
        parallel_map(fill, spans(len(rows), min(size, most)))
        return gradients
