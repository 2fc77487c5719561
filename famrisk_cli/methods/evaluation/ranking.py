"""People in order of one predictor: the single sort that every figure shares."""

from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np
from scipy.special import logit

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.stats.jackknife import Blocks

SMALLEST_RISK = 1e-9
SIDES: Final = ("left", "right")


@dataclass(frozen=True, eq=False)
class Predictor:
    """A value per person, NaN if unknown. A risk is a probability; a score has any scale."""

    name: str
    values: Floats
    is_risk: bool

    def take(self, rows: Integers) -> "Predictor":
        return Predictor(self.name, self.values[rows], self.is_risk)


def log_odds(risks: Floats) -> Floats:
    return logit(risks.clip(SMALLEST_RISK, 1 - SMALLEST_RISK))


@dataclass(frozen=True, eq=False)
class Part:
    """The cases or the controls, in ascending order of the predictor."""

    values: Floats
    blocks: Blocks
    people: Floats

    def mean(self, values: Floats) -> Floats:
        return self.blocks.sums(values) / self.people


@dataclass(frozen=True, eq=False)
class Slices:
    """Sums over groups of people (groups x replicates), weighted to stand for the population."""

    people: Floats
    outcome: Floats
    predicted: Floats

    @property
    def observed(self) -> Floats:
        return self.outcome / self.people

    @property
    def mean_predicted(self) -> Floats:
        """In everyone: one number per group."""
        return self.predicted[:, 0] / self.people[:, 0]

    def between(self) -> "Slices":
        """From nested tails, widest first, to the people in each and not in the next."""
        sums = (self.people, self.outcome, self.predicted)
        return Slices(*(-np.diff(each, axis=0, append=0) for each in sums))


@dataclass(frozen=True, eq=False)
class Ranked:
    """With `weighted_to`, cases and controls are weighted to that prevalence."""

    values: Floats
    outcome: Floats
    blocks: Blocks
    weighted_to: float | None = None

    @staticmethod
    def of(values: Floats, outcome: Floats, labels: Integers, prevalence: float | None) -> "Ranked":
        """Everyone whose predictor is known."""
        known = ~np.isnan(values)
        if not known.all():
            values, outcome, labels = values[known], outcome[known], labels[known]
        order = np.argsort(values)
        return Ranked(values[order], outcome[order], Blocks.of(labels[order]), prevalence)

    def _part(self, status: int) -> Part:
        rows = np.flatnonzero(self.outcome == status)
        blocks = self.blocks.take(rows)
        return Part(self.values[rows], blocks, blocks.sums())

    @cached_property
    def cases(self) -> Part:
        return self._part(1)

    @cached_property
    def controls(self) -> Part:
        return self._part(0)

    @cached_property
    def case_share(self) -> Floats:
        """In the sample."""
        return self.cases.people / (self.cases.people + self.controls.people)

    @cached_property
    def prevalence(self) -> Floats:
        """In the people whom the sample stands for."""
        if self.weighted_to is None:
            return self.case_share
        return np.full_like(self.case_share, self.weighted_to)

    @property
    def class_weights(self) -> tuple[Floats, Floats]:
        """The replicates of a case's weight and of a control's."""
        return self.prevalence / self.case_share, (1 - self.prevalence) / (1 - self.case_share)

    def _from(self, starts: Integers) -> list[Floats]:
        people, outcome, predicted = self.blocks.sums_from(starts, None, self.outcome, self.values)
        if self.weighted_to is None:
            return [people, outcome, predicted]
        (in_cases,) = self.blocks.sums_from(starts, self.values * self.outcome)
        case, control = self.class_weights
        return [
            case * outcome + control * (people - outcome),
            case * outcome,
            case * in_cases + control * (predicted - in_cases),
        ]

    def at_least(self, thresholds: Floats) -> Slices:
        return Slices(*self._from(self.values.searchsorted(thresholds)))

    @cached_property
    def _weight_below(self) -> Floats:
        if self.weighted_to is None:
            return np.arange(len(self.values) + 1.0)
        case, control = self.class_weights
        return np.cumsum(np.append(0, np.where(self.outcome == 1, case[0], control[0])))

    def percentiles_of(self, values: Floats) -> Floats:
        below = self._weight_below
        first, last = (below[self.values.searchsorted(values, side)] for side in SIDES)
        return 50 * (first + last) / below[-1]

    def top(self, shares: Floats) -> Slices:
        """The highest share of people. A tie that straddles the cut is split in proportion."""
        below = self._weight_below
        cuts = (1 - shares) * below[-1]
        at_cut = self.values[(below.searchsorted(cuts, "right") - 1).clip(0, len(self.values) - 1)]
        first, last = (self.values.searchsorted(at_cut, side) for side in SIDES)
        inside = ((below[last] - cuts) / (below[last] - below[first])).round(6)[:, None]
        halves = (np.split(sums, 2) for sums in self._from(np.concatenate([first, last])))
        return Slices(*(inside * wide + (1 - inside) * narrow for wide, narrow in halves))

    def tails(self, count: int) -> Slices:
        """Everyone, then all but the lowest of `count` equal groups, and so on."""
        return self.top(1 - np.arange(count) / count)
