"""Sweeping a set of fits until each has converged, in a way that a killed run can resume."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.jobs import Checkpoint, State
from famrisk_cli.messages import progress
from famrisk_cli.methods.mixture.blocks import block_size
from famrisk_cli.methods.mixture.priors import MixtureRule, Prior
from famrisk_cli.methods.mixture.problem import MixtureProblem
from famrisk_cli.methods.mixture.sweeps import Design, MixtureFit, multiply_each, sweep

# A sweep skips a block if it moved by less than this part of its share of the tolerance.
SKIP_SHARE = 0.5
SAVED = ("effects", "explained", "moved", "sizes", "skipped")


@dataclass(frozen=True)
class Effort:
    """A fit has converged when a sweep's |X step|^2 is `tolerance` times the sum of x'x b^2.

    A block is updated up to `passes` times on its Gram matrix at each visit. `cautious` is for
    starts from zero, as in `MixtureRule`.
    """

    tolerance: float
    sweeps: int
    passes: int = 8
    cautious: bool = False


@dataclass(frozen=True, eq=False)
class Task:
    """Priors to fit on one design, from the effects `start` (variants x priors).

    Their `residuals` (people x priors), if known, save a pass.
    """

    problem: MixtureProblem
    design: Design
    priors: Sequence[Prior]
    start: Floats
    residuals: Floats | None = None


@dataclass(frozen=True, eq=False)
class Solution:
    """`change` is the last sweep's, to compare with the tolerance."""

    effects: Floats
    residuals: Floats
    sweeps: int
    change: float


def _begin(matrix: GenotypeMatrix, tasks: Sequence[Task], effort: Effort) -> list[MixtureFit]:
    unknown = [(task.design, task.start) for task in tasks if task.residuals is None]
    fitted, blocks = multiply_each(matrix, unknown), -(-matrix.shape[1] // block_size(matrix.shape))

    def begin(task: Task) -> MixtureFit:
        design, residuals = task.design, task.residuals
        if residuals is None:
            outcome = design.project(task.problem.outcome[design.people]).astype(np.float32)
            residuals = outcome[:, None] - fitted.pop(0)
        rule = MixtureRule(
            task.priors, task.problem.variances, effort.passes, cautious=effort.cautious
        )
        return MixtureFit.begin(design, rule, task.start, residuals, blocks)

    return [*map(begin, tasks)]


def _changes(fit: MixtureFit) -> Floats:
    """Blocks x columns. An outcome has variance 1, so a fit whose size is below 1 is empty."""
    return fit.moved / np.maximum(fit.sizes.sum(axis=0), 1)


def _change(fit: MixtureFit) -> float:
    return float(_changes(fit).sum(axis=0).max())


def _state(fits: Sequence[MixtureFit], sweeps: Integers) -> State:
    state: dict[str, np.ndarray] = {"sweeps": sweeps}
    for number, fit in enumerate(fits):
        state |= {f"{number}.{name}": getattr(fit, name) for name in SAVED}
        state[f"{number}.residuals"] = fit.residuals.data
    return state


def _restore(fits: Sequence[MixtureFit], state: State) -> Integers:
    for number, fit in enumerate(fits):
        for name in SAVED:
            getattr(fit, name)[...] = state[f"{number}.{name}"]
        fit.residuals.data[...] = state[f"{number}.residuals"]
    return np.array(state["sweeps"])


def _iterate(
    matrix: GenotypeMatrix, tasks: Sequence[Task], effort: Effort, checkpoint: Checkpoint, name: str
) -> State:
    fits = _begin(matrix, tasks, effort)
    saved = checkpoint.load(f"{name} under way")
    sweeps = _restore(fits, saved) if saved else np.zeros(len(fits), np.int64)
    with progress(name, 1.0) as advance:
        shown = 0.0
        while sweeps.max() < effort.sweeps:
            moving = np.array([_change(fit) > effort.tolerance for fit in fits])
            if not moving.any():
                break
            sweep(matrix, [fit for fit, moves in zip(fits, moving, strict=True) if moves])
            sweeps += moving
            for fit in fits:
                quiet = SKIP_SHARE * effort.tolerance / len(fit.skipped)
                fit.skipped = ~fit.skipped & (_changes(fit).max(axis=1) < quiet)
            checkpoint.save(f"{name} under way", partial(_state, fits, sweeps))
            # Changes fall about geometrically, from 1 to the tolerance.
            worst = max(effort.tolerance, *map(_change, fits))
            done = max(
                shown, sweeps.max() / effort.sweeps, np.log(worst) / np.log(effort.tolerance)
            )
            advance(done - shown)
            shown = done
    state = {"sweeps": sweeps, "changes": np.array([*map(_change, fits)])}
    for number, fit in enumerate(fits):
        state |= {f"{number}.effects": fit.effects, f"{number}.residuals": fit.residuals.matrix()}
    return state


def solve(
    matrix: GenotypeMatrix, tasks: Sequence[Task], effort: Effort, checkpoint: Checkpoint, name: str
) -> list[Solution]:
    """The tasks share passes, but each stops by itself, so none depends on the others."""
    state = checkpoint.once(name, lambda: _iterate(matrix, tasks, effort, checkpoint, name))
    return [
        Solution(state[f"{n}.effects"], state[f"{n}.residuals"], int(sweeps), float(change))
        for n, (sweeps, change) in enumerate(zip(state["sweeps"], state["changes"], strict=True))
    ]
