"""The liability threshold model: Equation 3, and each person's liability given their inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from famrisk_cli.data.arrays import Floats
from famrisk_cli.data.family_history import MOST_SIBLINGS
from famrisk_cli.messages import warn
from famrisk_cli.methods.prs_fh.inputs import ANY_HISTORY, Cohort, Reports
from famrisk_cli.methods.prs_fh.relatives import Resemblance, estimate_resemblance
from famrisk_cli.methods.prs_fh.score_variance import ScoreVariance
from famrisk_cli.methods.prs_fh.terms import Block, Terms, weight_term
from famrisk_cli.stats.conditioning import AT_LEAST_ONE, Relative, condition_on_history

# Any history, as one flag, is one relative in the siblings' place.
PLACES = {"mother": 0, "father": 1, "sibling": 2, ANY_HISTORY: 2}
SMALLEST_EIGENVALUE = 1e-3


def _affected_siblings(reports: Reports) -> Floats:
    flag, exact = reports.affected["sibling"], reports.affected_count
    return np.where(np.isnan(exact), np.where(flag == 1, AT_LEAST_ONE, flag), exact)


def estimate_relatives(
    cohort: Cohort, relatives: Sequence[str], counted: bool
) -> dict[str, Resemblance]:
    reports, estimates = cohort.inputs.reports, {}
    for name in relatives:
        if name == "sibling" and counted:
            affected = _affected_siblings(reports)
            number = np.maximum(reports.count, np.nan_to_num(affected))
        else:
            number, affected = np.ones(len(cohort.status)), reports.flag(name)
        estimates[name] = estimate_resemblance(cohort, number, affected)
    return estimates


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
            matrix[2, 2] = matrix[3, 2] + (1 - matrix[3, 2]) / (
                MOST_SIBLINGS if self.counted else 1
            )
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

    def _evidence(self, terms: Terms, name: str) -> tuple[Relative, Floats]:
        reports = terms.inputs.reports
        affected, number = reports.flag(name), np.ones(len(terms.inputs))
        if name == "sibling" and self.counted:
            affected = _affected_siblings(reports)
            number = np.fmax(np.round(terms.sibling_count), np.fmax(abs(affected), 0))
        threshold = -ndtri(self.relatives[name].prevalence)
        return Relative(affected, threshold, self.covariances[name]), number

    def posterior(self, terms: Terms) -> Posterior:
        people, correlation = len(terms.inputs), self._variance**0.5
        score, mean, variance = None, np.zeros(people), np.full(people, 1 - self._variance)
        steps = []
        if self.score:
            score = terms.standards.combined(self.score.weights, terms.inputs.scores)
            mean = correlation * score
            steps.append(Block("prs", [weight_term("score")], mean[:, None]))
        family = [Relative(np.full(people, np.nan), 0.0, 0.0)] * 3
        moves = {weight_term(name): np.zeros(people) for name in self.relatives}
        for name in sorted(self.covariances, key=PLACES.__getitem__):
            family[PLACES[name]], number = self._evidence(terms, name)
            mother, father, siblings = family
            moved, variance = condition_on_history(
                mother, father, siblings, number, score, correlation
            )
            moves[weight_term(name)], mean = moved - mean, moved
        return Posterior([*steps, Block.of("history", moves, people)], np.sqrt(variance))
