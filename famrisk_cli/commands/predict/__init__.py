"""`famrisk predict`: any kind of model, applied to new people."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from famrisk_cli.cohort.cohort import Cohort
from famrisk_cli.cohort.sources import Sources
from famrisk_cli.commands.genotypes import has_genotypes
from famrisk_cli.commands.predict.ancestry import with_ancestry
from famrisk_cli.commands.predict.scores import load_scores
from famrisk_cli.commands.sources import sources_of
from famrisk_cli.data.arrays import Flags, Floats, take, text
from famrisk_cli.data.reference import TOO_LITTLE_DATA
from famrisk_cli.data.variants import chromosome_set
from famrisk_cli.errors import InputError, UsageError
from famrisk_cli.formats.tables.delimited import plain_name
from famrisk_cli.messages import note, some, warn
from famrisk_cli.models.ancestry import OUTSIDE
from famrisk_cli.models.codec import MODELS, load
from famrisk_cli.models.model import Batch, Estimates, Model, Needs, Request, Scores
from famrisk_cli.models.provenance import DETAIL, PREDICTION, RISK, Origin, require_axes
from famrisk_cli.models.training_ids import TrainingIds
from famrisk_cli.options.common import GenotypeOptions, PeopleOptions
from famrisk_cli.options.declare import declared, expand_names, listed, refuse_unused
from famrisk_cli.options.predict import PredictOptions
from famrisk_cli.options.score import WeightsOptions
from famrisk_cli.runtime.run import Run


def _own_options(group: type, base: type) -> set[str]:
    return {field.name for field in declared(group)} - {field.name for field in declared(base)}


_WITH_ANY_GENOTYPES = {"weights", "absent_is_reference", "fasta"}
# What a model may accept, and the options that have no effect unless it does.
OPTIONAL = {
    **{name: {name} for name in ("method", "group", "interval", "contributions", "trust_scale")},
    **{name: {name} for name in ("scores", "fh", "pedigree", "pheno", "incidence")},
    "genotypes": _own_options(GenotypeOptions, PeopleOptions) | _WITH_ANY_GENOTYPES,
    "any_weights": _own_options(WeightsOptions, GenotypeOptions) - _WITH_ANY_GENOTYPES,
    "outcome": {"pheno_col", "coding"},
    "future": {"horizon", "lifetime_age", "plot_people"},
    **{name: {name} for name in ("horizon", "lifetime_age")},
    "age": {"age_col"},
    "sex": {"sex_col"},
    "same_covariates": {"covar_cols", "categorical"},
    "never": {"allow_overlap"},
}
EXPECTED_REASONS = ("other_sex", "known_case", "dead", "past_end_age", "before_start_age")


def _repeats_the_fit(sources: Sources, model: Model) -> bool:
    """Whether the covariates that were named are just those that the model uses anyway."""
    held = {plain_name(covariate.name) for covariate in model.covariates}
    named, categories = (
        set(map(plain_name, own)) for own in (sources.covariates, sources.categories)
    )
    return (not named or named == held) and categories <= held


def _load_batch(model: Model, needs: Needs, sources: Sources, scores: Scores | None) -> Batch:
    """The people are those with scores, or else those of the model's main table."""
    if scores is None:
        files = [needs.main_table, *sources.covar, sources.fh, *sources.scores, sources.pheno]
        if (file := next(filter(None, files), None)) is None:
            raise UsageError("predict has nobody to predict. Give --pedigree, --fh or --covar.")
        samples = sources.read(file).samples
        scores = Scores(samples, np.empty((len(samples), 0)))
    samples = scores.samples
    if needs.scores_are_optional and needs.main_table:
        family = sources.read(needs.main_table).samples
        samples = family.followed_by(samples.take(samples.join(family) < 0))
    is_chosen = scores.genotypes is not None and not needs.relatives_scores
    cohort = Cohort(sources, samples) if is_chosen else Cohort.load(sources, samples)
    if sources.fh and needs.main_table == sources.fh and not (sources.keep or sources.remove):
        reporting = sources.read(sources.fh).samples
        if unscored := len(reporting) - np.count_nonzero(cohort.rows_in(reporting) >= 0):
            note(f"{unscored:,} people in {sources.fh} have no score, and get no risk.")
    covariates = cohort.fitted_covariates(model.covariates).values
    return Batch(cohort, covariates, cohort.align(scores.samples, scores.values), scores)


def _judged(outcomes: list[Estimates], needs: Needs, batch: Batch) -> list[Estimates]:
    """Nothing is given to someone with too little data, though a model could do without a score."""
    scored = batch.scored
    if scored.too_little_data is None:
        return outcomes
    flags = batch.cohort.align(scored.samples, scored.too_little_data.astype(float)) == 1
    has_own_score = needs.weights and len(outcomes) == flags.shape[1]
    judged = []
    for column, estimates in enumerate(outcomes):
        own = flags[:, column] if has_own_score else flags.any(axis=1)
        # First, since a model sees only that such a score is missing.
        withheld = {TOO_LITTLE_DATA: own, **estimates.withheld}
        judged.append(replace(estimates, withheld=withheld))
    return judged


def _numbers(estimates: Estimates) -> dict[str, Floats]:
    """The columns, under the names that they have for every kind of model."""
    name = "risk" if estimates.binary else "prediction"
    columns = {name: estimates.value, "percentile": estimates.percentile}
    if estimates.low is not None and estimates.high is not None:
        columns |= {f"{name}_low": estimates.low, f"{name}_high": estimates.high}
    columns |= {f"contribution_{part}": own for part, own in estimates.contributions.items()}
    for withheld in filter(np.any, estimates.withheld.values()):
        columns = {name: np.where(withheld, np.nan, own) for name, own in columns.items()}
    return columns


def _lacking_inputs(batch: Batch, value: Floats) -> dict[str, Flags]:
    """Why a model may have given NaN, with the likeliest cause first."""
    unknown = np.isnan(value)
    incomplete = np.isnan(batch.covariates.sum(axis=1))
    if filled := np.count_nonzero(incomplete & ~unknown):
        warn(f"{filled:,} people lack a covariate, and the training cohort stands in for it.")
    return {
        "no_score": unknown & np.isnan(batch.scores.sum(axis=1)),
        "no_covariate": unknown & incomplete,
        "no_history": unknown,
    }


def _reason_column(batch: Batch, outcome: str, reasons: Mapping[str, Flags]) -> Any:
    """Each person's first reason for an NA. The log counts them."""
    if not (given := {reason: flags for reason, flags in reasons.items() if flags.any()}):
        return pa.nulls(len(batch.cohort), pa.string())
    codes = np.select([*given.values()], [*range(len(given))], len(given))
    for code, reason in enumerate(given):
        if len(rows := np.flatnonzero(codes == code)):
            examples = some(batch.cohort.samples.labels(rows[:3]))
            tell = note if reason in EXPECTED_REASONS else warn
            tell(f"{outcome}: {len(rows):,} people ({examples}) have NA, for the reason {reason}.")
    return take(text([*given, None]), codes)


def predict(options: PredictOptions, run: Run) -> None:
    model: Model = load(options.model, *MODELS)
    if model.autosomes and has_genotypes(options):
        if options.chr_set not in (None, model.autosomes):
            raise UsageError(
                f"{options.model} was trained with --chr-set {model.autosomes}. Leave it out."
            )
        options = replace(options, chr_set=model.autosomes)
    with chromosome_set(options.chr_set):
        _predict(model, options, run)


def _predict(model: Model, options: PredictOptions, run: Run) -> None:
    sources = sources_of(options, run, fitted_codings=model.codings)
    request = Request(
        file=Path(options.model),
        sources=sources,
        method=options.method,
        score_columns=expand_names(options.score_col),
        group=options.group,
        interval=options.interval,
        contributions=options.contributions,
        trust_scale=options.trust_scale,
        genotypes=has_genotypes(options),
        absolute_risk=options.incidence is not None,
        horizon=options.horizon or model.horizon,
        lifetime_age=options.lifetime_age,
    )
    needs = model.needs(request)
    if model.population:
        note(f"Risks refer to {model.population}.")
    accepted = {*needs.accepts, *["future"] * request.absolute_risk}
    accepted |= {"trust_scale"} if model.extent else set()
    accepted |= {"same_covariates"} if _repeats_the_fit(sources, model) else set()
    used = {name for what in accepted & OPTIONAL.keys() for name in OPTIONAL[what]}
    unused = set().union(*OPTIONAL.values()) - used
    refuse_unused(options, *unused, when=f"with {options.model} and these inputs")
    if sources.covar and not model.covariates and "scores" not in needs.accepts:
        warn(f"{options.model} has no covariates, so --covar is not used.")
    for people in map(sources.read, sources.covar):
        people.table.want([covariate.name for covariate in model.covariates])
    require_axes(map(sources.read, sources.covar), model.axes, options.model)
    batch = _load_batch(model, needs, sources, load_scores(run, options, needs))
    batch, outside = with_ancestry(model, request, batch)
    behind = [each.found_in(options.model) for each in model.training_ids]
    behind += batch.scored.training_ids
    behind += [TrainingIds.of_file(file) for file in listed(options.training_ids)]
    outcomes, columns, origins = model.predict(request, needs, batch), dict[str, Any](), {}
    for estimates in _judged(outcomes, needs, batch):
        estimates = replace(estimates, withheld={**estimates.withheld, OUTSIDE: outside})
        numbers, ending = _numbers(estimates), f"_{estimates.outcome}" * (len(outcomes) > 1)
        main, value = next(iter(numbers.items()))
        reasons = {**estimates.withheld, **_lacking_inputs(batch, value)}
        lacks_data = outside | reasons.get(TOO_LITTLE_DATA, False)
        if not (predicted := np.count_nonzero(~np.isnan(value))) and not lacks_data.any():
            cause = next(reason for reason, flags in reasons.items() if flags.any())
            raise InputError(
                f"Nobody in {batch.cohort.samples.source} can be given a {main} by "
                f"{options.model}, for the reason {cause}. Check the inputs."
            )
        note(f"Predicted {predicted:,} of {len(value):,} people.")
        if request.absolute_risk:
            from famrisk_cli.commands.predict.absolute_risk import absolute_risks

            more, lacking = absolute_risks(run, options, batch.cohort, model.only_sex, estimates)
            numbers, reasons = numbers | more, reasons | lacking
        numbers, reasons = numbers | {**estimates.future}, reasons | {**estimates.no_future}
        if lacks_data.any():
            numbers = {name: np.where(lacks_data, np.nan, own) for name, own in numbers.items()}
        if estimates.summaries and options.plots:
            from famrisk_cli.commands.predict.reports import write_reports

            names = expand_names(options.plot_people)
            write_reports(run, names, batch.cohort.samples, estimates.summaries, lacks_data)
        for name in numbers:
            horizons = {main: estimates.horizon, "absolute_risk": request.horizon}
            role = DETAIL if name not in horizons else RISK if estimates.binary else PREDICTION
            origins[name + ending] = Origin(role, behind, estimates.outcome, horizons.get(name))
        described = {
            **estimates.details,
            "reason": _reason_column(batch, estimates.outcome, reasons),
        }
        columns |= {name + ending: own for name, own in (numbers | described).items()}
    run.write_with_origins("predictions", batch.cohort.samples, columns, origins)
