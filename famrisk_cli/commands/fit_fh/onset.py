"""What each method stores so that `predict` can give future risks."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from famrisk_cli.commands.fit_fh.inputs import Group
from famrisk_cli.methods.absolute_risk import RiskProfile
from famrisk_cli.methods.onset.estimate import sample_by_status
from famrisk_cli.methods.onset.future import covariates_part
from famrisk_cli.methods.onset.history import HistoryFit, dated
from famrisk_cli.methods.prs_fh.fitting import Fitter
from famrisk_cli.methods.prs_fh.model import uses_history, uses_score
from famrisk_cli.methods.prs_fh.terms import Terms
from famrisk_cli.models.prs_fh.onset import HISTORY_MODEL, entries_of
from famrisk_cli.resources import parallel_map

if TYPE_CHECKING:
    from famrisk_cli.methods.pedigree_risk.model import PedigreeRisk

# Of controls, and of cases: enough for a standard error of about 3% in the highest risks.
MAX_SAMPLED = (14_000, 6_000)


def pedigree_entry(group: Group, risks: "PedigreeRisk") -> dict[str, Any]:
    excess = covariates_part(risks.model.calibration, risks.covariates) + risks.of_sex
    weights = None if group.demographics.recruited else group.cohort.weights
    return {"risk_profile": RiskProfile.of(excess, group.demographics, weights)}


def history_entries(group: Group, fitter: Fitter, methods: list[str]) -> dict[str, dict[str, Any]]:
    """Methods that have the same inputs share one model of onset."""
    if not methods:
        return {}
    cohort, who = group.cohort, group.demographics
    rows = np.flatnonzero(dated(who.age, cohort.status))
    rows = np.random.default_rng(fitter.plan.seed).permutation(rows)
    weights = sample_by_status(cohort.status[rows] == 1, cohort.weights[rows], MAX_SAMPLED)
    rows, weights = rows[weights > 0], weights[weights > 0]
    terms, score, score_weights = (
        Terms(cohort.inputs.take(rows), fitter.terms.standards),
        None,
        None,
    )
    if any(map(uses_score, methods)):
        names = terms.inputs.score_names
        score_weights = fitter.score.weights if len(names) > 1 else {names[0]: 1.0}
        score = terms.standards.combined(score_weights, terms.inputs.scores)
    known = terms.inputs.reports, score, terms.covariates.values
    fit = HistoryFit(cohort.status[rows], weights, who.take(rows), *known)

    def entry(inputs: tuple[bool, bool]) -> dict[str, Any]:
        model, profile = fit.model(*inputs)
        model = replace(model, score_weights=score_weights if inputs[0] else None)
        return {"onset": HISTORY_MODEL.write(entries_of(model)), "risk_profile": profile}

    inputs = {name: (uses_score(name), uses_history(name)) for name in methods}
    choices = sorted(set(inputs.values()))
    entries = dict(zip(choices, parallel_map(entry, choices), strict=True))
    return {name: entries[own] for name, own in inputs.items()}
