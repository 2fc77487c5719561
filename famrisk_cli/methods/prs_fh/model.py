"""A fitted method, and the risks that it gives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats
from famrisk_cli.data.caching import cached_property
from famrisk_cli.kernels.normal import normal_cdf, normal_cuts
from famrisk_cli.methods.prs_fh.liability import Liabilities, Posterior
from famrisk_cli.methods.prs_fh.terms import PARTS, UNKNOWN, Block, Terms, history_terms
from famrisk_cli.stats.columns import product
from famrisk_cli.stats.logistic import expit, log_odds
from famrisk_cli.stats.rows import by_rows, row_pieces

NEVER_CERTAIN = 1e-12
QUADRATURE_POINTS = 7


def uses_score(method: str) -> bool:
    return method.startswith("prs")


def uses_history(method: str) -> bool:
    return method.endswith(("_log", "_liab", "_cox"))


def uses_pedigree(method: str) -> bool:
    return method.endswith("_pedigree")


@dataclass(frozen=True, eq=False)
class Method:
    """`covariance` is of the coefficients, in their order. Logistic without `liabilities`."""

    coefficients: Mapping[str, float]
    covariance: Floats | None = None
    liabilities: Liabilities | None = None

    def predict(self, terms: Terms) -> "Prediction":
        return Prediction(self, terms)


@dataclass(frozen=True, eq=False)
class Prediction:
    """`index` is the log odds under a logistic method, and else the probit of the risk.

    An unknown input has its own term if the fit saw enough people without it. Otherwise the risk
    is averaged over the values that it may have.
    """

    method: Method
    terms: Terms

    @cached_property
    def posterior(self) -> Posterior | None:
        liabilities = self.method.liabilities
        return liabilities.posterior(self.terms) if liabilities else None

    @property
    def _separate_threshold(self) -> bool:
        return bool(self.method.liabilities and not self.method.liabilities.joint)

    @cached_property
    def _blocks(self) -> list[Block]:
        terms, known = self.terms, self.method.coefficients
        history = [name for name in history_terms(terms.inputs.reports.count_name) if name in known]
        unknown = [
            term for name in terms.inputs.covariate_names if (term := name + UNKNOWN) in known
        ]
        blocks = [terms.intercept, *terms.covariate_blocks, terms.unknown_covariates(unknown)]
        blocks += [terms.history(history), terms.scores]
        blocks += self.posterior.steps if self.posterior else []
        return [block for block in blocks if any(name in known for name in block.names)]

    def _coefficients(self, block: Block) -> Floats:
        return np.array([self.method.coefficients.get(name, 0.0) for name in block.names])

    def _index_of(self, linear: Floats) -> Floats:
        if self.posterior is None:
            return linear
        if self._separate_threshold:
            from scipy.special import ndtri

            # The paper's threshold is the one that gives the logistic risk without any history.
            mean = sum(step.values.sum(axis=1) for step in self.posterior.steps)
            linear = mean + ndtri(np.clip(expit(linear), NEVER_CERTAIN, 1 - NEVER_CERTAIN))
        return linear / self.posterior.sd

    def _risk_at(self, index: Floats) -> Floats:
        if self.posterior is None:
            risk = expit(index)
        else:
            normal_cdf(index, risk := np.empty_like(index))
        return np.clip(risk, NEVER_CERTAIN, 1 - NEVER_CERTAIN)

    @cached_property
    def _linear(self) -> Floats:
        linear = np.zeros(len(self.terms.inputs))
        weighted = [(block.values, self._coefficients(block)) for block in self._blocks]

        def fill(rows: slice) -> None:
            for values, coefficients in weighted:
                linear[rows] += product(values[rows], coefficients)

        by_rows(fill, len(linear))
        return linear

    @cached_property
    def _unknown_spread(self) -> Floats | None:
        """The SD of the part of the linear predictor that unknown covariates and relatives make."""
        terms, known = self.terms, self.method.coefficients
        inputs, sds, ageing = terms.inputs, terms.standards.sds, terms.standards.ageing
        gaps = [name for name in sds if name in terms.gaps and known.get(name)]
        if not gaps:
            return None
        variance, flagged = np.zeros(len(inputs)), np.zeros(len(inputs), bool)
        covariates = [name for name in gaps if name in inputs.covariate_names]
        for name in covariates:
            if name + UNKNOWN in known:
                flagged |= np.isnan(inputs.column(name))
            elif not (ageing and name == ageing.term):
                variance += np.isnan(inputs.column(name)) * (known[name] * sds[name]) ** 2
        # Covariates that were always unknown together share the term of the first.
        variance[flagged] = 0
        for name, flags in inputs.reports.affected.items():
            if name in gaps and name + UNKNOWN not in known:
                variance += np.isnan(flags) * (known[name] * sds[name]) ** 2
        return np.sqrt(variance)

    def _risk_from(self, linear: Floats) -> Floats:
        risk = self._risk_at(self._index_of(linear))
        if (spread := self._unknown_spread) is not None and spread.any():
            nodes, weights = np.polynomial.hermite_e.hermegauss(QUADRATURE_POINTS)
            mean = sum(
                weight * self._risk_at(self._index_of(linear + node * spread))
                for node, weight in zip(nodes, weights / weights.sum(), strict=True)
            )
            risk = np.where(spread > 0, mean, risk)
        return risk

    @cached_property
    def _ageless(self) -> Flags:
        """Whose risk is averaged over ages."""
        ageing = self.terms.standards.ageing
        if ageing is None or ageing.term + UNKNOWN in self.method.coefficients:
            return np.zeros(len(self.terms.inputs), bool)
        return np.isnan(self.terms.inputs.column(ageing.term))

    def _over_ages(self, measure: Callable[["Prediction"], Floats]) -> Floats:
        """`measure`, whose last axis is people. An unknown age is as likely as the history says."""
        found, standards = measure(self), self.terms.standards
        if standards.ageing and len(rows := np.flatnonzero(self._ageless)):
            inputs = self.terms.inputs.take(rows)
            chances = standards.ageing.given_history(inputs.reports)
            found[..., rows] = sum(
                chance * measure(self.method.predict(Terms(inputs.at_ages(age), standards)))
                for age, chance in zip(standards.ageing.ages, chances, strict=True)
            )
        return found

    @cached_property
    def risk(self) -> Floats:
        return self._over_ages(lambda own: own._risk_from(own._linear))

    def risk_at_ages(self, ages: Floats) -> Floats:
        """If all else about these people were the same."""
        inputs, standards = self.terms.inputs, self.terms.standards

        def piece(rows: slice) -> Floats:
            own = inputs.take(rows).at_ages(ages[rows])
            return self.method.predict(Terms(own, standards)).risk

        return np.concatenate(by_rows(piece, len(inputs)))

    @property
    def ageless(self) -> Floats:
        """What absolute risk starts from. Only the pedigree methods must take age out of it."""
        return self.risk

    @property
    def contributions(self) -> dict[str, Floats]:
        """Parts that add up to the index. Each but the baseline is 0 for an average person."""
        parts: dict[str, Floats] = {part: np.zeros(len(self._linear)) for part in PARTS}
        for block in self._blocks:
            means = [self.terms.standards.means.get(name, 0.0) for name in block.names]
            average = means @ self._coefficients(block)
            parts[block.part] += product(block.values, self._coefficients(block)) - average
            parts["baseline"] += average
        # Adding the parts in turn also serves where the index is not linear in them.
        totals = [self._index_of(total) for total in np.cumsum(list(parts.values()), axis=0)]
        parts = dict(zip(PARTS, np.diff(totals, axis=0, prepend=0), strict=True))
        if self.posterior and self._separate_threshold:
            for step in self.posterior.steps:
                move = step.values.sum(axis=1) / self.posterior.sd
                parts[step.part] += move
                parts["baseline"] -= move
        averaged = self._ageless | (self._unknown_spread is not None and self._unknown_spread > 0)
        if averaged.any():
            index = log_odds(self.risk)
            if self.posterior:
                normal_cuts(1 - self.risk, index)
            parts["baseline"] += np.where(averaged, index - sum(parts.values()), 0)
        return parts

    def interval(self, z: float) -> tuple[Floats, Floats]:
        """`z` standard errors each way, from the uncertainty of the coefficients."""
        low, high = self._over_ages(lambda own: own._limits(z))
        return low, high

    def _limits(self, z: float) -> Floats:
        assert self.method.covariance is not None
        names = [name for block in self._blocks for name in block.names]
        placed = np.array([[own == name for name in self.method.coefficients] for own in names])
        covariance = placed @ self.method.covariance @ placed.T
        variance = np.empty(len(self._linear))
        for rows in row_pieces(len(variance), len(names)):
            design = np.hstack([block.values[rows] for block in self._blocks])
            variance[rows] = np.einsum("ij,ij->i", design @ covariance, design)
        margin = z * np.sqrt(np.maximum(variance, 0))
        return np.array([self._risk_from(self._linear + side * margin) for side in (-1, 1)])
