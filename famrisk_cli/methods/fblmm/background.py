"""The polygenic background, and with it the family and residual variances, by REML.

The bound cannot set them. Effects that are independent in the posterior are each charged in full
for what correlated ones explain together, so it drives a dense background to zero and inflates the
residual. Its posterior means are sound, though, and they give the marginal likelihood's gradient:

    d log p(y) / d v = (w'A w - tr(T A)) / 2

for a variance v with similarity matrix A. Here w = P r / s_e, and T is the inverse covariance of y
when each unit has the normal prior that would leave it its posterior's degrees of freedom. Traces
are estimated from random probes, and steps use the average information (Gilmour et al. 1995).
"""

from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.genotypes.panels import Panels
from famrisk_cli.kernels.inclusion import TRACE
from famrisk_cli.methods.fblmm.design import GENETIC_TERMS, FblmmDesign
from famrisk_cli.methods.fblmm.effects import PROBES, FblmmEffects, Sweeper
from famrisk_cli.methods.fblmm.priors import FblmmPrior
from famrisk_cli.methods.fblmm.variances import SHARE_PRIOR
from famrisk_cli.resources import parallel_map

# The residual's weight in the Dirichlet prior, which keeps a small cohort from a heritability of 1.
RESIDUAL_PRIOR = 1.0
# Of the squared residual of conjugate gradients, relative to its start.
SOLVER_TOLERANCE, MAX_SOLVER_STEPS = 1e-4, 60
NEWTON_STEPS = 20
MAX_FACTOR, MAX_RESIDUAL_FACTOR = 10.0, 2.0


@dataclass(frozen=True, eq=False)
class VarianceStep:
    """`background` is a unit's, by term. `gain` is the log likelihood that the step promises.

    `error_factors` is the variance of the genetic values' error over what independent effects
    would give, in the training people and in new ones.
    """

    background: Floats
    ratios: Floats
    scale: float
    gain: float
    error_factors: Floats


def _column_variances(design: FblmmDesign, term: int, variances: Floats) -> Floats:
    """The prior variance of each column's effect, given that of each of the term's units."""
    units, loadings = design.membership(term)
    return variances[units] * loadings**2


def _equivalent_variances(
    sweeper: Sweeper, term: int, spreads: Floats, prior: FblmmPrior, scale: float
) -> Floats:
    """For each unit, the normal prior under which it has the same degrees of freedom."""
    units = sweeper.design.membership(term)[0]
    values = np.concatenate([shape.eigenvalues[term] for shape in sweeper.geometries]) / scale
    units, values, spreads = units[units >= 0], values[units >= 0], spreads[units >= 0]
    wanted = np.bincount(units, values * spreads)
    variances = np.zeros(len(wanted))
    for _ in range(NEWTON_STEPS):
        ratio = 1 + values * variances[units]
        shortfall = wanted - np.bincount(units, 1 - 1 / ratio)
        variances += shortfall / np.maximum(np.bincount(units, values / ratio**2), 1e-300)
        variances = variances.clip(0, prior.variances[term, -1])
    return variances


def _solve(sweeper: Sweeper, variances: Floats, right: Floats) -> Floats:
    """The x of (I + X S^2 X' P) x = `right`, where S^2 holds the columns' `variances`.

    It is `right` - X S z, for (I + S X'P X S) z = S X'P `right`. Large effects and linkage slow
    conjugate gradients, but they lie in the diagonal blocks of that matrix, which precondition it.
    """
    design, projection, sd = sweeper.design, sweeper.projection, np.sqrt(variances)[:, None]
    spans = [block.span for block in design.blocks]

    def inverse(number: int) -> Floats:
        own = sd[spans[number]]
        gram = sweeper.geometries[number].gram.reshape(len(own), -1)
        return np.linalg.inv(np.eye(len(own)) + own * gram * own.T).astype(np.float32)

    def preconditioned(values: Floats) -> Floats:
        single = values.astype(np.float32)
        return np.vstack([each @ single[span] for each, span in zip(inverses, spans, strict=True)])

    inverses, whitened = (
        parallel_map(inverse, range(len(spans))),
        Panels.of(right.astype(np.float32)),
    )
    residual = sd * design.scores(projection.apply(whitened))
    direction = preconditioned(residual)
    first = size = np.einsum("ij,ij->j", residual, direction)
    effects = np.zeros_like(residual)
    for _ in range(MAX_SOLVER_STEPS):
        projection.apply(design.values(sd * direction), whitened)
        image = direction + sd * design.scores(whitened)
        length = size / np.maximum(np.einsum("ij,ij->j", image, direction), 1e-300)
        effects += length * direction
        residual -= length * image
        before, step = np.maximum(size, 1e-300), preconditioned(residual)
        size = np.einsum("ij,ij->j", residual, step)
        if (size <= SOLVER_TOLERANCE * first).all():
            break
        direction = step + size / before * direction
    return right - design.values(sd * effects).matrix()


def _best_variances(start: Floats, gradient: Floats, information: Floats) -> Floats:
    """The top of the quadratic model, under the prior on the shares."""
    weights = np.append(np.full(len(start) - 1, SHARE_PRIOR), RESIDUAL_PRIOR)
    gradient, best = gradient - weights.sum() / start.sum(), start
    for _ in range(NEWTON_STEPS):
        slope = gradient - information @ (best - start) + weights / best
        step = np.linalg.solve(information + np.diag(weights / best**2), slope)
        best = best + step / max(1, 1.25 * (-step / best).max())
    limits = np.append(np.full(len(start) - 1, MAX_FACTOR), MAX_RESIDUAL_FACTOR)
    return best.clip(start / limits, start * limits)


def variance_step(
    sweeper: Sweeper,
    responses: Floats,
    effects: FblmmEffects,
    prior: FblmmPrior,
    scale: float,
    *,
    is_probit: bool,
    stride: float,
    seed: int,
) -> VarianceStep:
    """One step of every variance. `effects` must be near their optimum under the present ones."""
    design, projection, family = sweeper.design, sweeper.projection, sweeper.projection.family
    counts, terms = design.unit_counts, np.flatnonzero(prior.background).tolist()
    root = np.sqrt(family.weights)[:, None]
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], (len(root), PROBES - 1))
    whitened = projection.times(responses - effects.fitted.mean(axis=1)) / scale
    columns = np.column_stack([whitened, signs * root])
    scores = design.scores(Panels.of(columns.astype(np.float32)))
    shares = [
        _column_variances(design, term, np.ones(counts[term]) / counts[term]) for term in terms
    ]
    products = np.array(
        [
            *(design.values(each[:, None] * scores).matrix() for each in shares),
            *(family.similarity_times(k, Panels.of(columns)) for k in range(len(family.ratios))),
            columns,
        ]
    )
    relative = np.zeros(len(design.variants))
    for term in np.flatnonzero(counts).tolist():
        variances = _equivalent_variances(sweeper, term, effects.spreads[term], prior, scale)
        relative += _column_variances(design, term, variances) / scale
    right = np.column_stack([products[:, :, 0].T, signs / root])
    solution = _solve(sweeper, relative, right)
    inverses, probes = np.hsplit(projection.times(solution) / scale, [len(products)])
    traces = np.einsum("aik,ik->a", products[:, :, 1:], probes) / signs.shape[1]
    gradient, information = (
        (products[:, :, 0] @ whitened - traces) / 2,
        products[:, :, 0] @ inverses,
    )
    information = (information + information.T) / 4

    start = np.array([*(prior.background * counts)[terms], *(scale * family.ratios), scale])
    best = start + stride * (_best_variances(start, gradient, information) - start)
    # A probit has no scale, so only the ratios move. Letting the residual variance take part in
    # the step makes it insensitive to sites that lag behind (parameter expansion).
    best /= best[-1] if is_probit else 1
    step = best * (start.sum() / best.sum() if is_probit else 1) - start
    # The hat matrix's trace, and the same for independent effects.
    taken = np.vdot((right - solution)[:, len(products) :], columns[:, 1:]) / signs.shape[1]
    within = max(taken, 0) / max(effects.totals[:, TRACE].sum() / scale, 1e-300)
    factors = within * np.array([1, len(root) / max(len(root) - taken, 1)])
    totals, family_variances, (scale,) = np.split(best, [len(terms), len(start) - 1])
    background = np.zeros(len(GENETIC_TERMS))
    background[terms] = totals / counts[terms]
    gain = float(step @ information @ step / 2)
    return VarianceStep(background, family_variances / scale, scale, gain, factors)
