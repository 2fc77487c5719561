"""Cross-validation of the penalty, and the default score: a blend of fits around it.

The LASSO shrinks large effects too much for a sparse trait, and keeps too few variants for a dense
one. So each fold also fits adaptive and elastic-net penalties, the held-out people weigh them, and
the folds are averaged.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.methods.lasso.curves import Curves
from famrisk_cli.methods.lasso.passes import Job, Record
from famrisk_cli.methods.lasso.plan import PATH_GAP, TUNING_GAP
from famrisk_cli.methods.lasso.problem import Effects, Penalties, Problem
from famrisk_cli.methods.lasso.solver import Penalty
from famrisk_cli.methods.lasso.tuning import Split, Tuned, final_fit, plain
from famrisk_cli.methods.lasso.walk import Path
from famrisk_cli.methods.training import TrainedScore
from famrisk_cli.stats.logistic import fit_logistic


@dataclass(frozen=True)
class Recipe:
    """A variation on the tuned penalty.

    `multiple` scales it. `ridge` adds an L2 term, as a share of the loss's curvature. With
    `adaptive` a variant's penalty halves when its LASSO effect is 1/adaptive times the amount by
    which the LASSO shrinks effects. With `rarity` the penalty goes as the variant's SD^-rarity.
    """

    name: str
    multiple: float
    ridge: float = 0
    adaptive: float = 0
    rarity: float = 0


RECIPES = (
    Recipe("lasso", 1),
    Recipe("lasso_strong", 1.8),
    Recipe("lasso_weak", 0.8),
    Recipe("adaptive", 1, adaptive=0.5),
    Recipe("adaptive_strong", 1.5, adaptive=0.5),
    Recipe("adaptive_net", 0.8, ridge=1, adaptive=0.5),
    Recipe("elastic_net", 0.8, ridge=0.5),
    Recipe("elastic_net_common", 0.9, ridge=0.5, rarity=0.75),
)


def _recipes(problem: Problem, lasso: Effects, penalty: float, spread: Floats) -> Penalties:
    """A lane for each recipe. `spread` is each variant's SD over the mean SD."""
    curvature, l1 = problem.loss().curvature, penalty * problem.l1_ratio
    multiple, ridge, adaptive, rarity = np.array(
        [[each.multiple, each.ridge, each.adaptive, each.rarity] for each in RECIPES]
    ).T[:, :, None]

    def at(rows: Integers) -> Penalty:
        # One step of the local linear approximation to a logarithmic penalty.
        relief = 1 / (1 + adaptive * (abs(lasso.on(rows).values) * curvature / l1))
        factors = relief * spread[rows] ** -rarity
        l2 = multiple * (penalty - l1) + ridge * curvature * factors**2
        return Penalty(multiple * l1 * factors, l2)

    return at


def non_negative_mix(scores: Floats, outcome: Floats) -> Floats:
    """Least squares of the outcome on a few lanes with no negative weight, by trying every subset."""
    scores = scores - scores.mean(axis=1, keepdims=True)
    gram, products = scores @ scores.T, scores @ outcome
    gram += (1e-9 * np.trace(gram) + 1e-300) * np.eye(len(gram))
    subsets = np.array(list(product((0, 1), repeat=len(gram))))
    within = gram * np.maximum(subsets[:, :, None] * subsets[:, None], np.eye(len(gram)))
    mixes = np.linalg.solve(within, (subsets * products)[:, :, None])[:, :, 0]
    mixes = mixes[(mixes >= 0).all(axis=1)]
    return mixes[np.argmax(mixes @ products)]


class CrossValidated(Tuned):
    """The score is the plain fit of everyone at the best penalty."""

    def split(self, fold: int) -> Split:
        return Split(self.everyone & (self.folds != fold), self.folds == fold)

    def chosen_penalty(self, curves: Curves) -> float:
        return float(curves.penalties[curves.pooled("correlation").argmax()])

    def final_jobs(self, paths: Sequence[Path], penalty: float) -> list[Job]:
        problems = [self.split_problem(split, TUNING_GAP) for split in self.splits]
        problems.append(self.problem(self.everyone, np.zeros_like(self.everyone), PATH_GAP))
        return [
            partial(
                final_fit, problem=problem, penalties=plain(penalty), start=path.nearest(penalty)
            )
            for problem, path in zip(problems, [*paths, paths[0]], strict=True)
        ]

    def combine(self, finals: Sequence[Record], penalty: float) -> TrainedScore:
        return TrainedScore(
            weights=self.average(finals[-1:], np.ones(1)),
            held_out=self.held_out(finals, np.ones(1)),
            tuning={},
            stopped=f"The penalty {penalty:.4g} predicts best over {len(self.splits)} folds, and "
            "was refitted on everyone.",
            details={"duality_gap": float(finals[-1]["gap"])},
        )


class Blended(CrossValidated):
    def final_jobs(self, paths: Sequence[Path], penalty: float) -> list[Job]:
        sd, usable = self.trait.moments.sd, self.trait.usable
        spread = np.where(usable, sd / sd[usable].mean(), 1)
        recipes = partial(_recipes, penalty=penalty, spread=spread)
        problems = [self.split_problem(split, TUNING_GAP) for split in self.splits]
        return [
            partial(final_fit, problem=problem, penalties=recipes, start=path.nearest(penalty))
            for problem, path in zip(problems, paths, strict=True)
        ]

    def _mix(self, finals: Sequence[Record]) -> Floats:
        """The recipes' weights, which also put the score on the scale of the outcome or log odds."""
        scores = np.hstack([final["adjusted"] for final in finals], dtype=np.float64)
        baseline = np.concatenate([final["baseline"] for final in finals])
        outcome = np.concatenate([self.trait.target[split.validation] for split in self.splits])
        mix = non_negative_mix(scores, outcome - baseline)
        if self.settings.logistic and mix.any():
            risks = np.clip(baseline, 1e-9, 1 - 1e-9)
            design = np.column_stack([np.ones(len(outcome)), mix @ scores])
            fit = fit_logistic(design, outcome, offset=np.log(risks / (1 - risks)))
            return mix * max(fit.coefficients[1], 0)
        return mix

    def combine(self, finals: Sequence[Record], penalty: float) -> TrainedScore:
        mix = self._mix(finals)
        used = {each.name: weight for each, weight in zip(RECIPES, mix, strict=True) if weight}
        shown = " + ".join(f"{weight:.2f} {name}" for name, weight in used.items()) or "empty"
        return TrainedScore(
            weights=self.average(finals, mix),
            held_out=self.held_out(finals, mix),
            tuning={},
            stopped=f"The penalty {penalty:.4g} predicts best over {len(self.splits)} folds. The "
            f"score is their mean blend of fits around it: {shown}.",
            details={"blend": used},
        )
