"""Sparse L D L' on a fixed pattern, its selected inverse, and solves for the family effects.

Column j of the factor is entries `starts[j]` to `starts[j + 1]`: D_j first, then L below it, with
`rows` ascending.
"""

from typing import NamedTuple

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.kernels.compiler import Lanes, kernel
from famrisk_cli.kernels.compiler.vectors import load, store, width, zeros


@kernel
def trace_fill(
    link_starts: Integers,
    links: Integers,
    parent: Integers,
    seen: Integers,
    ends: Integers,
    rows: Integers,
) -> None:
    """Advance `ends[j]` past each entry of column j and, unless `rows` is empty, record its row.

    Row i of L is the paths up the elimination tree from the earlier nodes that i is linked to.
    """
    for row in range(len(parent)):
        parent[row], seen[row] = -1, row
        if len(rows):
            rows[ends[row]] = row
        ends[row] += 1
        for link in range(link_starts[row], link_starts[row + 1]):
            column = links[link]
            while column < row and seen[column] != row:
                seen[column] = row
                if len(rows):
                    rows[ends[column]] = row
                ends[column] += 1
                if parent[column] < 0:
                    parent[column] = row
                column = parent[column]


@kernel
def factorise(starts: Integers, rows: Integers, values: Floats) -> None:
    """Replace a matrix's lower triangle by its factor."""
    for column in range(len(starts) - 1):
        first, end = starts[column], starts[column + 1]
        for entry in range(first + 1, end):
            multiplier = values[entry] / values[first]
            target = starts[rows[entry]]
            for below in range(entry, end):
                while rows[target] != rows[below]:
                    target += 1
                values[target] -= multiplier * values[below]
            values[entry] = multiplier


@kernel
def invert_on_pattern(starts: Integers, rows: Integers, factor: Floats, inverse: Floats) -> None:
    """The entries of the inverse that the factor has (Takahashi). `inverse` starts at zero."""
    for column in range(len(starts) - 2, -1, -1):
        first, end = starts[column], starts[column + 1]
        for entry in range(first + 1, end):
            source = starts[rows[entry]]
            inverse[entry] -= factor[entry] * inverse[source]
            for below in range(entry + 1, end):
                while rows[source] != rows[below]:
                    source += 1
                inverse[below] -= factor[entry] * inverse[source]
                inverse[entry] -= factor[below] * inverse[source]
        inverse[first] = 1 / factor[first]
        for entry in range(first + 1, end):
            inverse[first] -= factor[entry] * inverse[entry]


class FamilySystem(NamedTuple):
    """The factor of M, the matrix Z and the diagonal of W.

    Row i of Z has `loadings[t]` in column `nodes[i, t]`.
    """

    starts: Integers
    rows: Integers
    factor: Floats
    nodes: Integers
    loadings: Floats
    weights: Floats


@kernel
def remove_family_effects(
    system: FamilySystem,
    people: Integers,
    first: int,
    values: Floats,
    effects: Floats,
    out: Floats,
    lanes: Lanes,
) -> None:
    """effects = M^-1 Z'W values and out = W (values - Z effects), which is V^-1 values.

    This is for whole families: their `people`, and a row of `effects` for each node from `first`.
    """
    starts, rows, factor, nodes, loadings, weights = system
    step, count = width(lanes), len(effects)
    # Unsigned indices need no check for counting from the end.
    own, one = starts[first:], np.uint64(1)
    for node in range(count):
        store(effects, node * step, zeros(effects, lanes))
    for person in people:
        row = np.uint64(person)
        weighted = load(values, person * step, lanes) * weights[row]
        for term in range(len(loadings)):
            at = (nodes[row, term] - first) * step
            store(effects, at, load(effects, at, lanes) + weighted * loadings[term])
    for node in range(count):
        known, diagonal = load(effects, node * step, lanes), np.uint64(own[node])
        store(effects, node * step, known * (1 / factor[diagonal]))
        for entry in range(diagonal + one, np.uint64(own[node + 1])):
            at = (rows[entry] - first) * step
            store(effects, at, load(effects, at, lanes) - known * factor[entry])
    for back in range(count):
        node = count - 1 - back
        solved, column = load(effects, node * step, lanes), np.uint64(node)
        for entry in range(np.uint64(own[column]) + one, np.uint64(own[column + one])):
            solved -= load(effects, (rows[entry] - first) * step, lanes) * factor[entry]
        store(effects, node * step, solved)
    for person in people:
        left, row = load(values, person * step, lanes), np.uint64(person)
        for term in range(len(loadings)):
            left -= load(effects, (nodes[row, term] - first) * step, lanes) * loadings[term]
        store(out, person * step, left * weights[row])


@kernel
def remove_covariates(
    basis: Floats, values: Floats, sums: Floats, out: Floats, lanes: Lanes
) -> None:
    """out -= B B' values, where B is `basis`. `sums` is scratch, with a row for each column."""
    step, (people, columns) = width(lanes), basis.shape
    for column in range(columns):
        store(sums, column * step, zeros(sums, lanes))
    for person in range(people):
        own = load(values, person * step, lanes)
        for column in range(columns):
            at = column * step
            store(sums, at, load(sums, at, lanes) + own * basis[person, column])
    for person in range(people):
        left = load(out, person * step, lanes)
        for column in range(columns):
            left -= load(sums, column * step, lanes) * basis[person, column]
        store(out, person * step, left)
