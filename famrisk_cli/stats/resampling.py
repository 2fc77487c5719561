"""Folds and validation sets: stratified by status, whole families, whatever the row order."""

from collections.abc import Sequence

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.samples import Samples
from famrisk_cli.errors import InputError


def _allot(count: int, worth: Floats, members: Floats, held: Floats, shares: Floats) -> Integers:
    """How many of `count` like families each part gets. The emptiest part is served first."""
    allotted = np.zeros(len(shares), np.int64)
    while count:
        part = int(np.argmin((held + members / 2) @ worth / shares))
        batch = max(1, int(count * shares[part] / 2))
        allotted[part] += batch
        held[part] += batch * members
        count -= batch
    return allotted


def _family_numbers(families: Integers) -> Integers:
    """Families renumbered from 0 by first appearance, so that their labels do not matter."""
    _, first, numbers = np.unique(families, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[numbers]


def split_people(
    samples: Samples,
    cases: Flags | None,
    shares: Sequence[float],
    seed: int,
    families: Integers | None = None,
) -> Integers:
    """Each person's part, from 0. Part k gets about `shares[k]` of the cases and of the others.

    `cases` is None for a quantitative trait. `families` is by default `samples.families()`.
    """
    order = samples.order()
    family = _family_numbers((samples.families() if families is None else families)[order])
    size = np.bincount(family)
    affected = np.bincount(family if cases is None else family[cases[order]], minlength=len(size))
    totals = np.maximum([affected.sum(), size.sum() - affected.sum()], 1)
    # Large families go first, so that the small ones can even the parts out.
    kind = -(size * (size.max() + 1) + affected)
    shuffled = np.random.default_rng(seed).permutation(len(size))
    queue = shuffled[np.argsort(kind[shuffled], kind="stable")]
    fractions = np.array(shares) / sum(shares)
    held = np.zeros((len(fractions), 2))
    part_of_family = np.empty(len(size), np.int64)
    for alike in np.split(queue, np.flatnonzero(np.diff(kind[queue])) + 1):
        members = np.array([affected[alike[0]], size[alike[0]] - affected[alike[0]]], float)
        # The small share of the other stratum breaks ties toward the part with fewer people.
        worth = (members + 1e-6) / totals
        allotted = _allot(len(alike), worth, members, held, fractions)
        part_of_family[alike] = np.repeat(np.arange(len(fractions)), allotted)
    parts = np.empty(len(samples), np.int64)
    parts[order] = part_of_family[family]
    return parts


def assign_folds(
    samples: Samples, cases: Flags | None, folds: int, seed: int, families: Integers | None = None
) -> Integers:
    """Each person's fold, from 0. No fold is empty."""
    parts = split_people(samples, cases, [1.0] * folds, seed, families)
    if (filled := np.count_nonzero(np.bincount(parts))) < folds:
        raise InputError(
            f"The families in {samples.source} fill only {filled} of {folds} folds, and a family "
            "is never split. Ask for fewer folds or, if FID is not a family, set it to 0."
        )
    return parts


def validation_set(
    samples: Samples, cases: Flags | None, share: float, seed: int, families: Integers | None = None
) -> Flags:
    """Who is held out: about `share` of the people. Neither side is empty."""
    held_out = split_people(samples, cases, [1 - share, share], seed, families) == 1
    if held_out.all() or not held_out.any():
        raise InputError(
            f"{samples.source} has too few families to hold {share:.0%} of its people out, and a "
            "family is never split. Add people or, if FID is not a family, set it to 0."
        )
    return held_out
