"""The liability threshold model: Equation 3, and each person's liability given their inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.data.caching import cached_property
from famrisk_cli.data.family_history import MAX_SIBLINGS
from famrisk_cli.messages import warn
from famrisk_cli.methods.prs_fh.inputs import ANY_HISTORY, Reports
from famrisk_cli.methods.prs_fh.score_variance import ScoreVariance
from famrisk_cli.methods.prs_fh.terms import Block, Terms, weight_term
from famrisk_cli.stats.conditioning import (
    AT_LEAST_ONE,
    Relative,
    condition_on_history,
)
from famrisk_cli.stats.rows import by_rows

# Any history, as one flag, is one relative in the siblings' place.
PLACES = {"mother": 0, "father": 1, "sibling": 2, ANY_HISTORY: 2}
SMALLEST_EIGENVALUE = 1e-3
# In SDs of the score. Interpolating between points this close moves a risk by under 1e-7.
GRID_STEP = 1 / 128
# Where every band of age has a grid of its own. This moves a risk by under 0.1% of itself.
COARSE_GRID_STEP = 1 / 4
FARTHEST_SCORE = 1000


def affected_siblings(reports: Reports) -> Floats:
    """The exact count where it is given; else 0, AT_LEAST_ONE or NaN."""
    flag, exact = reports.affected["sibling"], reports.affected_count
    return np.where(np.isnan(exact), np.where(flag == 1, AT_LEAST_ONE, flag), exact)


def _distinct(codes: Integers) -> tuple[Integers, Integers]:
    """The codes that occur, in order, and each one's place among them. Small ones need no sort."""
    if codes.max() > 8 * len(codes):
        return np.unique(codes, return_inverse=True)
    present = np.zeros(codes.max() + 1, bool)
    present[codes] = True
    return np.flatnonzero(present), (np.cumsum(present) - 1).take(codes)


def _distinct_histories(evidence: list[Any]) -> tuple[Integers, Integers]:
    """A number for each person's history, and for each number one person who has it."""
    unknown, code = AT_LEAST_ONE - 1, np.empty(len(evidence[0]), np.intp)
    bases = [np.fmax(np.fmax.reduce(values), unknown) - unknown + 1 for values in evidence]

    def fill(rows: slice) -> None:
        own = np.zeros(rows.stop - rows.start)
        for base, values in zip(bases, evidence, strict=True):
            own *= base
            own += np.fmax(values[rows], unknown, dtype=float)
            own -= unknown
        code[rows] = own

    by_rows(fill, len(code))
    codes, history = _distinct(code)
    example = np.empty(len(codes), np.intp)
    example[history] = np.arange(len(history))
    return history, example


@dataclass(frozen=True)
class Resemblance:
    """`prevalence` is that of one relative. The errors are NaN where there are none.

    `thresholds` are the relative's, for each band of the person's own age.
    """

    prevalence: float
    pseudo_h2: float
    prevalence_se: float = np.nan
    pseudo_h2_se: float = np.nan
    thresholds: Floats | None = None


@dataclass(frozen=True, eq=False)
class Posterior:
    """The mean liability, as the steps that the score and then each relative add, and its SD."""

    steps: list[Block]
    sd: Floats


@dataclass(frozen=True, eq=False)
class Liabilities:
    """Without `counted` siblings, their flag is taken for one relative.

    `joint` says that the threshold was fitted along with weights on the posterior's steps.
    """

    relatives: Mapping[str, Resemblance]
    score: ScoreVariance | None
    counted: bool
    joint: bool

    @property
    def _variance(self) -> float:
        return self.score.variance if self.score else 0.0

    def _is_valid(self, covariances: Mapping[str, float]) -> bool:
        """Whether Equation 3 is positive definite for the largest family, and so for all."""
        matrix = np.eye(5)
        matrix[4, 3] = self._variance**0.5
        for name, covariance in covariances.items():
            matrix[3, PLACES[name]] = covariance
            matrix[4, PLACES[name]] = self._variance**0.5 / 2
        if 2 in map(PLACES.get, covariances):
            # This row is the siblings' mean liability.
            matrix[2, :2] = matrix[3, :2]
            matrix[2, 2] = matrix[3, 2] + (1 - matrix[3, 2]) / (MAX_SIBLINGS if self.counted else 1)
        return bool(np.linalg.eigvalsh(matrix)[0] >= SMALLEST_EIGENVALUE)

    @cached_property
    def covariances(self) -> dict[str, float]:
        """Half the pseudo-heritabilities that are not 0, moved as little as makes them valid."""
        # Under V / 2, an affected relative would lower the risk at a given score.
        given = {
            name: max(relative.pseudo_h2, self._variance) / 2
            for name, relative in self.relatives.items()
            if relative.pseudo_h2
        }
        # One heritability from V to 0.9, with no shared environment, is always valid.
        common = max(min(sum(given.values()) / max(len(given), 1), 0.45), self._variance / 2)
        for share in np.linspace(0, 1, 101).tolist():
            moved = {name: own + share * (common - own) for name, own in given.items()}
            if self._is_valid(moved):
                break
        return moved

    def report_shrinkage(self, method: str) -> None:
        used = {name: 2 * covariance for name, covariance in self.covariances.items()}
        if any(abs(h2 - self.relatives[name].pseudo_h2) > 1e-9 for name, h2 in used.items()):
            warn(
                f"{method}: the pseudo-heritabilities are no valid covariance together, or lie "
                "below V. They are shrunk toward one value, to "
                f"{', '.join(f'{name} {h2:.3f}' for name, h2 in used.items())}."
            )

    @property
    def follows_age(self) -> bool:
        return any(own.thresholds is not None for own in self.relatives.values())

    def _evidence(self, terms: Terms) -> list[Any]:
        """Who is affected, in each of the PLACES, the number of siblings, and any band of age."""
        reports = terms.inputs.reports
        evidence = [np.broadcast_to(value, len(terms.inputs)) for value in (*[np.nan] * 3, 1.0)]
        for name in self.covariances:
            evidence[PLACES[name]] = reports.flag(name)
        if self.counted and "sibling" in self.covariances:
            affected = affected_siblings(reports)
            number = np.fmax(np.round(terms.sibling_count), np.fmax(abs(affected), 0))
            evidence[2:] = affected, np.minimum(number, MAX_SIBLINGS)
        return [*evidence, terms.age_bands] if self.follows_age else evidence

    def _condition(self, evidence: list[Floats], score: Floats) -> Floats:
        """A row for how far each relative moves the mean, and a last for the variance."""
        correlation = self._variance**0.5
        mean, variance = correlation * score, np.full(len(score), 1 - self._variance)
        family = [Relative(np.full(len(score), np.nan), 0.0, 0.0)] * 3
        moves = {name: np.zeros(len(score)) for name in self.relatives}
        for name in sorted(self.covariances, key=PLACES.__getitem__):
            threshold: Floats | float = -NormalDist().inv_cdf(self.relatives[name].prevalence)
            if (by_age := self.relatives[name].thresholds) is not None:
                threshold = by_age[evidence[4].astype(np.intp)]
            family[PLACES[name]] = Relative(
                evidence[PLACES[name]], threshold, self.covariances[name]
            )
            mother, father, siblings = family
            moved, variance = condition_on_history(
                mother, father, siblings, evidence[3], score, correlation
            )
            moves[name], mean = moved - mean, moved
        return np.array([*moves.values(), variance])

    def posterior(self, terms: Terms) -> Posterior:
        """Histories repeat, so each is worked out once per point of a fixed grid of scores."""
        evidence, people = self._evidence(terms), len(terms.inputs)
        history, example = _distinct_histories(evidence)
        evidence = [values[example] for values in evidence]
        score: Floats = np.broadcast_to(0.0, people)
        if self.score:
            score = terms.standards.combined(self.score.weights, terms.inputs.scores)
        spacing = COARSE_GRID_STEP if self.follows_age else GRID_STEP

        def position(rows: slice) -> Floats:
            place = np.clip(score[rows], -FARTHEST_SCORE, FARTHEST_SCORE) / spacing
            place[np.isnan(place)] = 0
            return place

        def points(rows: slice) -> Integers:
            return np.floor(position(rows)).astype(np.int32)

        point = np.concatenate(by_rows(points, people if self.score else 1))
        lowest = int(point.min())
        width = int(point.max()) - lowest + 2
        history *= width
        history += point - lowest
        cells, cell = _distinct(history)
        del history, point
        nodes = np.union1d(cells, cells + 1)
        typical = [values[nodes // width] for values in evidence]
        grid = self._condition(typical, (nodes % width + lowest) * spacing)
        below = np.searchsorted(nodes, cells)
        moments, lows, rises = (
            np.empty((len(grid), people)),
            grid[:, below],
            np.diff(grid)[:, below],
        )

        def interpolate(rows: slice) -> None:
            moments[:, rows] = lows.take(cell[rows], axis=1)
            if self.score:
                place = position(rows)
                moments[:, rows] += rises.take(cell[rows], axis=1) * (place - np.floor(place))
            np.sqrt(moments[-1, rows], out=moments[-1, rows])

        by_rows(interpolate, people)
        steps = [Block("history", [weight_term(name) for name in self.relatives], moments[:-1].T)]
        if self.score:
            score *= self._variance**0.5
            steps.insert(0, Block("prs", [weight_term("score")], score[:, None]))
        return Posterior(steps, moments[-1])
