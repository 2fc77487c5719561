"""One group's methods, fitted on everyone and again without each fold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from famrisk_cli.commands.fit_fh.inputs import Group
from famrisk_cli.commands.fit_fh.outputs import (
    Estimate,
    Fitted,
    GroupResult,
    estimates,
)
from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.errors import InputError
from famrisk_cli.messages import Listener, listening, note, progress
from famrisk_cli.methods.prs_fh.fitting import FitPlan, Fitter
from famrisk_cli.methods.prs_fh.model import uses_pedigree
from famrisk_cli.methods.prs_fh.terms import Terms
from famrisk_cli.resources import parallel_map, return_memory, run_each
from famrisk_cli.stats.families import families_for_folds
from famrisk_cli.stats.resampling import assign_folds

# With fewer, or with one that is a large share of the cohort, robust errors are unreliable.
MIN_FAMILIES = 50


def deal_folds(group: Group, count: int, seed: int) -> tuple[Integers, Integers | None]:
    """Each person's fold, and their family if errors should allow for families."""
    families = group.pedigrees.kin.families(count) if group.pedigrees else group.samples.families()
    families = families_for_folds(group.related.among(group.samples), families, count)
    folds = assign_folds(group.samples, group.cohort.status == 1, count, seed, families)
    largest = np.bincount(families).max()
    if largest > 1:
        note(f"{families.max() + 1:,} families of up to {largest:,} people stay within folds.")
    clustered = 1 < largest <= len(families) / MIN_FAMILIES
    return folds, families if clustered else None


@dataclass(frozen=True, eq=False)
class GroupFit:
    """`downsample` is the effective size to which each fold's training people are cut."""

    group: Group
    methods: Sequence[str]
    plan: FitPlan
    folds: int
    downsample: float | None

    def _pedigree_methods(
        self, training: Flags, fitter: Fitter, wanted: Flags
    ) -> dict[str, Fitted]:
        group = self.group
        if group.pedigrees is None or not any(map(uses_pedigree, self.methods)):
            return {}
        fitted = group.pedigrees.fit(group.cohort, training, fitter, wanted)
        return {name: each for name, each in fitted.items() if name in self.methods}

    def _training(self, held_out: Flags, fold: int) -> Flags:
        status, training = self.group.cohort.status, ~held_out
        if not 0 < np.count_nonzero(training & (status == 1)) < np.count_nonzero(training):
            raise InputError(
                f"All the cases, or all the controls, of {self.group.samples.source} are in one "
                "family, and a family is never split. If FID is not a family, set it to 0."
            )
        if self.downsample:
            kept = self.downsample / (4 * training.sum() * status[training].var())
            random = np.random.default_rng([self.plan.seed, fold])
            for stratum in (np.flatnonzero(training & (status == code)) for code in (0, 1)):
                training[random.permutation(stratum)[round(kept * len(stratum)) :]] = False
        return training

    def _fold(
        self, whole: Fitter, held_out: Flags, fold: int, out_of_fold: Mapping[str, Floats]
    ) -> list[Estimate]:
        cohort, training = self.group.cohort, self._training(held_out, fold)
        fitter = Fitter(replace(cohort, included=training), whole.plan, whole)
        methods = {name: fitter.fit(name) for name in self.methods if not uses_pedigree(name)}
        rows = np.flatnonzero(held_out)
        terms = Terms(cohort.inputs.take(rows), fitter.terms.standards)
        fitted: dict[str, Fitted] = {name: own.predict(terms) for name, own in methods.items()}
        fitted |= self._pedigree_methods(training, fitter, held_out)
        for name, each in fitted.items():
            out_of_fold[name][rows] = each.risk
        return estimates(fitted)

    def _cross_validate(
        self, whole: Fitter, folds: Integers, out_of_fold: Mapping[str, Floats]
    ) -> list[list[Estimate]]:
        with progress("Cross-validating", self.folds) as advance:

            def quietly(fold: int) -> list[Estimate]:
                with listening(Listener()):
                    done = self._fold(whole, folds == fold, fold, out_of_fold)
                return_memory()
                advance(1)
                return done

            return parallel_map(quietly, range(self.folds))

    def run(self) -> GroupResult:
        group, cohort = self.group, self.group.cohort
        (folds, families), whole = run_each(
            partial(deal_folds, group, self.folds, self.plan.seed),
            partial(Fitter, cohort, self.plan),
        )
        folds, whole.families = folds.astype(np.min_scalar_type(self.folds)), families
        everyone = np.ones(len(folds), bool)
        names = [name for name in self.methods if not uses_pedigree(name)]
        fitted: dict[str, Fitted] = {name: whole.fit(name).predict(whole.terms) for name in names}
        fitted |= self._pedigree_methods(everyone, whole, everyone)
        out_of_fold: dict[str, Floats] = {name: np.empty(len(folds)) for name in fitted}
        return_memory()
        by_fold = self._cross_validate(whole, folds, out_of_fold)
        return_memory()
        return GroupResult(group, whole, fitted, out_of_fold, by_fold)
