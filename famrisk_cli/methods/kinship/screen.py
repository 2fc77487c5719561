"""Every pair of people is compared on a few thousand variants, and dropped once it falls short."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Integers
from famrisk_cli.data.related import MAX_DEGREE, min_kinship
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.genotypes.panels import aligned_zeros
from famrisk_cli.kernels import king
from famrisk_cli.kernels.king import GROUP, STEP_VARIANTS, WORDS, Screened, Stages, Workspace
from famrisk_cli.messages import Advance
from famrisk_cli.methods.kinship.planes import add_sharing, no_sharing, planes_of, steps_for
from famrisk_cli.methods.kinship.survey import Survey
from famrisk_cli.resources import budget, parallel_map, spans

# Standard errors by which a pair may fall short. With the first, 0.5% of the pairs that lie just
# on the third degree's cut-off are lost at a stage; with the second, hardly any.
THIRD_DEGREE_MARGIN, SAFE_MARGIN = 2.6, 5.0
# So few people are quick even with the safe margin.
FEW_PEOPLE = 2000
# The first stage is as long as puts unrelated pairs so many standard errors below its bar.
CLEARANCE = 1.8
STAGE_LENGTHS = (1, 1.5, 2.25)
MIN_TILE_ROWS, TILE_ROWS, TILE_COLUMNS = 128, 512, 2048


@dataclass(frozen=True, eq=False)
class Screen:
    """For pairs with a kinship of `cut_off`. `variants` are those of each stage, then the rest."""

    cut_off: float
    variants: list[Integers]
    stages: Stages

    @staticmethod
    def of(survey: Survey, cut_off: float) -> "Screen":
        hets, total = survey.hets, len(survey.screen)
        # A pair just on a cut-off that chance sets is as doubtful as one of the third degree.
        is_doubtful = cut_off < min_kinship(
            MAX_DEGREE - 1
        ) or cut_off == survey.noise_ceiling < min_kinship(1)
        is_lossy = is_doubtful and survey.people > FEW_PEOPLE
        margin = THIRD_DEGREE_MARGIN if is_lossy else SAFE_MARGIN
        inbred_hets = 2 * float(hets.mean()) if survey.inbred_hets else 0.0
        # A unit of kinship is so much of the mean xx'. The mean of x is then sqrt(1 - 2 hets).
        unit = 2 * (inbred_hets or hets.mean())
        variance = (1 if inbred_hets else np.mean((1 - hets) ** 2)) - np.mean(1 - 2 * hets) ** 2
        lengths = np.minimum(np.arange(1, steps_for(total) + 1) * STEP_VARIANTS, total)
        drawn = variance / lengths / unit**2
        errors = np.sqrt(drawn * (1 - lengths / total) + survey.screen_error**2)
        too_short = margin * errors + CLEARANCE * np.sqrt(drawn) > cut_off
        steps = np.ceil((1 + too_short.sum()) * np.array(STAGE_LENGTHS)).astype(np.int64)
        ends = np.array(sorted(set(np.minimum(steps, len(lengths)).tolist())))
        counts = lengths[ends - 1]
        scales = [
            (1 - counts / total) / counts,
            counts**2 / total,
            (counts * unit * survey.screen_error) ** 2,
        ]
        stages = Stages(
            ends,
            counts.astype(np.float32),
            np.column_stack(scales).astype(np.float32),
            margin,
            cut_off - margin * survey.screen_error - 1e-9,
            inbred_hets,
        )
        shuffled = np.random.default_rng(0).permutation(survey.screen)
        return Screen(cut_off, [np.sort(part) for part in np.split(shuffled, counts)], stages)

    @property
    def person_bytes(self) -> int:
        return (steps_for(sum(map(len, self.variants))) | 1) * STEP_VARIANTS // 4 + 64

    def load(self, matrix: GenotypeMatrix, people: slice) -> Screened:
        own = matrix.select_people(np.arange(people.start, people.stop))
        planes = planes_of(own, self.variants)
        selves = np.arange(len(planes), dtype=np.int32).repeat(2).reshape(-1, 2)
        add_sharing(planes, selves, counts := no_sharing(len(planes)))
        called = counts[:, king.CALLED]
        hets = counts[:, king.BOTH_HETS] / np.maximum(called, 1)
        # KING's formula solved for xx', with the pair's mean heterozygosity for their lower one.
        needed = (1 - hets - (1 - 2 * self.cut_off) * (self.stages.inbred_hets or hets)) / 2
        call_rate = called / sum(map(len, self.variants))
        return Screened(planes, call_rate.astype(np.float32), needed.astype(np.float32))

    def _strip(self, rows: Screened, columns: Screened, lead: int) -> Integers:
        work = Workspace(
            aligned_zeros((self.stages.ends[0], 2, WORDS, GROUP), np.uint64),
            aligned_zeros((2, GROUP), np.int64),
            no_sharing(1)[0],
            np.empty((TILE_ROWS * TILE_COLUMNS, 2), np.int32),
            np.zeros(1, np.int64),
        )
        found = []
        for tile in spans(min(len(columns.planes), lead + len(rows.planes)), TILE_COLUMNS):
            king.screen_pairs(rows, _part(columns, tile), lead - tile.start, self.stages, work)
            found.append(work.pairs[: work.found[0]] + np.array([0, tile.start], np.int32))
        return np.concatenate(found)

    def _between(
        self, rows: Screened, columns: Screened, corner: tuple[int, int], advance: Advance
    ) -> list[Integers]:
        """`corner` has the numbers of the first row and the first column in the whole matrix."""

        def strip(own: slice) -> Integers:
            lead = corner[0] + own.start - corner[1]
            pairs = self._strip(_part(rows, own), columns, lead)
            height = own.stop - own.start
            advance(height * min(len(columns.planes), lead + height / 2))
            return pairs + np.array([corner[0] + own.start, corner[1]], np.int32)

        # With a few strips to each thread, the longest first, all end together.
        height = np.clip(len(rows.planes) // (3 * budget().threads), MIN_TILE_ROWS, TILE_ROWS)
        return parallel_map(strip, reversed(spans(len(rows.planes), int(height))))

    def candidates(
        self, matrix: GenotypeMatrix, rows: slice, most_held: int, advance: Advance
    ) -> Iterator[Integers]:
        """Pairs (i, j), with i in `rows` and j < i. It holds the planes of `most_held` people."""
        if rows.stop <= most_held:
            everyone = self.load(matrix, slice(0, rows.stop))
            yield from self._between(_part(everyone, rows), everyone, (rows.start, 0), advance)
            return
        for band in spans(rows.stop - rows.start, most_held // 2):
            first = rows.start + band.start
            own = self.load(matrix, slice(first, rows.start + band.stop))
            yield from self._between(own, own, (first, first), advance)
            for others in spans(first, most_held // 2):
                corner = first, others.start
                yield from self._between(own, self.load(matrix, others), corner, advance)
            del own


def _part(people: Screened, span: slice) -> Screened:
    return Screened(people.planes[span], people.call_rate[span], people.needed[span])
