"""The family history table."""

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats
from famrisk_cli.data.family_history import COUNTS, MOST_SIBLINGS, RELATIVES, FamilyHistory
from famrisk_cli.errors import InputError
from famrisk_cli.formats.people import YES_NO, coded_numbers
from famrisk_cli.formats.tables import Table
from famrisk_cli.messages import note, some, warn
from famrisk_cli.resources import parallel_map

UNKNOWN_WORDS = {word: value for word, value in YES_NO.items() if np.isnan(value)}


def _read_status(table: Table, name: str, values: Floats, plink_coded: bool) -> Floats:
    low = int(plink_coded and not (values == 0).any())
    unaffected, affected, unknown = values == low, values == low + 1, np.isnan(values)
    if (wrong := ~(unaffected | affected | unknown)).any():
        problem = "does not fit the column's other values, so its coding is ambiguous."
        table.fail(name, wrong, f"{problem} Write 1 for affected, 0 for not, and NA for unknown.")
    note(
        f"{name}: coded {low}/{low + 1}; {np.count_nonzero(affected):,} affected, "
        f"{np.count_nonzero(unaffected):,} unaffected, {np.count_nonzero(unknown):,} unknown."
    )
    return values - low if low else values


def _read_count(table: Table, name: str) -> Floats:
    advice = f"Write a whole number from 0 to {MOST_SIBLINGS}, or NA if it is unknown."
    values = coded_numbers(table, name, UNKNOWN_WORDS, advice)
    if (wrong := (values < 0) | (values > MOST_SIBLINGS) | (values > np.floor(values))).any():
        table.fail(name, wrong, f"is not a number of siblings. {advice}")
    return values


def _check_siblings(table: Table, history: FamilyHistory) -> None:
    def refuse(name: str, wrong: Flags, problem: str) -> None:
        if wrong.any():
            table.fail(table.require(name), wrong, f"{problem}. Correct one, or write NA.")

    affected, total = history.n_affected_siblings, history.n_siblings
    if table.find(name := "n_affected_siblings"):
        refuse(name, affected > total, "is more than the number of siblings")
        refuse(name, abs(np.minimum(affected, 1) - history.sibling) > 0, "contradicts sibling")
    if name := table.find("n_brothers", "n_sisters") or "":
        brothers, sisters = history.n_brothers, history.n_sisters
        refuse(name, total > MOST_SIBLINGS, f"makes over {MOST_SIBLINGS} siblings in all")
        too_many = np.fmax(brothers + sisters, np.fmax(brothers, sisters)) > total
        refuse("n_siblings", too_many, "is fewer than the brothers and sisters")
    if contradictory := np.count_nonzero((history.sibling == 1) & (total == 0)):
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

    def read(own: str) -> Floats:
        if own in COUNTS:
            return _read_count(table, found[own])
        advice = "Write 1 or yes for affected, 0 or no for not, and NA if it is unknown."
        return coded_numbers(table, found[own], YES_NO, advice)

    columns = dict(zip(found, parallel_map(read, found), strict=True))
    relatives = [own for own in RELATIVES if own in found]
    # A column of nothing but 1s is read as its neighbours are.
    plink_coded = any((columns[own] == 2).any() for own in relatives)
    for own in relatives:
        columns[own] = _read_status(table, found[own], columns[own], plink_coded)
    history = FamilyHistory.of(len(table), **columns)
    _check_siblings(table, history)
    return history
