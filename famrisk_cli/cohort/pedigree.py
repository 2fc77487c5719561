"""The one route to a pedigree: its tables are joined, linked, and a cohort is placed in it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from famrisk_cli.cohort.cohort import Cohort
from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Floats, Integers, factorize, to_numpy, word
from famrisk_cli.data.outcomes import Binary
from famrisk_cli.data.pedigree import Pedigree
from famrisk_cli.data.samples import NO_FAMILY, SEX_OF_WORD, UNKNOWN_SEX
from famrisk_cli.data.traits import aligned
from famrisk_cli.errors import InputError, UsageError
from famrisk_cli.formats.pedigree import link_pedigree, with_ages
from famrisk_cli.formats.pedigree_rows import FATHER_NAMES, MOTHER_NAMES, PedigreeRows
from famrisk_cli.formats.people import People
from famrisk_cli.formats.traits import AGE_NAMES, format_coding, read_ages, read_onsets
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.messages import note, some, warn
from famrisk_cli.methods.pedigree_risk.kin import Kin
from famrisk_cli.resources import require_memory
from famrisk_cli.stats.kinship import descent_order

BY_COLUMN, BY_FID, BY_PARENTS = HOUSEHOLD_RULES = ("household", "FID", "parents")
# For relationships, evidence and the lists of children and housemates.
BYTES_PER_PERSON = 150


@dataclass(frozen=True, eq=False)
class CohortPedigree:
    """`table` holds the first rows of `pedigree`, among which `rows` are the cohort's."""

    table: PedigreeRows
    pedigree: Pedigree
    rows: Integers

    @property
    def household_rule(self) -> str:
        """With no column for it, FBLMM takes a family as a household; with no FID, a sibship."""
        if self.table.has("household"):
            return BY_COLUMN
        return BY_FID if self.table.has_families else BY_PARENTS

    def housed(self, rule: str) -> Pedigree:
        pedigree = self.pedigree
        descent_order(pedigree)
        if rule == BY_COLUMN:
            return pedigree
        if rule == BY_PARENTS:
            return replace(pedigree, household=pedigree.sibship)
        fid = pedigree.samples.columns()["FID"]
        alone = to_numpy(pc.equal(fid, word(NO_FAMILY)))
        return replace(pedigree, household=np.where(alone, -1, factorize(fid)[0]))


def _written(
    cohort: Cohort, genotypes: GenotypeMatrix | None, stored: People | None
) -> PedigreeRows:
    """`pedigree` may correct what was stored. A fileset, which says less, may only add to it."""
    sources, known = cohort.sources, stored and PedigreeRows.of(stored)
    if sources.pedigree is not None:
        given = PedigreeRows.of(sources.read(sources.pedigree), sources.sex_col)
        return known.joined(given) if known else given
    path = Path(genotypes.parts[0].source.samples.source if genotypes else "")
    people = sources.read(path) if path.suffix in (".fam", ".psam") else None
    if people and people.table.find(*FATHER_NAMES) and people.table.find(*MOTHER_NAMES):
        return known.extended(PedigreeRows.of(people)) if known else PedigreeRows.of(people)
    return known or PedigreeRows.unrelated(cohort.samples)


def load_pedigree(
    cohort: Cohort, genotypes: GenotypeMatrix | None = None, stored: People | None = None
) -> CohortPedigree:
    """From the table `pedigree`, or else the genotypes' `.fam` or `.psam`, after a model's own."""
    table = _written(cohort, genotypes, stored)
    is_given, listed = cohort.sources.pedigree is not None and stored is None, table.samples
    rows = cohort.rows_in(listed, required=False).copy()
    if len(absent := np.flatnonzero(rows < 0)):
        rows[absent] = len(listed) + np.arange(len(absent))
        table = table.extended(PedigreeRows.unrelated(cohort.samples.take(absent)))
    pedigree = link_pedigree(table)
    if is_given and len(absent) and len(unknown := absent[~pedigree.is_parent[rows[absent]]]):
        if len(unknown) == len(cohort):
            cohort.rows_in(listed, required=True)
        warn(
            f"{len(unknown):,} people ({some(cohort.samples.labels(unknown[:3]))}) are not in "
            f"{table.samples.source}. They are taken to have no known relatives."
        )
    return CohortPedigree(table, pedigree, rows)


def read_statuses(cohort: Cohort, role: str, people: People, name: str) -> Floats:
    (outcome,) = cohort.read_outcomes(role, people, [name])
    if not isinstance(outcome, Binary):
        raise InputError(
            f"{people.table.path}, column {name}, is {outcome.kind}, and --pedigree needs a "
            "disease. Code it as 1 (affected), 0 (not) and NA."
        )
    if outcome.coding is None and (outcome.values == 1).any():
        raise InputError(
            f"{people.table.path}, column {name}, has only the code 1, which may mean affected or "
            "not. Give --coding 01 (1 is affected) or --coding 12 (1 is unaffected)."
        )
    return outcome.values


def _everybodys_status(everyone: Cohort, own: People, name: str) -> Floats:
    """From `pheno`, and for people who have none there, from the pedigree's own column."""
    sources, status = everyone.sources, np.full(len(everyone), np.nan)
    if sources.pheno is not None and (pheno := sources.read(sources.pheno)) is not own:
        status = aligned(
            read_statuses(everyone, "pheno", pheno, name), everyone.rows_in(pheno.samples)
        )
    listed, column, has_none = (
        status[: len(own.table)],
        own.table.find(name),
        np.isnan(status).all(),
    )
    # A column that is merely called status may be another disease's, or a .fam's filler.
    if column is None and has_none:
        column = own.table.find("status") or own.table.require(name)
    if column and (has_none or format_coding(own.table) != "12"):
        values = read_statuses(everyone, "pedigree", own, column)
        if (at_odds := np.flatnonzero(abs(values - listed) > 0)).size:
            raise InputError(
                f"--pheno and {own.table.path} disagree on {column} for {len(at_odds):,} people "
                f"({some(own.samples.labels(at_odds[:3]))}). Make them agree, or drop the "
                "pedigree's column."
            )
        np.copyto(listed, values, where=np.isnan(listed))
    return status


def _with_other_tables_ages(everyone: Cohort, pedigree: Pedigree) -> Pedigree:
    """A pedigree without ages, such as a .fam, takes them from `pheno` or `covar`."""
    sources = replace(everyone.sources, pedigree=None, fh=None, scores=())
    for people, name in sources.having(*([sources.age_col] if sources.age_col else AGE_NAMES)):
        if not np.isnan(pedigree.age).all():
            break
        try:
            age, onset = read_ages(people.table, name), read_onsets(people.table)
        except InputError as error:
            note(f"The pedigree stays without ages: {error}")
            continue
        rows, own = everyone.rows_in(people.samples, required=False), pedigree.onset_age
        onset = np.where(np.isnan(own), aligned(onset, rows), own)
        pedigree = replace(pedigree, age=aligned(age, rows), onset_age=onset)
        note(f"The pedigree has no ages, and takes those of {people.table.path}.")
    return pedigree


def load_kin(cohort: Cohort, outcome: str, only_sex: str | None = None) -> Kin:
    """The cohort in its pedigree, with everybody's age and status for one disease.

    With `only_sex`, the other sex's statuses are not this disease's.
    """
    sources = cohort.sources
    if sources.pedigree is None:
        raise UsageError("The pedigree methods need --pedigree FILE.")
    own, placed = sources.read(sources.pedigree), load_pedigree(cohort)
    everyone = Cohort(sources, placed.pedigree.samples, cohort.codings)
    name = sources.outcomes[0] if len(sources.outcomes) == 1 else outcome
    column = own.table.find(name) or "status"
    pedigree = with_ages(placed.pedigree, own.table, sources.age_col, column)
    pedigree = _with_other_tables_ages(everyone, pedigree)
    require_memory(BYTES_PER_PERSON * len(pedigree), f"A pedigree of {len(pedigree):,} people")
    status = _everybodys_status(everyone, own, name)
    if only_sex:
        status[~np.isin(pedigree.sex, (SEX_OF_WORD[only_sex], UNKNOWN_SEX))] = np.nan
    note(
        f"In the pedigree, {(status == 1).sum():,} people are affected and {(status == 0).sum():,} "
        f"are not; {np.isfinite(status + pedigree.age).sum():,} of these have an age."
    )
    return Kin.of(pedigree, status, placed.rows)
