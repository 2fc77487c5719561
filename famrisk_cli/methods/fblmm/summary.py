"""From a finished ascent to the model, the weights and the records."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from famrisk_cli.data.arrays import Floats
from famrisk_cli.genotypes.panels import Panels
from famrisk_cli.jobs import State
from famrisk_cli.methods.fblmm.ascent import FblmmSettings, unexplained_variance
from famrisk_cli.methods.fblmm.covariance import FamilyCovariance
from famrisk_cli.methods.fblmm.design import GENETIC_TERMS
from famrisk_cli.methods.fblmm.fit import FblmmFit
from famrisk_cli.methods.fblmm.model import RESIDUAL, FblmmModel, Records, with_intercept
from famrisk_cli.methods.training_calibration import population_weights
from famrisk_cli.stats.logistic import Regression
from famrisk_cli.stats.probit import probit_link
from famrisk_cli.stats.quantiles import Quantiles


@dataclass(frozen=True, eq=False)
class Trained:
    """`weights` is per allele. An inclusion probability is NaN for what was not in the model.

    `left_out` is each person's predicted mean without their own outcome.
    """

    model: FblmmModel
    records: Records
    family_effects: Floats
    weights: Floats
    frequency: Floats
    variant_inclusion: Floats
    region_inclusion: Floats
    trace: Floats
    converged: bool
    identifiable: bool
    left_out: Floats

    def state(self) -> State:
        model = json.dumps(asdict(self.model), default=np.ndarray.tolist)
        return vars(self) | {"model": model, "records": np.array([*vars(self.records).values()])}

    @staticmethod
    def from_state(stored: State) -> "Trained":
        state: dict[str, Any] = {name: stored[name] for name in Trained.__annotations__}
        entry = json.loads(str(state["model"]))
        entry |= {name: np.array(own) for name, own in entry.items() if isinstance(own, list)}
        entry["quantiles"] = Quantiles(*map(np.array, entry["quantiles"].values()))
        rebuilt: dict[str, Any] = {
            "model": FblmmModel(**entry),
            "records": Records(*state["records"]),
            "converged": bool(state["converged"]),
            "identifiable": bool(state["identifiable"]),
        }
        return Trained(**state | rebuilt)


def _genetic_variances(fit: FblmmFit, seed: int) -> tuple[dict[str, float], Panels]:
    """Each term's posterior variance across people, and draws of new people's error."""
    effects, design = fit.progress.effects, fit.sweeper.design
    people, (within, outside) = len(effects.fitted), fit.progress.error_factors
    total = effects.fitted - effects.fitted.mean(axis=0)
    variances, errors = {}, Panels.of(np.zeros((people, 1)))
    for term in np.flatnonzero(design.unit_counts) if design.blocks else ():
        fitted = design.values(effects.means[term].T, np.float64)
        own = fit.sweeper.probes(effects, seed, (int(term),)).matrix()
        # The terms' covariance is split between them, so that the shares add up.
        explained = max(np.mean(fitted.matrix() * total), 0)
        variances[GENETIC_TERMS[term]] = float(explained + within * np.mean(own**2))
        errors = Panels.of(errors.matrix() + np.sqrt(outside) * own)
    return variances, errors


def _is_identifiable(family: FamilyCovariance, seed: int) -> bool:
    """Whether I and the terms' similarity matrices are linearly independent, by a random probe."""
    probe = Panels.of(np.random.default_rng(seed).normal(size=(len(family.weights), 1)))
    products = [family.similarity_times(term, probe) for term in range(len(family.ratios))]
    columns = np.hstack([probe.matrix(), *products])
    return bool(np.linalg.matrix_rank(columns, rtol=1e-8) == columns.shape[1])


def _model(fit: FblmmFit, settings: FblmmSettings, score_mean: float) -> tuple[FblmmModel, Floats]:
    now, projection = fit.progress, fit.sweeper.projection
    genetic = now.effects.fitted.mean(axis=1)
    variances, within_starts = _genetic_variances(fit, settings.seed)
    variances |= dict(zip(projection.family.relatives.terms, now.scale * now.ratios, strict=True))
    coefficients, covariance = projection.coefficients(now.responses - genetic)
    errors, diagonal = (
        (within_starts, Panels.of(now.effects.fitted - genetic[:, None])),
        projection.diagonal(),
    )
    error_in_family = sum(unexplained_variance(projection, diagonal, each) for each in errors)
    model = FblmmModel(
        binary=fit.status is not None,
        variances=variances | {RESIDUAL: now.scale},
        coefficients=fit.basis @ coefficients,
        coefficient_covariance=now.scale * fit.basis @ covariance @ fit.basis.T,
        score_mean=score_mean,
        score_error=sum(float(np.mean(each.matrix() ** 2)) for each in errors),
        score_error_in_family=error_in_family,
        quantiles=Quantiles.even(np.zeros(1)),
    )
    # Percentiles rank a new person among predictions that left each training person out.
    spread = 1 / np.maximum(diagonal, 1e-9 * now.weights) + error_in_family / now.scale
    left_out = now.responses - spread * projection.times(now.responses - genetic)
    variance, weights = np.maximum(spread - 1 / now.weights, 0), None
    if fit.status is not None and (prevalence := settings.prevalence):
        weights = population_weights(fit.status, prevalence)
        design = with_intercept(left_out / np.sqrt(1 + variance))
        line = Regression(design, fit.status, weights=weights, link=probit_link).fit().coefficients
        line = line if line[1] > 0 else np.array([ndtri(prevalence), 0])
        share = fit.status.mean()
        model = replace(model, case_share=share, prevalence=prevalence, to_population=line)
    return replace(
        model, quantiles=Quantiles.fit(model.estimates(left_out, variance), weights)
    ), left_out


def summarise(fit: FblmmFit, covariates: Floats, settings: FblmmSettings) -> Trained:
    now, design = fit.progress, fit.sweeper.design
    count = len(design.singles)
    frequency: Floats = np.empty(0)
    weights = frequency
    if fit.moments is not None:
        effects = np.bincount(design.variants, now.effects.means.sum(axis=0).mean(axis=0), count)
        weights = effects / np.where(fit.moments.squares > 0, fit.moments.sd, np.inf)
        frequency = fit.moments.frequency
    model, left_out = _model(fit, settings, float(2 * frequency @ weights))
    genetic = now.effects.fitted.mean(axis=1)
    residual = now.responses - genetic - with_intercept(covariates) @ model.coefficients
    in_model = np.append(design.singles, design.region_sizes > 0)
    inclusion = np.where(in_model, now.effects.inclusion if design.blocks else np.nan, np.nan)
    intercept = fit.offset * (np.arange(len(model.coefficients)) == 0)
    return Trained(
        replace(
            model,
            coefficients=model.coefficients + intercept,
            quantiles=model.quantiles.shifted(fit.offset),
        ),
        Records(residual, genetic, now.weights),
        fit.sweeper.projection.family.effects(residual),
        weights,
        frequency,
        inclusion[:count],
        inclusion[count:],
        now.trace,
        now.converged,
        _is_identifiable(fit.sweeper.projection.family, settings.seed),
        left_out + fit.offset,
    )
