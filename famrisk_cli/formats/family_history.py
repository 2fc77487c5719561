"""The family history table."""

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.data.family_history import COUNTS, MOST_SIBLINGS, RELATIVES, FamilyHistory
from famrisk_cli.errors import InputError
from famrisk_cli.formats.people import YES_NO, coded_numbers
from famrisk_cli.formats.tables import Table
from famrisk_cli.messages import note, some, warn

UNKNOWN_WORDS = {word: value for word, value in YES_NO.items() if np.isnan(value)}


def _read_status(table: Table, name: str, values: Floats, plink_coded: bool) -> Floats:
    unaffected = int(plink_coded and not (values == 0).any())
    wrong = ~(np.isnan(values) | (values == unaffected) | (values == unaffected + 1))
    if wrong.any():
        problem = "does not fit the column's other values, so its coding is ambiguous."
        table.fail(name, wrong, f"{problem} Write 1 for affected, 0 for not, and NA for unknown.")
    status = values - unaffected
    note(
        f"{name}: coded {unaffected}/{unaffected + 1}; {(status == 1).sum():,} affected, "
        f"{(status == 0).sum():,} unaffected, {np.isnan(status).sum():,} unknown."
    )
    return status


def _read_count(table: Table, name: str) -> Floats:
    advice = f"Write a whole number from 0 to {MOST_SIBLINGS}, or NA if it is unknown."
    values = coded_numbers(table, name, UNKNOWN_WORDS, advice)
    if (wrong := (values < 0) | (values > MOST_SIBLINGS) | (values > np.floor(values))).any():
        table.fail(name, wrong, f"is not a number of siblings. {advice}")
    return values


def _check_siblings(table: Table, history: FamilyHistory) -> None:
    affected, total = history.n_affected_siblings, history.n_siblings
    for name, wrong, problem in (
        ("n_affected_siblings", affected > total, "is more than the number of siblings"),
        (
            "n_affected_siblings",
            abs(np.minimum(affected, 1) - history.sibling) > 0,
            "contradicts the column sibling",
        ),
        (
            "n_siblings",
            (history.n_brothers < 0)
            | (history.n_sisters < 0)
            | (history.n_brothers + history.n_sisters > total),
            "is fewer than the brothers and sisters",
        ),
    ):
        if wrong.any():
            table.fail(table.require(name), wrong, f"{problem}. Correct one, or write NA.")
    if contradictory := ((history.sibling == 1) & (total == 0)).sum():
        warn(
            f"{contradictory:,} people in {table.path} have an affected sibling but no siblings. "
            "They are taken to have no siblings."
        )


def read_family_history(table: Table) -> FamilyHistory:
    """One history per row of the table."""
    found = {own: name for own in (*RELATIVES, *COUNTS) if (name := table.find(own))}
    if found.keys().isdisjoint((*RELATIVES, "n_affected_siblings")):
        raise InputError(
            f"{table.path} has none of the columns mother, father and sibling. Its columns are "
            f"{some(table.names, 30)}. Rename them, or make the table with `famrisk import-fh`."
        )
    advice = "Write 1 or yes for affected, 0 or no for not, and NA if it is unknown."
    columns = {
        own: coded_numbers(table, name, YES_NO, advice)
        if own in RELATIVES
        else _read_count(table, name)
        for own, name in found.items()
    }
    # A column of nothing but 1s is read as its neighbours are.
    plink_coded = any((columns[own] == 2).any() for own in RELATIVES if own in found)
    for own in (own for own in RELATIVES if own in found):
        columns[own] = _read_status(table, found[own], columns[own], plink_coded)
    history = FamilyHistory.of(len(table), **columns)
    _check_siblings(table, history)
    return history
