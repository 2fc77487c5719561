"""Training: estimate heritability, tune on held-out people, and refit the best on everyone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.jobs import Checkpoint, State
from famrisk_cli.messages import note, progress
from famrisk_cli.methods.mixture.heritability import estimate_heritability, is_sound
from famrisk_cli.methods.mixture.memory import make_room
from famrisk_cli.methods.mixture.priors import Grid, Prior
from famrisk_cli.methods.mixture.problem import MixtureProblem, pose_problems, split_traits
from famrisk_cli.methods.mixture.solver import Effort, Solution, Task, solve
from famrisk_cli.methods.mixture.sweeps import Allowance, multiply_each
from famrisk_cli.methods.mixture.tuning import Candidate, Search, tune
from famrisk_cli.methods.training import Table, TrainedScore, Training

# Further sweeps only move effects among linked variants, and predict no better.
REFIT = Effort(tolerance=3e-3, sweeps=200)
RIDGE = Effort(tolerance=1e-4, sweeps=200)
# One fixed prior follows BOLT-LMM's own path, from zero and one update to a visit, because under
# linkage another path can end at another optimum.
PLAIN = Effort(tolerance=1e-6, sweeps=500, passes=1)
STARTING_H2 = (0.005, 0.9)
# An unsound estimate with so large an error starts no higher than this. A start that is too high
# leaves too little noise, so that the sparse priors take chance for signal and are dropped.
LARGE_ERROR, CAUTIOUS_H2 = 0.05, 0.3
# Standard errors from zero, of the heritability or of the held-out correlation, that show signal.
SIGNAL = 3.0


@dataclass(frozen=True)
class MixtureSettings:
    grid: Grid
    folds: int | None
    max_sweeps: int | None
    seed: int


class _BatchCheckpoint(Checkpoint):
    """Keeps the states of one batch of traits apart from those of the others."""

    def __init__(self, whole: Checkpoint, traits: slice) -> None:
        self._whole, self._prefix = whole, f"Traits {traits.start} to {traits.stop}: "

    def load(self, name: str) -> State | None:
        return self._whole.load(self._prefix + name)

    def save(self, name: str, state: Callable[[], State]) -> None:
        self._whole.save(self._prefix + name, state)

    def once(self, name: str, compute: Callable[[], State]) -> State:
        return self._whole.once(self._prefix + name, compute)


def _average(chosen: dict[Candidate, float]) -> Floats:
    return np.column_stack([each.scores for each in chosen]) @ np.array([*chosen.values()])


def _held_out_z(problem: MixtureProblem, scores: Floats) -> float:
    """The held-out correlation in standard errors. Folds that predict each other widen them."""
    outcome, scores = problem.adjusted(problem.outcome[problem.held_out]), problem.adjusted(scores)
    spread = (outcome @ outcome) * (scores @ scores) / len(outcome)
    widening = 1 + (len(problem.folds) - 1) / (problem.parts - 1)
    return float(outcome @ scores / np.sqrt(np.maximum(spread * widening, 1e-300)))


def _tuning_table(search: Search, chosen: dict[Candidate, float]) -> Table:
    tried = search.candidates
    return {
        "round": np.array([each.round for each in tried]),
        **dict(zip(Prior._fields, np.array([each.prior for each in tried]).T, strict=True)),
        "sweeps": np.array([each.sweeps for each in tried]),
        "r2": np.array([each.r2 for each in tried]),
        "share": np.array([chosen.get(each, 0.0) for each in tried]),
    }


def _null_score(search: Search, h2: Floats) -> TrainedScore:
    """The null model, which is also the start of any other result."""
    problem = search.problem
    z = _held_out_z(problem, _average(search.chosen))
    return TrainedScore(
        np.zeros(len(problem.variances)),
        np.full(len(problem.outcome), np.nan),
        _tuning_table(search, {}),
        f"Stopped after tuning: neither the heritability (z = {h2[0] / h2[1]:.1f}) nor the "
        f"held-out correlation (z = {z:.1f}) is {SIGNAL:g} standard errors above zero.",
        details={"heritability": {"estimate": h2[0], "null_se": h2[1]}, "held_out_z": z},
    )


def _refit_task(search: Search) -> Task:
    chosen, problem = search.chosen, search.problem
    start = np.column_stack([np.mean(each.effects, axis=0) for each in chosen])
    priors = [each.prior for each in chosen]
    return Task(problem, problem.everyone, priors, 0 * start if search.grid.is_fixed else start)


def _solve_as_bolt(
    matrix: GenotypeMatrix, tasks: list[Task], effort: Effort, checkpoint: Checkpoint
) -> list[Solution]:
    """A fixed `h2` is a share of REML's total variance, y'V^-1 y / n, which a ridge fit gives."""
    ridges = [
        replace(task, priors=[task.priors[0]._replace(p=0.5, f2=0.5)], start=task.start.copy())
        for task in tasks
    ]
    solved = solve(matrix, ridges, RIDGE, checkpoint, "Total variance")
    pairs = [(task.design, each.effects) for task, each in zip(tasks, solved, strict=True)]
    scales, scaled = [], []
    for task, fitted in zip(tasks, multiply_each(matrix, pairs), strict=True):
        y = task.design.project(task.problem.outcome[task.design.people])
        total = y @ (y - fitted[:, 0]) / (y @ y) / (1 - task.priors[0].h2)
        scales.append(np.sqrt(np.maximum(total, 1e-3)))
        problem = replace(task.problem, outcome=task.problem.outcome / scales[-1])
        scaled.append(replace(task, problem=problem))
    solved = solve(matrix, scaled, effort, checkpoint, "Refitting")
    return [replace(s, effects=s.effects * scale) for s, scale in zip(solved, scales, strict=True)]


def _fitted_score(
    search: Search, null: TrainedScore, solution: Solution, effort: Effort
) -> TrainedScore:
    chosen, problem = search.chosen, search.problem
    held_out = null.held_out.copy()
    held_out[problem.held_out] = problem.scale * _average(chosen)
    converged = solution.change <= effort.tolerance
    priors = [{**each.prior._asdict(), "share": share} for each, share in chosen.items()]
    heritability = null.details["heritability"]
    if not is_sound(heritability["estimate"], heritability["null_se"], problem):
        tuned = sum(each.prior.h2 * share for each, share in chosen.items())
        heritability = {**heritability, "estimate": tuned, "tuned": True}
        note(f"{problem.name}: SNP heritability about {tuned:.2f}, as tuned on held-out people.")
    return TrainedScore(
        problem.scale * (solution.effects @ np.array([*chosen.values()])),
        held_out,
        _tuning_table(search, chosen),
        f"{'Converged in' if converged else 'Stopped at the limit of'} {solution.sweeps} sweeps on "
        f"everyone: the last moved the fit by {solution.change:.1e} of its size, against a "
        f"tolerance of {effort.tolerance:.0e}. Priors averaged: {len(chosen)} of "
        f"{len(search.candidates)} tried.",
        converged,
        {**null.details, "heritability": heritability, "priors": priors, "sweeps": solution.sweeps},
    )


def _searches(problems: list[MixtureProblem], estimates: Floats, grid: Grid) -> list[Search]:
    searches = []
    for problem, (h2, error) in zip(problems, estimates, strict=True):
        found = f"about {h2:.3f} on the observed scale"
        if not is_sound(h2, error, problem):
            found = "is left to tuning, since regression on kinship fails in these genotypes"
            h2 = min(h2, CAUTIOUS_H2) if error > LARGE_ERROR else h2
        note(
            f"{problem.name}: SNP heritability {found}. Tuning on "
            f"{len(problem.held_out):,} held-out people ({len(problem.folds)} of {problem.parts} "
            "folds)."
        )
        searches.append(Search(problem, grid, round(np.clip(max(h2, error), *STARTING_H2), 3)))
    return searches


def _fit_together(
    matrix: GenotypeMatrix,
    problems: list[MixtureProblem],
    families: Integers,
    settings: MixtureSettings,
    checkpoint: Checkpoint,
) -> list[TrainedScore]:
    with progress("Heritability", None):
        estimates = checkpoint.once(
            "Heritability",
            lambda: {"h2": estimate_heritability(matrix, problems, families, settings.seed)},
        )["h2"]
    searches = _searches(problems, estimates, settings.grid)
    tune(matrix, searches, checkpoint)
    for fold in (fold for problem in problems for fold in problem.folds):
        fold.fitted.forget_grams()
    scores = {each: _null_score(each, h2) for each, h2 in zip(searches, estimates, strict=True)}
    with_signal = [
        search
        for search, (h2, error) in zip(searches, estimates, strict=True)
        if max(h2 / error, scores[search].details["held_out_z"]) > SIGNAL
    ]
    effort = PLAIN if settings.grid.is_fixed else REFIT
    effort = replace(effort, sweeps=settings.max_sweeps or effort.sweeps)
    tasks = [_refit_task(search) for search in with_signal]
    refit = _solve_as_bolt if settings.grid.is_fixed else partial(solve, name="Refitting")
    solutions = refit(matrix, tasks, effort, checkpoint) if tasks else []
    for search, solution in zip(with_signal, solutions, strict=True):
        scores[search] = _fitted_score(search, scores[search], solution, effort)
    return list(scores.values())


def fit_mixture(
    training: Training, settings: MixtureSettings, checkpoint: Checkpoint
) -> list[TrainedScore]:
    splits = split_traits(training, settings.folds, settings.seed)
    matrix, batches, grams = make_room(training, splits, settings.grid.first_round_size)
    scores = []
    for batch in batches:
        problems = pose_problems(training.of_traits(batch), splits[batch], Allowance(grams))
        scores += _fit_together(
            matrix, problems, training.families, settings, _BatchCheckpoint(checkpoint, batch)
        )
    return scores
