"""Principal components: the leading eigenvectors of G = XX'/m, scaled as plink2 scales them.

X holds the m variants that vary, each centred and divided by sqrt(2p(1 - p)); a missing call is 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.genotypes.coding import Moments
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.genotypes.panels import Panels
from famrisk_cli.messages import progress
from famrisk_cli.methods.pca.lanczos import BLOCK, Eigenpairs, capacity, leading_eigenpairs

# The search goes on to PRECISE while passes are cheap, and only then settles for the tolerance.
PRECISE = 1e-6
CHEAP_CALLS = 1e10
MIN_PASSES = 12
MAX_PASSES = 400
# Of the first eigenvalue: single precision cannot tell a smaller one from 0.
NULL_EIGENVALUE = 1e-5
# With fewer variants than this, keeping people's vectors orthogonal costs more than the products.
FEW_VARIANTS = 20_000


@dataclass(frozen=True, eq=False)
class Components:
    """`scores` (people x components) have unit length.

    A new person's components are the sum of loading x (copies - 2 frequency). `loadings` are
    already divided by `shrinkage`, by which that sum would otherwise fall short.
    """

    scores: Floats
    eigenvalues: Floats
    total_variance: float
    frequency: Floats
    loadings: Floats
    shrinkage: Floats
    residuals: Floats
    passes: int

    def take(self, components: Integers) -> "Components":
        own = ("scores", "eigenvalues", "loadings", "shrinkage", "residuals")
        return replace(self, **{name: getattr(self, name)[..., components] for name in own})


def _by_variant(people: int, variants: int) -> bool:
    """Whether to decompose X'X, which has G's eigenvalues, though a product takes two reads."""
    return variants < min(people, FEW_VARIANTS)


def memory_needed(people: int, variants: int, count: int) -> int:
    length = variants if _by_variant(people, variants) else people
    search = length * (4 * capacity(count) + 32 * BLOCK)
    return search + people * (32 * count + 16 * BLOCK) + variants * (100 + 24 * count)


def _relationship_product(matrix: GenotypeMatrix, coding: Floats, vectors: Floats) -> Floats:
    """X X' V in one read: each block's X'V is used at once."""
    panels = Panels.of(vectors.T)
    sums = Panels.zeros(panels.people, panels.columns, vectors.dtype)
    for variants, block in matrix.blocks(wide=True):
        weights = np.einsum("jc,jck->jk", coding[variants], block.code_sums(panels))
        block.add_products(coding[variants, :, None] * weights[:, None, :], sums)
    return np.ascontiguousarray(sums.matrix().T)


def _correlation_product(matrix: GenotypeMatrix, coding: Floats, vectors: Floats) -> Floats:
    """X' X V."""
    image = matrix.transposed_multiply(coding, matrix.multiply(coding, vectors.T))
    return np.ascontiguousarray(image.T)


def _among_people(matrix: GenotypeMatrix, coding: Floats, found: Eigenpairs) -> Eigenpairs:
    """G's eigenpairs from those of X'X. G's further eigenvalues are 0."""
    people, variants = matrix.shape
    vectors = matrix.multiply(coding, found.vectors.T.astype(np.float32)).T.astype(np.float64)
    vectors /= np.maximum(np.sqrt(np.einsum("ki,ki->k", vectors, vectors)), 1e-30)[:, None]
    return replace(found, vectors=vectors, weights=found.weights * variants / people)


def shrinkage_factors(found: Eigenpairs) -> Floats:
    """How much nearer to 0 a person lands when projected than when part of the fit.

    Leaving one person out divides their component by 1 + the mean of other / (own - other), over
    G's lesser eigenvalues. A gap cannot be known below an eigenvalue's sampling error, so that is
    its floor.
    """
    count, people = found.vectors.shape
    own, others = found.values[:, None], found.nodes[count:].clip(0)
    gaps = np.maximum(own - others, own / people ** (2 / 3) + 1e-30)
    return 1 / (1 + (others / gaps) @ found.weights[count:])


def principal_components(
    matrix: GenotypeMatrix,
    moments: Moments,
    count: int,
    tolerance: float,
    seed: int,
    precise: bool,
    is_flawed: Callable[[Components], bool] | None = None,
) -> Components:
    """At most `count` components: fewer if G's rank is lower. A constant variant gets no weight.

    Components that are within the tolerance, and flawed, are not made any more precise.
    """
    people, varies = matrix.shape[0], moments.squares > 0
    variance = np.where(varies, moments.mean * (1 - moments.frequency), np.inf)
    scale = 1 / np.sqrt(variance * varies.sum())
    coding = (moments.centred() * scale[:, None]).astype(np.float32)
    by_variant = _by_variant(*matrix.shape)
    order = np.arange(len(scale)) if by_variant else matrix.samples.order()
    multiply = _correlation_product if by_variant else _relationship_product
    start = np.empty((BLOCK, len(order)), np.float32)
    start[:, order] = np.random.default_rng(seed).standard_normal(start.shape)
    cheap_passes = max(MIN_PASSES, precise * CHEAP_CALLS / people / len(scale))

    def is_close(passes: int, residual: float) -> bool:
        return MIN_PASSES <= passes < cheap_passes / 2 and residual <= tolerance

    def is_done(passes: int, residual: float) -> bool:
        goal = tolerance if passes >= cheap_passes else min(tolerance, PRECISE)
        return residual <= goal or passes >= MAX_PASSES

    with progress("Principal components", None) as advance:

        def product(vectors: Floats) -> Floats:
            advance(1)
            return multiply(matrix, coding, vectors)

        goals = [is_close, is_done] if is_flawed else [is_done]
        for pairs in leading_eigenpairs(product, start, count, goals):
            pairs = _among_people(matrix, coding, pairs) if by_variant else pairs
            found = _components(matrix, moments, coding, scale, pairs)
            if is_flawed and is_flawed(found):
                break
    return found


def _components(
    matrix: GenotypeMatrix, moments: Moments, coding: Floats, scale: Floats, found: Eigenpairs
) -> Components:
    real = found.values > NULL_EIGENVALUE * found.values[0]
    scores, eigenvalues = found.vectors[real].T, found.values[real]
    # A sign that depends neither on the order of the people nor on which allele is counted.
    scores *= np.sign(scores[np.abs(scores).argmax(axis=0), np.arange(real.sum())])
    shrinkage = shrinkage_factors(found)[real]
    products = matrix.transposed_multiply(coding, scores.astype(np.float32))
    return Components(
        scores=scores,
        eigenvalues=eigenvalues,
        total_variance=float(moments.squares @ scale**2),
        frequency=moments.frequency,
        loadings=products * scale[:, None] / (eigenvalues * shrinkage),
        shrinkage=shrinkage,
        residuals=found.residuals[real],
        passes=found.passes,
    )
