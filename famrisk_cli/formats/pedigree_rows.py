"""A pedigree as it is written, with parents by name, so that several tables can be joined."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import (
    Flags,
    Integers,
    Text,
    holds_any,
    join_text,
    positions,
    take,
    text,
    to_arrow,
    to_numpy,
    whole,
    word,
)
from famrisk_cli.data.samples import UNKNOWN_SEX, Samples
from famrisk_cli.formats.people import People
from famrisk_cli.formats.tables.table import Table
from famrisk_cli.formats.traits import read_sexes
from famrisk_cli.messages import note, some, warn

FATHER_NAMES = ("father_id", "fatherid", "PAT", "dadid", "paternal_id", "sire", "father")
MOTHER_NAMES = ("mother_id", "motherid", "MAT", "momid", "maternal_id", "dam", "mother")
LINKS = {
    "father_id": FATHER_NAMES,
    "mother_id": MOTHER_NAMES,
    "mz_twin": ("mz_twin",),
    "household": ("household", "household_id"),
}
NOBODY = ("0", "-9")
SCIENTIFIC = r"^\d([.,]\d+)?[eE]\+\d+$"
# R uses this form only where it loses no digit.
EXACT = r"\d(\.\d+)?e\+(0\d|1[0-4])"


def _blank(count: int) -> Text:
    return pa.nulls(count, pa.string())


def _in_scientific_notation(ids: Text) -> list[str]:
    if not holds_any(ids, b"+"):
        return []
    return pc.unique(ids.filter(pc.match_substring_regex(ids, SCIENTIFIC))).to_pylist()


def _parents(table: Table, name: str, iid: Text) -> Text:
    """Spelled as in the IID column. R writes 100000 as 1e+05, in some columns and not in others."""
    cells, own = table.ids(name), set(_in_scientific_notation(iid))
    spellings = {f"{float(cell):.0f}": cell for cell in own if re.fullmatch(EXACT, cell)}
    for cell in set(_in_scientific_notation(cells)) - own:
        if not re.fullmatch(EXACT, cell):
            problem = "looks like an ID that a spreadsheet has rounded. Save IDs as text."
            table.fail(name, positions(cells, text([cell])) == 0, problem)
        spellings[cell] = f"{float(cell):.0f}"
    if not spellings:
        return cells
    respelled = take(text([None, *spellings.values()]), positions(cells, text(spellings)) + 1)
    return pc.coalesce(respelled, cells)


@dataclass(frozen=True, eq=False)
class PedigreeRows:
    """`cells` has the text of each of `LINKS`. `by_family`: a name holds within its FID."""

    samples: Samples
    sex: Integers
    cells: Mapping[str, Text]
    by_family: bool = False

    @staticmethod
    def of(people: People, sex_column: str | None = None) -> "PedigreeRows":
        table, samples, cells = people.table, people.samples, {}
        for column, spellings in LINKS.items():
            if column.endswith("_id"):
                cells[column] = _parents(table, table.require(*spellings), samples.iid)
            else:
                name = table.find(*spellings)
                cells[column] = table.ids(name) if name else _blank(len(table))
        # A copy of the IID is no family.
        by_family = samples.fid is not None and not samples.fid.equals(samples.iid)
        return PedigreeRows(samples, read_sexes(table, sex_column), cells, by_family)

    @staticmethod
    def unrelated(samples: Samples) -> "PedigreeRows":
        sex = np.full(len(samples), UNKNOWN_SEX, np.int8)
        return PedigreeRows(samples, sex, dict.fromkeys(LINKS, _blank(len(samples))))

    @property
    def scope(self) -> Text | None:
        return self.samples.fid if self.by_family else None

    @property
    def has_families(self) -> bool:
        return bool(self.samples.families().max() + 1 < len(self.samples))

    def labels(self, column: str) -> tuple[Text, Flags]:
        """A column, and which of its cells name somebody or something."""
        cells = self.cells[column]
        return cells, ~to_numpy(pc.is_in(cells, value_set=text([*NOBODY, None])))

    def has(self, column: str) -> bool:
        return self.cells[column].null_count < len(self.samples) and bool(
            self.labels(column)[1].any()
        )

    def _known(self, column: str) -> Text:
        cells, given = self.labels(column)
        return whole(pc.if_else(to_arrow(given), cells, _blank(len(cells))))

    def _moved_out_of(self, older: "PedigreeRows") -> "PedigreeRows":
        """Another cohort may number its households anew: an old label holds only in its FIDs."""
        if not older.has_families or self.samples.fid is None:
            return self
        own, old = self._known("household"), older._known("household")
        pairs = [
            join_text(rows.samples.columns()["FID"], labels, separator="\t")
            for rows, labels in ((self, own), (older, old))
        ]
        if not (apart := (positions(own, old) >= 0) & (positions(*pairs) < 0)).any():
            return self
        note(
            f"{apart.sum():,} people ({some(self.samples.labels(apart), 3)}) have the household "
            "label of another FID in training. Theirs is taken to be another household."
        )
        labels = pc.if_else(to_arrow(apart), join_text(own, word("new"), separator="\t"), own)
        return replace(self, cells={**self.cells, "household": labels})

    def joined(self, newer: "PedigreeRows") -> "PedigreeRows":
        """These rows, and then those of new people. A cell that `newer` knows replaces ours."""
        newer = newer._moved_out_of(self)
        theirs = self.samples.rows_in(newer.samples)
        sex = np.append(newer.sex, np.int8(UNKNOWN_SEX))[theirs]
        sex = np.where(sex == UNKNOWN_SEX, self.sex, sex)
        cells, changed = {}, (sex != self.sex) & (self.sex != UNKNOWN_SEX)
        for name in LINKS:
            given = take(pa.concat_arrays([_blank(1), newer._known(name)]), theirs + 1)
            changed |= to_numpy(pc.not_equal(self._known(name), given))
            cells[name] = pc.coalesce(given, self.cells[name])
        if changed.any():
            warn(
                f"{newer.samples.source} gives {some(self.samples.labels(changed))} another "
                f"parent, twin, household or sex than {self.samples.source}. The new ones are used."
            )
        return replace(self, sex=sex, cells=cells).extended(newer)

    def extended(self, newer: "PedigreeRows") -> "PedigreeRows":
        """These rows, and then those of people who have none here."""
        if not (added := newer.samples.rows_in(self.samples) < 0).any():
            return self
        cells = {
            name: pa.concat_arrays([whole(own), whole(take(newer.cells[name], added))])
            for name, own in self.cells.items()
        }
        return PedigreeRows(
            self.samples.followed_by(newer.samples.take(added)),
            np.append(self.sex, newer.sex[added]),
            cells,
            self.by_family or newer.by_family,
        )

    def columns(self) -> dict[str, Text]:
        sex = pc.cast(to_arrow(np.where(self.sex == UNKNOWN_SEX, np.nan, self.sex)), pa.string())
        return self.samples.columns() | {name: self._known(name) for name in LINKS} | {"sex": sex}
