"""From people's inputs to the columns of a regression. An unknown gets a mean and a flag."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.caching import cached_property
from famrisk_cli.data.family_history import RELATIVES
from famrisk_cli.data.privacy import MIN_GROUP
from famrisk_cli.methods.prs_fh.age import Ageing, age_bands
from famrisk_cli.methods.prs_fh.inputs import ANY_HISTORY, RiskInputs, RiskSample
from famrisk_cli.stats.spline import Spline

INTERCEPT = "intercept"
INTERACTION = "sibling:count"
# Of all siblings, whatever their sex. Having none is the reference.
SIBLING_GROUPS = ("n_siblings=1", "n_siblings=2", "n_siblings=3", "n_siblings=4", "n_siblings=5+")
UNKNOWN = ":unknown"
PLAUSIBLE_SDS = 10
PARTS = ("baseline", "prs", "history", "covariates")


def history_terms(count_name: str) -> tuple[str, ...]:
    """Every term that a model may take from the family history."""
    unknown = (name + UNKNOWN for name in (*RELATIVES, ANY_HISTORY))
    return (*RELATIVES, count_name, ANY_HISTORY, INTERACTION, *SIBLING_GROUPS, *unknown)


def weight_term(source: str) -> str:
    """The term for how far the score, or a kind of relative, moves the mean liability."""
    return f"liability:{source}"


@dataclass(frozen=True)
class Scale:
    mean: float
    sd: float

    def limits(self, sds: float = PLAUSIBLE_SDS) -> tuple[float, float]:
        return self.mean - sds * self.sd, self.mean + sds * self.sd


def plausible_limits(values: Floats) -> tuple[float, float] | None:
    """A code's values, or else a wide range that tells nobody's own. None if none is known."""
    known = values[~np.isnan(values)] if np.isnan(values).any() else values
    if not len(known):
        return None
    low, high = float(known.min()), float(known.max())
    if ((known == low) | (known == high)).all():
        return low, high
    scale = Scale(float(known.mean()), float(known.std()) or 1.0)
    farthest = max(high - scale.mean, scale.mean - low) / scale.sd
    return scale.limits(PLAUSIBLE_SDS * np.ceil(1.5 * farthest / PLAUSIBLE_SDS))


@dataclass(frozen=True)
class Standards:
    """What training people teach about the inputs. `a|b` in `means` is the mean of a given b.

    Without `sds`, as in the paper, an unknown counts as if it were known to be the mean.
    """

    scores: Mapping[str, Scale]
    means: Mapping[str, float]
    sds: Mapping[str, float] = field(default_factory=dict)
    ageing: Ageing | None = None

    def mean(self, term: str) -> float:
        """NaN where a hand-written model does not say."""
        return self.means.get(term, self.means.get(term.partition("|")[0], np.nan))

    def standardised(self, names: Sequence[str], scores: Floats) -> Floats:
        scales = [self.scores[name] for name in names]
        return (scores - [scale.mean for scale in scales]) / [scale.sd for scale in scales]

    def combined(self, weights: Mapping[str, float], scores: Floats) -> Floats:
        """One score from several, whose columns are in the order of `weights`."""
        return np.dot(self.standardised(list(weights), scores), list(weights.values()))


@dataclass(frozen=True, eq=False)
class Block:
    """Some columns, people x names, that belong to one of the PARTS."""

    part: str
    names: Sequence[str]
    values: Floats

    @staticmethod
    def of(
        part: str, names: Sequence[str], column: Callable[[str], Floats | Flags], people: int
    ) -> "Block":
        """Flags and counts are exact in a byte. A mean for an unknown needs all eight."""
        values: np.ndarray = np.empty((people, len(names)), np.uint8, order="F")
        for at, name in enumerate(names):
            own = column(name)
            if values.dtype != float and not (np.clip(own, 0, 255).round() == own).all():
                values = values.astype(float)
            values[:, at] = own
        return Block(part, list(names), values)


def _filled(values: Floats, filler: Floats | float) -> Floats:
    unknown = np.isnan(values)
    return np.where(unknown, filler, values) if unknown.any() else values


class Terms:
    """The columns of some people, made once for all the methods.

    `like` has the same people under other standards. Columns with no unknown are shared with it.
    """

    def __init__(
        self, inputs: RiskInputs, standards: Standards, like: "Terms | None" = None
    ) -> None:
        self.inputs, self.standards, self._like = inputs, standards, like
        self._history: dict[tuple[str, ...], Block] = {}

    @cached_property
    def intercept(self) -> Block:
        if self._like:
            return self._like.intercept
        return Block("baseline", [INTERCEPT], np.ones((len(self.inputs), 1), np.uint8))

    @cached_property
    def gaps(self) -> set[str]:
        """The covariates, relatives and counts that are unknown for somebody."""
        if self._like:
            return self._like.gaps
        inputs, reports = self.inputs, self.inputs.reports
        columns = dict(zip(inputs.covariate_names, inputs.covariates.T, strict=True))
        columns |= reports.affected | {reports.count_name: reports.count}
        columns |= dict.fromkeys(SIBLING_GROUPS[:1], reports.all_siblings)
        return {name for name, values in columns.items() if np.isnan(values.sum())}

    @cached_property
    def scores(self) -> Block:
        names = self.inputs.score_names
        return Block("prs", names, self.standards.standardised(names, self.inputs.scores))

    @cached_property
    def covariates(self) -> Block:
        names, values = self.inputs.covariate_names, self.inputs.covariates
        means = np.array([self.standards.mean(name) for name in names])
        return Block("covariates", names, _filled(values, means))

    @cached_property
    def age(self) -> Floats:
        assert self.standards.ageing is not None
        term = self.standards.ageing.term
        return _filled(self.inputs.column(term), self.standards.mean(term))

    @cached_property
    def age_bands(self) -> Integers:
        assert self.standards.ageing is not None
        if self._like and self.standards.ageing.term not in self.gaps:
            return self._like.age_bands
        return age_bands(self.standards.ageing.spline, self.age)

    @cached_property
    def covariate_blocks(self) -> list[Block]:
        """`covariates`, with a copy only of those that have gaps, and then the curves of age."""
        names, blocks, end = self.inputs.covariate_names, [], 0
        for has_gaps, run in groupby(names, self.gaps.__contains__):
            start, end = end, end + len(own := list(run))
            values = self.inputs.covariates[:, start:end]
            means = np.array([self.standards.mean(name) for name in own])
            blocks.append(Block("covariates", own, _filled(values, means) if has_gaps else values))
        if (ageing := self.standards.ageing) is None:
            return blocks
        if self._like and ageing.term not in self.gaps:
            return [*blocks, self._like.covariate_blocks[-1]]
        curves = ageing.spline.names(ageing.term)
        return [*blocks, Block("covariates", curves, ageing.spline.columns(self.age))]

    def unknown_covariates(self, terms: Sequence[str]) -> Block:
        if self._like:
            return self._like.unknown_covariates(terms)
        if (key := ("covariates", *terms)) not in self._history:
            self._history[key] = Block.of(
                "covariates",
                terms,
                lambda term: np.isnan(self.inputs.column(term.removesuffix(UNKNOWN))),
                len(self.inputs),
            )
        return self._history[key]

    def _usual(self, relative: str) -> Floats | float:
        """How often this relative is affected, at each person's age if the model knows that."""
        ageing = self.standards.ageing
        if ageing is None or relative not in ageing.history:
            return self.standards.mean(relative)
        return np.interp(self.age, ageing.ages, ageing.history[relative])

    @cached_property
    def sibling_count(self) -> Floats:
        reports, mean = self.inputs.reports, self.standards.mean
        if reports.count_name not in self.gaps:
            return reports.count
        name, flag = reports.count_name, reports.affected["sibling"]
        given_flag = [mean(f"{name}|sibling=0"), mean(f"{name}|sibling=1")]
        count = reports.count.copy()
        unknown = np.flatnonzero(np.isnan(count))
        flag = flag[unknown]
        count[unknown] = np.select([flag == 0, flag == 1], given_flag, mean(name))
        return count

    def history_column(self, term: str) -> Floats:
        reports, mean = self.inputs.reports, self.standards.mean
        if term == reports.count_name:
            return self.sibling_count
        if term.endswith(UNKNOWN):
            return np.isnan(reports.flag(term.removesuffix(UNKNOWN))).astype(float)
        if term in reports.affected and term not in self.gaps:
            return reports.affected[term]
        if term == "sibling":
            filler = np.where(reports.count > 0, mean("sibling|count>0"), mean("sibling"))
            if self.standards.ageing and mean(term):
                filler = np.minimum(filler * self._usual(term) / mean(term), 1)
            return _filled(reports.affected[term], filler)
        if term == INTERACTION:
            return self.history_column("sibling") * self.sibling_count
        if term == ANY_HISTORY:
            none = np.prod([1 - self.history_column(name) for name in reports.affected], axis=0)
            return _filled(reports.flag(term), 1 - none)
        if term in SIBLING_GROUPS:
            group = np.minimum(reports.all_siblings, len(SIBLING_GROUPS))
            return np.where(np.isnan(group), mean(term), group == SIBLING_GROUPS.index(term) + 1)
        return _filled(reports.affected[term], self._usual(term))

    def history(self, terms: Sequence[str]) -> Block:
        reports = self.inputs.reports
        sources = {*reports.affected, reports.count_name, SIBLING_GROUPS[0]}
        sources &= {*terms} if {ANY_HISTORY, INTERACTION}.isdisjoint(terms) else sources
        sources |= {SIBLING_GROUPS[0]} if {*terms} & {*SIBLING_GROUPS} else set()
        if self._like and self.gaps.isdisjoint(sources):
            return self._like.history(terms)
        if (key := tuple(terms)) not in self._history:
            self._history[key] = Block.of("history", terms, self.history_column, len(self.inputs))
        return self._history[key]


def _history_means(cohort: RiskSample) -> dict[str, float]:
    reports = cohort.inputs.reports
    means = {name: cohort.mean(flag) for name, flag in reports.affected.items()}
    if "sibling" in means and not np.isnan(reports.count).all():
        flag, name = reports.affected["sibling"], reports.count_name
        means[name] = cohort.mean(reports.count)
        conditions = [("sibling", "count>0", flag, reports.count > 0)]
        conditions += [(name, f"sibling={code}", reports.count, flag == code) for code in (0, 1)]
        for term, condition, values, among in conditions:
            enough = np.count_nonzero(among & ~np.isnan(values)) >= MIN_GROUP
            own = cohort.mean(values, among, means[term]) if enough else means[term]
            means[f"{term}|{condition}"] = own
    return means


def learn_terms(
    cohort: RiskSample,
    history: Sequence[str],
    spline: Spline | None = None,
    like: Terms | None = None,
) -> Terms:
    """The cohort's own terms, with the means and scales learnt from it."""
    inputs = cohort.inputs
    scales = {}
    for name, score in zip(inputs.score_names, inputs.scores.T, strict=True):
        mean = cohort.mean(score)
        sd = cohort.mean((score - mean) ** 2) ** 0.5
        scales[name] = Scale(mean, sd if sd > 1e-12 * abs(mean) else 1.0)
    means = _history_means(cohort)
    means |= zip(inputs.covariate_names, map(cohort.mean, inputs.covariates.T), strict=True)
    ageing = Ageing.learn(cohort, inputs.age_term, spline) if spline and inputs.age_term else None
    terms = Terms(
        inputs, Standards(scales, means, like.standards.sds if like else {}, ageing), like
    )
    for term in history:
        if term not in means:
            means[term] = cohort.mean(terms.history_column(term))
    return terms
