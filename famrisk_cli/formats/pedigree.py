"""Linking a pedigree's rows to their parents', and checking that they agree."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import (
    Flags,
    Integers,
    Text,
    join_text,
    positions,
    take,
    text_bytes,
    to_numpy,
)
from famrisk_cli.data.fingerprints import all_differ, fingerprints, match_distinct
from famrisk_cli.data.pedigree import Pedigree
from famrisk_cli.data.samples import FEMALE, MALE, UNKNOWN_SEX, Samples
from famrisk_cli.errors import InputError
from famrisk_cli.formats.pedigree_rows import PedigreeRows
from famrisk_cli.formats.tables.table import Table
from famrisk_cli.formats.traits import (
    YES_NO,
    coded_numbers,
    read_ages,
    read_birth_years,
    read_onsets,
)
from famrisk_cli.kernels.names import SLOT_BITS, find_nearby
from famrisk_cli.messages import note, some, warn
from famrisk_cli.resources import require_memory, run_each

BYTES_PER_PERSON = 200


def _scoped(scope: Text | None, labels: Text) -> Text:
    return labels if scope is None else join_text(scope, labels, separator="\t")


def _note_other_families(samples: Samples, scope: Text, parents: Integers) -> None:
    changes = np.append(False, to_numpy(pc.not_equal(scope[1:], scope[:-1])))
    run_of_rows = changes.cumsum(dtype=np.int32)
    side, children = np.nonzero((parents >= 0) & (run_of_rows[parents] != run_of_rows))
    apart = to_numpy(pc.not_equal(take(scope, children), take(scope, parents[side, children])))
    if len(children := np.unique(children[apart])):
        names = some(samples.labels(children[:3]))
        note(f"{len(children):,} people ({names}) have a parent whose IID is in another FID.")


def _link_parents(table: PedigreeRows) -> tuple[Integers, Samples]:
    """2 x people: the fathers' and mothers' rows; and the parents who come after the table's."""
    samples, scope, rows = table.samples, table.scope, np.empty((2, len(table.samples)), np.int64)
    # An IID that names one person may be a parent in another FID.
    within = None if all_differ(samples.prints) else scope
    everyone = _scoped(within, samples.iid)

    def link_nearby(side: int) -> tuple[Text, Integers]:
        named, given = table.labels(("father_id", "mother_id")[side])
        wanted, recent = _scoped(within, named), np.zeros(1 << SLOT_BITS, np.int32)
        find_nearby(*text_bytes(everyone), *text_bytes(wanted), recent, rows[side])
        rows[side, ~given] = -1
        left = np.flatnonzero(given & (rows[side] < 0))
        return take(named, left), side * len(samples) + left

    labels, places = zip(*map(link_nearby, range(2)), strict=True)
    named, left = pa.concat_arrays(labels), np.concatenate(places)
    scopes = None if scope is None else take(scope, left % len(samples))
    wanted = named if within is None else _scoped(scopes, named)
    prints = samples.prints if within is None else fingerprints(everyone)
    rows.flat[left] = found = match_distinct(wanted, fingerprints(wanted), everyone, prints)
    if scope is not None and within is None:
        _note_other_families(samples, scope, rows)
    absent = Samples(scopes, named, samples.source).take(found < 0)
    keys = _scoped(absent.fid, absent.iid)
    first, which = np.unique(positions(keys, keys), return_inverse=True)
    rows.flat[left[found < 0]] = len(samples) + which
    added = absent.take(first)
    return rows, added if scope is not None else Samples(added.iid, added.iid, samples.source)


def _refuse(samples: Samples, who: Flags, problem: str) -> None:
    if who.any():
        raise InputError(f"{samples.source}: {some(samples.labels(who))} {problem}")


def _sexes(samples: Samples, stated: Integers, parents: Integers) -> Integers:
    """The stated sexes, and where a parent has none, that of their role."""
    roles = np.zeros((2, len(samples) + 1), bool)
    roles[0, parents[0]] = roles[1, parents[1]] = True
    is_father, is_mother = roles[:, :-1]
    fix = "Correct the sex (1 or M is male, 2 or F female) or the children's parent columns."
    _refuse(samples, is_father & is_mother, f"cannot be both a father and a mother. {fix}")
    _refuse(samples, is_father & (stated == FEMALE), f"cannot be female and a father. {fix}")
    _refuse(samples, is_mother & (stated == MALE), f"cannot be male and a mother. {fix}")
    return np.select([is_father, is_mother], [np.int8(MALE), np.int8(FEMALE)], stated)


def _genomes(table: PedigreeRows) -> Integers:
    """Each person's own row; for identical twins, the row of the one whose ID sorts first."""
    samples, genome = table.samples, np.arange(len(table.samples))
    if table.has("mz_twin"):
        labels, given = table.labels("mz_twin")
        twins = np.flatnonzero(given)
        twins = twins[samples.take(twins).order()]
        keys = take(_scoped(table.scope, labels), twins)
        genome[twins] = twins[positions(keys, keys)]
        if len(alone := twins[np.bincount(genome)[genome[twins]] == 1]):
            warn(
                f"Nobody of the same FID shares the mz_twin label of {some(samples.labels(alone))}."
            )
    return genome


def _shared_by_twins(pedigree: Pedigree, values: Integers, unknown: int, what: str) -> Integers:
    """`values`, with what is known of one identical twin given to all of them."""
    copies = np.flatnonzero(pedigree.genome != np.arange(len(pedigree)))
    agreed = values.copy()
    np.maximum.at(agreed, pedigree.genome[copies], values[copies])
    agreed[copies] = agreed[pedigree.genome[copies]]
    at_odds = pedigree.genome[(values != agreed) & (values != unknown)]
    _refuse(
        pedigree.samples,
        np.isin(pedigree.genome, at_odds[:1]),
        f"share an mz_twin label but have different {what}. Give each set of identical twins its "
        "own label, and everyone else NA.",
    )
    return agreed


def _households(table: PedigreeRows) -> Integers:
    if not table.has("household"):
        return np.full(len(table.samples), -1)
    labels, given = table.labels("household")
    return np.where(given, to_numpy(pc.dictionary_encode(labels).indices, -1), np.int64(-1))


def link_pedigree(table: PedigreeRows) -> Pedigree:
    """Who descends from whom, as yet without ages. Its first rows are the table's.

    Cycles and too great a depth are refused by `descent_order`, on the way to any relationship.
    """
    count = len(table.samples)
    require_memory(BYTES_PER_PERSON * count, f"A pedigree of {count:,} people")
    (parents, unlisted), (genome, household) = run_each(
        partial(_link_parents, table), lambda: (_genomes(table), _households(table))
    )
    unknown, nobody = np.full(count, np.nan), np.zeros(count, bool)
    pedigree = Pedigree(
        table.samples,
        count,
        parents[0],
        parents[1],
        table.sex,
        genome,
        household,
        age=unknown,
        onset_age=unknown,
        birth_year=unknown,
        proband=nobody,
    ).with_unrelated(unlisted)
    pedigree = replace(pedigree, sex=_sexes(pedigree.samples, pedigree.sex, parents))
    if table.has("mz_twin"):
        pedigree = replace(
            pedigree,
            father=_shared_by_twins(pedigree, pedigree.father, -1, "fathers"),
            mother=_shared_by_twins(pedigree, pedigree.mother, -1, "mothers"),
            sex=_shared_by_twins(pedigree, pedigree.sex, UNKNOWN_SEX, "sexes"),
        )
    note(
        f"Pedigree: {count:,} people, {(parents >= 0).any(axis=0).sum():,} with a known "
        f"parent, and {len(unlisted):,} parents who have no row."
    )
    return pedigree


def read_probands(table: Table) -> Flags:
    name = table.find("proband")
    if name is None:
        return np.zeros(len(table), bool)
    advice = "Write 1 for a person through whom the family was recruited, and 0 for the others."
    values = coded_numbers(table, name, YES_NO, advice)
    if (strange := ~np.isin(np.nan_to_num(values), (0, 1))).any():
        table.fail(name, strange, f"is neither 0 nor 1. {advice}")
    return np.asarray(values == 1)


def with_ages(
    pedigree: Pedigree, table: Table, age_column: str | None = None, outcome: str = "status"
) -> Pedigree:
    """With the ages, onsets, birth years and probands of the table of its first rows."""
    rest = (0, len(pedigree) - len(table))
    years = (read_ages(table, age_column), read_onsets(table, outcome), read_birth_years(table))
    age, onset, born = (np.pad(own, rest, constant_values=np.nan) for own in years)
    proband = np.pad(read_probands(table), rest)
    return replace(pedigree, age=age, onset_age=onset, birth_year=born, proband=proband)
