"""The pieces that a sweep over packed calls is cut into, and the threads that take them."""

import math
from collections.abc import Callable

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.genotypes.packed import PackedBlock, lookup_for
from famrisk_cli.genotypes.panels import PEOPLE_MULTIPLE, Panels, aligned_zeros, round_up
from famrisk_cli.kernels.mixture import Gram, Update
from famrisk_cli.kernels.products import GROUP
from famrisk_cli.kernels.sweep import (
    COUNTER_WORDS,
    GRADIENT,
    SUBTRACT,
    UPDATE,
    Schedule,
    Scratch,
    Sweep,
    sweep_packed,
)
from famrisk_cli.resources import parallel_map, spans, thread_spans

# A tile's residuals stay in the second-level cache. Fewer people do not repay filling the tables.
MAX_TILE_PEOPLE, MIN_TILE_PEOPLE = 8192, 512


def _even_spans(count: int, parts: int, multiple: int) -> list[slice]:
    return spans(count, round_up(-(-count // parts), multiple))


def _tiles(people: int) -> list[slice]:
    """X'R is summed over these, so they do not depend on the threads."""
    parts = 2 ** max(0, math.ceil(math.log2(people / MAX_TILE_PEOPLE)))
    return _even_spans(people, parts, PEOPLE_MULTIPLE)


def _pieces(people: int, rows: int, panels: int, threads: int) -> Integers:
    """Those of one block. Each phase divides evenly among the threads, if it has the work."""
    tiles, whole = _tiles(people), slice(0, 0)
    groups = _even_spans(rows, threads // math.gcd(threads, len(tiles)), GROUP)
    parts = min(round_up(len(tiles), threads), -(-people // MIN_TILE_PEOPLE))
    phases = {
        GRADIENT: [(number, tile, own) for number, tile in enumerate(tiles) for own in groups],
        UPDATE: [(0, whole, whole)],
        SUBTRACT: [(0, part, whole) for part in _even_spans(people, parts, PEOPLE_MULTIPLE)],
    }
    table, after = [], 0
    for phase, pieces in phases.items():
        table += [
            (phase, panel, number, part.start, part.stop, own.start, own.stop, after)
            for panel in range(panels)
            for number, part, own in pieces
        ]
        after += len(pieces)
    return np.array(table)


def run_schedule(work: Callable[[Schedule], None], schedule: Schedule, threads: int) -> None:
    parallel_map(work, [schedule] * threads)


def sweep_blocks(
    block: PackedBlock,
    coding: Floats,
    starts: Integers,
    residuals: Panels,
    gram: Gram,
    update: Update,
) -> None:
    """Visit in turn the blocks that start at these rows."""
    (panels, people, lanes), rows = residuals.data.shape, update.block_size
    threads = len(thread_spans(people // PEOPLE_MULTIPLE))
    pieces = _pieces(people, rows, panels, threads)
    counters = aligned_zeros((panels + 1, COUNTER_WORDS), np.int64)
    gradients = aligned_zeros((panels, len(_tiles(people)), rows, lanes), np.float32)
    changes = aligned_zeros((panels, rows, 4, lanes), np.float32)
    # Linked neighbours would share few entries of a table, whose sums then wait for each other.
    order = np.arange(rows).reshape(4, -1).T.ravel()
    sweep = Sweep(
        block.calls, block.offsets, block.people, coding, residuals.data, gradients, changes, order
    )

    def work(schedule: Schedule) -> None:
        code_sums, terms = (aligned_zeros(a.shape, np.float32) for a in (changes[0], update.terms))
        scratch = Scratch(lookup_for(residuals), lookup_for(residuals), code_sums, order.copy())
        sweep_packed(sweep, gram, update._replace(terms=terms), schedule, scratch)

    run_schedule(work, Schedule(starts, pieces, counters, len(starts) * len(pieces)), threads)
