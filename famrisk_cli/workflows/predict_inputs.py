"""The people whom a `fit-fh` model is applied to, and what is known of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.family_history import FamilyHistory
from famrisk_cli.data.reference import ScoreReference
from famrisk_cli.data.samples import UNKNOWN_SEX, Samples
from famrisk_cli.data.traits import Covariate
from famrisk_cli.errors import InputError, UsageError
from famrisk_cli.formats.people import read_covariates
from famrisk_cli.messages import note, some, warn
from famrisk_cli.methods.prs_fh.document import EVERYONE, Layout, Population
from famrisk_cli.methods.prs_fh.inputs import Inputs, Reports
from famrisk_cli.methods.prs_fh.model import uses_history, uses_pedigree
from famrisk_cli.options.declare import File, expand_names, listed
from famrisk_cli.options.predict import PredictOptions
from famrisk_cli.resources import parallel_map
from famrisk_cli.workflows.cohort import chosen_people
from famrisk_cli.workflows.groups import read_groups
from famrisk_cli.workflows.overlap import training_ids_behind, training_ids_beside
from famrisk_cli.workflows.references import require_same_scale
from famrisk_cli.workflows.risk_inputs import (
    SEX_CODES,
    load_history,
    load_sex,
    read_scores,
    require_moderate,
    table_with,
)
from famrisk_cli.workflows.run import Run
from famrisk_cli.workflows.score_summaries import was_edited

if TYPE_CHECKING:
    from famrisk_cli.methods.pedigree_risk.kin import Kin


@dataclass(frozen=True, eq=False)
class Scores:
    """`verified` names the scores that are known to be made as the model's were."""

    samples: Samples
    names: list[str]
    values: Floats
    verified: list[str]
    training_ids: list[Path]


@dataclass(frozen=True, eq=False)
class Batch:
    """`groups` holds the rows of the people whom the model can serve."""

    samples: Samples
    inputs: Inputs
    groups: Mapping[str, Integers]
    kin: "Kin | None"


def _tables(options: PredictOptions) -> list[File | None]:
    return [options.covar, options.fh, options.pheno, options.pedigree, options.scores]


def _from_genotypes(
    options: PredictOptions, names: list[str], references: Mapping[str, ScoreReference]
) -> Scores:
    from famrisk_cli.workflows.scoring import score_people

    for name in names:
        if name not in references or references[name].scale:
            raise UsageError(
                f"{options.model} was not fitted on the plain sums of `famrisk score` for {name}, "
                "so predict cannot make that score again. Make it as before, and give --scores."
            )
    samples, sums = score_people(options, [references[name] for name in names])
    behind = [path for file in listed(options.weights) for path in training_ids_beside(file)]
    return Scores(samples, names, np.column_stack(sums), names, behind)


def _from_table(
    run: Run,
    options: PredictOptions,
    file: File,
    names: list[str],
    references: Mapping[str, ScoreReference],
) -> Scores:
    people = run.people(file)
    columns = expand_names(options.score_col) or names
    if len(columns) != len(names):
        raise UsageError(
            f"--score-col must name one column for each of {some(names, 20)}, in that order."
        )
    if absent := [name for name in columns if not people.table.find(name)]:
        raise InputError(
            f"{file} has no column {absent[0]}, a score that {options.model} needs. Its columns "
            f"are {some(people.value_columns, 20)}. If one is that score, name it with --score-col."
        )
    columns = [people.table.require(name) for name in columns]
    values = read_scores(people.table, columns)
    verified = [
        name
        for name, column, own in zip(names, columns, values.T, strict=True)
        if name in references
        and require_same_scale(references[name], file, column, options.model)
        and not was_edited(file, column, own)
    ]
    return Scores(people.samples, names, values, verified, training_ids_behind(file, columns))


def load_scores(
    run: Run,
    options: PredictOptions,
    method: str,
    names: list[str],
    references: Sequence[ScoreReference],
) -> Scores:
    by_name = {reference.name: reference for reference in references}
    genotypes = any((options.bfile, options.pfile, options.bgen, options.vcf, options.weights))
    if genotypes and options.scores is not None:
        raise UsageError("Give either --scores, or genotypes and --weights; not both.")
    if genotypes:
        # A relative's score counts even if --keep or --remove leaves the relative out.
        scored = replace(options, keep=None, remove=None) if uses_pedigree(method) else options
        return _from_genotypes(scored, names, by_name)
    if options.scores is None:
        raise UsageError(
            f"The method {method} needs the score {some(names)}. Give --scores FILE, or genotypes "
            "and --weights, or choose a --method without a score."
        )
    return _from_table(run, options, options.scores, names, by_name)


def _require_tables(options: PredictOptions, layout: Layout, method: str) -> None:
    covariates = ", ".join(covariate.name for covariate in layout.covariates)
    for lacking, need in (
        (
            uses_history(method) and not (options.fh or options.pedigree),
            "family history. Give --fh FILE",
        ),
        (uses_pedigree(method) and not options.pedigree, "a pedigree. Give --pedigree FILE"),
        (covariates and not options.covar, f"the covariates {covariates}. Give --covar FILE"),
    ):
        if lacking:
            raise UsageError(f"The method {method} of {options.model} needs {need}.")


def _people(
    run: Run, options: PredictOptions, method: str, scores: Scores | None
) -> tuple[Samples, Integers]:
    """Those with scores, or else those of the method's main table; and their rows in it."""
    files = (
        [options.pedigree]
        if uses_pedigree(method)
        else [options.fh or options.pedigree]
        if uses_history(method)
        else []
    )
    files += [options.covar, options.fh, options.scores]
    tables = (run.people(file).samples for file in files if file is not None)
    samples = scores.samples if scores else next(tables, None)
    if samples is None:
        raise UsageError("predict has nobody to predict. Give --fh, --covar or --scores.")
    chosen = chosen_people(options, samples)
    return samples if chosen.all() else samples.take(chosen), np.flatnonzero(chosen)


def _history(run: Run, options: PredictOptions, file: File, samples: Samples) -> FamilyHistory:
    reporting = run.people(file).samples
    rows = samples.join(reporting)
    unscored = len(reporting) - np.count_nonzero(rows >= 0)
    if unscored and options.keep is None and options.remove is None:
        note(f"{unscored:,} people in {file} have no score, and get no risk.")
    return load_history(run, file, samples, rows)


def _warn_of_unknowns(reports: Reports, counts_siblings: bool) -> None:
    used = reports.affected | ({reports.count_name: reports.count} if counts_siblings else {})
    if absent := [name for name, own in used.items() if np.isnan(own).all()]:
        warn(f"The model uses {', '.join(absent)}, which is unknown for everyone here.")


def _covariates(run: Run, options: PredictOptions, layout: Layout, samples: Samples) -> Floats:
    if not layout.covariates or options.covar is None:
        return np.empty((len(samples), 0))
    people = run.people(options.covar)
    rows = samples.join(people.samples)
    absent = np.flatnonzero(rows < 0)
    values = np.empty((len(samples), len(layout.covariate_terms)), order="F")
    columns = dict(zip(layout.covariate_terms, values.T, strict=True))

    def line_up(covariate: Covariate) -> Flags:
        """One covariate at a time, which stays in the cache. Returns who lacks it."""
        own = read_covariates(people.table, [covariate]).values
        require_moderate(options.covar, covariate.terms, own)
        lacking = np.zeros(len(samples), bool)
        for term, column in zip(covariate.terms, own.T, strict=True):
            column.take(rows, out=columns[term], mode="clip")[absent] = np.nan
            lacking = np.isnan(columns[term])
        return lacking

    if incomplete := np.count_nonzero(np.any(parallel_map(line_up, layout.covariates), axis=0)):
        warn(f"{incomplete:,} people lack a covariate, and get the training cohort's mean of it.")
    return values


def _groups(
    run: Run, options: PredictOptions, by: str | None, known: list[str], samples: Samples
) -> dict[str, Integers]:
    if options.group is not None and (by is None or options.group not in known):
        groups = f"has the groups {some(known, 20)}" if by else "was fitted without --by"
        raise UsageError(f"--group {options.group} is unknown: {options.model} {groups}.")
    if by is None or options.group is not None:
        return {options.group or EVERYONE: np.arange(len(samples))}
    people = table_with(run, _tables(options), by)
    if people is None:
        raise InputError(
            f"{options.model} has one fit for each {by} ({some(known, 20)}), and no input table "
            "has that column. Add it to --covar or --fh, or give everyone's with --group."
        )
    groups = {
        name: rows for name, rows in read_groups(people, by, samples).items() if name in known
    }
    if unserved := len(samples) - sum(map(len, groups.values())):
        problem = f"{unserved:,} people's {by} in {people.table.path} is none of {some(known, 20)}"
        if not groups:
            raise InputError(f"{problem}. Spell it as in the fit, or give --group.")
        warn(f"{problem}, so they get no risk.")
    return groups


def _of_the_sex(
    run: Run, options: PredictOptions, sex: str, samples: Samples, groups: Mapping[str, Integers]
) -> dict[str, Integers]:
    sexes = load_sex(run, _tables(options), options.sex_col, samples, sex)
    if unknown := np.count_nonzero(sexes == UNKNOWN_SEX):
        warn(f"{unknown:,} people of unknown sex are taken to be {sex}.")
    other = (sexes != UNKNOWN_SEX) & (sexes != SEX_CODES[sex])
    if other.any():
        note(f"{other.sum():,} people are not {sex}, and get no risk of this disease.")
    return {name: rows[~other[rows]] for name, rows in groups.items() if not other[rows].all()}


def load_batch(
    run: Run,
    options: PredictOptions,
    layout: Layout,
    method: str,
    populations: Mapping[str, Population],
    scores: Scores | None,
) -> Batch:
    _require_tables(options, layout, method)
    samples, rows = _people(run, options, method, scores)
    kin, history = None, None
    if uses_pedigree(method) or (uses_history(method) and options.fh is None):
        from famrisk_cli.workflows.relatives import load_kin

        kin = load_kin(run, options, samples, layout.outcome, SEX_CODES.get(layout.only_sex or ""))
        history = kin.history() if uses_history(method) else None
    elif uses_history(method) and options.fh is not None:
        history = _history(run, options, options.fh, samples)
    reports = Reports.of(
        history or FamilyHistory.of(len(samples)), layout.relatives, layout.only_sex
    )
    if history:
        means = (population.standards.means for population in populations.values())
        _warn_of_unknowns(reports, any(own.get(reports.count_name) for own in means))
    names, values = (
        (scores.names, scores.values.take(rows, axis=0))
        if scores
        else ([], np.empty((len(rows), 0)))
    )
    inputs = Inputs(
        names, values, layout.covariate_terms, _covariates(run, options, layout, samples), reports
    )
    members = _groups(run, options, layout.by, list(populations), samples)
    if layout.only_sex:
        members = _of_the_sex(run, options, layout.only_sex, samples, members)
    return Batch(samples, inputs, members, kin)
