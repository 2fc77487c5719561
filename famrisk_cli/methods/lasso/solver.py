"""The elastic net on a working set of variants, for several penalties (lanes) at once.

Each lane minimises loss(X b) + sum(l1 |b| + l2 b^2 / 2). An iteration costs one X B and one X'R
for all lanes together. Between them, coordinate descent minimises a model of the loss that keeps
only the correlations within blocks of neighbours, which is where linkage puts the large ones.
Anderson extrapolation over the last few iterations makes up for the rest. The model affects only
the speed: gradients are exact, and the duality gap decides when to stop.
"""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.genotypes.gram import centred_gram
from famrisk_cli.genotypes.panels import Panels
from famrisk_cli.genotypes.source import Block
from famrisk_cli.kernels.shrinkage import shrink_blocks
from famrisk_cli.methods.lasso.losses import Fitted, Loss
from famrisk_cli.methods.lasso.store import Store
from famrisk_cli.resources import parallel_map, spans, thread_spans

BLOCK = 64
# Added to the model's diagonal, so that it stays positive definite with duplicate variants.
DAMPING = 1e-3
REMEMBERED = 6
# Fewer blocks do not repay a thread.
MIN_BLOCKS_SHARED = 16
# A lane's model is damped when a step overshoots, and relaxes by this much at each success.
RELAXATION = 0.97


def _block_edges(rows: Integers) -> Integers:
    """Blocks end where the working set skips the most variants, since linkage is weakest there."""
    edges, skipped = [0], np.diff(rows)
    while len(rows) - edges[-1] > BLOCK:
        earliest = edges[-1] + BLOCK // 2
        edges.append(earliest + 1 + int(np.argmax(skipped[earliest : edges[-1] + BLOCK])))
    return np.array([*edges, len(rows)])


def _correlations(calls: Block, mean: Floats) -> Floats:
    """Damped. A variant that does not vary among these people has none."""
    gram = centred_gram(calls, mean)
    scale = np.maximum(np.diag(gram), 1e-6) ** -0.5
    gram *= np.outer(scale, scale)
    np.fill_diagonal(gram, 1 + DAMPING)
    return gram


class WorkingSet:
    """The variants at `rows`. `gram[j]` is variant j's correlations within its block."""

    def __init__(self, store: Store, rows: Integers, coding: Floats, mean: Floats) -> None:
        self._store, self._rows, self._coding = store, rows, coding[rows]
        self.edges, self.gram = _block_edges(rows), np.zeros((len(rows), BLOCK), np.float32)

        def fill(blocks: slice) -> None:
            edges = self.edges[blocks.start : blocks.stop + 1]
            run = rows[edges[0] : edges[-1]]
            calls = store.sampled(run)
            for start, end in pairwise(edges):
                own = calls.take(slice(start - edges[0], end - edges[0]))
                self.gram[start:end, : end - start] = _correlations(own, mean[rows[start:end]])

        parallel_map(fill, spans(len(self.edges) - 1 if len(rows) else 0, -(-store.piece // BLOCK)))

    def shrink(
        self, scales: Floats, penalty: "Penalty", effects: Floats, gradients: Floats
    ) -> None:
        """`shrink_blocks`, in place."""

        def shrink(blocks: slice) -> None:
            edges = self.edges[blocks.start : blocks.stop + 1]
            shrink_blocks(self.gram, edges, scales, penalty.l1, penalty.l2, effects, gradients)

        parallel_map(shrink, thread_spans(len(self.edges) - 1, MIN_BLOCKS_SHARED))

    def scores(self, effects: Floats) -> Floats:
        """Lanes x people."""
        return self._store.scores(self._rows, self._coding, effects)

    def gradients(self, residuals: Floats) -> Floats:
        """Lanes x variants: minus the gradient of the loss."""
        codings = [self._coding] * len(residuals)
        return self._store.gradients(self._rows, codings, Panels.of(residuals.T)).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Penalty:
    """Lanes x variants of each term's weight. `l1` is positive."""

    l1: Floats
    l2: Floats

    def change(self, old: Floats, new: Floats) -> Floats:
        return (self.l1 * (abs(new) - abs(old)) + self.l2 * (new - old) * (new + old) / 2).sum(-1)

    def gap(
        self, effects: Floats, gradients: Floats, misfit: Floats, outside: Floats | int = 0
    ) -> Floats:
        """The duality gap at the residuals, shrunk until no gradient exceeds its penalty.

        The ridge term counts as part of the loss. `outside` is each lane's largest ratio of
        gradient to penalty among any other variants, whose effects are 0.
        """
        net = gradients - self.l2 * effects
        shrunk = 1 / np.maximum((abs(net) / self.l1).max(axis=-1, initial=1), outside)
        slack = (self.l1 * abs(effects)).sum(-1) - shrunk * (net * effects).sum(-1)
        return slack + (1 - shrunk) ** 2 * (misfit + (self.l2 * effects**2).sum(-1) / 2)


@dataclass(frozen=True, eq=False)
class LassoSolution:
    """A row for each lane."""

    effects: Floats
    gradients: Floats
    fitted: Fitted
    converged: bool


class _History:
    """Recent iterates, and how far each was from the optimality conditions."""

    def __init__(self, lanes: int) -> None:
        self._steps: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=REMEMBERED)
        self._ages = np.zeros(lanes, np.int64)

    def add(self, effects: Floats, gradients: Floats, defects: Floats, accepted: Floats) -> None:
        """A lane whose step was rejected forgets everything."""
        self._steps.append((effects, gradients, defects))
        self._ages = np.where(accepted, np.minimum(self._ages + 1, REMEMBERED), 0)

    def extrapolate(self, effects: Floats, gradients: Floats) -> tuple[Floats, Floats]:
        """The affine mix of iterates with the least defect; the given one if too few are known."""
        effects, gradients = effects.copy(), gradients.copy()
        for lane in np.flatnonzero(self._ages > 1):
            steps = list(self._steps)[-self._ages[lane] :]
            past = np.array([[array[lane] for array in step] for step in steps])
            products = past[:, 2] @ past[:, 2].T
            if (size := np.trace(products)) > 0:
                mix = np.linalg.solve(
                    products / size + 1e-9 * np.eye(len(past)), np.ones(len(past))
                )
                effects[lane], gradients[lane] = np.tensordot(mix / mix.sum(), past[:, :2], 1)
        return effects, gradients


def solve(
    working: WorkingSet, loss: Loss, penalty: Penalty, start: Floats, tolerance: float, most: int
) -> LassoSolution:
    """Iterate until every lane's gap is within `tolerance` of the null loss, or `most` times."""
    effects, lanes = start, len(start)
    fitted = loss.fit(working.scores(effects))
    gradients, misfit = working.gradients(fitted.residuals), fitted.misfit
    history, stiffness, accepted = _History(lanes), np.ones(lanes), np.ones(lanes, bool)
    for iteration in range(most + 1):
        converged = bool(penalty.gap(effects, gradients, misfit).max() <= tolerance * loss.null)
        if converged or iteration == most:
            break
        centre, centre_gradients = history.extrapolate(effects, gradients)
        trial, modelled = centre.copy(), centre_gradients.copy()
        working.shrink(stiffness * loss.curvature, penalty, trial, modelled)
        fitted = loss.fit(working.scores(trial))
        trial_gradients = working.gradients(fitted.residuals)
        # By the trapezoid rule, which rounding spoils far later than a difference of losses.
        gain = ((gradients + trial_gradients) * (trial - effects)).sum(axis=1) / 2
        accepted = gain >= penalty.change(effects, trial)
        overshoot = _curvature_ratio(trial - centre, centre_gradients, trial_gradients, modelled)
        stiffness = np.maximum(1, stiffness * np.where(accepted, RELAXATION, overshoot))
        history.add(trial, trial_gradients, trial_gradients - modelled, accepted)
        effects = np.where(accepted[:, None], trial, effects)
        gradients = np.where(accepted[:, None], trial_gradients, gradients)
        misfit = np.where(accepted, fitted.misfit, misfit)
    if not accepted.all():
        fitted = loss.fit(working.scores(effects))
    return LassoSolution(effects, gradients, fitted, converged)


def _curvature_ratio(step: Floats, before: Floats, after: Floats, modelled: Floats) -> Floats:
    """How much more the loss curved along a step than the model did, from 1 to 100."""
    found, expected = (((before - gradients) * step).sum(axis=1) for gradients in (after, modelled))
    return np.clip(found / np.where(expected > 0, expected, np.inf), 1, 100)
