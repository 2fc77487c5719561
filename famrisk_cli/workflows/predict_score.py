"""`famrisk predict` with the model of a polygenic score: from genotypes to risks or predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.data.reference import ScoreReference
from famrisk_cli.data.samples import Samples
from famrisk_cli.data.traits import Covariate
from famrisk_cli.errors import InputError, UsageError
from famrisk_cli.formats.documents import interpreting
from famrisk_cli.formats.outputs import sibling
from famrisk_cli.formats.people import read_covariates, read_id_list
from famrisk_cli.formats.weights import read_weights
from famrisk_cli.messages import some, warn
from famrisk_cli.methods.training_calibration import Calibration
from famrisk_cli.options.common import GenotypeOptions, OverlapOptions, ReportOptions, RunOptions
from famrisk_cli.options.declare import declared, expand_names, listed
from famrisk_cli.options.predict import PredictOptions
from famrisk_cli.workflows.genotype_input import open_genotypes
from famrisk_cli.workflows.overlap import record_origin, training_ids_beside
from famrisk_cli.workflows.run import Run
from famrisk_cli.workflows.scoring import Scored, Scorer
from famrisk_cli.workflows.training_outputs import file_digest

Entry = Mapping[str, Any]
USED_GROUPS = (GenotypeOptions, OverlapOptions, ReportOptions, RunOptions)
USED_OPTIONS = ("model", "weights", "covar", "score_col")


def _refuse_unused_options(options: PredictOptions) -> None:
    used = {*USED_OPTIONS, *(field.name for group in USED_GROUPS for field in declared(group))}
    for field in declared(PredictOptions):
        if field.name not in used and getattr(options, field.name) != field.default:
            raise UsageError(
                f"{field.flag} does not apply to {options.model}, a polygenic score that needs "
                "only genotypes and its covariates. Leave it out, or run score and then fit-fh."
            )


def _chosen_traits(options: PredictOptions, traits: Sequence[Entry]) -> list[Entry]:
    by_name = {str(trait["name"]): trait for trait in traits}
    names = expand_names(options.score_col) or list(by_name)
    for name in names:
        if name not in by_name:
            raise UsageError(f"--score-col {name} is not in the model: it has {some([*by_name])}.")
        if by_name[name]["calibration"] is None:
            raise InputError(
                f"{options.model} has no calibration for {name}, because too few people were held "
                "out in training. Use score with its weights, and calibrate with fit-fh."
            )
    return [by_name[name] for name in names]


def weights_path(options: PredictOptions, entry: Entry) -> Path:
    path = Path((listed(options.weights) or [sibling(options.model, entry["suffix"])])[0])
    try:
        matches = file_digest(path) == entry["sha256"]
    except OSError:
        matches = False
    if not matches:
        raise InputError(
            f"{path} is missing, or is not the weights table written with {options.model}. "
            "Keep the two together and unchanged, or name the table with --weights."
        )
    return path


def _frozen(score: Scored) -> Scored:
    """The score with the training frequencies as its reference, so that the batch plays no part."""
    assert score.account
    plan = score.account.plan
    reference = ScoreReference(
        plan.name, plan.digest, plan.rows, plan.terms.frequency, plan.ambiguous, "0/2", True
    )
    return replace(score, account=replace(score.account, plan=replace(plan, reference=reference)))


def frozen_sums(scorer: Scorer, path: Path, columns: Sequence[str]) -> list[Floats]:
    matched = scorer.match(read_weights(path, weight_columns=columns))
    scores = scorer.sum([_frozen(score) for score in matched])
    for score in scores:
        if score.fault:
            raise InputError(score.message)
        scorer.describe(score)
    return [score.sums for score in scores if score.sums is not None]


def model_covariates(
    options: PredictOptions, run: Run, samples: Samples, columns: Sequence[Covariate]
) -> Floats:
    if not columns:
        return np.empty((len(samples), 0))
    if options.covar is None:
        names = some([column.name for column in columns])
        raise UsageError(f"{options.model} needs the covariates {names}. Give --covar FILE.")
    people = run.people(options.covar)
    values = read_covariates(people.table, columns).take(samples.join(people.samples)).values
    if lacking := np.isnan(values).any(axis=1).sum():
        warn(f"{lacking:,} people lack a covariate in {options.covar}, so they get NA.")
    return values


def _note_training_people(
    options: PredictOptions, run: Run, samples: Samples, columns: Sequence[str]
) -> None:
    files = [*map(Path, listed(options.training_ids)), *training_ids_beside(options.model)]
    for path in files:
        if seen := np.count_nonzero(samples.rows_in(read_id_list(path)) >= 0):
            warn(f"{seen:,} people were in training ({path}), so their own outcomes show through.")
    record_origin(run, "predictions", dict.fromkeys(columns, files))


def predict_score(options: PredictOptions, run: Run, document: Entry) -> None:
    _refuse_unused_options(options)
    with interpreting(options.model):
        traits = _chosen_traits(options, document["traits"])
        terms = [Covariate(each["name"], tuple(each["levels"])) for each in document["covariates"]]
        count = sum(len(covariate.terms) for covariate in terms)
        models = [Calibration.from_document(trait["calibration"], count) for trait in traits]
        names = [str(trait["column"]) for trait in traits]
        path = weights_path(options, document["weights"])
    scorer = Scorer(open_genotypes(options), impute_absent=True)
    samples, columns = scorer.matrix.samples, {}
    covariates = model_covariates(options, run, samples, terms)
    for trait, model, sums in zip(traits, models, frozen_sums(scorer, path, names), strict=True):
        ending = f"_{trait['name']}" if len(traits) > 1 else ""
        estimate, percentile = model.predict(sums, covariates)
        columns[("risk" if model.binary else "prediction") + ending] = estimate
        columns["percentile" + ending] = percentile
    _note_training_people(options, run, samples, list(columns))
    run.write_table("predictions", samples.columns() | columns)
