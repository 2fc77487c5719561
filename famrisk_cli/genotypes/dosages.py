"""Blocks of dosages, and the threads that their kernels run in."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.genotypes.coding import MISSING
from famrisk_cli.genotypes.packed import Selection
from famrisk_cli.genotypes.panels import Panels, aligned_zeros
from famrisk_cli.kernels.compiler import Lanes
from famrisk_cli.kernels.dosages import (
    TILE,
    add_at_missing_dosages,
    add_dosage_code_sums,
    add_dosage_products,
    centre_dosages,
    count_nearest_calls,
    decode_dosage_rows,
    sum_dosage_powers,
)
from famrisk_cli.resources import parallel_map, thread_spans


@dataclass(frozen=True, eq=False)
class DosageBlock:
    """C-contiguous variants x people of float32 in 0..2; NaN is missing."""

    dosages: Floats

    @property
    def people(self) -> int:
        return self.dosages.shape[1]

    def __len__(self) -> int:
        return len(self.dosages)

    def _by_rows(self, work: Callable[..., object], *arrays: np.ndarray) -> None:
        parallel_map(
            lambda rows: work(self.dosages[rows], *(array[rows] for array in arrays)),
            thread_spans(len(self)),
        )

    def take(self, variants: Integers | slice) -> "DosageBlock":
        return DosageBlock(np.ascontiguousarray(self.dosages[variants]))

    def select(self, people: Selection) -> "DosageBlock":
        chosen = np.empty((len(self), len(people.index)), np.float32)
        self._by_rows(lambda own, out: own.take(people.index, 1, out, mode="clip"), chosen)
        return DosageBlock(chosen)

    def counts(self, missing: Integers | None = None) -> Integers:
        counts = np.empty((len(self), 4), np.int64)
        self._by_rows(count_nearest_calls, counts)
        if missing is not None and counts[:, MISSING].any():
            missing.T.flat[: self.people] += np.isnan(self.dosages).sum(axis=0, dtype=np.int32)
        return counts

    def power_sums(self) -> Floats:
        sums = np.empty((len(self), 3))
        self._by_rows(sum_dosage_powers, sums)
        return sums

    def dense(self, coding: Floats) -> Floats:
        dense = np.empty(self.dosages.shape, coding.dtype)
        self._by_rows(decode_dosage_rows, np.ascontiguousarray(coding), dense)
        return dense

    def centred(self, mean: Floats, people: Selection | None = None) -> Floats:
        """Variants x people in the precision of `mean`, as `centred_coding` gives them."""
        index = people.padded_index if people else np.empty(0, np.uint32)
        centred = np.empty((len(self), len(people.index) if people else self.people), mean.dtype)
        self._by_rows(lambda own, at, out: centre_dosages(own, at, index, out), mean, centred)
        return centred

    def add_products(self, values: Floats, sums: Panels) -> None:
        by_panel, lanes = sums.split_values(values, len(self)), Lanes(sums.lanes)

        def add(people: slice) -> None:
            shares, ends = aligned_zeros((3, TILE), sums.data.dtype), (people.start, people.stop)
            for part, data in zip(by_panel, sums.data, strict=True):
                add_dosage_products(self.dosages, part, *ends, data, shares, lanes)

        parallel_map(add, thread_spans(self.people, 16))

    def add_at_missing(self, values: Floats, sums: Panels) -> None:
        data = sums.data[0]
        parallel_map(
            lambda own: add_at_missing_dosages(self.dosages, values, own.start, own.stop, data),
            thread_spans(self.people, 32),
        )

    def code_sums(self, residuals: Panels) -> Floats:
        panels, _, lanes = residuals.data.shape
        sums = np.zeros((panels, len(self), 4, lanes), residuals.data.dtype)

        def add(own: Floats, *parts: Floats) -> None:
            shares = aligned_zeros((3, TILE), sums.dtype)
            for part, data in zip(parts, residuals.data, strict=True):
                add_dosage_code_sums(own, data, part, shares, Lanes(lanes))

        self._by_rows(add, *sums)
        return np.concatenate(list(sums), axis=2)[:, :, : residuals.columns]
