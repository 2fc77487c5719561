"""The distribution of a person's liability, given their relatives and everybody's scores.

With A the relationship matrix, liabilities covary by h2 A, plus c2 within a home; standardised
scores by A; and a score and a liability by r A. The score's share r^2 is thus part of h2.
"""

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.pedigree import Pedigree
from famrisk_cli.kernels import relatives
from famrisk_cli.kernels.conditioning import empty_moments
from famrisk_cli.methods.onset.liability import Shares
from famrisk_cli.methods.pedigree_risk.kin import Kin
from famrisk_cli.methods.pedigree_risk.thresholds import Thresholds
from famrisk_cli.resources import parallel_map, thread_spans

# The search also passes through people of whom nothing is known: this many for each relative.
MEMBERS_PER_RELATIVE = 3
SPARE_MEMBERS = 30


def _lists(owners: Integers, wanted: Flags, keys: Integers) -> tuple[Integers, Integers]:
    starts, listed = np.zeros(len(owners) + 1, np.int32), np.empty(owners.size, np.int32)
    relatives.list_by_owner(owners, wanted, keys, starts, listed)
    return starts, listed


def _homes(household: Integers, pedigree: Pedigree) -> Integers:
    """Who shares an environment: a household, or for those who have none, full siblings."""
    if household.min() >= 0:
        return household
    sibship = np.where(pedigree.sibship >= 0, pedigree.sibship + len(pedigree), -1)
    return np.where(household >= 0, household, sibship)


class Relatives:
    """What is known of everybody in a pedigree, laid out for conditioning."""

    def __init__(
        self, kin: Kin, thresholds: Thresholds, score: Floats | None, by_household: bool
    ) -> None:
        pedigree, descent = kin.pedigree, kin.relationship
        self.kind, self.bound = thresholds.evidence(pedigree, kin.status)
        score = np.full(len(pedigree), np.nan) if score is None else score
        informative: Flags = (self.kind != relatives.UNKNOWN) | ~np.isnan(score)
        household = pedigree.household if by_household else np.full(len(pedigree), -1)
        children, residents = parallel_map(
            lambda owned: _lists(*owned, kin.precedence),
            [(descent.sources, descent.ancestry(informative)), (household[:, None], informative)],
        )
        self._descent = descent
        self._links = relatives.Links(*children, *residents, household, informative)
        score, homes = np.ascontiguousarray(score, np.float64), _homes(household, pedigree)
        self._evidence = relatives.Evidence(self.kind, self.bound, score, homes)

    def moments(self, people: Integers, shares: Shares, nearest: int) -> tuple[Floats, Floats]:
        """The mean and variance of liability's normal part, given so many `nearest` relatives."""
        people, scale = np.ascontiguousarray(people, np.int64), shares.scale
        values = np.array(
            [shares.heritability, shares.environment, shares.score_correlation, scale.tail], float
        )
        moments = np.empty((len(people), 2))
        room, coordinates = MEMBERS_PER_RELATIVE * nearest + SPARE_MEMBERS, 2 * nearest + 2
        # The last step of a search can pass `room` by a person and two parents.
        places = room + 4

        def work(span: slice) -> None:
            search = relatives.Search(
                nearest,
                room,
                np.zeros(len(self.kind), np.int32),
                np.empty((relatives.LISTS, 2 * places), np.int64),
                np.empty(relatives.CHOSEN + 1, np.int64),
                np.zeros((places, places)),
            )
            scratch = empty_moments(coordinates)
            known = self._descent, self._links, self._evidence, values, scale.cuts
            relatives.condition_on_relatives(people[span], *known, search, *scratch, moments[span])

        parallel_map(work, thread_spans(len(people)))
        return moments[:, 0], moments[:, 1]
