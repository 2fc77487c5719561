"""`fit-fh --time-col`: Cox models, fitted on everyone and again without each fold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from famrisk_cli.cohort.cohort import Cohort
from famrisk_cli.cohort.covariates import age_and_sex_terms
from famrisk_cli.cohort.follow_up import followed, with_entry_ages
from famrisk_cli.commands.fit_fh.folds import deal_folds
from famrisk_cli.commands.fit_fh.inputs import Group, Study
from famrisk_cli.commands.fit_fh.outputs import Estimate, limits_of, wald, write_results
from famrisk_cli.data.arrays import Floats
from famrisk_cli.data.outcomes import TimeToEvent
from famrisk_cli.data.privacy import MIN_GROUP
from famrisk_cli.data.traits import Covariates
from famrisk_cli.errors import InputError
from famrisk_cli.messages import note, show_table, some, warn
from famrisk_cli.methods.cox.design import named_inputs
from famrisk_cli.methods.cox.fitting import CauseFit, CoxStudy
from famrisk_cli.methods.cox.hazards import Clock
from famrisk_cli.methods.evaluation.follow_up import FollowUp, Judged
from famrisk_cli.methods.prs_fh.inputs import ANY_HISTORY
from famrisk_cli.methods.prs_fh.model import uses_history, uses_score
from famrisk_cli.methods.prs_fh.terms import Scale, Standards
from famrisk_cli.models.cox import AGE, BIRTH, FOLLOW_UP, hazard_entry
from famrisk_cli.models.model import Request
from famrisk_cli.options.fit_fh import FitFhOptions
from famrisk_cli.resources import parallel_map, run_each
from famrisk_cli.runtime.run import Run
from famrisk_cli.stats.cox import CoxFit
from famrisk_cli.stats.jackknife import Blocks
from famrisk_cli.stats.peers import Peers
from famrisk_cli.stats.quantiles import Quantiles

END_AGE = 80
# Ages plus years that differ only by rounding are ties.
DECIMALS = 9
CAUSES = ("", "competing:")


@dataclass(frozen=True, eq=False)
class CoxResult:
    """`entry` is the group's part of the model."""

    group: Group
    out_of_fold: dict[str, Floats]
    estimates: Sequence[Estimate]
    fold_estimates: Sequence[Sequence[Estimate]]
    entry: dict[str, Any]


def _estimates(
    study: CoxStudy, method: str, fits: Sequence[CoxFit], errors: Sequence[Floats]
) -> list[Estimate]:
    return [
        Estimate(method, *wald(cause + term, fit.coefficients[at], error[at]))
        for cause, fit, error in zip(CAUSES, fits, errors, strict=False)
        for at, term in enumerate(study.design.sources)
        if fit.used[at]
    ]


def _describe(
    study: CoxStudy, wanted: Mapping[str, Sequence[str]], fits: Mapping[str, list[CauseFit]]
) -> None:
    idle = {
        term: True
        for name, own in fits.items()
        for term, used in zip(study.design.means, own[0].final.used, strict=False)
        if term in wanted[name] and not used
    }
    if idle:
        warn(
            f"Constant, or a combination of other terms, and so given no effect: "
            f"{some([*idle], 20)}."
        )
    if faded := [
        name
        for name, own in fits.items()
        if own[0].hazard.fading or own[0].aged is not own[0].final
    ]:
        note(
            f"Hazards are not proportional in {', '.join(faded)}. The risks allow for that, and "
            "the coefficients are averages over age and time."
        )
    if separated := [name for name, own in fits.items() if own[0].final.separated]:
        warn(
            f"Some term has no finite hazard ratio in {', '.join(separated)}, and a weak prior "
            "holds it. Look for a category with no events, or a covariate that gives the "
            "outcome away."
        )


def _show_accuracy(outcome: TimeToEvent, risks: Mapping[str, Floats], horizon: int) -> None:
    rows = np.flatnonzero(~np.isnan(np.sum([*risks.values()], axis=0)))
    if lacking := len(outcome.values) - len(rows):
        note(f"{lacking:,} people's out-of-fold risk is NA: their years run outside the model's.")
    if not outcome.values[rows].any():
        return
    follow_up = FollowUp(outcome.take(rows), Blocks(np.array([len(rows)])), horizon)
    order = rows[follow_up.order]

    def row(name: str) -> list[str]:
        with np.errstate(all="ignore"):
            c_index = Judged(follow_up, values := risks[name][order], True).concordance()[0]
        return [name, f"{c_index:.4f}", f"{values.mean():.4g}"]

    show_table(["method", "out-of-fold C-index", "mean risk"], parallel_map(row, risks))


@dataclass(frozen=True, eq=False)
class CoxPlan:
    """`outcome` has everyone of the cohort, and each one's entry on the `clock`."""

    options: FitFhOptions
    outcome: TimeToEvent
    clock: str

    @staticmethod
    def of(
        options: FitFhOptions, cohort: Cohort, outcome: TimeToEvent, covariates: Covariates
    ) -> "CoxPlan":
        """Age is the clock, unless it is a covariate or there is none."""
        outcome, age_term = (
            followed(cohort, outcome),
            age_and_sex_terms(cohort.sources, covariates.columns)[0],
        )
        outcome = outcome if age_term else with_entry_ages(cohort, outcome)
        entry = outcome.entry_age
        if np.isnan(entry).all():
            reason = f"{age_term} is a covariate" if age_term else "no table has an age"
            note(f"The clock is the years of follow-up, since {reason}.")
            return CoxPlan(options, replace(outcome, entry_age=np.zeros(len(entry))), FOLLOW_UP)
        if ageless := np.count_nonzero(np.isnan(entry) & ~np.isnan(outcome.values)):
            warn(f"Left out: {ageless:,} people with no age.")
        outcome = replace(outcome, values=np.where(np.isnan(entry), np.nan, outcome.values))
        note("The clock is age.")
        return CoxPlan(options, outcome, AGE if np.nanmax(entry) else BIRTH)

    @property
    def enters_late(self) -> bool:
        return self.clock == AGE

    def _clock(self, group: Group) -> Clock:
        entry = self.outcome.entry_age[group.rows]
        end = (entry + self.outcome.time[group.rows]).round(DECIMALS)
        return Clock(entry.round(DECIMALS), end)

    def shortfall(self, group: Group, where: str) -> str | None:
        events, people = group.cohort.status == 1, len(group.rows)
        count = self._clock(group).events(events).sum() if people >= 2 * MIN_GROUP else 0
        if count >= max(MIN_GROUP, self.options.folds):
            return None
        return (
            f"{where} has {people:,} people who can be used, and {count:,} events while "
            f"{MIN_GROUP} are followed. A Cox model needs {max(MIN_GROUP, self.options.folds)}."
        )

    def _horizon(self, study: Study) -> int:
        """In years from entry, and so an age on the clock of birth."""
        usable = [own for own in study.groups if not self.shortfall(own, "")]
        reach = min(int(np.diff(self._clock(own).span)[0]) for own in usable)
        if (self.options.horizon or 0) > reach:
            raise InputError(
                f"{study.samples.source} covers only {reach} years with {MIN_GROUP} or more "
                "people. Lower --horizon."
            )
        return self.options.horizon or min(
            END_AGE if self.clock == BIRTH else Request.horizon, reach
        )

    def _history(self, group: Group) -> list[str]:
        reports = group.cohort.inputs.reports
        if self.options.any_history and reports.affected:
            return [ANY_HISTORY]
        counted = "sibling" in reports.affected and (reports.count > 0).any()
        return [*reports.affected, *[reports.count_name] * int(counted)]

    def _method_entry(
        self, group: Group, study: CoxStudy, fits: Sequence[CauseFit]
    ) -> dict[str, Any]:
        inputs, ranked = (
            group.cohort.inputs,
            study.design.ageless(study.matrix, fits[0].aged.coefficients),
        )
        age = inputs.column(inputs.age_term) if self.clock == FOLLOW_UP else study.clock.entry
        return {
            "hazards": [hazard_entry(own.hazard, study.design, own.aged.used) for own in fits],
            "quantiles": Quantiles.fit(ranked),
            "peers": Peers.fit(age, inputs.column(inputs.sex_term), lambda _: ranked),
        }

    def fit(self, everyone: Study, group: Group, methods: Sequence[str]) -> CoxResult:
        if group.demographics.recruited:
            raise InputError(
                "These are the relatives of probands, so a Cox model would overstate everyone's "
                "risk. Leave out --time-col, and give the pedigree the columns age and onset_age."
            )
        inputs, outcome = group.cohort.inputs, self.outcome.take(group.rows)
        horizon = self._horizon(everyone)
        note(f"Fitting {f'group {group.name}: ' * bool(self.options.by)}{outcome.describe()}.")
        scores = zip(inputs.score_names, inputs.scores.T, strict=True)
        scales = {
            name: Scale(own.mean(), (np.ptp(own) and own.std()) or 1.0) for name, own in scores
        }
        wanted = {
            name: inputs.covariate_names
            + self._history(group) * uses_history(name)
            + inputs.score_names * uses_score(name)
            for name in methods
        }
        named = named_inputs(inputs, Standards(scales, {}))
        named = {name: named[name] for own in wanted.values() for name in own}
        causes = [outcome.values == 1, outcome.competing == 1]
        age = inputs.age_term if self.clock == FOLLOW_UP else None
        study, (folds, families) = run_each(
            partial(CoxStudy, self._clock(group), causes, named, inputs.covariate_names, age),
            partial(deal_folds, group, self.options.folds, self.options.seed),
        )
        if causes[1].any() and len(study.causes) == 1:
            warn(f"There are fewer than {MIN_GROUP} competing events, so they count as censoring.")
        whole = dict(
            zip(
                methods,
                parallel_map(lambda name: study.fit(wanted[name], families), methods),
                strict=True,
            )
        )
        _describe(study, wanted, whole)

        risks: dict[str, Floats] = {name: np.empty(len(folds)) for name in methods}

        def without(task: tuple[int, str]) -> list[Estimate]:
            held_out, name = folds == task[0], task[1]
            own, fits = study.out_of_fold(wanted[name], whole[name], held_out, horizon)
            risks[name][np.flatnonzero(held_out)] = own
            return _estimates(study, name, fits, [0 * each.coefficients for each in fits])

        tasks = list(product(range(self.options.folds), methods))
        by_fold: list[list[Estimate]] = [[] for _ in range(self.options.folds)]
        for (fold, _), own in zip(tasks, parallel_map(without, tasks), strict=True):
            by_fold[fold] += own
        estimates = []
        for name, fitted in whole.items():
            errors = [np.sqrt(np.diag(np.asarray(own.covariance)).clip(0)) for own in fitted]
            estimates += _estimates(study, name, [own.final for own in fitted], errors)
        _, limits, *entries = run_each(
            partial(_show_accuracy, outcome, risks, horizon),
            partial(limits_of, inputs),
            *(partial(self._method_entry, group, study, whole[name]) for name in methods),
        )
        entry = {
            "people": len(folds),
            "cases": int(causes[0].sum()),
            "scores": scales,
            "limits": limits,
            "design": study.design,
            "methods": dict(zip(methods, entries, strict=True)),
        }
        return CoxResult(group, risks, estimates, by_fold, entry)

    def write(self, run: Run, study: Study, results: Sequence[CoxResult]) -> None:
        from_birth, horizon = self.clock == BIRTH, self._horizon(study)
        covered = f"by age {horizon}" if from_birth else f"within {horizon} years"
        note(f"Out-of-fold risks are {covered}.")
        model = {
            "clock": self.clock,
            "horizon": Request.horizon if from_birth else horizon,
            "end_age": horizon if from_birth else None,
            "time_col": self.options.time_col,
            "competing_col": self.options.competing_col,
            "population": "people like those who were followed for the fit",
            "groups": {result.group.name: result.entry for result in results},
        }
        write_results(run, study, results, "cox", model, horizon)
