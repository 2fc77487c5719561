"""A Cox model for the event and one for what competes with it, on everyone or without a fold."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.privacy import MIN_GROUP
from famrisk_cli.methods.cox.design import CoxDesign, Inputs
from famrisk_cli.methods.cox.hazards import AbsoluteRisk, Baseline, Clock, Hazard, fit_fading
from famrisk_cli.stats.columns import add_product, weighted_sums
from famrisk_cli.stats.cox import CoxFit, CoxRegression, RiskSets
from famrisk_cli.stats.logistic import inverse_of
from famrisk_cli.stats.rows import by_rows
from famrisk_cli.stats.shrinkage import COVARIATE_SD, CURVE_SD, TermGroup, prior_precision

# The prior SD of the log hazard ratio for an input's being unknown.
UNKNOWN_SD = 0.5
# With fewer events for each term, the covariates are shrunk.
EVENTS_PER_TERM = 20
# Chi-squared with the spline's five degrees of freedom, at p = 0.001.
CURVED = 20.5
# In ten years of age, a liability threshold takes about this share off a log hazard ratio. That is
# the prior mean of the change, and its SD is for a ratio per SD of the input.
AGEING, AGEING_SD = 0.12, 0.04


@dataclass(frozen=True, eq=False)
class CauseFit:
    """`plain` is before any curve or shrinkage, and `final` after. Its errors are `covariance`.

    The `hazard` is that of `aged`, whose effects may change with age.
    """

    plain: CoxFit
    final: CoxFit
    aged: CoxFit
    hazard: Hazard
    linear: Floats
    covariance: Floats | None = None


def _score_test(fit: CoxFit, added: Flags) -> float:
    curvature = fit.information + np.diag(fit.precision + added / CURVE_SD**2 / 100)
    gradient = fit.gradient * added
    return float(gradient @ inverse_of(curvature, fit.used | added) @ gradient)


def _log_bayes_factor(fit: CoxFit, added: Flags, mean: Floats, precision: Floats) -> float:
    """For adding terms with these normal priors, by Laplace's approximation."""
    curvature = fit.information + np.diag(np.where(added, precision, fit.precision))
    covariance = inverse_of(curvature, fit.used | added)[np.ix_(added, added)]
    slope = (fit.gradient + precision * mean)[added]
    gain = slope @ covariance @ slope - precision @ mean**2
    return float(gain + np.linalg.slogdet(covariance * precision[added])[1]) / 2


def _covariance(regression: CoxRegression, fit: CoxFit, families: Integers | None) -> Floats:
    if families is None or fit.separated:
        return fit.covariance
    return regression.robust_covariance(fit, families)


class CoxStudy:
    """One group's follow-up and inputs. `causes` flag the event, and any competing one.

    `covariates` are the inputs that may be shrunk. `age` is the one that may bend, and may change
    the effects of the inputs that are not covariates.
    """

    def __init__(
        self,
        clock: Clock,
        causes: Sequence[Flags],
        inputs: Inputs,
        covariates: Collection[str],
        age: str | None = None,
    ) -> None:
        by_age = [name for name in inputs if name not in covariates]
        self.clock, self.design = clock, CoxDesign.fit(inputs, age, by_age)
        self.matrix = self.design.matrix(inputs, len(clock.end))
        self.causes = [causes[0], *(each for each in causes[1:] if self.has_a_step(each))]
        self._sets = [RiskSets.of(clock.entry, clock.end, each) for each in self.causes]
        self._covariates = [name for name in covariates if name != age and self.design.sds[name]]

    def has_a_step(self, events: Flags) -> bool:
        return bool(self.clock.events(events).sum() >= MIN_GROUP)

    def _mean(self, people: Flags, chosen: Flags | None) -> Floats:
        def piece(rows: slice) -> Floats:
            return weighted_sums(self.matrix, rows, people[rows].astype(float), chosen)

        return np.sum(by_rows(piece, len(people)), axis=0) / np.count_nonzero(people)

    def _linear(self, coefficients: Floats, centre: Floats) -> Floats:
        linear = np.empty(len(self.matrix))

        def fill(rows: slice) -> None:
            linear[rows] = -centre @ coefficients
            add_product(self.matrix, rows, coefficients, linear[rows])

        by_rows(fill, len(linear))
        return linear

    def _shrinkage(self, fit: CoxFit) -> Floats:
        columns = np.flatnonzero(self.design.among(self._covariates))
        terms = list(self.design.sources)
        group = TermGroup(
            columns.tolist(), COVARIATE_SD, np.array([self.design.sds[terms[at]] for at in columns])
        )
        information = fit.information + np.diag(fit.precision)
        return prior_precision([group], information, information @ fit.coefficients, fit.used)

    def _with_age(
        self, regression: CoxRegression, fit: CoxFit, terms: Flags, whole: CauseFit | None
    ) -> CoxFit:
        """With the curves and products among `terms`, if the data favour them. Else `fit`."""
        if fit.separated or not (added := terms & ~fit.used).any():
            return fit
        design, precision = self.design, np.full(len(terms), CURVE_SD**-2)
        decades = 10 * np.array([design.sds[name] for name in design.by_age])
        products, mean = design.among(design.products), np.zeros(len(terms))
        effects = dict(zip(design.sources, fit.coefficients, strict=True))
        precision[products] = (decades / AGEING_SD) ** 2
        mean[products] = [-AGEING / 10 * effects[name] for name in design.by_age]
        mean *= added
        if _log_bayes_factor(fit, added, mean, precision) < 0:
            return fit
        precision = np.where(added, precision, fit.precision)
        aged = regression.fit(fit.used | added, precision, whole.aged if whole else None)
        # The regression's priors are centred on 0. One Newton step moves them to their means.
        return replace(aged, coefficients=aged.coefficients + aged.covariance @ (precision * mean))

    def _cause(
        self, cause: int, inputs: Collection[str], members: Flags | None, whole: CauseFit | None
    ) -> CauseFit:
        design, regression = self.design, CoxRegression(self.matrix, self._sets[cause], members)
        curves = design.among(design.curves)
        columns = design.among([term for term, name in design.sources.items() if name in inputs])
        products = columns & design.among(design.products)
        columns &= ~products
        precision = design.among(design.flags) / UNKNOWN_SD**2
        plain = final = regression.fit(columns & ~curves, precision, whole.plain if whole else None)
        is_curved = curves.any() and _score_test(plain, curves) > CURVED
        is_small = self._covariates and plain.events < EVENTS_PER_TERM * plain.used.sum()
        if is_curved or is_small:
            precision = (
                precision + curves / CURVE_SD**2 + (self._shrinkage(plain) if is_small else 0)
            )
            wanted = columns if is_curved else columns & ~curves
            final = regression.fit(wanted, precision, whole.final if whole else None)
        aged = self._with_age(regression, final, products | curves, whole)
        event = self.causes[cause] if members is None else self.causes[cause] & members
        # A fold predicts nobody new, and so needs no centre for the terms that it leaves out.
        centre = self._mean(event, aged.coefficients != 0 if whole else None)
        linear = self._linear(aged.coefficients, centre)
        counts = np.ones(len(linear)) if members is None else members.astype(float)
        # Entry age and time add up, so a curve in the one makes ratios change with the other.
        is_expected = bool((aged.used & curves).any())
        faded = None if cause else fit_fading(self.clock, event, linear, counts, is_expected)
        baseline, fading = faded or (
            Baseline.fit(self.clock, event, np.exp(linear.clip(-200, 200)) * counts),
            None,
        )
        hazard = Hazard(aged.coefficients, centre, baseline, fading=fading)
        return CauseFit(plain, final, aged, hazard, linear)

    def fit(self, inputs: Collection[str], families: Integers | None = None) -> list[CauseFit]:
        """On everyone, with some of the inputs. `families` widen the errors."""
        fits = []
        for cause, sets in enumerate(self._sets):
            found = self._cause(cause, inputs, None, None)
            regression = CoxRegression(self.matrix, sets)
            covariance = of_aged = _covariance(regression, found.final, families)
            if found.aged is not found.final:
                of_aged = _covariance(regression, found.aged, families)
            hazard = replace(found.hazard, covariance=of_aged)
            fits.append(replace(found, hazard=hazard, covariance=covariance))
        return fits

    def out_of_fold(
        self, inputs: Collection[str], whole: Sequence[CauseFit], held_out: Flags, horizon: float
    ) -> tuple[Floats, list[CoxFit]]:
        """The risks of those held out, within `horizon` of entry, and the fits to the rest."""
        usable = [at for at, events in enumerate(self.causes) if (events & ~held_out).any()]
        if 0 not in usable:
            return np.full(held_out.sum(), np.nan), []
        fits = [self._cause(at, inputs, ~held_out, whole[at]) for at in usable]
        rows = np.flatnonzero(held_out)
        linear, start = (
            np.column_stack([each.linear[rows] for each in fits]),
            self.clock.entry[rows],
        )
        risks = AbsoluteRisk([each.hazard for each in fits], linear, start, start + horizon)
        return risks.risk, [each.final for each in fits]

    def influence(self, fit: CoxFit, term: int) -> Floats:
        """How far each person moves one coefficient of the event's model."""
        return CoxRegression(self.matrix, self._sets[0]).influence(fit, term)
