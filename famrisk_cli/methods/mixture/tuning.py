"""Choosing priors on held-out people, in rounds that spend sweeps only near the best so far."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.data.caching import cached_property
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.jobs import Checkpoint
from famrisk_cli.methods.mixture.blocks import has_few_people
from famrisk_cli.methods.mixture.priors import COLUMNS_PER_ROUND, Grid, Prior
from famrisk_cli.methods.mixture.problem import MixtureProblem
from famrisk_cli.methods.mixture.solver import Effort, Solution, Task, solve
from famrisk_cli.methods.mixture.start import starting_effects
from famrisk_cli.methods.mixture.sweeps import multiply_each
from famrisk_cli.resources import parallel_map

# Priors are ranked long before they converge. Each round after the first starts from the best fits
# so far. With many calls, one sweep to a round ranks them as well as more do.
TOLERANCE = 3e-3
SWEEPS, MANY_CALLS = 3, 1e9
MAX_NEIGHBOUR_ROUNDS = 3
# The search goes on while a round raises the best R² by this share of it.
WORTHWHILE_GAIN = 0.02
SURVIVORS = 16
MAX_DRAWS = 8


@dataclass(eq=False)
class Candidate:
    """A prior as one round fitted it. Each fold's effects and residuals go once it has lost."""

    prior: Prior
    round: int
    sweeps: int
    r2: float
    scores: Floats
    effects: list[Floats]
    residuals: list[Floats]


# A prior to try, and the candidate whose effects it starts from.
Proposal = tuple[Prior, Candidate | None]


@dataclass(eq=False)
class Search:
    """One trait's candidates, in the order tried, and any `starts` of the first, by fold."""

    problem: MixtureProblem
    grid: Grid
    h2: float
    candidates: list[Candidate] = field(default_factory=list)
    starts: list[Floats] = field(default_factory=list)

    def ranked(self) -> list[Candidate]:
        return sorted(self.candidates, key=lambda candidate: -candidate.r2)

    def r2(self, scores: Floats) -> Floats:
        """The share of the held-out outcome's variance that each column of scores predicts."""
        outcome = self.problem.adjusted(self.problem.outcome[self.problem.held_out])
        errors = outcome[:, None] - self.problem.adjusted(scores)
        return 1 - (errors**2).sum(axis=0) / max(outcome @ outcome, 1e-9)

    def first_round(self) -> list[Proposal]:
        return [(prior, None) for prior in self.grid.first_round(self.h2)]

    def _near_the_best(self, near: Callable[[Prior], list[Prior]]) -> list[Proposal]:
        """The best prior again, so that it has as many sweeps as its rivals, and then new ones."""
        ranked, tried = self.ranked()[:SURVIVORS], {each.prior for each in self.candidates}
        proposals: dict[Prior, Candidate | None] = {ranked[0].prior: ranked[0]}
        for parent in ranked:
            for prior in near(parent.prior):
                if prior not in tried:
                    proposals.setdefault(prior, parent)
        return [*proposals.items()][:COLUMNS_PER_ROUND] if len(proposals) > 1 else []

    def frequency_round(self) -> list[Proposal]:
        return self._near_the_best(self.grid.other_alphas)

    def neighbour_round(self) -> list[Proposal]:
        return self._near_the_best(self.grid.neighbours)

    def further_round(self) -> list[Proposal]:
        """More neighbours, if a new prior has just beaten the former best by a clear margin."""
        latest = [each for each in self.candidates if each.round == self.candidates[-1].round]
        rival, best = latest[0].r2, self.ranked()[0]
        gained = best in latest and best.r2 > max(0, rival + WORTHWHILE_GAIN * abs(rival))
        return self.neighbour_round() if gained else []

    def tasks(self, proposals: Sequence[Proposal]) -> list[Task]:
        priors, parents = (
            [each[0] for each in proposals],
            [each[1] for each in proposals if each[1]],
        )

        def task(fold: int) -> Task:
            start = np.zeros((len(self.problem.variances), len(priors)), np.float32)
            residuals = None
            if parents:
                start[:] = np.array([parent.effects[fold] for parent in parents]).T
                residuals = np.array([parent.residuals[fold] for parent in parents]).T
            elif self.starts:
                start[:] = self.starts[fold][:, None]
            return Task(self.problem, self.problem.folds[fold].fitted, priors, start, residuals)

        return parallel_map(task, range(len(self.problem.folds)))

    def record(
        self, priors: Sequence[Prior], solutions: Sequence[Solution], scores: Floats
    ) -> None:
        number = self.candidates[-1].round + 1 if self.candidates else 1
        sweeps = max(solution.sweeps for solution in solutions)
        for column, (prior, r2) in enumerate(zip(priors, self.r2(scores), strict=True)):
            effects = [solution.effects[:, column] for solution in solutions]
            residuals = [solution.residuals[:, column] for solution in solutions]
            self.candidates.append(
                Candidate(prior, number, sweeps, r2, scores[:, column], effects, residuals)
            )
        ranked = self.ranked()
        for candidate in ranked[SURVIVORS:]:
            candidate.effects, candidate.residuals = [], []

        def keep(candidate: Candidate) -> None:
            candidate.effects = [each.copy() for each in candidate.effects]
            candidate.residuals = [each.copy() for each in candidate.residuals]

        parallel_map(keep, [each for each in ranked[:SURVIVORS] if each.round == number])

    @cached_property
    def chosen(self) -> dict[Candidate, float]:
        """After the last round: the best average of survivors, drawn one at a time with repeats."""
        survivors = self.ranked()[:SURVIVORS]
        scores = np.column_stack([each.scores for each in survivors])
        drawn: list[int] = []
        reached = []
        for count in range(1, MAX_DRAWS + 1):
            r2 = self.r2((scores[:, drawn].sum(axis=1, keepdims=True) + scores) / count)
            drawn.append(int(np.argmax(r2)))
            reached.append(round(r2.max(), 6))
        kept = drawn[: 1 + int(np.argmax(reached))]
        return {survivors[index]: count / len(kept) for index, count in Counter(kept).items()}


def _run_round(
    matrix: GenotypeMatrix,
    proposed: dict[Search, list[Proposal]],
    effort: Effort,
    checkpoint: Checkpoint,
    name: str,
) -> None:
    tasks = [task for search, proposals in proposed.items() for task in search.tasks(proposals)]
    solutions = solve(matrix, tasks, effort, checkpoint, name)
    held_out = [fold.held_out for search in proposed for fold in search.problem.folds]
    scores = multiply_each(
        matrix, [(design, each.effects) for design, each in zip(held_out, solutions, strict=True)]
    )
    own = slice(0, 0)
    for search, proposals in proposed.items():
        own = slice(own.stop, own.stop + len(search.problem.folds))
        search.record([each[0] for each in proposals], solutions[own], np.concatenate(scores[own]))


def tune(matrix: GenotypeMatrix, searches: Sequence[Search], checkpoint: Checkpoint) -> None:
    """Run every search's rounds; the traits share the passes of each."""
    grid, is_large = searches[0].grid, not has_few_people(matrix.shape)
    is_brief = is_large and grid.is_open and math.prod(matrix.shape) > MANY_CALLS
    if not is_large and not grid.is_fixed:
        starts = starting_effects(matrix, [search.problem for search in searches])
        for search, own in zip(searches, starts, strict=True):
            search.starts = own
    rounds = [Search.first_round, Search.frequency_round, Search.neighbour_round]
    rounds += [Search.further_round] * (MAX_NEIGHBOUR_ROUNDS - 1)
    for number, propose in enumerate(rounds, 1):
        if proposed := {search: found for search in searches if (found := propose(search))}:
            effort = Effort(TOLERANCE, 1 if is_brief else SWEEPS, cautious=is_large and number == 1)
            _run_round(matrix, proposed, effort, checkpoint, f"Tuning round {number}")
