"""Sharing out memory: how many traits are fitted together, and what is kept between passes."""

from collections.abc import Sequence

from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.methods.mixture.blocks import block_size
from famrisk_cli.methods.mixture.problem import Split
from famrisk_cli.methods.mixture.tuning import SURVIVORS
from famrisk_cli.methods.training import Training, hold_if_it_fits
from famrisk_cli.resources import MEGABYTE, budget, require_memory, spare_memory


def _trait_bytes(training: Training, split: Split, columns: int) -> float:
    """A round's effects and residuals, the survivors, and the bases of the covariates."""
    people, variants = training.matrix.shape
    design = people * (16 * len(training.covariates.terms) + 48)
    fit = 4 * variants * (columns + 2 * SURVIVORS) + 6 * people * columns
    return len(split.held_out) * (fit + design) + design


def _passing_bytes(matrix: GenotypeMatrix, columns: int) -> float:
    """For a block and a chunk on their way through, and for one fit's temporary copies."""
    people = matrix.shape[0]
    block = block_size(matrix.shape) * people * (24 if matrix.has_dosages else 1.5)
    chunks = 3 * min(matrix.chunk_bytes, matrix.nbytes)
    return block + chunks + 12 * people * columns + (16 + 3 * budget().threads) * MEGABYTE


def _batches(sizes: Sequence[float], limit: float) -> list[slice]:
    starts = [0]
    for index in range(1, len(sizes)):
        if sum(sizes[starts[-1] : index + 1]) > limit:
            starts.append(index)
    return [*map(slice, starts, [*starts[1:], len(sizes)])]


def make_room(
    training: Training, splits: Sequence[Split], columns: int
) -> tuple[GenotypeMatrix, list[slice], float]:
    """The matrix, held if it fits; the batches of traits; and the bytes for their Gram blocks.

    None of the three changes a result. Gram blocks save more time per byte than held genotypes do,
    so they come first.
    """
    matrix, columns = training.matrix, max(columns, SURVIVORS)
    sizes = [_trait_bytes(training, split, columns) for split in splits]
    batches = _batches(sizes, min(150 * MEGABYTE + matrix.nbytes / 10, budget().memory / 4))
    working = max(sum(sizes[batch]) for batch in batches) + _passing_bytes(matrix, columns)
    require_memory(working, "Training the mixture")
    designs = max(
        len({part.tobytes() for split in splits[batch] for part in split.held_out})
        for batch in batches
    )
    per_variant = 4 * block_size(matrix.shape) + 8 * (1 + len(training.covariates.terms))
    wanted = min(designs * matrix.shape[1] * per_variant, 150 * MEGABYTE + matrix.nbytes / 5)
    grams = min(wanted, spare_memory() - working)
    return hold_if_it_fits(matrix, working + wanted), batches, grams
