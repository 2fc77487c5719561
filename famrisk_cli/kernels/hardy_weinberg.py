"""The exact test of Hardy-Weinberg proportions (Wigginton et al. 2005).

Chances are relative to that of the observed number of heterozygotes. A variant has two series of
them, for more heterozygotes and for fewer, and each lane of a vector sums one series at a time.
"""

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.kernels.compiler import Lanes, inline, kernel
from famrisk_cli.kernels.compiler.vectors import load, store, up_to

TIE = 1 + 1e-9
NEGLIGIBLE = 1e-17
OVERFLOW = 1e305
LANES, STEPS = 8, 16
VECTOR = Lanes(LANES)
# A lane's state. The next term is this one times a b / (c d); then a and b fall, and c and d rise.
A, B, C, D, TERM, ALL, TAIL, VARIANT = range(8)
STATE_SHAPE = (VARIANT + 1, LANES)


@inline
def _start(state: Floats, lane: int, twos: float, ones: float, zeros: float, upward: bool) -> None:
    state[A, lane] = 2 * twos if upward else ones
    state[B, lane] = 2 * zeros if upward else ones - 1
    state[C, lane] = ones + 1 if upward else 2 * twos + 2
    state[D, lane] = ones + 2 if upward else 2 * zeros + 2
    state[TERM, lane], state[ALL, lane], state[TAIL, lane] = 1, 0, 0


@inline
def _advance(state: Floats) -> None:
    a, b = load(state, A * LANES, VECTOR), load(state, B * LANES, VECTOR)
    c, d = load(state, C * LANES, VECTOR), load(state, D * LANES, VECTOR)
    term = load(state, TERM * LANES, VECTOR)
    everything, tail = load(state, ALL * LANES, VECTOR), load(state, TAIL * LANES, VECTOR)
    for _ in range(STEPS):
        term *= a * b / (c * d)
        everything += term
        tail += up_to(term, TIE)
        a, b, c, d = a - 2, b - 2, c + 2, d + 2
    for row, values in enumerate((a, b, c, d, term, everything, tail)):
        store(state, row * LANES, values)


@kernel
def exact_p_values(genotypes: Floats, state: Floats, everything: Floats, tail: Floats) -> None:
    """`tail` becomes the chance of a number of heterozygotes no likelier than the one observed.

    `genotypes` is the people with 2, 1 and 0 copies x variants. `state`, of STATE_SHAPE, and
    `everything` are scratch.
    """
    for at in range(len(tail)):
        everything[at] = tail[at] = 0
    series, started, running = 2 * len(tail), 0, 0
    for lane in range(LANES):
        _start(state, lane, 0.0, 0.0, 0.0, True)
        state[TERM, lane], state[VARIANT, lane] = 0, -1
    while started < series or running:
        for lane in range(LANES):
            term, variant = state[TERM, lane], np.int64(state[VARIANT, lane])
            if (term > NEGLIGIBLE) & (term < OVERFLOW):
                continue
            if variant >= 0:
                everything[variant] += state[ALL, lane]
                tail[variant] += state[TAIL, lane]
                state[TERM, lane], state[VARIANT, lane] = 0, -1
                running -= 1
            if started < series:
                at = started >> 1
                twos, ones, zeros = genotypes[0, at], genotypes[1, at], genotypes[2, at]
                _start(state, lane, twos, ones, zeros, started & 1 == 0)
                state[VARIANT, lane] = at
                started, running = started + 1, running + 1
        _advance(state)
    for at in range(len(tail)):
        tail[at] = (1 + tail[at]) / (1 + everything[at]) if everything[at] < OVERFLOW else 0.0
