"""Family history from a UK Biobank export, in any of the spellings that its tools write."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Floats, Text, factorize, whole, word
from famrisk_cli.data.family_history import MAX_SIBLINGS, FamilyHistory
from famrisk_cli.data.samples import FEMALE, MALE, UNKNOWN_SEX, Samples
from famrisk_cli.errors import InputError, UsageError
from famrisk_cli.formats.people import FID_NAMES, IID_NAMES, require_numbered, samples_of
from famrisk_cli.formats.tables.delimited import plain_name
from famrisk_cli.formats.tables.numbers import NUMBER
from famrisk_cli.formats.tables.table import Table, read_table
from famrisk_cli.formats.traits import read_sex
from famrisk_cli.messages import note, some, warn
from famrisk_cli.options.declare import File
from famrisk_cli.options.import_fh import UKB_DISEASES

ILLNESSES = {"mother": 20110, "father": 20107, "sibling": 20111}
COUNTS = {"n_brothers": 1873, "n_sisters": 1883}
# A parent's age at death, and at the visit.
AGES = {"mother_age": (3526, 1845), "father_age": (1807, 2946)}
ADOPTED, SEX = 1767, 31
TITLES = {
    "illnesses_of_mother": 20110,
    "illnesses_of_father": 20107,
    "illnesses_of_siblings": 20111,
    "number_of_full_brothers": 1873,
    "number_of_full_sisters": 1883,
    "mother_s_age_at_death": 3526,
    "mother_s_age": 1845,
    "father_s_age_at_death": 1807,
    "father_s_age": 2946,
    "adopted_as_a_child": ADOPTED,
    "sex": SEX,
}
# The illnesses are asked in two lists. Each list ends with its code for "none of these".
LISTS = ((1, 2, 6, 8, 9, 10, -17), (3, 4, 5, 11, 12, 13, -27))
ANSWERS = {
    **{label: code for code, label in UKB_DISEASES.values()},
    "Hip fracture": 14,
    **{
        f"{label} (group {group})": -10 * group - digit
        for label, digit in (
            ("Do not know", 1),
            ("Prefer not to answer", 3),
            ("None of the above", 7),
        )
        for group in (1, 2)
    },
}
WORDS = {"do not know": -1, "prefer not to answer": -3, "no": 0, "yes": 1, "female": 0, "male": 1}
OLDEST = 125

# 20107-0.0, f.20107.0.0, n_20107_0_0, X20107.0.0, p20107_i0 and illnesses_of_father_f20107_0_0.
_NUMBERED = re.compile(r"(?:(?:participant_)?[fnpx]?_?|.+_f)(\d{1,9})(?:_i?(\d)(?:_a?\d+)?)?")
_TITLED = re.compile(r"(.+?)(?:_(?:instance_|i)?(\d)(?:_(?:array_|a)?\d+)?)?")


def _letters(label: str) -> str:
    return plain_name(label).replace("_", "")


_FIELD_OF_TITLE = {_letters(title): field for title, field in TITLES.items()}
_CODE_OF_LABEL = {_letters(label): code for label, code in ANSWERS.items()}


def disease_code(name: str) -> int:
    for own, (code, label) in UKB_DISEASES.items():
        if _letters(name) in (_letters(own), _letters(label), str(code)):
            return code
    raise UsageError(f"UK Biobank has no --disease {name}. Choose from {', '.join(UKB_DISEASES)}.")


def _field_and_visit(name: str) -> tuple[int, int] | None:
    if found := _NUMBERED.fullmatch(name):
        return int(found[1]), int(found[2] or 0)
    found = _TITLED.fullmatch(name)
    if found and (field := _FIELD_OF_TITLE.get(_letters(found[1]))):
        return field, int(found[2] or 0)
    return None


def _codes(cell: str) -> set[int] | None:
    """The answers in `9`, `9|-27`, `[9, -27]` or `Diabetes|None...`; None if one is no answer."""
    codes, cell = set(), cell.replace("\N{MINUS SIGN}", "-")
    for part in (part.strip(" []{}\"'") for part in re.split(r"[|,;]|(?<=\d) +(?=-?\d)", cell)):
        code = float(part) if re.match(NUMBER, part) else _CODE_OF_LABEL.get(_letters(part))
        if code is not None and code in ANSWERS.values():
            codes.add(int(code))
        elif part:
            return None
    return codes


@dataclass(frozen=True, eq=False)
class _Export:
    """`columns[field]` are the columns of the chosen visits, in the order of the visits."""

    table: Table
    columns: Mapping[int, list[str]]

    def _cells(self, name: str) -> Text:
        column = self.table.column(name)
        if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
            return whole(pc.binary_join(pc.cast(column, pa.list_(pa.string())), word("|")))
        return self.table.text(name)

    def status(self, field: int, disease: int) -> Floats:
        """1 if the disease is in any slot, 0 if its list was answered without it."""
        same_list = set(next(codes for codes in LISTS if disease in codes))
        status = np.full(len(self.table), np.nan)
        for name in self.columns[field]:
            rows, cells = factorize(self._cells(name))
            found = [_codes(cell) for cell in cells]
            if None in found:
                problem = "is no answer of data-coding 1010. Export the field's codes or labels."
                self.table.fail(name, rows == found.index(None), problem)
            values = [
                1.0 if disease in codes else 0.0 if codes & same_list else np.nan
                for codes in found
                if codes is not None
            ]
            status = np.fmax(status, np.array([*values, np.nan])[rows])
        return status

    def numbers(self, field: int, highest: int) -> Floats:
        """The latest known answer. -1 and -3 are unknown."""
        latest = np.full(len(self.table), np.nan)
        for name in self.columns.get(field, []):
            rows, cells = factorize(self.table.words(name))
            known = [float(cell) if re.match(NUMBER, cell) else WORDS.get(cell) for cell in cells]
            for row, value in enumerate(known):
                if value not in range(highest + 1) and value not in (-1, -3):
                    problem = f"is no answer of field {field}. Export its codes or labels."
                    self.table.fail(name, rows == row, problem)
            values = np.array([*known, -1], np.float64)[rows]
            latest = np.where(values >= 0, values, latest)
        return latest

    def sexes(self) -> Floats:
        """Field 31 is 0 for female. A column that is just called sex may be coded as in PLINK."""
        name = self.columns[SEX][-1]
        codes = factorize(self.table.words(name))[1]
        if plain_name(name) == "sex" and not {"2", "2.0", "f", "m"}.isdisjoint(codes):
            sex = read_sex(self.table, name)
            return np.where(sex == UNKNOWN_SEX, np.nan, sex)
        male = self.numbers(SEX, 1)
        return np.select([male == 1, male == 0], [MALE, FEMALE], np.nan)


def _read_export(file: File, visits: Collection[int] | None) -> _Export:
    ids = {plain_name(name) for name in (*IID_NAMES, *FID_NAMES)}

    def place(name: str) -> tuple[int, int] | None:
        found = _field_and_visit(name)
        if found is None or found[0] not in TITLES.values():
            return None
        is_lasting = found[0] in (SEX, ADOPTED)
        return found if is_lasting or visits is None or found[1] in visits else None

    table = read_table(file, IID_NAMES, wanted=lambda name: name in ids or bool(place(name)))
    columns: dict[int, list[str]] = {}
    placed = [(found, name) for name in table.names if (found := place(plain_name(name)))]
    for (field, _), name in sorted(placed):
        columns.setdefault(field, []).append(name)
    if columns.keys().isdisjoint(ILLNESSES.values()):
        raise InputError(
            f"{table.path} has none of the fields 20107, 20110 and 20111 for the chosen --visit, "
            f"spelled like 20107-0.0, f.20107.0.0, n_20107_0_0 or p20107_i0. Its columns are "
            f"{some(table.names, 12)}. Export those fields, or choose another visit."
        )
    return _Export(table, columns)


def _check_completeness(export: _Export) -> None:
    path = export.table.path
    for name, field in (ILLNESSES | COUNTS).items():
        if field not in export.columns:
            warn(f"{path} lacks field {field}, so {name} is unknown.")
    for field in ILLNESSES.values():
        names = export.columns.get(field, [])
        if len(names) == 1 and re.search(r"\d_i?\d_a?0$", plain_name(names[0])):
            warn(f"{path} has only the first slot of field {field}, so most illnesses are missed.")
    if ADOPTED not in export.columns:
        warn(f"{path} lacks field {ADOPTED}, so adopted people cannot be told apart.")


def read_uk_biobank(
    file: File, disease: int, visits: Collection[int] | None
) -> tuple[Samples, dict[str, Floats]]:
    """The people, and the columns of their history table. No `visits` means all."""
    export = _read_export(file, visits)
    samples = samples_of(export.table).require_unique()
    require_numbered(export.table)
    _check_completeness(export)
    present = export.columns
    found = {name: export.status(f, disease) for name, f in ILLNESSES.items() if f in present}
    found |= {name: export.numbers(field, MAX_SIBLINGS) for name, field in COUNTS.items()}
    columns = FamilyHistory.of(len(samples), **found).columns()
    for name, (at_death, living) in AGES.items():
        if at_death in present or living in present:
            died = export.numbers(at_death, OLDEST)
            columns[name] = np.where(np.isnan(died), export.numbers(living, OLDEST), died)
    adopted = export.numbers(ADOPTED, 1) == 1
    note(f"{adopted.sum():,} of {len(samples):,} people were adopted: their history is unknown.")
    columns = {name: np.where(adopted, np.nan, values) for name, values in columns.items()}
    if SEX in present:
        columns["sex"] = export.sexes()
    return samples, columns
