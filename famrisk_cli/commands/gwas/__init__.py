"""`famrisk gwas`: each variant against each outcome."""

from collections.abc import Sequence

import numpy as np

from famrisk_cli.cohort.cohort import Cohort
from famrisk_cli.commands.genotypes import open_genotypes
from famrisk_cli.commands.gwas.confounding import mixed_model
from famrisk_cli.commands.liabilities import as_liabilities
from famrisk_cli.commands.outcomes import file_prefixes
from famrisk_cli.commands.relatives import untested_relatives
from famrisk_cli.commands.sources import sources_of
from famrisk_cli.data.arrays import Floats
from famrisk_cli.data.outcomes import Binary, Outcome, Quantitative
from famrisk_cli.data.privacy import MIN_GROUP
from famrisk_cli.data.samples import UNKNOWN_SEX
from famrisk_cli.data.variants import Variants, X, Y
from famrisk_cli.errors import InputError, PartialFailure
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.jobs import Shard, State
from famrisk_cli.messages import note, show_table, warn
from famrisk_cli.methods.association.scan import (
    Associations,
    association_table,
    obstacle,
    usable_people,
)
from famrisk_cli.models.provenance import WEIGHTS, Origin
from famrisk_cli.models.training_ids import write_training_ids
from famrisk_cli.options.declare import refuse_unused
from famrisk_cli.options.gwas import GwasOptions
from famrisk_cli.report.gwas import SUMMARY_COLUMNS, summary_row, write_report
from famrisk_cli.runtime.run import Run
from famrisk_cli.stats.basis import covariate_basis


def _problem(outcome: Outcome, covariates: Floats) -> str | None:
    people = usable_people(outcome, covariates)
    note(
        f"{outcome.name}: {people.sum():,} of {len(people):,} genotyped people have it and every "
        "covariate, and are tested."
    )
    if not people.any():
        return "nobody has it, genotypes and every covariate"
    return obstacle(outcome.values[people], covariate_basis(covariates[people]))


def _testable(
    options: GwasOptions, run: Run, outcomes: list[Outcome], covariates: Floats
) -> list[Outcome]:
    problems = {outcome.name: _problem(outcome, covariates) for outcome in outcomes}
    message = " ".join(
        f"{options.pheno}, column {name}, cannot be tested: {problem}."
        for name, problem in problems.items()
        if problem
    )
    message += " Check the column, --covar-cols and --keep."
    if all(problems.values()):
        raise InputError(message)
    if any(problems.values()):
        run.fail_after_writing(PartialFailure(f"{message} The other outcomes were written."))
    return [outcome for outcome in outcomes if not problems[outcome.name]]


def _describe_sex_chromosomes(matrix: GenotypeMatrix) -> None:
    unknown = (matrix.sex == UNKNOWN_SEX).sum()
    if not np.isin(matrix.variants.chrom, (X, Y)).any():
        return
    if unknown == len(matrix.sex):
        warn(
            f"{matrix.samples.source} gives nobody's sex, so Y is not tested, and X is tested as "
            "an autosome. Put sex among the covariates."
        )
        return
    note(
        "On X, males count 0 or 2 and sex is a covariate. Y is tested in males. "
        f"{unknown:,} people of unknown sex are left out of both."
    )


def _columns(variants: Variants, found: Associations) -> dict[str, object]:
    return variants.columns() | {
        "effect_freq": found.frequency,
        "n": found.people.astype(np.int64),
        "beta": found.beta,
        "se": found.se,
        "statistic": found.statistic,
        "p": 10**-found.minus_log10_p,
        "minus_log10_p": found.minus_log10_p,
    }


def _joined(parts: Sequence[State], number: int) -> Associations:
    pieces = [part[str(number)] for part in parts]
    return Associations(*(pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=1)))


def _write(
    run: Run, prefix: str, variants: Variants, found: Associations, origin: Origin
) -> Associations:
    """Gives what may be shared. The effect of a rare variant tells its carriers' outcomes."""
    untested = np.isnan(found.minus_log10_p)
    if untested.any():
        note(
            f"{origin.outcome}: {untested.sum():,} variants have NA: they are constant, have too "
            "few calls, or are determined by the covariates."
        )
    run.write_with_origins(f"{prefix}gwas", None, _columns(variants, found), {"beta": origin})
    if (is_rare := (found.carriers > 0) & (found.carriers < MIN_GROUP)).any():
        found, common = found.without(is_rare), np.flatnonzero(~is_rare)
        shared = Associations(*(field[common] for field in vars(found).values()))
        columns = _columns(variants.take(common), shared)
        run.write_with_origins(f"{prefix}gwas_shareable", None, columns, {"beta": origin})
        note(
            f"{origin.outcome}: {is_rare.sum():,} variants have fewer than {MIN_GROUP} carriers, "
            f"so the table {prefix}gwas is private. {prefix}gwas_shareable leaves them out."
        )
    return found


def gwas(options: GwasOptions, run: Run) -> None:
    if options.mixed is False:
        refuse_unused(options, "kinship", when="with --no-mixed")
    matrix = open_genotypes(options)
    cohort = Cohort(sources_of(options, run), matrix.samples)
    outcomes = as_liabilities(cohort, cohort.outcomes())
    if options.linear:
        outcomes = [Quantitative(outcome.name, outcome.values) for outcome in outcomes]
    if not (options.time_col or any(isinstance(outcome, Binary) for outcome in outcomes)):
        refuse_unused(options, "saddlepoint", when="in a linear regression")
    prefixes = file_prefixes(outcomes)
    covariates = cohort.covariates(outcomes).values
    outcomes = _testable(options, run, outcomes, covariates)
    _describe_sex_chromosomes(matrix)

    tested = np.any([usable_people(outcome, covariates) for outcome in outcomes], axis=0)

    def compute(shard: Shard) -> State:
        span = shard.span(matrix.shape[1])
        if mixed := mixed_model(options, cohort, matrix, tested, outcomes, covariates):
            results = [mixed.associations(outcome, span) for outcome in outcomes]
        else:
            share = matrix.select_variants(span)
            results = [*association_table(share, outcomes, covariates, options.saddlepoint)]
        return {"mixed": bool(mixed), **{str(number): rows for number, rows in enumerate(results)}}

    parts = run.parts(compute)
    studied = matrix if tested.all() else matrix.select_people(tested)
    relatives = untested_relatives(cohort, studied, options.auto)
    people = write_training_ids(run.outputs, options.format, studied.samples, relatives)
    summaries, sections = [], []
    for number, outcome in enumerate(outcomes):
        origin, prefix = Origin(WEIGHTS, [people], outcome.name), prefixes[outcome.name]
        found, usable = _joined(parts, number), usable_people(outcome, covariates)
        if options.time_col and options.saddlepoint:
            from famrisk_cli.methods.association.skewed import allowing_for_skew

            basis, values = covariate_basis(covariates[usable]), outcome.values[usable]
            found = allowing_for_skew(found, values - basis @ (basis.T @ values))
        found = _write(run, prefix, matrix.variants, found, origin)
        summaries.append(summary_row(outcome, usable, found, parts[0]["mixed"]))
        sections += [(outcome.name, prefix, found)] if options.plots else []
    show_table(SUMMARY_COLUMNS, summaries)
    if options.plots:
        write_report(run.outputs.path, matrix.variants, summaries, sections)
