"""What is known of each person, as the models see it. NaN is unknown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.caching import cached_property
from famrisk_cli.data.family_history import RELATIVES, FamilyHistory
from famrisk_cli.resources import parallel_map
from famrisk_cli.stats.logistic import Regression, expit, log_odds
from famrisk_cli.stats.shrinkage import TermGroup

ANY_HISTORY = "any_history"
OTHER_PARENT = {"female": "father", "male": "mother"}
SIBLING_COUNT = {None: "n_siblings", "female": "n_sisters", "male": "n_brothers"}


def _rows_of(values: Floats, rows: Integers | slice) -> Floats:
    """`values[rows]`, with each column in one piece: products and means are then quicker."""
    if isinstance(rows, slice):
        return values[rows]
    picked = np.empty((len(rows), values.shape[1]), order="F")
    parallel_map(
        lambda at: values[:, at].take(rows, 0, picked[:, at], "clip"), range(len(picked.T))
    )
    return picked


@dataclass(frozen=True, eq=False)
class Reports:
    """The history that bears on a disease. `count` is of the siblings who can have it."""

    affected: dict[str, Floats]
    count_name: str
    count: Floats
    affected_count: Floats
    all_siblings: Floats

    @staticmethod
    def of(history: FamilyHistory, relatives: Sequence[str], only_sex: str | None) -> "Reports":
        count = getattr(history, SIBLING_COUNT[only_sex])
        affected = {name: getattr(history, name) for name in RELATIVES if name in relatives}
        if "sibling" in affected:
            affected["sibling"] = np.where(count == 0, 0.0, history.sibling)
        affected_count = np.where(count == 0, 0.0, history.n_affected_siblings)
        return Reports(affected, SIBLING_COUNT[only_sex], count, affected_count, history.n_siblings)

    def take(self, rows: Integers | slice) -> "Reports":
        affected = {name: values[rows] for name, values in self.affected.items()}
        count = self.count[rows]
        everyone = count if self.all_siblings is self.count else self.all_siblings[rows]
        return Reports(affected, self.count_name, count, self.affected_count[rows], everyone)

    def flag(self, relative: str) -> Floats:
        """Any history is unknown where no relative is affected and some are unknown."""
        if relative != ANY_HISTORY:
            return self.affected[relative]
        flags = np.array(list(self.affected.values()))
        return np.where((flags == 1).any(axis=0), 1.0, flags.max(axis=0))


@dataclass(frozen=True, eq=False)
class RiskInputs:
    """`scores` and `covariates` are people x names. Two of the covariates may be age and sex."""

    score_names: list[str]
    scores: Floats
    covariate_names: list[str]
    covariates: Floats
    reports: Reports
    age_term: str | None = None
    sex_term: str | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: Integers | slice) -> "RiskInputs":
        return replace(
            self,
            scores=_rows_of(self.scores, rows),
            covariates=_rows_of(self.covariates, rows),
            reports=self.reports.take(rows),
        )

    def columns(self) -> dict[str, Floats]:
        """Every score and covariate term, by name."""
        names = [*self.score_names, *self.covariate_names]
        return dict(zip(names, [*self.scores.T, *self.covariates.T], strict=True))

    def column(self, term: str | None) -> Floats:
        """A covariate; all NaN for None."""
        return np.broadcast_to(np.nan, len(self)) if term is None else self.columns()[term]

    def at_ages(self, ages: Floats | float) -> "RiskInputs":
        if self.age_term is None:
            return self
        covariates = self.covariates.copy("F")
        covariates[:, self.covariate_names.index(self.age_term)] = ages
        return replace(self, covariates=covariates)


@dataclass(frozen=True, eq=False)
class Matching:
    """The population's `risks` at what people were matched on, and a `design` of that."""

    risks: Floats
    design: Floats
    priors: Sequence[TermGroup]


@dataclass(frozen=True, eq=False)
class RiskSample:
    """People to learn from. `prevalence` is the population's, if they over-represent cases.

    Those who are not `included` have no weight. That makes a fold without a copy of the inputs.
    """

    inputs: RiskInputs
    status: Floats
    prevalence: float | None = None
    matching: Matching | None = None
    included: Flags | None = None

    def take(self, rows: Integers) -> "RiskSample":
        matching = self.matching and replace(
            self.matching, risks=self.matching.risks[rows], design=self.matching.design[rows]
        )
        included = None if self.included is None else self.included[rows]
        inputs = self.inputs.take(rows)
        return RiskSample(inputs, self.status[rows], self.prevalence, matching, included)

    @cached_property
    def counts(self) -> Floats:
        """1 for each person who is included."""
        return np.ones(len(self.status)) if self.included is None else self.included.astype(float)

    @cached_property
    def size(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def case_share(self) -> float:
        return float(np.dot(self.counts, self.status) / self.size)

    @property
    def population_prevalence(self) -> float:
        return self.prevalence or self.case_share

    @property
    def effective_size(self) -> float:
        """Equation 6."""
        return 4 * self.size * self.case_share * (1 - self.case_share)

    @cached_property
    def _chances(self) -> tuple[Floats | float, Floats | float]:
        """Of being a case: in the population, and in the sample."""
        if self.matching is None:
            return self.population_prevalence, self.case_share
        design = self.matching.design
        fit = Regression(design, self.status, weights=self.counts).fit_shrunk(self.matching.priors)
        return self.matching.risks, expit(design @ fit.coefficients)

    @cached_property
    def sampling(self) -> Floats | None:
        """The log of how much likelier a case was to be sampled than a control."""
        if self.prevalence is None:
            return None
        population, sample = self._chances
        return np.broadcast_to(log_odds(sample) - log_odds(population), len(self.status))

    @cached_property
    def weights(self) -> Floats:
        """Weights, of mean 1 among the included, under which they look like the population."""
        if self.prevalence is None:
            return self.counts
        population, sample = self._chances
        weights = np.where(self.status == 1, population / sample, (1 - population) / (1 - sample))
        return weights * self.counts * self.size / np.dot(weights, self.counts)

    def mean(self, values: Floats, among: Flags | None = None, otherwise: float = 0.0) -> float:
        """The population's mean of the known values, or `otherwise` if there are none."""
        weights = self.weights if among is None else self.weights * among
        if np.isnan(total := np.dot(weights, values)):
            known = ~np.isnan(values)
            total, weights = np.dot(weights, np.where(known, values, 0)), weights * known
        weight = self.size if weights is self.weights else weights.sum()
        return float(total / weight) if weight else otherwise
