"""Baseline hazards in steps of whole years, and the absolute risks that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from famrisk_cli.data.arrays import Bytes, Flags, Floats, Integers
from famrisk_cli.data.privacy import MIN_GROUP, spaced_cuts
from famrisk_cli.kernels.survival import (
    Rates,
    add_last_years,
    cumulative_incidence,
    incidence_errors,
    place_in_bins,
)
from famrisk_cli.methods.cox.fading import BIN, BINS, FARTHEST, Fading
from famrisk_cli.stats.logistic import bounded

SHAPES = np.geomspace(0.25, 16, 145)


def log_hazard(risks: Floats) -> Floats:
    """The log of the cumulative hazard that gives each risk: the complementary log-log."""
    return np.log(-np.log1p(-bounded(risks)))


def _weibull(shapes: Floats | float, first: int, last: int) -> Floats:
    """The share of t^shape that each year from `first` to `last` adds."""
    added = np.diff((np.arange(first, last + 1) / last) ** np.asarray(shapes)[..., None])
    return added / added.sum(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Clock:
    """Each person is followed from `entry` to `end`, in years of age or of follow-up."""

    entry: Floats
    end: Floats

    @cached_property
    def span(self) -> tuple[int, int]:
        """From the year by which MIN_GROUP people have entered, to the last with as many left."""
        few = min(MIN_GROUP, len(self.end) // 2)
        first = int(np.partition(self.entry, few - 1)[few - 1])
        return first, max(first + 1, int(np.ceil(np.partition(self.end, -few)[-few])))

    @cached_property
    def _enters_late(self) -> bool:
        return bool(self.entry.any())

    def exposure(self, weights: Floats, bins: Bytes | None = None) -> Floats:
        """The weighted person-years in each year of the span, and in each of any `bins`."""
        first, last = self.span
        places = np.zeros(len(weights), np.uint8) if bins is None else bins

        def lived(times: Floats) -> Floats:
            sums = np.zeros((last + 1, BINS, 2))
            add_last_years(np.ascontiguousarray(times, float), places, weights, sums)
            return sums[::-1, :, 0].cumsum(axis=0)[::-1][first + 1 :] + sums[first:last, :, 1]

        years = (lived(self.end) - (lived(self.entry) if self._enters_late else 0)).clip(0)
        return years[:, 0] if bins is None else years

    def events(self, flags: Flags) -> Integers:
        """Their number in each year of the span."""
        first, last = self.span
        return np.bincount(np.ceil(self.end.compress(flags)).astype(np.int64) - 1, minlength=last)[
            first:last
        ]


@dataclass(frozen=True, eq=False)
class Baseline:
    """Each step, between two `edges`, has its `events` and its `cumulative` hazard.

    Within a step, that accrues as t^shape does. So a long step, as in the young, keeps its slope.
    """

    edges: Integers
    events: Floats
    cumulative: Floats
    shape: float

    def __post_init__(self) -> None:
        if not len(self.edges) - 1 == len(self.events) == len(self.cumulative) > 0:
            raise ValueError("a baseline needs one more edge than events and cumulative hazards")
        if min(np.diff(self.edges).min(), self.events.min()) < 1 or self.cumulative.min() < 0:
            raise ValueError("a baseline's edges must rise, and each step needs events and hazard")

    @staticmethod
    def fit(clock: Clock, event: Flags, relative: Floats) -> "Baseline":
        """By maximum likelihood, given the `relative` hazards. Steps have MIN_GROUP events."""
        return Baseline.of_years(clock.span, clock.events(event), clock.exposure(relative))

    @staticmethod
    def of_years(span: tuple[int, int], events: Integers, exposure: Floats) -> "Baseline":
        first, last = span
        curves = _weibull(SHAPES, first, last)
        best = np.argmax(np.log(curves / (curves @ exposure)[:, None]) @ events)
        cuts = spaced_cuts(np.append(0, events.cumsum()))
        cuts = cuts if len(cuts) else np.array([0, last - first])
        counts, expected, width = (
            np.add.reduceat(each, cuts[:-1])
            for each in (events * 1.0, curves[best] * exposure, curves[best])
        )
        return Baseline(first + cuts, counts.clip(1), counts / expected * width, SHAPES[best])

    def yearly(self) -> tuple[Floats, Integers, Floats]:
        """The first three fields of `Rates`, for each year from 0 to the last edge."""
        first, last = self.edges[[0, -1]]
        step = np.arange(len(self.events)).repeat(np.diff(self.edges))
        curve = _weibull(self.shape, first, last)
        hazard = curve * (self.cumulative / np.bincount(step, curve))[step]
        return (
            np.pad(hazard, (first, 0)),
            np.pad(step, (first, 0)),
            np.pad(1 / self.events[step], (first, 0)),
        )


def fit_fading(
    clock: Clock, event: Flags, linear: Floats, counts: Floats, is_expected: bool
) -> tuple[Baseline, Fading] | None:
    """None if hazards look proportional. `counts` are 1 for those who are fitted, and else 0."""
    (first, last), bins, rows = clock.span, np.empty(len(linear), np.uint8), np.flatnonzero(event)
    place_in_bins(linear, counts, FARTHEST, BIN, bins, totals := np.zeros((BINS, 2)))
    people, sums = totals.T
    means = sums[filled := people > 0] / people[filled]
    cells = (np.ceil(clock.end[rows]).astype(np.int64) - 1) * BINS + bins[rows]
    events = np.bincount(cells, minlength=last * BINS)[first * BINS : last * BINS]
    events, exposure = events.reshape(-1, BINS)[:, filled], clock.exposure(counts, bins)[:, filled]
    times = np.arange(first, last) + 0.5
    fading = Fading.fit(times, means, events * 1.0, exposure, is_expected) if events.any() else None
    if not fading:
        return None
    weighted = (exposure * np.exp(fading.log_ratio(times[:, None], means))).sum(axis=1)
    return Baseline.of_years(clock.span, events.sum(axis=1), weighted), fading


@dataclass(frozen=True, eq=False)
class Hazard:
    """Of one cause. The baseline is for the `centre` of the design: the mean of its events."""

    coefficients: Floats
    centre: Floats
    baseline: Baseline
    covariance: Floats | None = None
    fading: Fading | None = None

    def linear(self, design: Floats) -> Floats:
        return design @ self.coefficients - self.centre @ self.coefficients

    def variance(self, design: Floats) -> Floats:
        assert self.covariance is not None
        centred = design - self.centre
        return np.einsum("ij,ij->i", centred @ self.covariance, centred)


@dataclass(frozen=True, eq=False)
class AbsoluteRisk:
    """Of the first of `hazards`, with the second competing. `linear` is people x causes.

    It is NaN for whoever's years, from `start` to `end`, the baseline does not cover.
    """

    hazards: Sequence[Hazard]
    linear: Floats
    start: Floats
    end: Floats

    @cached_property
    def covered(self) -> Flags:
        first, last = self.hazards[0].baseline.edges[[0, -1]]
        return (first <= self.start) & (self.start < self.end) & (self.end <= last)

    @cached_property
    def _arguments(self) -> tuple[Rates, Floats, Floats, Floats]:
        causes = [each.baseline.yearly() for each in (self.hazards[0], self.hazards[-1])]
        relative = np.zeros((len(self.start), 2))
        relative[:, : len(self.hazards)] = np.exp(self.linear.clip(-200, 200))
        power = np.ones(len(causes[0][0]))
        if fading := self.hazards[0].fading:
            relative[:, 0] = np.exp(fading.bent(self.linear[:, 0]).clip(-200, 2 * FARTHEST))
            power = fading.power(np.arange(len(power)) + 0.5).clip(0, 40)
        hazard, step, variance = map(np.array, zip(*causes, strict=True))
        start, end = (np.where(self.covered, each, 0.0) for each in (self.start, self.end))
        return Rates(hazard, step, variance, power), relative, start, end

    @cached_property
    def risk(self) -> Floats:
        cumulative_incidence(*self._arguments, risks := np.empty(len(self.start)))
        return np.where(self.covered, bounded(risks), np.nan)

    def interval(self, design: Floats, z: float) -> tuple[Floats, Floats]:
        """By the delta method, from the errors of both causes' coefficients and baselines."""
        incidence_errors(*self._arguments, self.risk, found := np.zeros((len(self.start), 3)))
        variance = found[:, 2]
        for cause, hazard in enumerate(self.hazards):
            own = hazard.variance(design)
            if hazard.fading:
                own = hazard.fading.variance((self.start + self.end) / 2, self.linear[:, 0], own)
            variance += found[:, cause] ** 2 * own
        accrued = -np.log1p(-self.risk)
        factor = np.exp(np.minimum(z * np.sqrt(variance) / (accrued * (1 - self.risk)), 50))
        return -np.expm1(-accrued / factor), -np.expm1(-accrued * factor)
