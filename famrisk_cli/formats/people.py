"""Tables with a row per person: opening them, and their IDs."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import (
    Flags,
    Text,
    factorize,
    holds_any,
    positions,
    take,
    text,
    to_arrow,
    to_numpy,
)
from famrisk_cli.data.samples import MAX_PEOPLE, Samples
from famrisk_cli.formats.canrisk import read_canrisk
from famrisk_cli.formats.conventions import apply_conventions, plink_names
from famrisk_cli.formats.tables.delimited import NoRowsError
from famrisk_cli.formats.tables.table import Table, open_table
from famrisk_cli.messages import note, some, warn
from famrisk_cli.options.declare import File
from famrisk_cli.resources import require_memory

NUMBERED_IDS = ("eid", "f.eid", "n_eid", "participant.eid", "person_id")
IID_NAMES = ("IID", *NUMBERED_IDS, "sample_id", "participant_id", "individual_id", "ID_2", "ID")
FID_NAMES = ("FID", "famid", "family_id", "ID_1")
# What R and pandas call the row numbers that they save.
ROW_NAMES = ("", "Unnamed: 0", "__index_level_0__")
# A measurement or a short code: hardly an ID or a label, whose spelling would matter.
SURELY_A_NUMBER = re.compile(r"-?(\d{1,2}|\d+\.\d+(?<!\.0)([eE][+-]?\d+)?|\d{1,3}\.0|\de-\d+)")
JOIN_BYTES = 64
# A table of no more columns is read whole, so that it is never parsed twice.
MAX_COLUMNS_READ_WHOLE = 32
# pgsc_calc's results have a row per person and score.
SCORE_NAME, SCORE_SUM = "PGS", "SUM"
ADJUSTED_SCORES = ("AVG", "Z_MostSimilarPop", "Z_norm1", "Z_norm2", "percentile_MostSimilarPop")


class People:
    """A table and who its rows are. Name columns to `table.want` before using `samples`."""

    def __init__(self, table: Table, samples: Samples | None = None) -> None:
        self.table = table
        if samples is not None:
            self.samples = samples

    @cached_property
    def samples(self) -> Samples:
        return _people_in(self.table)

    @property
    def value_columns(self) -> list[str]:
        """The named columns other than the IDs."""
        ids = {self.table.find(*IID_NAMES), self.table.find(*FID_NAMES), *ROW_NAMES}
        ids |= self.table.auxiliary
        return [name for name in self.table.names if name not in ids]


def _check_rounding(table: Table, name: str, ids: Text) -> None:
    """R writes the ID 100000 as 1e+05, and spreadsheets write long ones as 1.23457E+11."""
    if holds_any(ids, b"+"):
        rounded = take(ids, to_numpy(pc.match_substring_regex(ids, r"^\d([.,]\d+)?[eE]\+\d+$")))
        if len(rounded):
            warn(
                f"{table.path}, column {name}: {len(rounded):,} IDs such as {rounded[0]} look like "
                "numbers in scientific notation. They are compared as text: save IDs as text."
            )


def samples_of(table: Table) -> Samples:
    """The table's IDs, which may repeat."""
    iid_name, fid_name = table.require(*IID_NAMES), table.find(*FID_NAMES)
    fid_is_iid = fid_name is not None and table.are_equal(fid_name, iid_name)
    iid = table.ids(iid_name)
    if iid.null_count:
        table.fail(iid_name, to_numpy(pc.is_null(iid)), "is no ID. Fill it in or remove the row.")
    _check_rounding(table, iid_name, iid)
    fid = iid if fid_is_iid else table.ids(fid_name) if fid_name else None
    return Samples.of(fid, iid, str(table.path))


def _people_in(table: Table) -> Samples:
    require_memory(JOIN_BYTES * len(table), f"Matching the people of {table.path}")
    note(f"Read {len(table):,} people from {table.path}.")
    return samples_of(table).require_unique()


def require_numbered(table: Table) -> None:
    """A biobank's own IDs are whole numbers, so any other has been through a spreadsheet."""
    name = table.require(*IID_NAMES)
    if name in NUMBERED_IDS:
        ids = table.ids(name)
        if (wrong := to_numpy(pc.invert(pc.match_substring_regex(ids, r"^-?\d+$")))).any():
            table.fail(name, wrong, "is not a participant's number. Save IDs as plain digits.")


def open_people(
    file: File, name_headerless: Callable[[list[str]], Sequence[str] | None] | None = None
) -> Table:
    """The header of a table of people. Its IDs come with the first column that is used."""
    table = open_table(
        file,
        IID_NAMES,
        name_headerless=name_headerless or partial(plink_names, Path(file)),
        max_rows=MAX_PEOPLE,
        is_number=lambda name, cell: not name.endswith("id") and SURELY_A_NUMBER.fullmatch(cell),
        special=read_canrisk,
    )
    apply_conventions(table)
    table.want([table.require(*IID_NAMES), table.find(*FID_NAMES)])
    return table


def _column_per_score(long: Table) -> People:
    """pgsc_calc's results with a row per person. `PGS000001_Z_norm2` and the like are auxiliary."""
    measures = [name for name in map(long.find, (SCORE_SUM, *ADJUSTED_SCORES)) if name]
    long.want([SCORE_NAME, "sampleset", *measures])
    rows, (score, scores) = samples_of(long), factorize(long.text(SCORE_NAME))
    if (score < 0).any():
        long.fail(SCORE_NAME, score < 0, "names no score. Fill it in or remove the row.")
    kept = np.arange(len(long))
    if long.find("sampleset"):
        sampleset, samplesets = factorize(long.text("sampleset"))
        if "reference" in samplesets and len(samplesets) > 1:
            kept = np.flatnonzero(sampleset != samplesets.index("reference"))
            note(f"{long.path}: the people of the reference panel are left out.")
    rows, score = rows.take(kept), score[kept]
    first, person = np.unique(rows.first_rows(), return_inverse=True)
    samples, cell = rows.take(first), score.astype(np.int64) * len(first) + person
    size = len(scores) * len(samples)
    require_memory(8 * (1 + len(measures)) * size, f"Reading {long.path}")
    if (repeated := np.bincount(cell)[cell] > 1).any():
        problem = "has the same score twice. Give each person one row for each score."
        long.fail(long.require(*IID_NAMES), int(kept[repeated][-1]), problem)
    columns = {"IID": samples.iid} if samples.fid is None else samples.columns()
    for measure in measures:
        values = np.full(size, np.nan)
        values[cell] = long.numbers(measure)[kept]
        names = scores if measure == measures[0] else [f"{name}_{measure}" for name in scores]
        columns |= dict(zip(names, map(to_arrow, values.reshape(len(scores), -1)), strict=True))
    note(f"Read {len(samples):,} people from {long.path}, with the sums of {some(scores)}.")
    table = Table(long.path, [*columns], dict(enumerate(columns.values())))
    table.auxiliary = columns.keys() - set(scores)
    return People(table, samples)


def read_people(file: File) -> People:
    """A table with one row per person. Of a wide one, only the header is read as yet."""
    table = open_people(file)
    if table.find(SCORE_NAME) and table.find(SCORE_SUM):
        table.want(table.names[:MAX_COLUMNS_READ_WHOLE])
        if table.find("sampleset") or not table.holds_numbers(SCORE_NAME):
            return _column_per_score(table)
    if len(table.names) > MAX_COLUMNS_READ_WHOLE:
        return People(table)
    return People(table, _people_in(table.read_only()))


def read_labelled_ids(file: File, column: str, label: str) -> tuple[Samples, Flags]:
    """As `read_id_list`, and who has this label in a column that the list may have."""
    try:
        table = open_people(file, lambda row: ["FID", "IID"] if len(row) > 1 else ["IID"])
        samples = samples_of(table.read_only(lambda name: name == column))
    except NoRowsError:
        note(f"{file} lists nobody.")
        return Samples(None, text([]), str(file)), np.zeros(0, bool)
    first, labelled = ~samples.repeated(), np.zeros(len(samples), bool)
    if column and table.find(column):
        labelled = positions(table.words(column), text([label])) >= 0
    return samples.take(first), labelled[first]


def read_id_list(file: File) -> Samples:
    """The people of `--keep` or `--remove`: with no header, FID and IID, or IID alone."""
    return read_labelled_ids(file, "", "")[0]
