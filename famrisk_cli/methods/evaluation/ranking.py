"""People in order of one predictor: the sort that every figure shares."""

from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.caching import cached_property
from famrisk_cli.methods.evaluation.quadrature import Quadrature
from famrisk_cli.stats.jackknife import Blocks, Side, Sorted, leave_out


@dataclass(frozen=True, eq=False)
class Predictor:
    """A value per person, NaN if unknown. A risk is a probability; a score has any scale."""

    name: str
    values: Floats
    is_risk: bool

    @cached_property
    def known(self) -> Flags:
        return ~np.isnan(self.values)

    def take(self, rows: Integers) -> "Predictor":
        return Predictor(self.name, self.values[rows], self.is_risk)


@dataclass(frozen=True, eq=False)
class GroupSums:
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

    def between(self) -> "GroupSums":
        """From nested tails, widest first, to the people in each and not in the next."""
        sums = (self.people, self.outcome, self.predicted)
        return GroupSums(*(-np.diff(each, axis=0, append=0) for each in sums))


@dataclass(frozen=True, eq=False)
class Part(Sorted):
    """People who count with one weight: the cases, the controls, or all who have a trait."""

    outcome: Floats | float

    @cached_property
    def as_risks(self) -> Quadrature:
        return Quadrature.of(self, None)

    @cached_property
    def as_scores(self) -> Quadrature:
        # Between the quartiles, which an outlier cannot stretch.
        low, high = self.ascending[[len(self.values) // 4, 3 * len(self.values) // 4]]
        return Quadrature.of(self, (high - low) / 1.35)

    @cached_property
    def _running_values(self) -> Floats:
        running = np.zeros(len(self.values) + 1)
        self.values.cumsum(out=running[1:])
        return running

    def sums_from(self, thresholds: Floats, side: Side) -> Floats:
        """The fields of `GroupSums`, unweighted, for those from each threshold up."""
        starts, ends = self.places(thresholds, side), self.blocks.edges[1:]
        people = ends - starts
        if isinstance(self.outcome, float):
            outcome = self.outcome * people
        else:
            running = np.append(0, self.outcome.cumsum())
            outcome = running[ends] - running[starts]
        predicted = self._running_values[ends] - self._running_values[starts]
        return leave_out(np.array([people, outcome, predicted]))


@dataclass(frozen=True, eq=False)
class Ranked:
    """`weights` has the replicates of the weight of each part."""

    parts: tuple[Part, ...]
    weights: tuple[Floats, ...]

    def __len__(self) -> int:
        return sum(len(part.values) for part in self.parts)

    @staticmethod
    def of_trait(values: Floats, outcome: Floats, blocks: Blocks) -> "Ranked":
        order = np.concatenate([span.start + values[span].argsort() for span in blocks.spans])
        return Ranked((Part(values[order], blocks, outcome[order]),), (np.ones(1),))

    @staticmethod
    def of_disease(
        values: Floats, status: Floats, blocks: Blocks, prevalence: float | None
    ) -> "Ranked":
        """The cases, then the controls; weighted to `prevalence` if it is given."""
        is_case = status == 1
        of_cases = blocks.take(is_case)
        cases = Sorted.of(values[is_case], of_cases)
        controls = Sorted.of(values[~is_case], Blocks(blocks.sizes - of_cases.sizes))
        parts = (Part(cases.values, cases.blocks, 1.0), Part(controls.values, controls.blocks, 0.0))
        if prevalence is None:
            return Ranked(parts, (np.ones(1), np.ones(1)))
        share = of_cases.people / blocks.people
        return Ranked(parts, (prevalence / share, (1 - prevalence) / (1 - share)))

    @cached_property
    def people(self) -> Floats:
        return np.sum([part.blocks.people for part in self.parts], axis=0)

    @property
    def case_share(self) -> Floats:
        """In the sample."""
        return self.parts[0].blocks.people / self.people

    @property
    def prevalence(self) -> Floats:
        """In the people whom the sample stands for."""
        return self.weights[0] * self.case_share

    def min_people(self, shares: Floats | float) -> Floats:
        """How many people, at least, stand for each share of the population."""
        return np.round(shares * len(self) / max(weight[0] for weight in self.weights), 6)

    def _weight_below(self, values: Floats, side: Side) -> Floats:
        counts = (part.ascending.searchsorted(values, side) for part in self.parts)
        return np.sum([w[0] * count for w, count in zip(self.weights, counts, strict=True)], axis=0)

    def percentiles_of(self, values: Floats) -> Floats:
        middle = self._weight_below(values, "left") + self._weight_below(values, "right")
        return 50 * middle / len(self)

    def _value_at(self, cuts: Floats, part: Part) -> Floats:
        """By bisection, the part's highest value with no more weight below it than each cut."""
        last, count = np.full(len(cuts), -1), len(part.values)
        for bit in reversed(range(count.bit_length())):
            tried = np.minimum(last + (1 << bit), count - 1)
            last = np.where(self._weight_below(part.ascending[tried], "left") <= cuts, tried, last)
        return np.where(last < 0, -np.inf, part.ascending[last])

    def _sums_from(self, thresholds: Floats, side: Side) -> Floats:
        sums = (part.sums_from(thresholds, side) for part in self.parts)
        return np.sum([w * each for w, each in zip(self.weights, sums, strict=True)], axis=0)

    def at_least(self, thresholds: Floats) -> GroupSums:
        return GroupSums(*self._sums_from(thresholds, "left"))

    @cached_property
    def _ascending(self) -> Floats:
        """A stable sort merges sorted runs."""
        return np.sort(np.concatenate([part.ascending for part in self.parts]), kind="stable")

    def values_at(self, shares: Floats) -> Floats:
        """The lowest value among each highest share of people."""
        cuts = (1 - shares) * len(self)
        if all(weight[0] == 1 for weight in self.weights):
            return self._ascending[np.clip(cuts.astype(np.int64), 0, len(self) - 1)]
        return np.max([self._value_at(cuts, part) for part in self.parts], axis=0)

    def top(self, shares: Floats) -> GroupSums:
        """The highest share of people. A tie that straddles the cut is split in proportion."""
        cuts, values = (1 - shares) * len(self), self.values_at(shares)
        first, last = self._weight_below(values, "left"), self._weight_below(values, "right")
        inside = ((last - cuts) / (last - first)).round(6)[:, None]
        wide, narrow = self._sums_from(values, "left"), self._sums_from(values, "right")
        return GroupSums(*(inside * wide + (1 - inside) * narrow))

    def tails(self, count: int) -> GroupSums:
        """Everyone, then all but the lowest of `count` equal groups, and so on."""
        return self.top(1 - np.arange(count) / count)
