"""`famrisk ld`, and the panel that `train --sumstats` makes of genotypes."""

import shutil

import numpy as np

from famrisk_cli.commands.genotypes import on_usable_chromosomes, open_genotypes
from famrisk_cli.data.arrays import Flags
from famrisk_cli.data.regions import Intervals
from famrisk_cli.errors import InputError
from famrisk_cli.formats.regions import read_intervals
from famrisk_cli.genotypes.ld import LdPanel, ld_of_genotypes
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.jobs import Shard, State
from famrisk_cli.messages import note, progress, warn
from famrisk_cli.methods.qc import passing_variants
from famrisk_cli.options.ld import LdOptions
from famrisk_cli.resources import budget, format_size, require_memory, spare_memory
from famrisk_cli.runtime.run import Run

MIN_PEOPLE, FEW_PEOPLE = 50, 300
MAX_MISSING, MIN_COPIES, FREQUENCY_LIMITS = 0.1, 10, (0.001, 0.01)
PAIRS_PER_THREAD = 16e6
# A window's Gram matrix and counts, while it is computed.
WORKING_BYTES_PER_PAIR = 44


def panel_of(
    matrix: GenotypeMatrix,
    geno: float | None,
    maf: float | None,
    intervals: Intervals | None = None,
) -> tuple[LdPanel, Flags]:
    """The LD of the variants that pass QC, and which of the matrix's those are."""
    people = matrix.shape[0]
    if people < MIN_PEOPLE:
        raise InputError(
            f"The panel has {people} people, and LD needs at least {MIN_PEOPLE}. Use a larger "
            "one, such as a superpopulation of 1000 Genomes, and check --keep."
        )
    if people < FEW_PEOPLE:
        warn(f"The panel has only {people} people. One of 500 or more gives a better score.")
    geno = MAX_MISSING if geno is None else geno
    maf = float(np.clip(MIN_COPIES / 2 / people, *FREQUENCY_LIMITS)) if maf is None else maf
    # Most of the memory is left to the blocks.
    if matrix.nbytes < spare_memory() / 3:
        matrix = matrix.hold()
    passing, moments = passing_variants(matrix, geno, maf)
    usable = passing & (moments.squares > 0)
    if not usable.any():
        raise InputError(
            f"No variant of the panel varies and passes --geno {geno:g} and --maf {maf:g}. Raise "
            "--geno or lower --maf."
        )
    matrix = matrix if usable.all() else matrix.select_variants(usable)
    panel = ld_of_genotypes("the panel", matrix, moments.take(usable), intervals)
    pairs = panel.blocks.pairs
    note(f"LD: {usable.sum():,} variants in {len(pairs):,} blocks; {pairs.sum():,} correlations.")
    require_memory(WORKING_BYTES_PER_PAIR * pairs.max() * budget().threads, "Computing the LD")
    return panel, usable


def _given_blocks(options: LdOptions, matrix: GenotypeMatrix) -> Intervals | None:
    if options.blocks is None:
        return None
    intervals = read_intervals(options.blocks)
    if not np.isin(intervals.chrom, matrix.variants.chrom).any():
        raise InputError(
            f"{options.blocks} has no block on the panel's chromosomes. Check their names, or "
            "leave out --blocks."
        )
    return intervals


def ld(options: LdOptions, run: Run) -> None:
    from famrisk_cli.models.ld import STORED, append_triangles, is_personal, store_ld

    matrix = on_usable_chromosomes(open_genotypes(options), options.include_x)
    panel, _ = panel_of(matrix, options.geno, options.maf, _given_blocks(options, matrix))
    blocks, path = panel.blocks, run.outputs.path("ld.bin")
    path.touch(0o600 if is_personal(panel) else 0o666)

    def compute(shard: Shard) -> State:
        numbers, checksums = np.arange(len(blocks))[shard.span(len(blocks))], []
        pairs = min(PAIRS_PER_THREAD * budget().threads, max(spare_memory() / 16, 1e6))
        with progress("Correlations", len(numbers)) as advance:
            for batch in blocks.batches(numbers, pairs):
                checksums += append_triangles(path, panel.triangles(batch))
                advance(len(batch))
        return {"file": path, "checksums": np.array(checksums, np.int64)}

    parts = run.parts(compute)
    with path.open("ab") as whole:
        for file in (part["file"] for part in parts if part["file"] != path):
            with file.open("rb") as piece:
                shutil.copyfileobj(piece, whole)
    store_ld(run.outputs, panel, np.concatenate([part["checksums"] for part in parts]))
    note(f"The correlations take {format_size(STORED.itemsize * blocks.pairs.sum())}.")
    if is_personal(panel):
        note(
            f"The LD of {panel.people:,} people can reveal their genotypes, so only you may read "
            "the .ld.bin. Share it only as you would the genotypes."
        )
