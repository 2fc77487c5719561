"""Blocks of packed 2-bit calls, and the threads and tiles that the kernels run in."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import isqrt

import numpy as np

from famrisk_cli.data.arrays import Bytes, Floats, Integers
from famrisk_cli.genotypes.coding import ONE, TWO, ZERO
from famrisk_cli.genotypes.panels import PEOPLE_MULTIPLE, Panels, aligned_zeros, round_up
from famrisk_cli.kernels.calls import (
    SQUEEZE_STEPS,
    SQUEEZE_WORDS,
    count_codes,
    decode,
    gather_people,
    squeeze_people,
)
from famrisk_cli.kernels.compiler import Lanes
from famrisk_cli.kernels.gaps import Search, add_at_missing_calls
from famrisk_cli.kernels.products import (
    GROUP,
    SLACK,
    TABLE_ROWS,
    Lookup,
    add_code_sums,
    add_products,
)
from famrisk_cli.resources import parallel_map, spans, thread_spans

# A tile's rows of the panel stay in the second-level cache.
TILE_BYTES = 512 << 10
MAX_TILE_PEOPLE = 16_384
# So many rows' values for missing calls stay there too.
SEARCHED_ROWS = 1024
# Below this share of the people, picking them one by one beats squeezing whole words.
SQUEEZE_SHARE = 1 / 10
# Threads start in turn, each in the time of so many calls, so the square root of the ratio is best.
CALLS_PER_START = 125_000


@dataclass(frozen=True, eq=False)
class Selection:
    """People to take from a source of `total`, in order."""

    index: Integers
    total: int

    @cached_property
    def can_squeeze(self) -> bool:
        ascending = bool((np.diff(self.index) > 0).all())
        return ascending and len(self.index) > SQUEEZE_SHARE * self.total

    @cached_property
    def squeeze_plan(self) -> tuple[Integers, Integers]:
        """The masks and starts of `squeeze_people`."""
        kept = np.zeros((round_up(self.total, 32 * SQUEEZE_WORDS) // 32, 32), bool)
        kept.ravel()[self.index] = True
        word, place = np.nonzero(kept)
        distance = np.cumsum(~kept, axis=1)[word, place]
        marks = np.zeros((1 + SQUEEZE_STEPS, *kept.shape), bool)
        marks[0] = kept
        for step in range(SQUEEZE_STEPS):
            moves = distance & (1 << step)
            marks[1 + step, word, place] = moves > 0
            place = place - moves
        masks = np.packbits(marks.repeat(2, axis=2), axis=2, bitorder="little").view(np.uint64)
        return masks[:, :, 0], np.append(0, 2 * kept.sum(axis=1).cumsum())

    @cached_property
    def padded_index(self) -> Integers:
        """The index, padded to whole bytes."""
        return np.pad(self.index, (0, -len(self.index) % 4)).astype(np.uint32)


def power_sums_of(counts: Integers) -> Floats:
    """`Block.power_sums`, from codes x variants."""
    called = counts[TWO] + counts[ONE] + counts[ZERO]
    sums = [called, 2 * counts[TWO] + counts[ONE], 4 * counts[TWO] + counts[ONE]]
    return np.array(sums, np.float64).T


def _tiles(people: slice, panels: Panels) -> list[slice]:
    """Nearly equal tiles of whole strides."""
    count = people.stop - people.start
    largest = min(MAX_TILE_PEOPLE, TILE_BYTES // (panels.lanes * panels.data.itemsize))
    size = round_up(-(-count // -(-count // largest)), PEOPLE_MULTIPLE)
    return [
        slice(people.start + tile.start, people.start + tile.stop) for tile in spans(count, size)
    ]


def _last_people(people: int) -> Bytes:
    """Code 1 for each person in the last 64 bytes of a row."""
    present = np.zeros((256, 2), bool)
    present[: people and (people - 1) % 256 + 1, 0] = True
    return np.packbits(present, bitorder="little")


def lookup_for(panels: Panels) -> Lookup:
    tables = aligned_zeros((TABLE_ROWS, panels.lanes), panels.data.dtype)
    index = np.empty(4 * min(MAX_TILE_PEOPLE, panels.data.shape[1]), np.uint8)
    return Lookup(tables, index, Lanes(panels.lanes))


def search_of(values: Floats, sums: Floats, tile: int) -> Search:
    # With a few more rows, the strides do not all start in one set of the cache.
    rows = min(len(values), SEARCHED_ROWS) | 4
    marks = np.empty((min(len(sums), tile) // PEOPLE_MULTIPLE, rows, 2), np.int64)
    queue = np.empty(64 * rows + 1, np.int32)
    return Search(values, sums, marks, queue, Lanes(min(sums.shape[1], 8)))


@dataclass(frozen=True, eq=False)
class PackedBlock:
    """Row j is the bytes from `calls[offsets[j]]`, as in a `.bed`; SLACK more must be readable."""

    calls: Bytes
    offsets: Integers
    people: int

    @staticmethod
    def empty(variants: int, people: int) -> "PackedBlock":
        """Room for rows, to be filled through `rows`."""
        stride = 8 * (people // 32 + 1)
        calls = aligned_zeros((variants * stride + SLACK,), np.uint8)
        return PackedBlock(calls, np.arange(variants) * stride, people)

    @staticmethod
    def of(rows: Bytes, people: int) -> "PackedBlock":
        """A copy of variants x bytes in `.bed` coding."""
        block = PackedBlock.empty(len(rows), people)
        block.rows[:, : rows.shape[1]] = rows
        return block

    @property
    def rows(self) -> Bytes:
        """Variants x bytes, writable, of a block as `empty` made it."""
        return self.calls[:-SLACK].reshape(len(self), 8 * (self.people // 32 + 1))

    def __len__(self) -> int:
        return len(self.offsets)

    def _shares(self, count: int, multiple: int = 1) -> list[slice]:
        return thread_spans(count, multiple, isqrt(len(self) * self.people // CALLS_PER_START))

    def take(self, variants: Integers | slice) -> "PackedBlock":
        return replace(self, offsets=np.ascontiguousarray(self.offsets[variants]))

    def to_bytes(self) -> Bytes:
        """A copy of the rows as variants x bytes; bits past the last person are arbitrary."""
        windows = np.lib.stride_tricks.sliding_window_view(self.calls, -(-self.people // 4))
        return windows[self.offsets]

    def copy_to(self, rows: Bytes) -> None:
        """Write the rows' bytes at the start of each of `rows`, a cacheful at a time."""
        size = -(-self.people // 4)

        def copy(share: slice) -> None:
            source, target = self.take(share), rows[share]
            for part in spans(len(source), 1 + TILE_BYTES // size):
                target[part, :size] = source.take(part).to_bytes()

        parallel_map(copy, self._shares(len(self)))

    def select(self, people: Selection) -> "PackedBlock":
        selected = PackedBlock.empty(len(self), len(people.index))

        def repack(rows: slice) -> None:
            offsets, packed = self.offsets[rows], selected.rows[rows]
            if people.can_squeeze:
                masks, starts = people.squeeze_plan
                words = np.zeros((3, round_up(len(starts) + 1, SQUEEZE_WORDS)), np.uint64)
                squeeze_people(self.calls, offsets, masks, starts, words, packed)
            else:
                gather_people(self.calls, offsets, people.padded_index, packed)

        parallel_map(repack, self._shares(len(self)))
        return selected

    def counts(self, missing: Integers | None = None) -> Integers:
        counts, last = np.empty((len(self), 4), np.int64), _last_people(self.people)
        missing = np.empty((4, 0), np.int32) if missing is None else missing
        planes = np.zeros(missing.shape, np.uint8)

        def count(rows: slice) -> None:
            offsets = self.offsets[rows]
            count_codes(self.calls, offsets, self.people, last, counts[rows], planes, missing)

        parallel_map(count, [slice(None)] if missing.size else self._shares(len(self)))
        return counts

    def power_sums(self) -> Floats:
        return power_sums_of(self.counts().T)

    def dense(self, coding: Floats) -> Floats:
        coding = np.ascontiguousarray(coding)
        dense = np.empty((len(self), self.people), coding.dtype)

        def fill(rows: slice) -> None:
            pairs = np.empty((16, 2), coding.dtype)
            decode(self.calls, self.offsets[rows], coding[rows], pairs, dense[rows])

        parallel_map(fill, self._shares(len(self)))
        return dense

    def add_products(self, values: Floats, sums: Panels) -> None:
        by_panel = sums.split_values(values, round_up(len(self), GROUP))

        def add(people: slice) -> None:
            scratch = lookup_for(sums)
            for tile in _tiles(people, sums):
                for part, data in zip(by_panel, sums.data, strict=True):
                    add_products(
                        self.calls, self.offsets, part, tile.start // 4, data[tile], scratch
                    )

        parallel_map(add, self._shares(sums.data.shape[1], PEOPLE_MULTIPLE))

    def add_at_missing(self, values: Floats, sums: Panels) -> None:
        def add(people: slice) -> None:
            search = search_of(values, sums.data[0, people], MAX_TILE_PEOPLE)
            add_at_missing_calls(self.calls, self.offsets + people.start // 4, search)

        parallel_map(add, self._shares(sums.data.shape[1], PEOPLE_MULTIPLE))

    def code_sums(self, residuals: Panels) -> Floats:
        panels, padded_people, lanes = residuals.data.shape
        residuals.data[:, self.people :] = 0
        sums = np.zeros((panels, round_up(len(self), GROUP), 4, lanes), residuals.data.dtype)

        def add(rows: slice) -> None:
            scratch, offsets = lookup_for(residuals), self.offsets[rows]
            for tile in _tiles(slice(0, padded_people), residuals):
                for part, data in zip(sums, residuals.data, strict=True):
                    add_code_sums(
                        self.calls, offsets, data[tile], tile.start // 4, part[rows], scratch
                    )

        parallel_map(add, self._shares(sums.shape[1], GROUP))
        return np.concatenate(list(sums), axis=2)[: len(self), :, : residuals.columns]
