"""The mixture's sweep over blocks of packed calls, by threads that stay in one kernel.

A block takes three phases of under a millisecond, too short to wake threads for: X'R in pieces, the
update of its effects, and R -= X step in pieces. Each thread draws the next piece from a shared
counter, and waits until the phases before it are done. A piece waits only for pieces that have been
drawn, so any number of threads finishes the work, and each panel of columns goes its own way.
"""

from typing import NamedTuple

from famrisk_cli.data.arrays import Bytes, Floats, Integers
from famrisk_cli.kernels.compiler import inline, kernel
from famrisk_cli.kernels.compiler.vectors import (
    count_up,
    load,
    read_count,
    store,
    width,
    yield_core,
    zeros,
)
from famrisk_cli.kernels.mixture import Gram, Update, settle_block
from famrisk_cli.kernels.products import Lookup, multiply_rows, sum_by_code

GRADIENT, UPDATE, SUBTRACT = range(3)
# The columns of `Schedule.pieces`. AFTER is the number of the panel's pieces in earlier phases.
PHASE, PANEL, TILE, FIRST_PERSON, END_PERSON, FIRST_ROW, END_ROW, AFTER = range(8)
# Each counter has cache lines to itself.
COUNTER_WORDS = 16


class Schedule(NamedTuple):
    """Each block that `starts` at one of these rows has the same `pieces`.

    `counters` has the pieces done in each panel, and then those drawn. The work ends at `stop`.
    """

    starts: Integers
    pieces: Integers
    counters: Integers
    stop: int


class Sweep(NamedTuple):
    """X, and R in panels. For the block in hand, `gradients` is X'R (panels x tiles x variants x
    lanes), and `changes` is what each code adds to R (panels x variants x 4 x lanes).
    X'R takes a block's rows in this `order`."""

    calls: Bytes
    offsets: Integers
    people: int
    coding: Floats
    residuals: Floats
    gradients: Floats
    changes: Floats
    order: Integers


class Scratch(NamedTuple):
    """A thread's own. The tables of `summing` and the `code_sums` are zero between pieces."""

    summing: Lookup
    multiplying: Lookup
    code_sums: Floats
    offsets: Integers


@inline
def _gradient(sweep: Sweep, piece: Integers, start: int, end: int, scratch: Scratch) -> None:
    rows, sums, lanes = sweep.order[piece[FIRST_ROW] :], scratch.code_sums, scratch.summing.lanes
    offsets = scratch.offsets[: piece[END_ROW] - piece[FIRST_ROW]]
    for j in range(len(offsets)):
        offsets[j] = sweep.offsets[min(start + rows[j], end - 1)]
    residuals = sweep.residuals[piece[PANEL]][piece[FIRST_PERSON] : piece[END_PERSON]]
    sum_by_code(sweep.calls, offsets, residuals, piece[FIRST_PERSON] // 4, sums, scratch.summing)
    gradient, zero = sweep.gradients[piece[PANEL], piece[TILE]], zeros(sums, lanes)
    for j in range(len(offsets)):
        product = zero
        for code in range(4):
            at = (4 * j + code) * width(lanes)
            product += load(sums, at, lanes) * sweep.coding[min(start + rows[j], end - 1), code]
        store(gradient, rows[j] * width(lanes), product)
    for at in range(0, sums.size, width(lanes)):
        store(sums, at, zero)


@inline
def _update(sweep: Sweep, panel: int, start: int, end: int, gram: Gram, update: Update) -> None:
    gradients, changes, lanes = sweep.gradients[panel], sweep.changes[panel], update.lanes
    settle_block(update, panel, gram, start, end - start, gradients)
    for j in range(len(changes)):
        step = load(gradients, j * width(lanes), lanes)
        for code in range(4):
            value = -sweep.coding[start + j, code] if start + j < end else 0.0
            store(changes, (4 * j + code) * width(lanes), step * value)


@inline
def _subtract(sweep: Sweep, piece: Integers, start: int, end: int, lookup: Lookup) -> None:
    residuals, first = sweep.residuals[piece[PANEL]], piece[FIRST_PERSON]
    offsets, changes = sweep.offsets[start:end], sweep.changes[piece[PANEL]]
    own = residuals[first : piece[END_PERSON]]
    multiply_rows(sweep.calls, offsets, changes, first // 4, own, lookup)
    for padding in range(max(first, sweep.people), piece[END_PERSON]):
        store(residuals, padding * width(lookup.lanes), zeros(residuals, lookup.lanes))


@kernel
def sweep_packed(
    sweep: Sweep, gram: Gram, update: Update, schedule: Schedule, scratch: Scratch
) -> None:
    counters, panels, count = schedule.counters, len(sweep.residuals), len(schedule.pieces)
    drawn = count_up(counters, panels * COUNTER_WORDS)
    while drawn < schedule.stop:
        visit, piece = drawn // count, schedule.pieces[drawn % count]
        start, panel = schedule.starts[visit], piece[PANEL]
        end = min(start + update.block_size, len(sweep.offsets))
        while read_count(counters, panel * COUNTER_WORDS) < visit * count // panels + piece[AFTER]:
            yield_core()
        if piece[PHASE] == GRADIENT:
            _gradient(sweep, piece, start, end, scratch)
        elif piece[PHASE] == UPDATE:
            _update(sweep, panel, start, end, gram, update)
        else:
            _subtract(sweep, piece, start, end, scratch.multiplying)
        count_up(counters, panel * COUNTER_WORDS)
        drawn = count_up(counters, panels * COUNTER_WORDS)
