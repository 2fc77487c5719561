"""Named sets of variants: genes, pathways or windows."""

from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Integers
from famrisk_cli.data.variants import Variants, chromosome_name
from famrisk_cli.resources import require_memory


@dataclass(frozen=True, eq=False)
class Regions:
    """`members` holds each region's variants, ascending. Regions may overlap; none is empty."""

    names: list[str]
    members: list[Integers]

    @staticmethod
    def windows(variants: Variants, size: int) -> "Regions":
        """Each chromosome's variants, in file order, cut evenly into runs of at most `size`."""
        order = np.argsort(variants.chrom, kind="stable")
        names: list[str] = []
        members: list[Integers] = []
        for rows in np.split(order, np.flatnonzero(np.diff(variants.chrom[order])) + 1):
            windows = np.array_split(rows, -(-len(rows) // size))
            chrom = chromosome_name(int(variants.chrom[rows[0]]))
            names += [f"window_{chrom}_{number + 1}" for number in range(len(windows))]
            members += windows
        return Regions(names, members)


@dataclass(frozen=True, eq=False)
class Intervals:
    """As in a BED file: an interval holds the positions above `start`, up to and with `end`."""

    names: list[str]
    chrom: Integers
    start: Integers
    end: Integers

    def regions(self, variants: Variants) -> Regions:
        """Intervals of one name make one region. They come in the order of their variants."""
        places = (variants.chrom.astype(np.int64) << 32) + np.maximum(variants.pos, 0)
        order, base = np.argsort(places, kind="stable"), self.chrom.astype(np.int64) << 32
        first, last = np.searchsorted(places[order], [base + self.start, base + self.end], "right")
        require_memory(16 * (last - first).sum(), "Listing the regions' variants")
        pieces: dict[str, list[Integers]] = {}
        for row in np.flatnonzero(last > first):
            pieces.setdefault(self.names[row], []).append(order[first[row] : last[row]])
        members = {name: np.unique(np.concatenate(each)) for name, each in pieces.items()}
        names = sorted(members, key=lambda name: (members[name][0], name))
        return Regions(names, [members[name] for name in names])
