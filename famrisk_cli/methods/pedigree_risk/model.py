"""`fh_pedigree` and `prs_fh_pedigree`: from a liability's distribution to a calibrated risk.

risk = Phi((a - t T + h m + g r s + x'b) / sd), where T is the person's threshold, r s is what their
own score adds to their mean liability, m is what their relatives add, and sd is the spread that is
left. The liability model says a = 0 and t = h = g = 1; a probit regression corrects these.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from famrisk_cli.data.arrays import Flags, Floats
from famrisk_cli.methods.pedigree_risk.estimate import Settings, Training
from famrisk_cli.methods.pedigree_risk.kin import Kin
from famrisk_cli.methods.pedigree_risk.liability import Relatives, Shares
from famrisk_cli.methods.pedigree_risk.thresholds import Thresholds
from famrisk_cli.options.pedigree import MOST_RELATIVES
from famrisk_cli.stats.logistic import Regression
from famrisk_cli.stats.probit import probit_link

TERMS = ("intercept", "age_threshold", "history", "prs")
INTERCEPT, THRESHOLD, HISTORY, SCORE = range(len(TERMS))
# A term that varies less than this among the training people keeps the liability model's slope.
LEAST_SPREAD = np.array([0.0, 0.1, 0.02, 0.002])
FEWEST_CLUSTERS = 50
Z_95 = 1.959964


@dataclass(frozen=True, eq=False)
class PedigreeRisk:
    """`design` is people x terms, already divided by the spread of liability."""

    model: "PedigreeModel"
    design: Floats

    @property
    def _probit(self) -> Floats:
        return self.design @ self.model.slopes

    @property
    def risk(self) -> Floats:
        return ndtr(self._probit)

    @property
    def ageless(self) -> Floats:
        """The risk at the training people's average threshold, whatever the person's age."""
        typical = self.model.means[THRESHOLD] * self.design[:, INTERCEPT]
        change = self.model.slopes[THRESHOLD] * (self.design[:, THRESHOLD] - typical)
        return ndtr(self._probit - change)

    @property
    def contributions(self) -> dict[str, Floats]:
        """On the probit scale, against the training average. Age and sex count as covariates."""
        parts = (self.design - self.design[:, [INTERCEPT]] * self.model.means) * self.model.slopes
        covariates = parts[:, THRESHOLD] + parts[:, len(TERMS) :].sum(axis=1)
        return {"prs": parts[:, SCORE], "history": parts[:, HISTORY], "covariates": covariates}

    def interval(self, z: float = Z_95) -> tuple[Floats, Floats]:
        """`z` standard errors each way, from the uncertainty of the slopes."""
        variance = ((self.design @ self.model.covariance) * self.design).sum(axis=1)
        margin = z * np.sqrt(np.maximum(variance, 0))
        return ndtr(self._probit - margin), ndtr(self._probit + margin)


def _terms(
    kin: Kin,
    relatives: Relatives,
    thresholds: Thresholds,
    shares: Shares,
    most: int,
    score: Floats | None,
) -> tuple[Floats, Floats]:
    """The cohort's TERMS, and the spread of each one's liability."""
    mean, variance = relatives.moments(kin.rows, shares, most)
    own = np.zeros(len(mean)) if score is None else np.nan_to_num(score[kin.rows])
    own *= shares.score_correlation
    threshold = thresholds.at(kin.pedigree, kin.rows, kin.pedigree.age[kin.rows])
    terms = [np.ones(len(mean)), -threshold - shares.threshold_shift, mean - own, own]
    return np.column_stack(terms), np.sqrt(variance)


@dataclass(frozen=True, eq=False)
class PedigreeModel:
    """`slopes`, `covariance` and `means` follow `terms`. `share_errors` are of h2, c2 and r."""

    shares: Shares
    share_errors: Floats
    by_household: bool
    most_relatives: int
    uses_score: bool
    terms: Sequence[str]
    slopes: Floats
    covariance: Floats
    means: Floats
    thresholds: Thresholds

    @staticmethod
    def from_document(document: Mapping[str, Any]) -> "PedigreeModel":
        terms, most = tuple(document["terms"]), int(document["most_relatives"])
        shares = Shares(**{name: float(value) for name, value in document["shares"].items()})
        familial = shares.heritability + shares.environment
        if shares.heritability < shares.score_correlation**2 or not 0 <= familial < 1:
            raise ValueError("heritability must include the score's share and leave some to chance")
        if not 1 <= most <= MOST_RELATIVES:
            raise ValueError(f"most_relatives must be from 1 to {MOST_RELATIVES}")
        return PedigreeModel(
            shares=shares,
            share_errors=np.array(document["share_errors"], float),
            by_household=bool(document["by_household"]),
            most_relatives=most,
            uses_score=bool(document["uses_score"]),
            terms=terms,
            slopes=np.array(document["slopes"], float).reshape(len(terms)),
            covariance=np.array(document["covariance"], float).reshape(len(terms), len(terms)),
            means=np.array(document["means"], float).reshape(len(terms)),
            thresholds=Thresholds.from_document(document["thresholds"]),
        )

    def predict(self, kin: Kin, covariates: Floats, score: Floats | None) -> PedigreeRisk:
        """The cohort's risks. `score` covers the whole pedigree, and `covariates` the cohort."""
        score = score if self.uses_score else None
        relatives = Relatives(kin, self.thresholds, score, self.by_household)
        terms, spread = _terms(
            kin, relatives, self.thresholds, self.shares, self.most_relatives, score
        )
        return PedigreeRisk(self, np.hstack([terms, covariates]) / spread[:, None])

    def coefficients(self) -> list[tuple[str, float, float, float]]:
        """Term, estimate, standard error and p-value; NaN for what was not estimated."""
        shares = self.shares
        names = ["heritability", "shared_environment", "prs_correlation", *self.terms]
        estimates = [shares.heritability, shares.environment, shares.score_correlation]
        errors = np.sqrt(np.where(np.diag(self.covariance) > 0, np.diag(self.covariance), np.nan))
        rows = zip(names, [*estimates, *self.slopes], [*self.share_errors, *errors], strict=True)
        of_score = (2, len(estimates) + SCORE)
        return [
            (name, float(estimate), float(error), float(2 * ndtr(-abs(estimate) / error)))
            for at, (name, estimate, error) in enumerate(rows)
            if self.uses_score or at not in of_score
        ]

    def describe(self) -> str:
        shares, homes = self.shares, "households" if self.by_household else "sibships"
        score = f", of which the score explains {shares.score_correlation**2:.3f}"
        return (
            f"heritability {shares.heritability:.3f}{score if self.uses_score else ''}; "
            f"environment of {homes} {shares.environment:.3f}; "
            f"{'thresholds by age' if self.thresholds.incidence else 'no ages'}"
        )


def _calibrate(training: Training, design: Floats, spread: Floats) -> tuple[Floats, Floats, Floats]:
    """The slopes, their covariance, and the terms' means."""
    usable = ~np.isnan(design[:, THRESHOLD])
    design, weights = design[usable], training.weights[usable]
    means = weights @ design / weights.sum()
    fixed = np.flatnonzero(design[:, : len(TERMS)].std(axis=0) < LEAST_SPREAD)
    free = np.setdiff1d(np.arange(design.shape[1]), fixed)
    regression = Regression(
        design[:, free],
        training.status[usable],
        weights=weights,
        offset=design[:, fixed].sum(axis=1),
        scale=spread[usable],
        link=probit_link,
    )
    fit = regression.fit()
    slopes, covariance = np.ones(design.shape[1]), np.zeros((design.shape[1],) * 2)
    slopes[free] = fit.coefficients
    family = np.unique(training.kin.family[training.kin.rows[usable]], return_inverse=True)[1]
    clusters = family if np.bincount(family).max() * FEWEST_CLUSTERS <= len(family) else None
    covariance[np.ix_(free, free)] = regression.robust_covariance(fit, clusters)
    return slopes, covariance, means


def fit_pedigree_models(
    kin: Kin,
    in_training: Flags,
    covariates: Floats,
    terms: Sequence[str],
    score: Floats | None,
    settings: Settings,
) -> dict[str, PedigreeModel]:
    """Fit on part of the cohort. The statuses of the rest are hidden, even as relatives."""
    kin = kin.blind_to(kin.rows[~in_training]).take(in_training)
    training = Training(kin, settings)
    thresholds, most = training.thresholds, settings.most_relatives

    def fitted(
        relatives: Relatives, shares: Shares, errors: Floats, score: Floats | None
    ) -> PedigreeModel:
        own, spread = _terms(kin, relatives, thresholds, shares, most, score)
        return PedigreeModel(
            shares,
            errors,
            training.by_household,
            most,
            score is not None,
            (*TERMS, *terms),
            *_calibrate(training, np.hstack([own, covariates[in_training]]), spread),
            thresholds,
        )

    shares, errors = training.shares()
    models = {"fh_pedigree": fitted(training.relatives, shares, np.append(errors, np.nan), None)}
    if score is not None:
        shares, error = training.with_score(shares, score)
        relatives = Relatives(kin, thresholds, score, training.by_household)
        models["prs_fh_pedigree"] = fitted(relatives, shares, np.append(errors, error), score)
    return models
