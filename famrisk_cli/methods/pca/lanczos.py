"""The leading eigenpairs of a symmetric matrix that is known only through products with it.

Block Lanczos from a random start, with full reorthogonalisation, and thick restarts that bound the
memory. Vectors are rows, in single precision.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Floats
from famrisk_cli.resources import parallel_map, spans

BLOCK = 8
SPARE_VECTORS = 168
COLUMNS_PER_PIECE = 1536
# Of a block's Gram matrix: a smaller eigenvalue beside the largest leaves too few digits.
WELL_CONDITIONED = 1e-8

Product = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Eigenpairs:
    """`residuals` are |A v - value v| / value.

    `nodes` (descending) and `weights` are a quadrature for averages over all of A's eigenvalues.
    """

    values: Floats
    vectors: Floats
    residuals: Floats
    passes: int
    nodes: Floats
    weights: Floats


def capacity(count: int) -> int:
    """The most vectors that are held while `count` eigenpairs are sought."""
    return (3 * count + SPARE_VECTORS) // BLOCK * BLOCK


def _descending(matrix: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(matrix, UPLO="U")
    return values[::-1], vectors[:, ::-1]


def _project_out(basis: Floats, block: Floats) -> Floats:
    """Take the basis out of the block, in place; the basis x block coefficients."""
    pieces = spans(basis.shape[1], COLUMNS_PER_PIECE)
    shares = parallel_map(lambda piece: basis[:, piece] @ block[:, piece].T, pieces)
    coefficients = np.sum(shares, axis=0)

    def subtract(piece: slice) -> None:
        block[:, piece] -= coefficients.T @ basis[:, piece]

    parallel_map(subtract, pieces)
    return coefficients


def _orthonormal(block: Floats) -> tuple[Floats, Floats]:
    """Orthonormal rows Q, and R such that block = R' Q. Householder's way is slower."""
    exact = block.astype(np.float64)
    values, vectors = np.linalg.eigh(exact @ exact.T)
    if values[0] > WELL_CONDITIONED * values[-1]:
        sizes = np.sqrt(values)
        return ((vectors / sizes).T @ exact).astype(block.dtype), (vectors * sizes).T
    columns, triangle = np.linalg.qr(block.T)
    return np.ascontiguousarray(columns.T), triangle


def _next_block(basis: Floats, image: Floats) -> tuple[Floats, Floats, Floats]:
    """An orthonormal Q beside the basis, with H and R such that image = H' basis + R' Q.

    Two rounds keep Q orthogonal to the basis even when the image adds nothing but rounding errors.
    """
    coefficients = _project_out(basis, image)
    block, factor = _orthonormal(image)
    coefficients += _project_out(basis, block) @ factor
    block, correction = _orthonormal(block)
    return block, coefficients, correction @ factor


def _combine(basis: Floats, rotation: Floats, combined: Floats) -> Floats:
    """Fill `combined`, which may be the first vectors of the basis, with combinations of it."""
    rows = rotation.T.astype(basis.dtype)

    def fill(piece: slice) -> None:
        combined[:, piece] = rows @ basis[: len(rotation), piece]

    parallel_map(fill, spans(basis.shape[1], COLUMNS_PER_PIECE))
    return combined


def _whole(product: Product, size: int, count: int) -> Eigenpairs:
    identity = np.eye(size, dtype=np.float32)
    rows = [product(identity[block]) for block in spans(size, 2 * BLOCK)]
    values, vectors = _descending(np.concatenate(rows, dtype=np.float64))
    weights, residuals = np.full(size, 1 / size), np.zeros(min(count, size))
    return Eigenpairs(values[:count], vectors.T[:count], residuals, len(rows), values, weights)


def leading_eigenpairs(
    product: Product, start: Floats, count: int, goals: Sequence[Callable[[int, float], bool]]
) -> Iterator[Eigenpairs]:
    """What has been found as each goal is met, until the last is. `start` is BLOCK random rows.

    A goal judges the passes made and the largest residual.
    """
    size, room = start.shape[1], capacity(count)
    if size <= room + 2 * BLOCK:
        yield _whole(product, size, count)
        return
    basis, projected = np.empty((room, size), np.float32), np.zeros((room, room))
    block, used, passes, restarted = _orthonormal(start)[0], 0, 0, False
    while True:
        newest = slice(used, used + BLOCK)
        basis[newest], used, passes = block, newest.stop, passes + 1
        block, projected[:used, newest], rest = _next_block(basis[:used], product(basis[newest]))
        values, vectors = _descending(projected[:used, :used])
        if not restarted:
            nodes, weights = values, (vectors[:BLOCK] ** 2).mean(axis=0)
        # Eigenvalues below the floor are zeros, as far as single precision can tell.
        scales = np.maximum(values[:count], 1e-2 * values[0] / size + 1e-30)
        residuals = np.linalg.norm(rest @ vectors[newest, :count], axis=0) / scales
        met = [at for at, is_met in enumerate(goals) if is_met(passes, residuals.max())]
        if met and used >= count + BLOCK:
            goals = goals[met[-1] + 1 :]
            found = _combine(basis, vectors[:, :count], np.empty((count, size)))
            if not goals:
                break
            yield Eigenpairs(values[:count], found, residuals, passes, nodes, weights)
        if used == room:
            used, restarted = room // (2 * BLOCK) * BLOCK, True
            _combine(basis, vectors[:, :used], basis[:used])
            projected[:used, :used] = np.diag(values[:used])
    del basis
    yield Eigenpairs(values[:count], found, residuals, passes, nodes, weights)
