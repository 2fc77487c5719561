"""The search for relatives: a screen of all pairs, then exact counts for those that pass it."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.related import MAX_DEGREE, UNCERTAIN, RelatedPairs, min_kinship
from famrisk_cli.data.variants import MITOCHONDRIAL, X, Y
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.jobs import Shard
from famrisk_cli.kernels import king
from famrisk_cli.messages import progress
from famrisk_cli.methods.kinship.planes import kinships, reading_bytes, sharing
from famrisk_cli.methods.kinship.screen import TILE_ROWS, Screen
from famrisk_cli.methods.kinship.survey import Survey, survey_of
from famrisk_cli.resources import require_memory, spare_memory

RELATIONSHIPS = (
    *("duplicate", "parent_child", "sibling", "second_degree", "third_degree", UNCERTAIN),
)
# Of the opposite homozygotes that siblings have: a parent and child have them only by error.
PARENT_SHARE = 1 / 3
# Below a noisy cut-off lie a fixed share of all pairs. No more than these are listed.
MAX_CHANCE_PAIRS = 5_000_000
PAIR_BYTES = 150
# Each pair of bands of people reads the screen's variants again.
MAX_BANDS = 8


def autosomal(matrix: GenotypeMatrix) -> GenotypeMatrix:
    others = np.isin(matrix.variants.chrom, (X, Y, MITOCHONDRIAL))
    return matrix.select_variants(~others) if others.any() else matrix


@dataclass(frozen=True, eq=False)
class Sharing:
    """Pairs (i, j) with j < i, and their COUNTS over all variants."""

    pairs: Integers
    counts: Integers


@dataclass(frozen=True, eq=False)
class KinshipSearch:
    """For pairs with a kinship of at least `cut_off`, in a matrix of autosomes."""

    matrix: GenotypeMatrix
    survey: Survey
    cut_off: float

    @staticmethod
    def of(matrix: GenotypeMatrix, degree: int, with_uncertain: bool = False) -> "KinshipSearch":
        """Pairs that chance could give are sought only if asked for, and if they are few enough."""
        survey, cut_off = survey_of(matrix), min_kinship(degree)
        by_chance = NormalDist().cdf(-cut_off / survey.noise) * math.comb(survey.people, 2)
        if not with_uncertain or by_chance > MAX_CHANCE_PAIRS:
            cut_off = max(cut_off, survey.noise_ceiling)
        return KinshipSearch(matrix, survey, cut_off)

    def _most_held(self, screen: Screen) -> int:
        people, reading = self.matrix.shape[0], reading_bytes(self.matrix)
        fewest = min(people, max(2 * TILE_ROWS, people // MAX_BANDS * 2))
        require_memory(reading + fewest * screen.person_bytes, f"Kinship of {people:,} people")
        return max(fewest, int(0.9 * (spare_memory() - reading)) // screen.person_bytes)

    def rows_of(self, shard: Shard) -> slice:
        """A run of the later people of the pairs, so that every shard has as many pairs."""
        people, ends = self.matrix.shape[0], (shard.index - 1, shard.index)
        return slice(*(math.isqrt(people**2 * end // shard.count) for end in ends))

    def run(self, rows: slice) -> Sharing:
        """The pairs whose later person is in `rows`."""
        found: list[Integers] = [np.empty((0, 2), np.int32)]
        start, stop = rows.start, rows.stop
        if self.cut_off <= 0.5 and start < stop and self.survey.hets.any():
            screen = Screen.of(self.survey, self.cut_off)
            most_held = self._most_held(screen)
            with progress("Kinship", (stop**2 - start**2) / 2) as advance:
                found += screen.candidates(self.matrix, rows, most_held, advance)
        count = sum(map(len, found))
        require_memory(PAIR_BYTES * count, f"Counting {count:,} pairs of possible relatives")
        pairs = np.concatenate(found)
        pairs = pairs[np.lexsort(pairs.T[::-1])]
        counts = sharing(self.matrix, pairs)
        reached = kinships(counts, self.survey.inbred_hets) >= self.cut_off
        return Sharing(pairs[reached], counts[reached])

    def related(self, found: Sharing) -> RelatedPairs:
        kinship = kinships(found.counts, self.survey.inbred_hets)
        return RelatedPairs(self.matrix.samples, found.pairs.astype(np.int64), kinship)

    def is_certain(self, found: Sharing) -> Flags:
        """Which pairs are above the noise, which is greater for a pair with fewer calls."""
        widening = np.sqrt(np.maximum(1, 0.8 * self.survey.called / found.counts[:, king.CALLED]))
        return self.related(found).kinship >= self.survey.noise_ceiling * widening

    def relationships(self, found: Sharing) -> Integers:
        """Each pair's place in RELATIONSHIPS."""
        kinship: Floats = self.related(found).kinship
        degree = np.sum([kinship < min_kinship(each) for each in range(MAX_DEGREE)], axis=0)
        hets = found.counts[:, [king.FIRST_HETS, king.SECOND_HETS]].mean(axis=1)
        most = PARENT_SHARE * self.survey.sibling_opposite * hets
        is_parent = (degree == 1) & (found.counts[:, king.OPPOSITE] < most)
        place = degree + (degree > 0) - is_parent
        return np.where(self.is_certain(found), place, len(RELATIONSHIPS) - 1)

    def relatives(self, rows: slice) -> RelatedPairs:
        found = self.run(rows)
        return self.related(found).take(self.is_certain(found))


def find_relatives(matrix: GenotypeMatrix, degree: int = MAX_DEGREE) -> RelatedPairs:
    """The pairs within `degree` that the autosomes can tell from unrelated people."""
    matrix = autosomal(matrix)
    if matrix.shape[0] < 2 or not matrix.shape[1]:
        return RelatedPairs.none(matrix.samples)
    return KinshipSearch.of(matrix, degree).relatives(slice(0, matrix.shape[0]))
