"""Sums in 32 bits, and the threads and tiles that their kernel runs in."""

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.genotypes.packed import PackedBlock, search_of
from famrisk_cli.genotypes.panels import Panels, aligned_zeros
from famrisk_cli.kernels.triples import ENTRIES, MAX_RUN, STRIP, TILE, Tables, add_triples
from famrisk_cli.resources import parallel_map, thread_spans


class TripleSums:
    def __init__(self, people: int, scores: int) -> None:
        self._sums = aligned_zeros((-(-people // STRIP), 4, scores, 64), np.float64)
        self._middles = np.zeros(scores)

    def tables(self, rows: int) -> Tables:
        """Room for `fill_tables`."""
        scores, triples = len(self._middles), -(-rows // 3)
        entries = aligned_zeros((-(-scores // 4), triples, min(scores, 4), ENTRIES), np.int32)
        return Tables(entries, np.empty((scores, triples), np.int32), self._middles)

    def add(self, block: PackedBlock, tables: Tables, at_gaps: Floats, gaps: Panels) -> None:
        """Also adds `at_gaps`, unless it is empty, to the `gaps` of those who have no call."""

        def add(share: slice) -> None:
            sums = self._sums[share]
            index = aligned_zeros((4 * min(len(sums), TILE), MAX_RUN + 1, 16), np.int32)
            people = slice(STRIP * share.start, STRIP * share.stop)
            search = search_of(at_gaps, gaps.data[0, people], STRIP * TILE)
            add_triples(block.calls, block.offsets + people.start // 4, tables, sums, index, search)

        parallel_map(add, thread_spans(len(self._sums)))

    def of_people(self, people: slice) -> Floats:
        """Scores x people, who start at a strip."""
        strips = self._sums[people.start // STRIP : -(-people.stop // STRIP)]
        scores = len(self._middles)
        ordered = strips.reshape(-1, 4, scores, 4, 16).transpose(2, 0, 4, 3, 1).reshape(scores, -1)
        return ordered[:, : people.stop - people.start] + self._middles[:, None]
