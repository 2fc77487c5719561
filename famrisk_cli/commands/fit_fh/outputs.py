"""The files of `fit-fh`: the model, out-of-fold risks and coefficients."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from famrisk_cli.commands.fit_fh.inputs import Group, Study
from famrisk_cli.commands.fit_fh.onset import history_entries, pedigree_entry
from famrisk_cli.data.arrays import Floats
from famrisk_cli.methods.prs_fh.fitting import Fitter
from famrisk_cli.methods.prs_fh.inputs import RiskInputs
from famrisk_cli.methods.prs_fh.model import Method, Prediction, uses_score
from famrisk_cli.methods.prs_fh.terms import plausible_limits
from famrisk_cli.models.codec import store
from famrisk_cli.models.model import describe_population
from famrisk_cli.models.provenance import RISK, Origin
from famrisk_cli.models.prs_fh.methods import method_entry, peer_traits
from famrisk_cli.models.training_ids import TrainingIds, write_training_ids
from famrisk_cli.resources import parallel_map, return_memory, run_each
from famrisk_cli.runtime.run import Run
from famrisk_cli.stats.logistic import log_odds, logit_link
from famrisk_cli.stats.peers import Peers
from famrisk_cli.stats.quantiles import Quantiles

if TYPE_CHECKING:
    from famrisk_cli.commands.fit_fh.cox import CoxResult
    from famrisk_cli.methods.pedigree_risk.model import PedigreeRisk

    Fitted = Prediction | PedigreeRisk
    Results = Sequence["GroupResult | CoxResult"]
else:
    Fitted = Any


class Estimate(NamedTuple):
    method: str
    term: str
    estimate: float
    se: float
    p: float


@dataclass(frozen=True, eq=False)
class GroupResult:
    """One group's methods, with their risks in the fit and out of fold."""

    group: Group
    fitter: Fitter
    fitted: Mapping[str, Fitted]
    out_of_fold: dict[str, Floats]
    fold_estimates: Sequence[Sequence[Estimate]]

    @property
    def estimates(self) -> list[Estimate]:
        return estimates(self.fitted)

    @cached_property
    def log_losses(self) -> dict[str, float]:
        """Minus each method's out-of-fold log likelihood, given how the people were sampled."""
        cohort = self.group.cohort
        sign, shift = 2 * cohort.status - 1, 0 if cohort.sampling is None else cohort.sampling

        def loss(risks: Floats) -> float:
            return -float(np.nansum(logit_link(sign * (log_odds(risks) + shift))[0]))

        losses = parallel_map(loss, self.out_of_fold.values())
        return dict(zip(self.out_of_fold, losses, strict=True))


def population_of(groups: Sequence[Group]) -> str:
    """The people to whom these groups' risks refer."""

    def of(group: Group) -> str:
        cohort = group.cohort
        if cohort.matching:
            return "a population with the incidence that was given to the fit"
        if group.demographics.recruited and cohort.prevalence is None:
            return "the population in which the probands were found"
        return describe_population(cohort.prevalence, cohort.case_share)

    if len(groups) == 1:
        return of(groups[0])
    return "; ".join(f"for {group.name}, {of(group)}" for group in groups)


def wald(term: str, estimate: float, se: float) -> tuple[str, float, float, float]:
    se = se or math.nan
    return term, estimate, se, math.erfc(abs(estimate) / se / math.sqrt(2))


def _rows(method: Method) -> Iterator[tuple[str, float, float, float]]:
    if model := method.liabilities:
        if model.score:
            yield "score_variance", model.score.variance, model.score.se, model.score.p
        for name, relative in model.relatives.items():
            yield wald(f"pseudo_h2:{name}", relative.pseudo_h2, relative.pseudo_h2_se)
            yield f"prevalence:{name}", relative.prevalence, relative.prevalence_se, math.nan
    covariance = method.covariance
    variances = np.zeros(len(method.coefficients)) if covariance is None else np.diag(covariance)
    for (term, estimate), variance in zip(method.coefficients.items(), variances, strict=True):
        yield wald(term, estimate, math.sqrt(max(variance, 0)))


def estimates(fitted: Mapping[str, Fitted]) -> list[Estimate]:
    return [
        Estimate(name, *row)
        for name, each in fitted.items()
        for row in (
            _rows(each.method) if isinstance(each, Prediction) else each.model.coefficients()
        )
    ]


def _method_entry(result: GroupResult, name: str) -> dict[str, Any]:
    fitted, group = result.fitted[name], result.group
    kin = None
    if isinstance(fitted, Prediction):
        # A new prediction, since one keeps all that it works out.
        entry, risks = method_entry(fitted.method), fitted.method.predict(fitted.terms).risk
        entry |= {"of_probands_relatives": True} if group.demographics.recruited else {}
    else:
        from famrisk_cli.models.prs_fh.pedigree import PEDIGREE

        entry, kin = (
            {"pedigree": PEDIGREE.write(fitted.model)} | pedigree_entry(group, fitted),
            group.pedigrees.kin if group.pedigrees else None,
        )
        risks = fitted.risk
        entry |= {"score_weights": result.fitter.score.weights} if uses_score(name) else {}
    weights = group.cohort.weights if group.cohort.prevalence else None
    entry["log_loss"] = result.log_losses[name]
    entry["risk_distribution"] = Quantiles.fit(risks, weights).values
    del risks
    return_memory()
    return entry | {"peers": Peers.fit(*peer_traits(fitted, kin), weights)}


def limits_of(inputs: RiskInputs) -> dict[str, tuple[float, float]]:
    columns = inputs.columns()
    named = zip(columns, parallel_map(plausible_limits, columns.values()), strict=True)
    return {name: limit for name, limit in named if limit}


def _population_entry(result: GroupResult) -> dict[str, Any]:
    cohort, standards = result.group.cohort, result.fitter.terms.standards
    by_table = [name for name, own in result.fitted.items() if isinstance(own, Prediction)]
    return_memory()
    onsets, *methods = run_each(
        partial(history_entries, result.group, result.fitter, by_table),
        *(partial(_method_entry, result, name) for name in result.fitted),
    )
    methods = [own | onsets.get(name, {}) for name, own in zip(result.fitted, methods, strict=True)]
    return {
        "people": len(cohort.status),
        "cases": int(cohort.status.sum()),
        "prevalence": cohort.population_prevalence,
        "scores": standards.scores,
        "means": standards.means,
        "sds": standards.sds or None,
        "ageing": standards.ageing,
        "limits": limits_of(cohort.inputs),
        "methods": dict(zip(result.fitted, methods, strict=True)),
    }


def _model(study: Study, people: TrainingIds) -> dict[str, Any]:
    return vars(study.layout) | {
        "axes": study.axes,
        "extent": study.extent,
        "codings": study.codings,
        "training_ids": [people],
        "references": study.references,
    }


def _write_records(
    run: Run, what: str, records: Sequence[Mapping[str, Any]], by: str | None
) -> None:
    names = [name for name in records[0] if by or name != "group"]
    run.write_table(what, {name: [record[name] for record in records] for name in names})


def _write_coefficients(run: Run, results: "Results", by: str | None) -> None:
    whole = [
        {"group": result.group.name, **row._asdict()}
        for result in results
        for row in result.estimates
    ]
    by_fold = [
        {
            "group": result.group.name,
            "method": method,
            "term": term,
            "fold": fold,
            "estimate": value,
        }
        for result in results
        for fold, rows in enumerate(result.fold_estimates, 1)
        for method, term, value, _, _ in rows
    ]
    _write_records(run, "coefficients", whole, by)
    _write_records(run, "fold_coefficients", by_fold, by)


def write_outputs(run: Run, study: Study, results: Sequence[GroupResult]) -> None:
    model = {
        "population": population_of([result.group for result in results]),
        "groups": {result.group.name: _population_entry(result) for result in results},
    }
    write_results(run, study, results, "prs_fh", model)


def write_results(
    run: Run,
    study: Study,
    results: "Results",
    kind: str,
    model: Mapping[str, Any],
    horizon: int | None = None,
) -> None:
    """`model` has the entries that are its kind's own. The results give up their risks."""
    return_memory()
    rows = np.concatenate([result.group.rows for result in results])
    order = np.argsort(rows)
    samples = study.samples.take(rows[order])
    people = write_training_ids(run.outputs, run.options.format, samples)
    store(run.outputs, "model", kind, {**_model(study, people), **model})
    return_memory()
    risks = {
        name: np.concatenate([result.out_of_fold.pop(name) for result in results])[order]
        for name in list(results[0].out_of_fold)
    }
    del rows, order
    return_memory()
    # These risks are out of fold, so only those who trained the scores are behind them.
    origins = {
        name: Origin(
            RISK, study.behind_scores if uses_score(name) else (), study.layout.outcome, horizon
        )
        for name in risks
    }
    run.write_with_origins("cv", samples, risks, origins)
    _write_coefficients(run, results, study.layout.by)
