"""The people of `fit-fh`: who can be used, what is known of them, and their groups."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from famrisk_cli.cohort.cohort import Cohort
from famrisk_cli.cohort.covariates import age_and_sex_terms
from famrisk_cli.cohort.prevalence import group_prevalences
from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.family_history import RELATIVES, FamilyHistory
from famrisk_cli.data.incidence import Incidence
from famrisk_cli.data.outcomes import Outcome
from famrisk_cli.data.reference import ScoreReference
from famrisk_cli.data.related import RelatedPairs
from famrisk_cli.data.samples import SEX_OF_WORD, UNKNOWN_SEX, Samples
from famrisk_cli.data.traits import Covariates
from famrisk_cli.errors import InputError, UsageError
from famrisk_cli.messages import note, some
from famrisk_cli.methods.absolute_risk import Demographics
from famrisk_cli.methods.pca.extent import Extent
from famrisk_cli.methods.pedigree_risk.settings import PedigreeSettings
from famrisk_cli.methods.prs_fh.inputs import OTHER_PARENT, Reports, RiskInputs, RiskSample
from famrisk_cli.methods.prs_fh.layout import EVERYONE, ModelLayout
from famrisk_cli.methods.prs_fh.pooling import pooled
from famrisk_cli.methods.prs_fh.sampling import rate_in_controls_relatives
from famrisk_cli.methods.prs_fh.terms import INTERCEPT, weight_term
from famrisk_cli.models.ancestry import extent_of
from famrisk_cli.models.overlap import OverlapRules
from famrisk_cli.models.provenance import Origin, origins_of, trained_on
from famrisk_cli.models.references import reference_of
from famrisk_cli.models.training_ids import TrainingIds
from famrisk_cli.models.withheld import without_withheld
from famrisk_cli.options.declare import File
from famrisk_cli.resources import require_memory, return_memory, run_each

if TYPE_CHECKING:
    from famrisk_cli.commands.fit_fh.pedigree import Pedigrees

MAX_TERMS = 500
WORKING_COLUMNS = 30


@dataclass(frozen=True, kw_only=True)
class StudyDesign:
    """Who and what enters the fits, of which `fits_at_once` share the memory."""

    score_names: Sequence[str]
    only_sex: str | None
    parents_only: bool
    by: str | None
    prevalence: float | None
    group_prevalence: Sequence[str]
    pedigree: PedigreeSettings
    overlap: OverlapRules
    fits_at_once: int


@dataclass(frozen=True, eq=False)
class Group:
    """People who are fitted together, in the order of their IDs. `rows` are the study's.

    `control_rates` are those of `rate_in_controls_relatives`, from before rare values were pooled.
    """

    name: str
    rows: Integers
    samples: Samples
    cohort: RiskSample
    demographics: Demographics
    pedigrees: "Pedigrees | None"
    related: RelatedPairs
    control_rates: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class Study:
    """One disease. `samples` include people who are in no group, and `codings` are the tables'."""

    samples: Samples
    layout: ModelLayout
    score_names: list[str]
    references: list[ScoreReference]
    behind_scores: list[TrainingIds]
    groups: list[Group]
    codings: dict[str, str]
    axes: dict[str, float]
    incidence: Incidence | None
    extent: Extent | None


def _score_names(cohort: Cohort, named: Sequence[str], outcome: Outcome) -> list[str]:
    people = cohort.sources.read(cohort.sources.scores[0])
    is_pheno = people is cohort.sources.read_pheno()
    # `train` names a score after its outcome.
    if not named and not is_pheno and people.table.find(outcome.name):
        named = [outcome.name]
    if not named and len(people.value_columns) != 1:
        raise UsageError(
            f"{people.table.path} has the columns {some(people.value_columns, 30)}. Name the "
            "score, or several, with --score-col."
        )
    names = list(dict.fromkeys(map(people.table.require, named))) or people.value_columns
    if is_pheno and outcome.name in names:
        raise UsageError(f"{outcome.name} is the outcome. Name the score with --score-col.")
    return names


def _references(names: list[str], origins: dict[str, Origin]) -> list[ScoreReference]:
    found = []
    for name in names:
        if reference := reference_of(origins.get(name)):
            found.append(replace(reference, name=name))
        else:
            note(
                f"{name} is not as `famrisk score` wrote it, with its reference beside it. predict "
                "will need it in --scores, and can check only its mean and spread."
            )
    return found


def _without(used: Flags, unusable: Flags, reason: str) -> Flags:
    if lost := np.count_nonzero(used & unusable):
        note(f"Left out: {lost:,} people {reason}.")
    if not (used & ~unusable).any():
        raise InputError(f"Nobody is left to fit: all are people {reason}. Check the inputs.")
    return used & ~unusable


def _relatives(design: StudyDesign, history: FamilyHistory, file: File | None) -> tuple[str, ...]:
    unwanted = (OTHER_PARENT.get(design.only_sex or ""), design.parents_only and "sibling")
    known = history.columns()
    relatives = tuple(name for name in RELATIVES if name in known and name not in unwanted)
    if file and not relatives:
        raise InputError(
            f"{file} has no known status of any relative who counts under these options. "
            "Fill in mother, father or sibling, or leave --fh out."
        )
    return relatives


def _check_terms(layout: ModelLayout, inputs: RiskInputs, used: Flags, fits_at_once: int) -> None:
    names = [*inputs.score_names, *inputs.covariate_names]
    own = [INTERCEPT, *map(weight_term, ("score", *RELATIVES, "any_history"))]
    own += layout.history_terms if layout.relatives else []
    for name, count in Counter([*names, *own]).items():
        if count > 1:
            raise UsageError(
                f"{name} would enter the model twice, as a score or covariate and as another "
                "term. Take it out of --covar-cols or --score-col, or rename the column."
            )
    if len(names) > MAX_TERMS:
        raise UsageError(
            f"There are {len(names):,} scores and covariate terms, and the limit is {MAX_TERMS}. "
            "Name fewer with --score-col and --covar-cols."
        )
    for name, values in zip(inputs.covariate_names, inputs.covariates.T, strict=True):
        if np.isnan(values[used.argmax()]) and np.isnan(values[used]).all():
            raise InputError(
                f"--covar has no value of {name} for anyone in the fit. Take it out of "
                "--covar-cols."
            )
    # The columns are copied once, and again by each fit that must fill gaps in them.
    own_columns = len(inputs.score_names) + np.isnan(inputs.covariates.sum(axis=0)).sum()
    columns = len(names) + fits_at_once * (own_columns + WORKING_COLUMNS)
    require_memory(8 * used.sum() * columns, "fit-fh")


def _groups(
    cohort: Cohort, used: Flags, order: Integers, status: Floats, design: StudyDesign
) -> dict[str, tuple[Integers, float | None]]:
    """Each group's prevalence, and its rows in order of ID: no sum then depends on row order."""
    rows = np.flatnonzero(used)[order]
    if design.by is None:
        return {EVERYONE: (rows, design.prevalence)}
    groups, ungrouped = cohort.take(rows).groups(design.by), used.copy()
    for own in groups.values():
        ungrouped[rows[own]] = False
    _without(used, ungrouped, f"with no {design.by}")
    status = np.where(ungrouped, np.nan, status)[rows]
    prevalences = group_prevalences(groups, status, design.prevalence, design.group_prevalence)
    return {name: (rows[own], prevalences.get(name)) for name, own in groups.items()}


def _demographics(cohort: Cohort, covariates: Covariates, recruited: bool) -> Demographics:
    """Covariates may be scaled and coded at will, so what is unclear is unknown."""
    unknown = np.full(len(cohort), np.nan)
    who = Demographics(unknown, np.full(len(cohort), UNKNOWN_SEX), unknown, recruited=recruited)
    try:
        who = who if (age := cohort.age()) is None else replace(who, age=age)
    except InputError as error:
        note(f"Ages are not kept for absolute risks: {error}")
    if np.isnan(who.age).all():
        names = (column.name for column in covariates.columns)
        like_age = (name for name in names if re.search(r"(?<![a-z])age", name.lower()))
        who = replace(who, unread_age=next(like_age, None))
    try:
        who = replace(who, sex=cohort.sex())
    except InputError as error:
        note(f"Sexes are not kept for absolute risks: {error}")
    return who


def load_study(
    cohort: Cohort,
    outcome: Outcome,
    covariates: Covariates,
    design: StudyDesign,
    axes: dict[str, float],
    done_reading: Callable[[], None],
) -> Study:
    """`done_reading` may free the tables, before each group's inputs are copied."""
    sources, sex, everyone = cohort.sources, design.only_sex, np.ones(len(cohort), bool)
    used = _without(everyone, np.isnan(outcome.values), f"with no known {outcome.name}")
    if sex:
        used = _without(used, cohort.sex(sex) != SEX_OF_WORD[sex], f"not known to be {sex}")
    scored, names, origins = cohort.samples, list[str](), {}
    all_scores: Floats = np.empty((len(cohort), 0))
    for file in sources.scores:
        names, people = _score_names(cohort, design.score_names, outcome), sources.read(file)
        scored, origins = people.samples, origins_of(people, names)
        all_scores = np.array([*without_withheld(people, names).values()]).T
        del people
    scores = cohort.align(scored, all_scores)
    used = _without(used, np.isnan(scores.sum(axis=1)), f"with no score in {scored.source}")
    pedigrees, history, recruited = None, cohort.history(outcome.name), False
    if sources.pedigree is not None:
        from famrisk_cli.commands.fit_fh.pedigree import Pedigrees

        pedigrees = Pedigrees.load(cohort, outcome.name, design, scored, all_scores)
        kin = pedigrees.kin
        used, recruited = used & ~kin.ascertained(), bool(kin.recruited_cases().any())
        history = history if sources.fh else kin.history()
        covariates = pedigrees.without_ages(covariates) if pedigrees.has_only_onsets else covariates
    behind = trained_on(origins.values())
    for file in sources.scores:
        in_pedigree = pedigrees.kin.relatives_of if pedigrees else None
        used[used] = ~design.overlap.left_out(cohort.take(used), file, behind, in_pedigree)
    relatives = _relatives(design, history, sources.fh)
    roles = age_and_sex_terms(sources, covariates.columns)
    layout = ModelLayout(outcome.name, covariates.columns, relatives, sex, design.by, *roles)
    reports = Reports.of(history, relatives, sex)
    inputs = RiskInputs(names, scores, covariates.terms, covariates.values, reports, *roles)
    _check_terms(layout, inputs, used, design.fits_at_once)
    return_memory()
    order, extent = run_each(
        lambda: cohort.take(used).samples.order(),
        lambda: extent_of(
            cohort.take(used), covariates if used.all() else covariates.take(np.flatnonzero(used))
        ),
    )
    return_memory()
    members = _groups(cohort, used, order, outcome.values, design)
    del order
    demographics = _demographics(cohort, covariates, recruited)
    if pedigrees and pedigrees.has_only_onsets:
        demographics = replace(demographics, age=np.full(len(cohort), np.nan))
    # Only people without an FID need their joins to the other tables copied.
    samples = {
        name: cohort.samples.take(rows) if cohort.samples.fid else cohort.take(rows).with_families()
        for name, (rows, _) in members.items()
    }
    related = cohort.related()
    del scored, all_scores, history, reports
    done_reading()

    def group(name: str, rows: Integers, prevalence: float | None) -> Group:
        status = outcome.values[rows]
        rates = rate_in_controls_relatives(inputs.reports.take(rows), status)
        return_memory()
        sample = RiskSample(pooled(inputs.take(rows), covariates.columns), status, prevalence)
        kin = pedigrees.take(rows) if pedigrees else None
        who = demographics.take(rows)
        return Group(name, rows, samples[name], sample, who, kin, related, control_rates=rates)

    groups = [group(name, *own) for name, own in members.items()]
    references = _references(names, origins)
    codings, incidence = dict(cohort.codings), design.pedigree.incidence
    return Study(
        cohort.samples, layout, names, references, behind, groups, codings, axes, incidence, extent
    )
