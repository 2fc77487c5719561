"""Call rates, allele frequencies and Hardy-Weinberg tests, and the filters on them.

As in PLINK, males have one copy of X, only males have Y, and everyone has one copy of MT.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.samples import MALE
from famrisk_cli.data.variants import MITOCHONDRIAL, X, Y
from famrisk_cli.genotypes.coding import MISSING, ONE, TWO, ZERO, Moments
from famrisk_cli.genotypes.matrix import GenotypeMatrix, moments_of
from famrisk_cli.genotypes.packed import PackedBlock, power_sums_of
from famrisk_cli.genotypes.source import Block
from famrisk_cli.kernels.hardy_weinberg import STATE_SHAPE, exact_p_values
from famrisk_cli.messages import note, setting
from famrisk_cli.resources import parallel_map, spans

# A share that equals its threshold passes, whichever way it was rounded.
TOLERANCE = 1e-12
# The columns of a tally that follow the four codes.
DOSAGE_SUM = 4
# The first ploidy of a tally; the second is haploid.
DIPLOID = 0
# Variants that repay a task, and that stay in the cache.
MIN_PIECE, MAX_PIECE = 4096, 16_384


def ratio(part: Floats | Integers, whole: Floats | Integers) -> Floats:
    """NaN where the whole is 0."""
    shares = np.where(whole > 0, whole, np.nan)
    return np.divide(part, shares, out=shares)


@dataclass(frozen=True, eq=False)
class Tally:
    """`sums[ploidy, :, j]` is variant j's people with each code, and then their summed dosage.

    Tallies of different people add up, and tallies of different variants concatenate.
    """

    sums: Floats

    @cached_property
    def counts(self) -> Integers:
        """Codes x variants."""
        diploid, haploid = self.sums[:, :DOSAGE_SUM]
        return np.add(diploid, haploid, out=np.empty(diploid.shape, np.int32), casting="unsafe")

    @cached_property
    def missing_rate(self) -> Floats:
        return ratio(self.counts[MISSING], self.counts.sum(axis=0, dtype=np.int32))

    @cached_property
    def allele_copies(self) -> tuple[Floats, Floats]:
        """Copies of the counted allele, and of both alleles."""
        diploid, haploid = self.sums
        alleles = self.counts[TWO] + self.counts[ONE] + self.counts[ZERO] + diploid[TWO]
        alleles += diploid[ONE]
        alleles += diploid[ZERO]
        return diploid[DOSAGE_SUM] + haploid[DOSAGE_SUM] / 2, alleles

    @property
    def frequency(self) -> Floats:
        return ratio(*self.allele_copies)

    def hardy_weinberg(self) -> Floats:
        """Exact p-values among the diploid people; NaN where there are none."""
        genotypes = np.stack([self.sums[DIPLOID, code] for code in (TWO, ONE, ZERO)])
        scratch, p_values = np.empty((2, genotypes.shape[1]))
        exact_p_values(genotypes, np.empty(STATE_SHAPE), scratch, p_values)
        p_values[genotypes.sum(axis=0) == 0] = np.nan
        return p_values

    def in_pieces(self, work: Callable[["Tally"], Mapping[str, np.ndarray]]) -> dict[str, Any]:
        """The columns that `work` gives, made on every thread from runs of the variants."""
        count = self.sums.shape[2]
        kinds = work(Tally(self.sums[:, :, :0].astype(float)))
        columns = {name: np.empty(count, values.dtype) for name, values in kinds.items()}

        def fill(rows: slice) -> None:
            for name, values in work(Tally(self.sums[:, :, rows].astype(float))).items():
                columns[name][rows] = values

        parallel_map(fill, spans(count, min(MAX_PIECE, max(MIN_PIECE, count // 64))))
        return columns


def _sum_codes(matrix: GenotypeMatrix, sums: Floats) -> Integers:
    """Fills `sums`, and gives each person's missing calls."""

    def fill(variants: slice, block: Block, counts: Integers) -> None:
        own = sums[:, variants]
        own[:DOSAGE_SUM] = counts.T
        own[DOSAGE_SUM] = (
            2 * own[TWO] + own[ONE] if isinstance(block, PackedBlock) else block.power_sums()[:, 1]
        )

    return matrix.missing_by_person(fill, sums.nbytes)


def tally(matrix: GenotypeMatrix) -> tuple[Tally, Integers]:
    """One pass, and a second over the males' X and Y. Also gives each person's missing calls."""
    chrom, males = matrix.variants.chrom, matrix.sex == MALE
    # Single precision holds whole numbers up to 2^24, and halves the memory.
    is_narrow = not matrix.has_dosages and len(males) <= 1 << 23
    sums = np.zeros((2, DOSAGE_SUM + 1, len(chrom)), np.float32 if is_narrow else float)
    diploid, haploid = sums
    missing = _sum_codes(matrix, diploid)
    sexual = (chrom == X) | (chrom == Y)
    if sexual.any() and males.any():
        of_males = matrix.select_variants(sexual).select_people(males)
        _sum_codes(of_males, in_males := haploid[:, sexual])
        haploid[:, sexual] = in_males
        diploid[:, sexual] -= haploid[:, sexual]
    maternal = np.flatnonzero(chrom == MITOCHONDRIAL)
    haploid[:, maternal] = diploid[:, maternal]
    diploid[:, maternal] = diploid[:, np.flatnonzero(chrom == Y)] = 0
    return Tally(sums), missing


def missing_calls(matrix: GenotypeMatrix, everywhere: Integers) -> tuple[Integers, Integers]:
    """Each person's number of missing calls, and of variants. Y counts for males alone."""
    on_y, others = matrix.variants.chrom == Y, matrix.sex != MALE
    if not on_y.any():
        return everywhere, np.full(len(everywhere), len(on_y))
    of_y = matrix.select_variants(on_y).missing_by_person()
    return everywhere - others * of_y, len(on_y) - others * on_y.sum()


def person_failures(missing_rate: Floats, mind: float) -> dict[str, Flags]:
    return {"mind": missing_rate > mind + TOLERANCE}


def variant_failures(counted: Tally, geno: float, maf: float, mac: float = 0) -> dict[str, Flags]:
    """The variants that fail each filter, by the name of its option."""
    copies, alleles = counted.allele_copies
    minor = np.minimum(copies, alleles - copies).clip(0)
    return {
        "geno": counted.missing_rate > geno + TOLERANCE,
        "maf": minor / np.maximum(alleles, 1) < maf - TOLERANCE,
        "mac": minor < mac - TOLERANCE,
    }


def survivors(failures: Mapping[str, Flags], what: str) -> Flags:
    """Those that pass every filter. Logs what each filter takes from those before it."""
    kept = np.ones_like(next(iter(failures.values())))
    losses = []
    for name, fails in failures.items():
        losses += [f"{setting(name)} drops {lost:,}"] if (lost := (kept & fails).sum()) else []
        kept &= ~fails
    note("; ".join([f"QC keeps {kept.sum():,} of {len(kept):,} {what}", *losses]) + ".")
    return kept


def passing_people(matrix: GenotypeMatrix, mind: float) -> tuple[Flags, Tally]:
    """Who has at most this share of missing calls, and everyone's tally. Logs the loss."""
    counted, missing = tally(matrix)
    missing_rate = ratio(*missing_calls(matrix, missing))
    return survivors(person_failures(missing_rate, mind), "people"), counted


def passing_variants(
    matrix: GenotypeMatrix, geno: float, maf: float, counted: Tally | None = None
) -> tuple[Flags, Moments]:
    """The variants that are complete and common enough, and the moments of all. Logs the losses.

    The matrix's tally, if it is known, spares a pass.
    """
    counted = counted or tally(matrix)[0]
    passing = survivors(
        counted.in_pieces(partial(variant_failures, geno=geno, maf=maf)), "variants"
    )
    if matrix.has_dosages or (matrix.variants.chrom == Y).any():
        return passing, matrix.moments()
    return passing, moments_of(power_sums_of(counted.counts), matrix.shape[0])
