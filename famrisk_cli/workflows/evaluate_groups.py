"""Everyone, and each group of `--by`, as cohorts with their own blocks and prevalence."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers, factorize
from famrisk_cli.data.samples import Samples
from famrisk_cli.errors import InputError, UsageError
from famrisk_cli.formats.people import MOST_LEVELS
from famrisk_cli.messages import note, some, warn
from famrisk_cli.methods.evaluation.cohort import Cohort, is_measurable
from famrisk_cli.methods.evaluation.covariates import NULL_MODEL, covariate_models
from famrisk_cli.options.declare import expand_names
from famrisk_cli.options.evaluate import EvaluateOptions
from famrisk_cli.stats.resampling import split_people
from famrisk_cli.workflows.cohort import load_covariates
from famrisk_cli.workflows.evaluate_inputs import Inputs, require_columns
from famrisk_cli.workflows.run import Run

EVERYONE = "all"
FEWEST_SOUND_BLOCKS = 10


def _groups(options: EvaluateOptions, inputs: Inputs) -> dict[str, Integers]:
    """The rows of each group."""
    if options.by is None:
        return {}
    column = require_columns(inputs.tables, options.by, "--by")[0]
    codes, names = factorize(column.people.table.text(column.name))
    if len(names) > MOST_LEVELS:
        raise InputError(
            f"{column.people.table.path}, column {column.name}, has {len(names):,} different "
            f"values, and --by is limited to {MOST_LEVELS} groups. Give it a column of categories."
        )
    codes = np.append(codes, -1)[inputs.samples.join(column.people.samples)]
    if ungrouped := np.count_nonzero(codes < 0):
        note(f"{ungrouped:,} people have no {column.name} and count only in '{EVERYONE}'.")
    groups = {name: np.flatnonzero(codes == names.index(name)) for name in sorted(names)}
    return {
        f"{column.name}={name}" if name == EVERYONE else name: rows
        for name, rows in groups.items()
        if len(rows)
    }


def _stated_prevalences(options: EvaluateOptions, groups: list[str]) -> dict[str, float]:
    stated = {}
    for item in expand_names(options.group_prevalence):
        group, _, number = item.rpartition("=")
        is_number = number.replace(".", "", 1).isdecimal()
        if group not in groups or not (is_number and 0 < float(number) < 1):
            raise UsageError(
                f"--group-prevalence {item} must be GROUP=K, with K a decimal between 0 and 1 and "
                f"a group of --by ({some(groups, 20) or 'there are none'})."
            )
        stated[group] = float(number)
    return stated


def _implied_prevalence(everyone: Cohort, status: Floats) -> float | None:
    """A group's prevalence, if its cases and controls were sampled at everyone's rates."""
    if everyone.prevalence is None:
        return None
    share = everyone.outcome.values.mean()
    cases = status.mean() * everyone.prevalence / share
    controls = (1 - status.mean()) * (1 - everyone.prevalence) / (1 - share)
    return float(cases / (cases + controls))


def _blocks(options: EvaluateOptions, name: str, samples: Samples) -> Integers:
    # Not stratified: the number of cases is part of the sampling error.
    blocks = split_people(samples, None, [1.0] * options.blocks, options.seed)
    if (count := np.count_nonzero(np.bincount(blocks))) < FEWEST_SOUND_BLOCKS:
        warn(
            f"Group {name} has only {count} families, so its standard errors are rough. If FID "
            "does not stand for a family, set it to 0."
        )
    return blocks


def _describe(cohort: Cohort) -> None:
    status = cohort.outcome.values
    text = f"Group {cohort.name}: {len(status):,} people"
    if cohort.outcome.binary:
        text += f", {status.sum():,.0f} cases ({status.mean():.2%})"
    if cohort.prevalence is not None:
        text += f"; prevalence {cohort.prevalence:.3g}"
        text += ", to which cases and controls are weighted" if cohort.is_ascertained else ""
    note(f"{text}.")


def _cohorts(options: EvaluateOptions, inputs: Inputs) -> Iterator[tuple[Cohort, Integers]]:
    groups = _groups(options, inputs)
    stated = _stated_prevalences(options, list(groups))
    blocks = _blocks(options, EVERYONE, inputs.samples)
    everyone = Cohort(EVERYONE, inputs.outcome, inputs.predictors, blocks, options.prevalence)
    yield everyone, np.arange(len(blocks))
    for name, rows in groups.items():
        outcome = inputs.outcome.take(rows)
        if not is_measurable(outcome.values, outcome.binary):
            warn(f"Group {name} ({len(rows):,} people) is too small or too uniform to evaluate.")
            continue
        predictors = [predictor.take(rows) for predictor in inputs.predictors]
        prevalence = stated.get(name) or _implied_prevalence(everyone, outcome.values)
        blocks = _blocks(options, name, inputs.samples.take(rows))
        yield Cohort(name, outcome, predictors, blocks, prevalence), rows


def load_cohorts(run: Run, options: EvaluateOptions, inputs: Inputs) -> list[Cohort]:
    """Everyone first. With `--covar`, each cohort also has its null and full models."""
    covariates = load_covariates(run, options, inputs.samples, [inputs.outcome])
    if options.covar and any(predictor.name == NULL_MODEL for predictor in inputs.predictors):
        raise UsageError(
            f"--pred already has a column {NULL_MODEL}, from which gains are measured. Leave out "
            "--covar, or name other columns with --pred-cols."
        )
    cohorts = []
    for cohort, rows in _cohorts(options, inputs):
        _describe(cohort)
        models = covariate_models(cohort, covariates.values[rows]) if options.covar else []
        cohorts.append(replace(cohort, predictors=[*cohort.predictors, *models]))
    return cohorts
