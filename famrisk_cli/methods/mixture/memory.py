"""Sharing out memory: how many traits are fitted together, and what is kept between passes."""

from collections.abc import Sequence

from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.methods.mixture.blocks import block_size, gram_width, has_few_people
from famrisk_cli.methods.mixture.problem import DEFAULT_FOLDS, Split, max_folds
from famrisk_cli.methods.mixture.tuning import SURVIVORS
from famrisk_cli.methods.training import Training, hold_if_it_fits
from famrisk_cli.resources import MEGABYTE, budget, require_memory, spare_memory

PURPOSE = "Training the mixture"
# With a tenth of the packed genotypes, what the traits that are fitted together may take.
BATCH_BYTES = 150 * MEGABYTE


def _trait_bytes(matrix: GenotypeMatrix, terms: int, folds: int, columns: int) -> float:
    """A round's effects and residuals, the survivors, and the bases of the covariates."""
    people, variants = matrix.shape
    design = people * (16 * terms + 48)
    fit = 4 * (variants + people) * (columns + 2 * SURVIVORS) + 6 * people * columns
    return folds * (fit + design) + design


def _passing_bytes(matrix: GenotypeMatrix, columns: int) -> float:
    """For a block and a chunk on their way through, and for one fit's temporary copies."""
    people = matrix.shape[0]
    block = block_size(matrix.shape) * people * (24 if matrix.has_dosages else 1.5)
    if has_few_people(matrix.shape):
        block = min(block_size(matrix.shape), matrix.shape[1]) * people * 4
        block *= 1 + min(budget().threads, DEFAULT_FOLDS)
    chunks = 3 * min(matrix.chunk_bytes, matrix.nbytes)
    return block + chunks + 12 * people * columns + (16 + 3 * budget().threads) * MEGABYTE


def refuse_hopeless(matrix: GenotypeMatrix, terms: int, folds: int | None, columns: int) -> None:
    """Before QC: stop if the fewest folds cannot fit, and ask for enough for the most."""
    columns = max(columns, SURVIVORS)
    least, most = (
        _trait_bytes(matrix, terms, count, columns) + _passing_bytes(matrix, columns)
        for count in (folds or 1, folds or max_folds(matrix.shape[1]))
    )
    if least > spare_memory():
        require_memory(most, PURPOSE)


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
    terms = len(training.covariates.terms)
    sizes = [_trait_bytes(matrix, terms, len(split.held_out), columns) for split in splits]
    # A small cohort's threads each take a fold of a trait, so it needs more traits at a time.
    roomy = min(4 * BATCH_BYTES, budget().memory / 16) if has_few_people(matrix.shape) else 0
    limit = max(BATCH_BYTES, roomy)
    batches = _batches(sizes, min(limit + matrix.nbytes / 10, budget().memory / 4))
    working = max(sum(sizes[batch]) for batch in batches) + _passing_bytes(matrix, columns)
    require_memory(working, PURPOSE)
    designs = max(
        len({part.tobytes() for split in splits[batch] for part in split.held_out})
        for batch in batches
    )
    per_variant = 4 * (gram_width(matrix.shape) + 1 + terms)
    wanted = min(designs * matrix.shape[1] * per_variant, 150 * MEGABYTE + matrix.nbytes / 5)
    grams = min(wanted, spare_memory() - working)
    return hold_if_it_fits(matrix, working + wanted), batches, grams
