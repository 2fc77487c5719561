"""Each person's liability given their nearest relatives, at the same cost in any pedigree."""

import math
from typing import NamedTuple

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.kernels.compiler import inline, kernel
from famrisk_cli.kernels.conditioning import ABOVE, EXACTLY, condition
from famrisk_cli.kernels.descent import Descent
from famrisk_cli.kernels.skewed import cut_at

# A kind of evidence beside those of `condition`: none.
UNKNOWN, SCORED = -1, -2
# How a search goes on from a person: not at all, to children, or to parents as well.
STAY, DOWN, UP = 0, 1, 2
# The rows of the scratch array `lists`; `tally` holds the lengths of the first three.
MEMBERS, QUEUE, CHOSEN, MODE, PLACE, KIND, SLOT, HOME, LISTS = range(9)


class Links(NamedTuple):
    """The lists of `list_by_owner`, by parent and by household, and who has any evidence."""

    first_child: Integers
    children: Integers
    first_resident: Integers
    residents: Integers
    household: Integers
    informative: Flags


class Evidence(NamedTuple):
    """Each person's `kind` of evidence about a `bound`, score, and shared environment."""

    kind: Integers
    bound: Floats
    score: Floats
    home: Integers


class Search(NamedTuple):
    """The limits of a search, and its scratch arrays. `slot` and `related` start as zeros."""

    max_relatives: int
    max_members: int
    slot: Integers
    lists: Integers
    tally: Integers
    related: Floats


@inline
def _sort(listed: Integers, start: int, end: int, keys: Integers) -> None:
    """Shell's sort: an insertion sort for the usual few, and not quadratic for a sire's many."""
    gap = end - start
    while gap > 1:
        gap = max(gap // 3, 1)
        for place in range(start + gap, end):
            row, at = listed[place], place
            while at >= start + gap and keys[listed[at - gap]] > keys[row]:
                listed[at] = listed[at - gap]
                at -= gap
            listed[at] = row


@kernel
def list_by_owner(
    owners: Integers, wanted: Flags, keys: Integers, starts: Integers, listed: Integers
) -> None:
    """`listed[starts[k]:starts[k + 1]]` become the wanted rows that have owner k, by key."""
    for row in range(len(wanted)):
        for side in range(owners.shape[1]):
            if wanted[row] and owners[row, side] >= 0:
                starts[owners[row, side]] += 1
    for owner in range(1, len(starts)):
        starts[owner] += starts[owner - 1]
    for row in range(len(wanted)):
        for side in range(owners.shape[1]):
            if wanted[row] and owners[row, side] >= 0:
                starts[owners[row, side]] -= 1
                listed[starts[owners[row, side]]] = row
    for owner in range(len(starts) - 1):
        _sort(listed, starts[owner], starts[owner + 1], keys)


@inline
def _visit(row: int, mode: int, informative: Flags, search: Search) -> None:
    slot, lists, tally = search.slot, search.lists, search.tally
    if slot[row] == 0:
        tally[MEMBERS] += 1
        slot[row] = tally[MEMBERS]
        lists[MEMBERS, slot[row]], lists[MODE, slot[row]] = row, STAY
        if informative[row] and tally[MEMBERS] > 1:
            lists[CHOSEN, tally[CHOSEN]] = row
            tally[CHOSEN] += 1
    if mode > lists[MODE, slot[row]]:
        lists[MODE, slot[row]], lists[QUEUE, tally[QUEUE]] = mode, row
        tally[QUEUE] += 1


@inline
def _is_full(search: Search) -> bool:
    tally = search.tally
    return tally[CHOSEN] >= search.max_relatives or tally[MEMBERS] >= search.max_members


@inline
def _gather(person: int, sources: Integers, links: Links, search: Search) -> None:
    """Breadth first through blood relatives, each with both parents, and then the household."""
    first_child, children, first_resident, residents, household, informative = links
    slot, lists, tally = search.slot, search.lists, search.tally
    tally[MEMBERS], tally[QUEUE], tally[CHOSEN] = 0, 0, 0
    _visit(person, UP, informative, search)
    turn = 0
    while turn < tally[QUEUE] and not _is_full(search):
        row = lists[QUEUE, turn]
        turn += 1
        for side in (1, 0):
            if lists[MODE, slot[row]] == UP and sources[row, side] >= 0:
                _visit(sources[row, side], UP, informative, search)
        for at in range(first_child[row], first_child[row + 1]):
            if _is_full(search):
                break
            _visit(children[at], DOWN, informative, search)
            for parent in sources[children[at]]:
                if parent >= 0:
                    _visit(parent, STAY, informative, search)
    own = household[person]
    if own >= 0:
        for at in range(first_resident[own], first_resident[own + 1]):
            if _is_full(search):
                break
            _visit(residents[at], STAY, informative, search)


@inline
def _relate(members: Integers, count: int, descent: Descent, search: Search) -> None:
    """The members' relationships, oldest first, by the tabular method. Places count from 1."""
    sources, _, generation, inbreeding, mendelian = descent
    slot, related = search.slot, search.related
    for place in range(2, count + 1):
        row, at = members[place], place
        while at > 1 and generation[members[at - 1]] > generation[row]:
            members[at] = members[at - 1]
            at -= 1
        members[at] = row
    for place in range(1, count + 1):
        slot[members[place]] = place
    for place in range(1, count + 1):
        row = members[place]
        variance = mendelian[row]
        for parent in sources[row]:
            if parent >= 0 and slot[parent] == 0:
                is_twin = sources[row, 0] == sources[row, 1]
                variance += (0.5 if is_twin else 0.25) * (1.0 + inbreeding[parent])
        father = slot[sources[row, 0]] if sources[row, 0] >= 0 else 0
        mother = slot[sources[row, 1]] if sources[row, 1] >= 0 else 0
        for other in range(np.uint64(1), np.uint64(place)):
            shared = 0.5 * (related[father, other] + related[mother, other])
            related[place, other], related[other, place] = shared, shared
        related[place, place] = variance + 0.5 * (related[place, father] + related[place, mother])


@inline
def _line_up(
    person: int, count: int, sources: Integers, kind: Integers, score: Floats, lists: Integers
) -> int:
    """The coordinates: the person, the unaffected, the affected, parents, onsets, then scores.

    They are conditioned on from the last: exact steps first, then in the order of PRS-FH.
    """
    lists[PLACE, 0], lists[KIND, 0] = person, UNKNOWN
    size = 1
    for stage in range(4):
        for at in range(count - 1, -1, -1):
            row = lists[CHOSEN, at]
            is_parent = row == sources[person, 0] or row == sources[person, 1]
            own_stage = 3 if kind[row] == EXACTLY else 2 if is_parent else int(kind[row] == ABOVE)
            if kind[row] != UNKNOWN and own_stage == stage:
                lists[PLACE, size], lists[KIND, size] = row, kind[row]
                size += 1
    for at in range(count - 1, -2, -1):
        row = lists[CHOSEN, at] if at >= 0 else person
        if not math.isnan(score[row]):
            lists[PLACE, size], lists[KIND, size] = row, SCORED
            size += 1
    return size


@inline
def _fill_covariance(
    size: int, shares: Floats, home: Integers, search: Search, covariance: Floats
) -> None:
    heritability, environment, correlation, tail = shares[0], shares[1], shares[2], shares[3]
    rows, kinds = search.lists[PLACE], search.lists[KIND]
    slots, homes, liabilities = search.lists[SLOT], search.lists[HOME], np.uint64(0)
    for one in range(np.uint64(size)):
        slots[one], homes[one] = search.slot[rows[one]], home[rows[one]]
        own, row, own_home = search.related[slots[one]], covariance[one], homes[one]
        if kinds[one] == SCORED:
            for other in range(liabilities):
                row[other] = own[np.uint64(slots[other])] * correlation
            for other in range(liabilities, one + np.uint64(1)):
                row[other] = own[np.uint64(slots[other])]
        else:
            shared = environment if own_home >= 0 else 0.0
            for other in range(one):
                together = shared if own_home == homes[other] else 0.0
                row[other] = heritability * own[np.uint64(slots[other])] + together
            row[one] = 1.0 - tail * tail + heritability * (own[slots[one]] - 1.0)
            liabilities += np.uint64(1)


@kernel
def condition_on_relatives(
    people: Integers,
    descent: Descent,
    links: Links,
    evidence: Evidence,
    shares: Floats,
    cuts: Floats,
    search: Search,
    mean: Floats,
    covariance: Floats,
    moments: Floats,
) -> None:
    """`shares` is heritability, shared environment, the score's correlation and the tail.

    `cuts` turn bounds into thresholds. The `moments` are of liability's normal part. A person's own
    `kind` and `bound` are never read. `mean` and `covariance` are scratch.
    """
    (kind, bound, score, home), lists = evidence, search.lists
    for turn, person in enumerate(people):
        _gather(person, descent.sources, links, search)
        members, count = lists[MEMBERS], search.tally[MEMBERS]
        _relate(members, count, descent, search)
        chosen = min(search.tally[CHOSEN], search.max_relatives)
        size = _line_up(person, chosen, descent.sources, kind, score, lists)
        _fill_covariance(size, shares, home, search, covariance)
        for at in range(size):
            mean[at] = 0.0
        for on in range(size - 1, 0, -1):
            row, is_score = lists[PLACE, on], lists[KIND, on] == SCORED
            value, tail = (score[row], 0.0) if is_score else (cut_at(cuts, bound[row]), shares[3])
            known_as = EXACTLY if is_score else kind[row]
            condition(mean, covariance, on, on, 0.0, tail, known_as, value)
        moments[turn, 0], moments[turn, 1] = mean[0], covariance[0, 0]
        for place in range(1, count + 1):
            search.slot[members[place]] = 0
