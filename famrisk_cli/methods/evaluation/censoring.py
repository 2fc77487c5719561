"""People in order of time, and means over them that allow for censoring."""

from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.caching import cached_property
from famrisk_cli.data.outcomes import TimeToEvent
from famrisk_cli.kernels.censoring import add_censored_influence
from famrisk_cli.stats.jackknife import Blocks, one_step


@dataclass(frozen=True, eq=False)
class Followed:
    """Events come first among equal times. `labels` are the people's jackknife blocks.

    A person is a `case` or `censored` if that happened by the horizon.
    """

    time: Floats
    case: Flags
    censored: Flags
    labels: Integers
    blocks: Blocks

    @staticmethod
    def of(outcome: TimeToEvent, blocks: Blocks, horizon: float) -> tuple[Integers, "Followed"]:
        """With the rows of `outcome`, in that order."""
        ending = np.select([outcome.values == 1, outcome.competing == 1], [0, 1], 2).astype(np.int8)
        order = np.lexsort((ending, outcome.time))
        time, ending = outcome.time[order], ending[order]
        censored, last_day = (ending == 2) & (time <= horizon), time == horizon
        # Where the study ends at the horizon, whoever reaches it is known to be free of the event.
        if np.count_nonzero(censored & last_day) > np.count_nonzero(time > horizon):
            censored &= ~last_day
        labels = np.arange(len(blocks.sizes)).repeat(blocks.sizes)[order]
        return order, Followed(time, (ending == 0) & (time <= horizon), censored, labels, blocks)

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Integers) -> "Followed":
        """`rows` must rise. These people get their own curve of censoring."""
        time, case, censored = self.time[rows], self.case[rows], self.censored[rows]
        return Followed(time, case, censored, self.labels[rows], self.blocks)

    @cached_property
    def _per_later(self) -> Floats:
        """For whoever is censored, 1 over the number of people after them."""
        return self.censored / np.arange(len(self) - 1, -1, -1).clip(1)

    @cached_property
    def weights(self) -> Floats:
        """1 / G(T-), with G the Kaplan-Meier curve of censoring; 0 for the censored.

        Each leaves their weight to those after them (Efron 1967). The weighted share of cases is
        then the Aalen-Johansen estimate.
        """
        return np.cumprod(1 + self._per_later) * ~self.censored

    def replicates(self, estimate: float, influence: Floats) -> Floats:
        sums = np.bincount(self.labels, influence, len(self.blocks.sizes))
        return one_step(estimate, np.asarray(sums, float), self.blocks)

    def weighted(self, estimate: float, influence: Floats) -> Floats:
        """`replicates` for `influence` times `weights`, with the error of those weights."""
        sums = np.zeros(len(self.blocks.sizes))
        add_censored_influence(influence, self.weights, self._per_later, self.labels, sums)
        return one_step(estimate, sums, self.blocks)

    def mean(self, values: Floats | Flags) -> Floats:
        """The replicates of the mean with no censoring. NaN if nobody reaches the horizon."""
        estimate = np.nan if self.censored[-1] else float(self.weights @ values) / len(self)
        return self.weighted(estimate, (values - estimate) / len(self))

    def incidence_by(self, times: Floats) -> tuple[Floats, Integers]:
        """The cumulative incidence at times up to the horizon, and the people still followed."""
        running = np.append(0, (self.weights * self.case).cumsum()) / len(self)
        followed = len(self) - self.time.searchsorted(times, "left")
        return running[self.time.searchsorted(times, "right")], followed
