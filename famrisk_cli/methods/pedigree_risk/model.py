"""`fh_pedigree` and `prs_fh_pedigree`: from a liability's distribution to a calibrated risk."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.data.caching import cached_property
from famrisk_cli.messages import some, warn
from famrisk_cli.methods.absolute_risk import RiskProfile
from famrisk_cli.methods.onset.calibration import (
    HISTORY,
    SCORE,
    TERMS,
    THRESHOLD,
    Calibration,
)
from famrisk_cli.methods.onset.future import Forecast, Liabilities
from famrisk_cli.methods.onset.liability import Shares, chances_of, quantiles_of, weigh
from famrisk_cli.methods.pedigree_risk.kin import Kin
from famrisk_cli.methods.pedigree_risk.liability import Relatives
from famrisk_cli.methods.pedigree_risk.thresholds import Thresholds

NEVER_CERTAIN = 1e-15
# The population's mean score, where it is inferred from probands, has about this relative error.
CENTRE_ERROR = 0.2


def liability_terms(
    kin: Kin,
    relatives: Relatives,
    quantiles: Floats,
    shares: Shares,
    nearest: int,
    score: Floats | None,
) -> tuple[Floats, Floats]:
    """The cohort's TERMS, and the variance that is left of each one's normal part."""
    mean, variance = relatives.moments(kin.rows, shares, nearest)
    own = np.zeros(len(mean)) if score is None else np.nan_to_num(score[kin.rows])
    own *= shares.score_correlation
    terms = [np.ones(len(mean)), -shares.scale.thresholds(quantiles), mean - own, own]
    return np.column_stack(terms), variance


@dataclass(frozen=True, eq=False)
class PedigreeRisk:
    """The cohort of `kin`, whose own thresholds are at these `quantiles`, under some `shares`."""

    model: "PedigreeModel"
    shares: Shares
    kin: Kin
    relatives: Relatives
    quantiles: Floats
    covariates: Floats
    score: Floats | None

    @cached_property
    def _terms(self) -> tuple[Floats, Floats]:
        """The design, people x terms, and the variance that is left."""
        nearest = self.model.most_relatives
        own, variance = liability_terms(
            self.kin, self.relatives, self.quantiles, self.shares, nearest, self.score
        )
        return np.hstack([own, self.covariates]), variance

    @cached_property
    def _variants(self) -> list["PedigreeRisk"]:
        return [replace(self, shares=shares) for shares in self.model.variants]

    @cached_property
    def _excess(self) -> Floats:
        """Of the mean over the threshold. No BLAS, whose rounding depends on a row's place."""
        return np.einsum("ij,j->i", self._terms[0], self.model.calibration.slopes)

    def _probit(self, excess: Floats) -> Floats:
        sd, tail = self.model.calibration.sd(self._terms[1]), self.shares.scale.tail
        return -quantiles_of(weigh(-excess, sd, tail)[0], NEVER_CERTAIN) if tail else excess / sd

    @cached_property
    def risk(self) -> Floats:
        return chances_of(-self._probit(self._excess))

    @property
    def ageless(self) -> Floats:
        """The risk at the training people's average threshold, whatever the person's age."""
        fit, design = self.model.calibration, self._terms[0]
        change = fit.slopes[THRESHOLD] * (design[:, THRESHOLD] - fit.means[THRESHOLD])
        return chances_of(-self._probit(self._excess - change))

    @property
    def contributions(self) -> dict[str, Floats]:
        """On the probit scale, against the training average. Age and sex count as covariates."""
        fit = self.model.calibration
        parts = (self._terms[0] - fit.means) * fit.slopes
        covariates = parts[:, THRESHOLD] + parts[:, len(TERMS) :].sum(axis=1)
        own = {"prs": parts[:, SCORE], "history": parts[:, HISTORY], "covariates": covariates}
        own = {"baseline": self._excess - sum(own.values()), **own}
        # Added in turn, since the probit is not linear in them where liability has a tail.
        totals = [self._probit(total) for total in np.cumsum([*own.values()], axis=0)]
        return dict(zip(own, np.diff(totals, axis=0, prepend=0), strict=True))

    def interval(self, z: float) -> tuple[Floats, Floats]:
        """`z` standard errors each way, from those of the slopes, shares and own threshold."""
        design, centre = self._terms[0], self._probit(self._excess)
        variance = np.maximum(
            ((design @ self.model.calibration.covariance) * design).sum(axis=1), 0
        )
        errors = self.model.thresholds.own_errors(self.kin.pedigree, self.kin.rows)
        variance += (
            self.shares.scale.thresholds(self.quantiles + errors) + design[:, THRESHOLD]
        ) ** 2
        moved = [self._probit(self._excess + np.sqrt(variance))]
        moved += [each._probit(each._excess) for each in self._variants]
        margin = z * np.linalg.norm(moved - centre, axis=0)
        return chances_of(margin - centre), chances_of(-margin - centre)

    @property
    def of_sex(self) -> Floats:
        """What each person's sex adds to their liability, through its own thresholds."""
        return self.model.thresholds.of_sex()[self.kin.pedigree.sex[self.kin.rows]]

    def forecast(self, profile: RiskProfile, z: float | None) -> Forecast:
        liabilities = [
            Liabilities(
                design[:, HISTORY], design[:, SCORE], variance, own.shares.scale.tail, self.of_sex
            )
            for own in [self, *(self._variants if z else ())]
            for design, variance in [own._terms]
        ]
        fit, moved = self.model.calibration, self.model.score_centre * self.shares.score_correlation
        error = CENTRE_ERROR * abs(moved)
        return Forecast(fit, profile, self.covariates, lambda *_: liabilities, z, error)


@dataclass(frozen=True, eq=False, kw_only=True)
class PedigreeModel:
    """`share_errors` follow the fields of `shares`, and `variants` express their covariance.

    `quoted_shares` are h2, c2 and r for a normal liability, and the first three errors are theirs.
    `score_centre` is the population's mean of the standardised score.
    """

    shares: Shares
    share_errors: Floats
    by_household: bool
    most_relatives: int
    uses_score: bool
    terms: Sequence[str]
    calibration: Calibration
    thresholds: Thresholds
    variants: Sequence[Shares] = ()
    quoted_shares: Floats | None = None
    score_centre: float = 0.0

    def predict(
        self, kin: Kin, covariates: Floats, score: Floats | None, quantiles: Floats | None = None
    ) -> PedigreeRisk:
        """The cohort's risks. `score` covers the whole pedigree, and `covariates` the cohort.

        `quantiles` are thresholds to use in place of those at people's own ages.
        """
        score = score - self.score_centre if self.uses_score and score is not None else None
        if self.thresholds.incidence and np.isnan(kin.pedigree.age).all():
            warn("The model uses ages, and nobody in the pedigree has one. Add a column age.")
        relatives = Relatives(kin, self.thresholds, score, self.by_household)
        if quantiles is None:
            quantiles = self.thresholds.own(kin.pedigree, kin.rows)
        return PedigreeRisk(self, self.shares, kin, relatives, quantiles, covariates, score)

    @property
    def _quoted(self) -> Sequence[float]:
        return (
            astuple(self.shares)[:3] if self.quoted_shares is None else self.quoted_shares.tolist()
        )

    def coefficients(self) -> list[tuple[str, float, float, float]]:
        """Term, estimate, standard error and p-value; NaN for what was not estimated."""
        names = ["heritability", "shared_environment", "prs_correlation", "proportional_hazards"]
        estimates = [*self._quoted, self.shares.proportionality, *self.calibration.slopes]
        variances = np.diag(self.calibration.covariance)
        errors = np.r_[self.share_errors[[0, 1, 2, -1]], np.sqrt(np.maximum(variances, 0))]
        errors[errors == 0] = np.nan
        rows = zip([*names, *self.terms], estimates, errors, strict=True)
        return [
            (name, float(estimate), float(error), math.erfc(abs(estimate) / error / math.sqrt(2)))
            for at, (name, estimate, error) in enumerate(rows)
            if self.uses_score or at not in (2, len(names) + SCORE)
        ]

    def describe(self) -> str:
        (heritability, environment, correlation), slopes = self._quoted, self.calibration.slopes
        homes = "households" if self.by_household else "sibships"
        score = f", of which the score explains {correlation**2:.3f}"
        ages = "thresholds by age" if self.thresholds.incidence else "no ages"
        ages += ", a case's onset standing in for their age" * self.thresholds.onset_is_age
        idle = [term for term, slope in zip(self.terms, slopes, strict=True) if not slope]
        return (
            f"heritability {heritability:.3f}{score if self.uses_score else ''}; "
            f"environment of {homes} {environment:.3f}; {self.shares.proportionality:.0%} of the "
            f"way from a liability threshold to proportional hazards; {ages}"
            + f"; no effect of their own for {some(idle, 10)}"
            * bool(idle)
        )
