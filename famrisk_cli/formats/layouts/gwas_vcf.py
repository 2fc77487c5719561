"""GWAS-VCF (Lyon et al. 2021), whose statistics are the fields of a study's column."""

import re
from typing import Any

import numpy as np

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Floats, factorize, take, to_arrow, to_numpy
from famrisk_cli.errors import InputError
from famrisk_cli.formats.tables.delimited import plain_name
from famrisk_cli.formats.tables.numbers import numbers_or_nan
from famrisk_cli.formats.tables.table import Table
from famrisk_cli.messages import setting, some
from famrisk_cli.resources import parallel_map, require_memory, spans

SITE_COLUMNS = ("CHROM", "POS", "ID", "REF", "ALT")
FIELDS = ("ES", "SE", "LP", "AF", "SS", "EZ", "SI", "NC")
FIRST_STUDY = 9
ROWS_PER_PIECE = 1 << 16


def is_gwas_vcf(table: Table) -> bool:
    return len(table.names) > FIRST_STUDY and table.names[7:FIRST_STUDY] == ["INFO", "FORMAT"]


def _study(table: Table, trait: str | None) -> str:
    studies = table.names[FIRST_STUDY:]
    if not any(
        line.startswith(("##FORMAT=<ID=ES,", "##FORMAT=<ID=EZ,")) for line in table.preamble
    ):
        raise InputError(f"{table.path} is a VCF with no field ES, so it holds no GWAS. Check it.")
    if trait is None and len(studies) > 1:
        raise InputError(
            f"{table.path} has the studies {some(studies, 20)}. Keep one with bcftools view -s, or "
            f"for training give {setting('sumstats_cols')} trait={studies[0]}."
        )
    return table.require(trait or studies[0])


def _fields(table: Table, study: str) -> dict[str, Floats]:
    codes, formats = factorize(table.text("FORMAT"))
    keys, cells = [each.split(":") for each in formats], table.text(study)
    present = [name for name in FIELDS if any(name in each for each in keys)]
    require_memory(8 * len(present) * len(table), f"Reading {table.path}")
    values = {name: np.full(len(table), np.nan) for name in present}

    def fill(rows: slice) -> None:
        split = pc.split_pattern(cells[rows], ":")
        offsets = to_numpy(split.offsets)
        for name, column in values.items():
            place = np.array([*(each.index(name) if name in each else -1 for each in keys), -1])
            place = place[codes[rows]]
            given = (place >= 0) & (place < np.diff(offsets))
            column[rows][given] = numbers_or_nan(take(split.values, (offsets[:-1] + place)[given]))

    parallel_map(fill, spans(len(table), ROWS_PER_PIECE))
    return values


def spread_fields(table: Table, trait: str | None) -> Table:
    """One study's table, with a column for each field, and for its cases and controls."""
    study = _study(table, trait)
    table.read_only({*map(plain_name, (*SITE_COLUMNS, "FORMAT", study))}.__contains__)
    values = _fields(table, study)
    about = next((line for line in table.preamble if line.startswith(f"##SAMPLE=<ID={study},")), "")
    totals = {key: float(count) for key, count in re.findall(r"Total(Cases|Controls)=(\d+)", about)}
    people = totals.get("Cases", 0) + totals.get("Controls", 0)
    if "NC" in values and "SS" in values:
        values |= {"n_cases": values["NC"], "n_controls": values["SS"] - values["NC"]}
    elif totals.get("Cases") and totals.get("Controls"):
        share = values["SS"] / people if "SS" in values else np.ones(len(table))
        values |= {"n_cases": totals["Cases"] * share, "n_controls": totals["Controls"] * share}
    elif "SS" not in values and people:
        values["SS"] = np.full(len(table), people)
    columns: dict[str, Any] = {name: table.text(name) for name in SITE_COLUMNS if name != "POS"}
    values["POS"] = table.numbers("POS")
    columns |= {name: to_arrow(column) for name, column in values.items()}
    return Table(table.path, [*columns], dict(enumerate(columns.values())), preamble=table.preamble)
