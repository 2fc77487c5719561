"""Where a reference's people lie on its components, to tell who is beyond them.

Every stored number is made of means of `MIN_GROUP` or more people.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.privacy import MIN_GROUP
from famrisk_cli.resources import parallel_map

# A person's mean squared standardised genotype less 1, and their excess homozygosity (Wright's F).
# Drift raises both. The first also sees alleles that are rare in the reference, and the second is
# the same in populations of any diversity.
DISTANCES = ("distance", "homozygosity")
# Beyond a component's last group of people: a share of its range, and so many of the steps between
# its last two groups. Together they allow a normal component about five standard deviations.
RANGE_MARGIN, TAIL_STEPS = 0.25, 3
# Standard deviations of a distance.
SPREADS = 4.5
# An excess distance of 0.04 moves a score by about 0.3 standard deviations through drift.
MIN_MARGIN = 0.04


def _upper_limit(ascending: Floats) -> float:
    first, last = ascending[:MIN_GROUP].mean(), ascending[-MIN_GROUP:].mean()
    step = last - ascending[-2 * MIN_GROUP : -MIN_GROUP].mean()
    return float(last + RANGE_MARGIN * (last - first) + TAIL_STEPS * step)


def _tail_mean(share: float) -> float:
    """Of the top `share` of a standard normal."""
    return NormalDist().pdf(NormalDist().inv_cdf(share)) / share


def _max_distance(distance: Floats) -> Floats | None:
    """The spread leaves out the top hundredth, where a few inbred people would widen it."""
    known = distance[~np.isnan(distance).any(axis=1)]
    if (count := len(known)) < 2 * MIN_GROUP:
        return None
    ascending, upper_count = np.sort(known, axis=0), max(MIN_GROUP, count // 10)
    centre = ascending[count // 4 : count - count // 4].mean(axis=0)
    upper = ascending[: count - count // 100][-upper_count:].mean(axis=0)
    limit = centre + np.maximum(
        MIN_MARGIN, SPREADS * (upper - centre) / _tail_mean(upper_count / count)
    )
    # Admixed people have the heterozygotes that separate populations lack (the Wahlund effect).
    limit[0] += max(0, known.mean(axis=0) @ [-1, 2])
    return np.maximum(limit, ascending[-max(MIN_GROUP, count // 100) :].mean(axis=0))


@dataclass(frozen=True, eq=False)
class Extent:
    """Limits along each of `components`, and off them. A mixture of people inside is inside."""

    components: tuple[str, ...]
    low: Floats
    high: Floats
    max_distance: Floats | None = None

    def __post_init__(self) -> None:
        distances = DISTANCES if self.max_distance is None else self.max_distance
        if {len(self.low), len(self.high)} != {len(self.components)} or len(distances) != len(
            DISTANCES
        ):
            raise ValueError("an extent needs two limits for each component, and two distances")

    @staticmethod
    def fit(names: Sequence[str], components: Floats, distance: Floats) -> "Extent | None":
        """None without components, or with too few people to tell."""
        known = ~np.isnan(components.sum(axis=1))
        if not len(names) or known.sum() < 2 * MIN_GROUP:
            return None

        def limits(column: Floats) -> tuple[float, float]:
            ascending = np.sort(column[known])
            return -_upper_limit(-ascending[::-1]), _upper_limit(ascending)

        low, high = np.array(parallel_map(limits, [*components.T])).T
        return Extent(tuple(names), low, high, _max_distance(distance[known]))

    def outside(self, components: Floats, distance: Floats) -> Flags:
        """What is unknown puts nobody outside."""
        off = False if self.max_distance is None else (distance > self.max_distance).any(axis=1)
        along = ((components < self.low) | (components > self.high)).any(axis=1)
        return np.asarray(along | off)


@dataclass(frozen=True, eq=False)
class Population:
    """`centre` is its people's mean on each component."""

    name: str
    people: int
    centre: Floats


def populations_of(groups: dict[str, Integers], components: Floats) -> list[Population]:
    """Those of the groups of rows that are large enough to be described."""
    known = {name: rows[~np.isnan(components[rows]).any(axis=1)] for name, rows in groups.items()}
    return [
        Population(name, len(rows), components[rows].mean(axis=0))
        for name, rows in known.items()
        if len(rows) >= MIN_GROUP
    ]


def nearest_population(
    populations: Sequence[Population], components: Floats, variances: Floats
) -> Integers:
    """Each person's place among the populations, or their number if a component is unknown.

    Weighting by the components' `variances` makes this the distance between genotypes.
    """
    nearest, least = np.full(len(components), len(populations)), np.full(len(components), np.inf)
    for number, population in enumerate(populations):
        squares = ((components - population.centre) ** 2 * variances).sum(axis=1)
        nearest[squares < least], least = number, np.fmin(least, squares)
    return nearest
