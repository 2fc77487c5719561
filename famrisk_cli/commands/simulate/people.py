"""The tables that `famrisk simulate` writes about a cohort's people."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Flags, Integers, Text, join_text, take, to_arrow, word
from famrisk_cli.data.samples import MALE
from famrisk_cli.formats.outputs import Columns, arrow_table
from famrisk_cli.formats.tables.lines import write_tsv_rows
from famrisk_cli.messages import note
from famrisk_cli.methods.simulation.ages import Hazards, birth_years
from famrisk_cli.methods.simulation.cohort import Rates, SimulatedCohort
from famrisk_cli.methods.simulation.families import Families, in_family_order
from famrisk_cli.methods.simulation.history import reported_history
from famrisk_cli.methods.simulation.settings import SimulationSettings
from famrisk_cli.runtime.run import Run

TARGET, TRAINING = "target", "training"
ID_PREFIXES = {TARGET: "F", TRAINING: "T"}


def file_suffix(families: Families, what: str) -> str:
    return what if families.name == TARGET else f"{families.name}.{what}"


def numbered(name: str, trait: int) -> str:
    """`status`, then `status_2`, `status_3` and so on."""
    return f"{name}_{trait + 1}" if trait else name


def by_trait(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A column for each trait, from arrays whose first axis is the trait."""
    return {
        numbered(name, trait): values
        for name, traits in columns.items()
        for trait, values in enumerate(traits)
    }


def write_headerless(path: Path, columns: Columns) -> None:
    with path.open("wb") as file:
        write_tsv_rows(file, arrow_table(columns))


@dataclass(frozen=True, eq=False)
class Members:
    """Some people of a cohort, as the rows of a table."""

    families: Families
    role: Integers
    family: Integers

    def of(self, values: np.ndarray) -> np.ndarray:
        """Their values, from an array that ends in roles x families."""
        return values[..., self.role, self.family]

    @cached_property
    def _numbers(self) -> Integers:
        return np.cumsum(self.families.present, axis=0, dtype=np.int8)

    @cached_property
    def fid(self) -> Text:
        prefix = word(ID_PREFIXES[self.families.name])
        names = join_text(prefix, to_arrow(np.arange(len(self.families)) + 1), separator="")
        return take(names, self.family)

    def _label(self, number: Integers, separator: str, where: Flags | None = None) -> Text:
        labels = join_text(self.fid, to_arrow(number), separator=separator)
        return labels if where is None else pc.if_else(to_arrow(where), labels, word("0"))

    @cached_property
    def ids(self) -> dict[str, Text]:
        return {"FID": self.fid, "IID": self._label(self.of(self._numbers), "_")}

    def parent_ids(self, named: bool = True) -> dict[str, Text]:
        parents = self.families.parents[self.role].T
        return {
            name: self._label(self._numbers[parent, self.family], "_", (parent >= 0) & named)
            for name, parent in zip(("father_id", "mother_id"), parents, strict=True)
        }

    def households(self) -> Text:
        return self._label(self.families.homes[self.role] + 1, "_home")

    def twin_labels(self) -> Text:
        identical = self.families.identical[self.family] & (
            self.families.generations[self.role] == 0
        )
        return pc.if_else(to_arrow(identical), self.fid, pa.nulls(1, pa.string())[0])


def _outcomes(
    settings: SimulationSettings, cohort: SimulatedCohort, members: Members
) -> dict[str, np.ndarray]:
    if settings.outcome == "quantitative":
        return by_trait({"trait": members.of(cohort.liability.total)})
    return by_trait({"status": members.of(cohort.affected).astype(np.int8)})


def _onsets(cohort: SimulatedCohort, members: Members) -> dict[str, np.ndarray]:
    if cohort.lives is None:
        return {}
    onset = np.where(members.of(cohort.affected), members.of(cohort.lives.onset), np.nan)
    return {"age": members.of(cohort.age), **by_trait({"onset_age": onset})}


def _covariates(cohort: SimulatedCohort, members: Members) -> dict[str, Any]:
    families = cohort.families
    columns = {"age": cohort.age, "sex": families.sex, "bmi": cohort.bmi}
    chosen: dict[str, Any] = {name: members.of(values) for name, values in columns.items()}
    if families.population.any():
        number = to_arrow(families.population[members.family] + 1)
        chosen["population"] = join_text(word("pop"), number, separator="")
    return chosen


def _truth(cohort: SimulatedCohort, members: Members) -> dict[str, np.ndarray]:
    liability = cohort.liability
    columns = {
        "liability": members.of(liability.total),
        "genetic": members.of(liability.genetic),
        "genetic_measured": members.of(liability.measured),
        "shared_env": members.of(liability.shared),
    }
    if cohort.lives is None:
        return by_trait(columns)
    onset = members.of(cohort.lives.onset)
    columns["true_onset_age"] = np.where(np.isfinite(onset), onset, np.nan)
    return by_trait(columns) | {"death_age": members.of(cohort.lives.death)}


def _pedigree(
    settings: SimulationSettings, cohort: SimulatedCohort, founder_ids: Text | None
) -> dict[str, Any]:
    families = cohort.families
    members = Members(families, *in_family_order(families.present))
    columns = members.ids | members.parent_ids() | {"sex": members.of(families.sex)}
    if settings.design == "twins":
        columns["mz_twin"] = members.twin_labels()
    columns["household"] = members.households()
    columns["genotyped"] = members.of(families.genotyped).astype(np.int8)
    columns |= _outcomes(settings, cohort, members) | _onsets(cohort, members)
    if cohort.lives:
        columns["birth_year"] = birth_years(members.of(cohort.lives.at_survey))
    if founder_ids is not None:
        columns["founder_id"] = take(founder_ids, members.role * len(families) + members.family)
    return columns


def _describe(settings: SimulationSettings, cohort: SimulatedCohort, members: Members) -> None:
    families, people = cohort.families, len(members.role)
    cases = ", ".join(f"{count:,}" for count in members.of(cohort.affected).sum(axis=1))
    note(
        f"The {families.name} cohort: {people:,} genotyped people in {len(families):,} families, "
        f"of {families.present.sum():,} people in all."
        + (f" Cases among the genotyped: {cases}." if settings.outcome == "disease" else "")
    )


def _write_fam(
    path: Path, settings: SimulationSettings, cohort: SimulatedCohort, members: Members
) -> None:
    families = cohort.families
    # PLINK takes frequencies from people with no parents named, so unrelated people name none.
    parents = members.parent_ids(named=sum(role.genotyped for role in families.roles) > 1)
    is_disease = settings.outcome == "disease"
    outcome = cohort.affected[0] + np.int8(1) if is_disease else cohort.liability.total[0]
    rest = {"sex": members.of(families.sex), "outcome": members.of(outcome)}
    write_headerless(path, members.ids | parents | rest)


def write_built_in_rates(run: Run, rates: Rates, incidence: bool, mortality: bool) -> None:
    def write(what: str, trait: int, hazards: Hazards) -> None:
        sex, _, age = np.indices(hazards.yearly.shape).reshape(3, -1)
        columns = {"age": age, "sex": MALE + sex, what: hazards.yearly.ravel()}
        run.write_table(numbered(what, trait), columns)

    if incidence:
        for trait, hazards in enumerate(rates.incidence):
            write("incidence", trait, hazards)
    if mortality:
        write("mortality", 0, rates.mortality)


def write_people(
    run: Run,
    settings: SimulationSettings,
    cohort: SimulatedCohort,
    founder_ids: Text | None,
    with_truth: bool,
    with_pedigree: bool,
) -> None:
    families = cohort.families
    members = Members(families, *families.sampled)
    _describe(settings, cohort, members)

    def write(what: str, columns: Columns) -> None:
        run.write_table(file_suffix(families, what), {**members.ids, **columns})

    _write_fam(run.outputs.path(file_suffix(families, "fam")), settings, cohort, members)
    write("pheno", _outcomes(settings, cohort, members) | _onsets(cohort, members))
    write("covar", _covariates(cohort, members))
    for trait, affected in enumerate(cohort.affected if settings.outcome == "disease" else ()):
        write(numbered("fh", trait), reported_history(settings, families, affected, trait))
    if with_truth:
        write("truth", _truth(cohort, members))
    if with_pedigree:
        run.write_table(file_suffix(families, "pedigree"), _pedigree(settings, cohort, founder_ids))
