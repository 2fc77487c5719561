"""The genotype matrix: people x variants over any number of files, streamed in chunks."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.genome import Coverage
from famrisk_cli.data.samples import UNKNOWN_SEX, Samples
from famrisk_cli.data.variants import Variants
from famrisk_cli.genotypes.coding import Moments, dosage_coding
from famrisk_cli.genotypes.dosages import DosageBlock
from famrisk_cli.genotypes.packed import PackedBlock, Selection
from famrisk_cli.genotypes.panels import PEOPLE_MULTIPLE, Panels, round_up
from famrisk_cli.genotypes.source import Block, Source
from famrisk_cli.kernels.products import GROUP
from famrisk_cli.resources import parallel_map, spans, threads_within_memory

CHUNK_BYTES = 32 << 20
MAX_CHUNK_VARIANTS = 16_384
# Work on a chunk takes up to this many times its size: as it is read, selected and used.
CHUNK_COPIES = 4
# Fewer chunks would leave a thread idle for long, so the threads share each of them.
MIN_CHUNKS_DEALT = 6


def even_chunks(count: int, people: int, has_dosages: bool, size: int) -> list[slice]:
    """`Source.chunks` for a source whose memory grows only with the rows that it reads."""
    row_bytes = 4 * people if has_dosages else -(-people // 4)
    return spans(count, min(MAX_CHUNK_VARIANTS, max(16, size // row_bytes // 16 * 16)))


def _joined(chunks: list[slice], most: int) -> list[slice]:
    """Runs of chunks, which keep the kernels' groups of rows. The last may have to be copied."""
    runs: list[list[slice]] = []
    for chunk in chunks[:-1]:
        first = runs[-1][0].start if runs else 0
        has_room = runs and len(runs[-1]) < most and chunk.stop - first <= MAX_CHUNK_VARIANTS
        if not has_room or (chunk.start - first) % GROUP:
            runs.append([])
        runs[-1].append(chunk)
    return [slice(run[0].start, run[-1].stop) for run in runs] + chunks[-1:]


def moments_of(power_sums: Floats, people: int) -> Moments:
    called, total, squares = power_sums.T
    mean = total / np.maximum(called, 1)
    deviations = squares - total * mean
    return Moments(people, called, mean, np.where(deviations > 1e-12 * squares, deviations, 0))


@dataclass(frozen=True, eq=False)
class HeldSource:
    """A source that is one block in memory."""

    samples: Samples
    sex: Integers
    variants: Variants
    block: Block
    coverage = Coverage()

    @property
    def has_dosages(self) -> bool:
        return not isinstance(self.block, PackedBlock)

    def chunks(self, rows: Integers, size: int) -> list[slice]:
        return even_chunks(len(rows), len(self.samples), self.has_dosages, size)

    def read(self, rows: Integers) -> AbstractContextManager[Block]:
        is_run = rows[-1] - rows[0] + 1 == len(rows)
        return nullcontext(self.block.take(slice(rows[0], rows[-1] + 1) if is_run else rows))


@dataclass(frozen=True, eq=False)
class Part:
    """A source's share of a matrix: which of its rows, and where the matrix's people are in it."""

    source: Source
    rows: Integers
    people: Integers

    @cached_property
    def selection(self) -> Selection | None:
        total = len(self.source.samples)
        is_everyone = np.array_equal(self.people, np.arange(total))
        return None if is_everyone else Selection(self.people, total)

    @contextmanager
    def read(self, rows: Integers) -> Iterator[Block]:
        with self.source.read(rows) as block:
            yield block.select(self.selection) if self.selection else block


@dataclass(frozen=True, eq=False)
class GenotypeMatrix:
    """X[i, j] is `coding[j, code]`; every method that takes a coding makes one pass."""

    parts: tuple[Part, ...]
    samples: Samples
    sex: Integers
    chunk_bytes: int = CHUNK_BYTES

    @staticmethod
    def of(sources: Sequence[Source]) -> "GenotypeMatrix":
        """The sources' variants in turn, for the people whom all have, in the first one's order."""
        first = sources[0]
        # The filesets of chromosomes often share one list of people.
        lists = dict.fromkeys(source.samples for source in sources)
        found = {samples: first.samples.join(samples) for samples in lists}
        parts = tuple(
            Part(source, np.arange(len(source.variants)), found[source.samples])
            for source in sources
        )
        shared = np.all([people >= 0 for people in found.values()], axis=0)
        matrix = GenotypeMatrix(parts, first.samples, first.sex)
        return matrix if shared.all() else matrix.select_people(shared)

    @staticmethod
    def without_variants(samples: Samples) -> "GenotypeMatrix":
        text, sex = pa.array([], pa.string()), np.full(len(samples), UNKNOWN_SEX)
        variants = Variants.of(text, text, np.empty(0, np.int32), text, text)
        empty = HeldSource(samples, sex, variants, PackedBlock.empty(0, len(samples)))
        return GenotypeMatrix.of([empty])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.samples), sum(len(part.rows) for part in self.parts)

    @cached_property
    def variants(self) -> Variants:
        return Variants.concatenate(
            [
                part.source.variants
                if len(part.rows) == len(part.source.variants)
                else part.source.variants.take(part.rows)
                for part in self.parts
            ]
        )

    @property
    def has_dosages(self) -> bool:
        return any(part.source.has_dosages for part in self.parts)

    @property
    def nbytes(self) -> int:
        """The memory that `hold` takes."""
        people, variants = self.shape
        return variants * (4 * people if self.has_dosages else 8 * (people // 32 + 1))

    def select_people(self, people: Integers | Flags) -> "GenotypeMatrix":
        """These people, in this order. Ascending subsets are the quickest to stream."""
        parts = tuple(replace(part, people=part.people[people]) for part in self.parts)
        return replace(self, parts=parts, samples=self.samples.take(people), sex=self.sex[people])

    def select_variants(self, variants: Integers | Flags | slice) -> "GenotypeMatrix":
        """These variants, which keep their order in the files."""
        chosen = np.zeros(self.shape[1], bool)
        chosen[variants] = True
        ends = np.cumsum([len(part.rows) for part in self.parts])
        parts = [
            replace(part, rows=part.rows[flags])
            for part, flags in zip(self.parts, np.split(chosen, ends[:-1]), strict=True)
        ]
        return replace(self, parts=tuple([part for part in parts if len(part.rows)] or parts[:1]))

    def _chunks(
        self, rows: Integers | None = None, joined: int = 1
    ) -> Iterator[tuple[slice, Part, Integers]]:
        first = start = 0
        for part in self.parts:
            own, end = part.rows, first + len(part.rows)
            if rows is not None:
                own = own[rows[start : rows.searchsorted(end)] - first]
            chunks = part.source.chunks(own, self.chunk_bytes) if len(own) else []
            for chunk in _joined(chunks, joined):
                yield slice(start + chunk.start, start + chunk.stop), part, own[chunk]
            first, start = end, start + len(own)

    def blocks(
        self, rows: Integers | None = None, wide: bool = False
    ) -> Generator[tuple[slice, Block], None, None]:
        """The streamer: each chunk's variants and its block, valid until the next is asked for.

        Given ascending `rows`, it reads only those, and the slices are places in `rows`. `wide`
        blocks grow with the threads that are to share them, which changes no product.
        """
        wide = wide and self.nbytes > 2 * self.chunk_bytes
        joined = max(1, threads_within_memory(CHUNK_COPIES * self.chunk_bytes) // 2) if wide else 1
        for variants, part, own in self._chunks(rows, joined):
            with part.read(own) as block:
                yield variants, block

    def each_block(
        self, work: Callable[[slice, Block], None], reserve: float = 0, most: int = sys.maxsize
    ) -> None:
        """A pass in no order, with a chunk to each thread, or to each of at `most` teams of them.

        `work` fills `reserve` bytes in all.
        """

        def on_chunk(chunk: tuple[slice, Part, Integers]) -> None:
            variants, part, own = chunk
            with part.read(own) as block:
                work(variants, block)

        chunks, size = list(self._chunks()), CHUNK_COPIES * self.chunk_bytes
        at_once = threads_within_memory(size, reserve) if len(chunks) >= MIN_CHUNKS_DEALT else 1
        parallel_map(on_chunk, chunks, min(at_once, most))

    def block(self) -> Block:
        """The whole matrix copied into one block of `nbytes`."""
        people, count = self.shape
        dosages = np.empty((count * self.has_dosages, people), np.float32)
        packed = PackedBlock.empty(count * (not self.has_dosages), people)

        def copy(variants: slice, block: Block) -> None:
            if isinstance(block, DosageBlock):
                dosages[variants] = block.dosages
            elif self.has_dosages:
                dosages[variants] = block.dense(dosage_coding(len(block)))
            else:
                assert isinstance(block, PackedBlock)
                block.copy_to(packed.rows[variants])

        self.each_block(copy, self.nbytes)
        return DosageBlock(dosages) if self.has_dosages else packed

    def hold(self) -> "GenotypeMatrix":
        """The same matrix in memory, for many passes."""
        source = HeldSource(self.samples, self.sex, self.variants, self.block())
        return replace(GenotypeMatrix.of([source]), chunk_bytes=self.chunk_bytes)

    def missing_by_person(
        self, counted: Callable[[slice, Block, Integers], None] | None = None, reserve: float = 0
    ) -> Integers:
        """Each person's missing calls. `counted` is given each block's `counts` on the way."""
        people, idle = len(self.samples), deque[Integers]()
        shape = 4, round_up(people, PEOPLE_MULTIPLE) // 4

        def count(variants: slice, block: Block) -> None:
            try:
                missing = idle.pop()
            except IndexError:
                missing = np.zeros(shape, np.int32)
            counts = block.counts(missing)
            idle.append(missing)
            if counted:
                counted(variants, block, counts)

        self.each_block(count, reserve)
        return sum(idle, np.zeros(shape, np.int32)).T.astype(np.int64, order="C").ravel()[:people]

    def moments(self) -> Moments:
        sums = np.empty((self.shape[1], 3))
        self.each_block(lambda rows, block: np.copyto(sums[rows], block.power_sums()), sums.nbytes)
        return moments_of(sums, len(self.samples))

    def dense(self, coding: Floats) -> Floats:
        """X itself, in the coding's precision."""
        dense = np.empty(self.shape[::-1], coding.dtype)
        for variants, block in self.blocks():
            dense[variants] = block.dense(coding[variants])
        return dense.T

    def multiply(self, coding: Floats, weights: Floats) -> Floats:
        """X W, in W's precision. W is a vector, or variants x columns."""
        columns = weights[:, None] if weights.ndim == 1 else weights
        sums = Panels.zeros(len(self.samples), columns.shape[1], weights.dtype)
        for variants, block in self.blocks(wide=True):
            block.add_products(coding[variants, :, None] * columns[variants, None, :], sums)
        return sums.matrix().reshape(len(self.samples), *weights.shape[1:])

    def transposed_multiply(self, coding: Floats, residuals: Floats) -> Floats:
        """X'R, in R's precision. R is a vector, or people x columns."""
        panels = Panels.of(residuals.reshape(len(residuals), -1))
        products = np.empty((self.shape[1], panels.columns), residuals.dtype)

        def fill(variants: slice, block: Block) -> None:
            products[variants] = np.einsum("jc,jck->jk", coding[variants], block.code_sums(panels))

        self.each_block(fill, products.nbytes)
        return products.reshape(self.shape[1], *residuals.shape[1:])
