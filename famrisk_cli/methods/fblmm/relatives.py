"""The family terms as a sparse graph: a node for each genome and for each household."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, starmap

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.pedigree import Pedigree
from famrisk_cli.methods.fblmm.factor import Pattern, fill_reducing_order
from famrisk_cli.stats.kinship import Relationship

KINSHIP, HOUSEHOLD = FAMILY_TERMS = ("kinship", "household")
PIECE_NODES = 8192


@dataclass(frozen=True, eq=False)
class _Term:
    """Each person's node, and the lower triangle of the nodes' prior precision."""

    nodes: Integers
    count: int
    one: Integers
    other: Integers
    precision: Floats


def _kinship(pedigree: Pedigree, rows: Integers) -> _Term:
    relationship, kept = Relationship.of(pedigree).with_ancestors(rows)
    root, columns = relationship.inverse_factor()
    inverse = (root.T @ root).tocoo()
    lower = inverse.row >= inverse.col
    one, other = (index[lower].astype(np.int64) for index in (inverse.row, inverse.col))
    nodes = columns[np.searchsorted(kept, rows)]
    return _Term(nodes, root.shape[0], one, other, inverse.data[lower])


def _household(pedigree: Pedigree, rows: Integers) -> _Term:
    """Someone with no household has one to themselves, so that everyone's variance is the same."""
    labels = np.where(pedigree.household[rows] >= 0, pedigree.household[rows], -1 - rows)
    distinct, nodes = np.unique(labels, return_inverse=True)
    each = np.arange(len(distinct))
    return _Term(nodes, len(each), each, each, np.ones(len(each)))


@dataclass(frozen=True, eq=False)
class Relatives:
    """Person i's effect of term t is that of node `nodes[i, t]`.

    The nodes' prior precision is A^-1 for genomes and I for households. `pairs` is people x pairs
    of terms: the pattern's entry for those two nodes of each person.
    """

    terms: tuple[str, ...]
    nodes: Integers
    pattern: Pattern
    precision: Floats
    pairs: Integers

    @staticmethod
    def none(people: int) -> "Relatives":
        nothing = np.empty((people, 0), np.int64)
        pattern = Pattern(np.zeros(1, np.int64), np.empty(0, np.int64))
        return Relatives((), nothing, pattern, np.empty(0), nothing)

    @staticmethod
    def of(pedigree: Pedigree | None, rows: Integers, terms: Sequence[str]) -> "Relatives":
        """For the people at these rows of the pedigree."""
        if pedigree is None or not terms:
            return Relatives.none(len(rows))
        parts = [(_kinship if term == KINSHIP else _household)(pedigree, rows) for term in terms]
        *offsets, count = np.cumsum([0, *(part.count for part in parts)])
        shifted = list(zip(parts, offsets, strict=True))
        nodes = np.column_stack([part.nodes + offset for part, offset in shifted])
        one = np.concatenate([part.one + offset for part, offset in shifted])
        other = np.concatenate([part.other + offset for part, offset in shifted])
        edges = np.append(one, nodes[:, 0]), np.append(other, nodes[:, -1])
        place = fill_reducing_order(count, *edges)
        pattern, nodes = Pattern.of(count, place[edges[0]], place[edges[1]]), place[nodes]
        values = np.concatenate([part.precision for part in parts])
        precision = pattern.matrix(pattern.entries(place[one], place[other]), values)
        first, second = np.triu_indices(len(terms))
        pairs = pattern.entries(nodes[:, first], nodes[:, second])
        return Relatives(tuple(terms), nodes, pattern, precision, pairs)

    def __len__(self) -> int:
        return len(self.nodes)

    def take(self, people: Integers | Flags) -> "Relatives":
        return replace(self, nodes=self.nodes[people], pairs=self.pairs[people])

    @cached_property
    def pieces(self) -> list[tuple[range, Integers]]:
        """Runs of whole families' nodes that fit in the cache, and their people."""
        if not self.terms:
            return [(range(0), np.arange(len(self)))]
        # Equal runs, and an even number of them unless one will do, so that threads end together.
        count = 2 * round(len(self.pattern) / PIECE_NODES / 2) or 1
        cuts = self.pattern.cuts(-(-len(self.pattern) // count))
        piece = np.searchsorted(cuts, self.nodes[:, 0], "right") - 1
        sizes = np.bincount(piece, minlength=len(cuts) - 1)
        people = np.split(np.argsort(piece, kind="stable"), np.cumsum(sizes)[:-1])
        return list(zip(starmap(range, pairwise(cuts)), people, strict=True))

    @cached_property
    def prior_factor(self) -> Floats:
        return self.pattern.factor(self.precision)
