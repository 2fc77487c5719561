"""Fitting every method to one cohort, and again inside each fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.data.caching import cached_property
from famrisk_cli.methods.prs_fh.age import age_bands
from famrisk_cli.methods.prs_fh.inputs import RiskSample
from famrisk_cli.methods.prs_fh.liability import Liabilities, Resemblance
from famrisk_cli.methods.prs_fh.model import Method, uses_history, uses_score
from famrisk_cli.methods.prs_fh.priors import term_groups
from famrisk_cli.methods.prs_fh.relatives import AgeBands, estimate_relatives
from famrisk_cli.methods.prs_fh.score_variance import (
    ScoreVariance,
    estimate_score_variance,
    permutation_p,
)
from famrisk_cli.methods.prs_fh.terms import UNKNOWN, Block, Terms, learn_terms
from famrisk_cli.stats.logistic import LogisticFit, Regression, logit_link
from famrisk_cli.stats.probit import probit_link
from famrisk_cli.stats.spline import Spline


@dataclass(frozen=True)
class FitPlan:
    """Which terms the methods take from the history, and how the liability model is fitted.

    `unknown_terms` are those of covariates. The paper has none, no `spline`, and is not `shrunk`.
    """

    logistic_terms: Sequence[str]
    threshold_terms: Sequence[str]
    relatives: Sequence[str]
    counted: bool
    joint: bool
    permutations: int
    seed: int
    shrunk: bool = False
    spline: Spline | None = None
    unknown_terms: Sequence[str] = ()


class Fitter:
    """The methods of one cohort, each fitted when first asked for.

    A fold's fitter gets that of the `whole` cohort, which has the same people. It shortens the way
    to the maximum of the fold's own likelihood, and standard errors are skipped. `families` widens
    those errors where relatives are in the cohort together.
    """

    def __init__(
        self,
        cohort: RiskSample,
        plan: FitPlan,
        whole: "Fitter | None" = None,
    ) -> None:
        self.cohort, self.plan = cohort, plan
        history = [*plan.logistic_terms, *plan.threshold_terms]
        self.terms: Terms = learn_terms(
            cohort, history, plan.spline, whole.terms if whole else None
        )
        self.regressions: dict[str, LogisticFit] = {}
        self._whole = whole
        self.families: Integers | None = None
        self._fitted: dict[str, Method] = {}
        if plan.shrunk and whole is None:
            self._learn_spreads()

    def _learn_spreads(self) -> None:
        cohort, standards = self.cohort, self.terms.standards
        inputs, means = cohort.inputs, dict(standards.means)
        for block in self._covariates:
            means |= {
                name: cohort.mean(column)
                for name, column in zip(block.names, block.values.T, strict=True)
                if name not in means
            }
        columns = {name: inputs.column(name) for name in inputs.covariate_names}
        sds = {
            name: cohort.mean((values - means[name]) ** 2) ** 0.5
            for name, values in (columns | inputs.reports.affected).items()
        }
        self.terms.standards = replace(standards, means=means, sds=sds)

    @property
    def _covariates(self) -> list[Block]:
        terms = self.terms
        return [*terms.covariate_blocks, terms.unknown_covariates(self.plan.unknown_terms)]

    @cached_property
    def _codes(self) -> set[str]:
        """The covariates that have two values."""
        if self._whole:
            return self._whole._codes
        inputs, codes = self.cohort.inputs, set()
        for name, values in zip(inputs.covariate_names, inputs.covariates.T, strict=True):
            if not ((values > np.fmin.reduce(values)) & (values < np.fmax.reduce(values))).any():
                codes.add(name)
        return codes

    @cached_property
    def _counts(self) -> Floats:
        """A few people of unknown age, who have no term of their own, would only bend the curve."""
        ageing, counts = self.terms.standards.ageing, self.cohort.counts
        if ageing is None or ageing.term not in self.terms.gaps:
            return counts
        has_term = ageing.term + UNKNOWN in self.plan.unknown_terms
        return counts if has_term else counts * ~np.isnan(self.cohort.inputs.column(ageing.term))

    def fit(self, name: str) -> Method:
        if name not in self._fitted:
            is_liability = name.endswith("_liab")
            self._fitted[name] = self._liability(name) if is_liability else self._logistic(name)
        return self._fitted[name]

    def _regress(self, name: str, blocks: Sequence[Block], sd: Floats | None = None) -> Method:
        """Logistic, or probit if the residual `sd` is given."""
        blocks = [self.terms.intercept, *self._covariates, *blocks]
        names = [term for block in blocks for term in block.names]
        regression = Regression(
            [block.values for block in blocks if block.names],
            self.cohort.status,
            weights=self._counts,
            scale=sd,
            link=logit_link if sd is None else probit_link,
            sampling=self.cohort.sampling,
        )
        start = self._whole.regressions[name] if self._whole else None
        if self.plan.shrunk:
            groups = term_groups(names, self.terms.standards, self._codes, probit=sd is not None)
            fit = regression.fit_shrunk(groups, start)
        else:
            fit = regression.fit(start)
        self.regressions[name] = fit
        coefficients = dict(zip(names, fit.coefficients.tolist(), strict=True))
        if self._whole:
            return Method(coefficients)
        if self.families is not None and not fit.separated:
            return Method(coefficients, regression.robust_covariance(fit, self.families))
        return Method(coefficients, fit.covariance)

    def _logistic(self, name: str) -> Method:
        blocks = [self.terms.history(self.plan.logistic_terms)] if uses_history(name) else []
        return self._regress(name, [*blocks, self.terms.scores] if uses_score(name) else blocks)

    @cached_property
    def _age_bands(self) -> AgeBands | None:
        if (ageing := self.terms.standards.ageing) is None or not self.plan.joint:
            return None
        bands = age_bands(ageing.spline, self.cohort.inputs.column(ageing.term))
        thresholds = -ndtri(ageing.band_prevalences(self.cohort, bands))
        return AgeBands(bands, ageing.band_design, thresholds)

    @cached_property
    def _relatives(self) -> dict[str, Resemblance]:
        plan, starts = self.plan, self._whole._relatives if self._whole else None
        return estimate_relatives(
            self.cohort, plan.relatives, plan.counted, self._age_bands, starts
        )

    @cached_property
    def score(self) -> ScoreVariance:
        """The scores as one, in the proportions that the method `prs` gives them."""
        block, plan, cohort = self.terms.scores, self.plan, self.cohort
        weights = np.ones(1)
        if len(block.names) > 1:
            coefficients = self.fit("prs").coefficients
            weights = np.array([coefficients[name] for name in block.names])
        p, density = np.nan, None
        if plan.permutations:
            rows, in_fold = cohort.counts > 0, self._whole is not None
            scores, status = block.values[rows], cohort.status[rows]
            p = permutation_p(scores, status, plan.permutations, plan.seed, in_fold)
        if ages := self._age_bands:
            densities = np.exp(-(ages.own_thresholds**2) / 2) / np.sqrt(2 * np.pi)
            density = cohort.mean(densities[ages.bands], ages.bands >= 0)
        return estimate_score_variance(cohort, block.values, weights, p, density)

    def _liability(self, name: str) -> Method:
        plan, score = self.plan, self.score if uses_score(name) else None
        liabilities = Liabilities(self._relatives, score, plan.counted, plan.joint)
        blocks, sd = [self.terms.history(plan.threshold_terms)], None
        if plan.joint:
            posterior = liabilities.posterior(self.terms)
            blocks, sd = [*blocks, *posterior.steps], posterior.sd
        return replace(self._regress(name, blocks, sd), liabilities=liabilities)
