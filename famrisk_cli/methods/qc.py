"""Call rates, allele frequencies and Hardy-Weinberg tests, and the filters on them.

As in PLINK, males have one copy of X, only males have Y, and everyone has one copy of MT.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers
from famrisk_cli.data.samples import MALE
from famrisk_cli.data.variants import MITOCHONDRIAL, X, Y
from famrisk_cli.genotypes.coding import MISSING, ONE, TWO, ZERO
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.genotypes.packed import PackedBlock
from famrisk_cli.kernels.hardy_weinberg import exact_p_values
from famrisk_cli.messages import note
from famrisk_cli.resources import parallel_map, spans

# A share that equals its threshold passes, whichever way it was rounded.
TOLERANCE = 1e-12
# The columns of a tally that follow the four codes.
DOSAGE_SUM = 4
DIPLOID, HAPLOID = range(2)


def ratio(part: Floats | Integers, whole: Floats | Integers) -> Floats:
    """NaN where the whole is 0."""
    return part / np.where(whole > 0, whole, np.nan)


@dataclass(frozen=True, eq=False)
class Tally:
    """`sums[j, ploidy]` is the people with each code, and then their summed dosage.

    Tallies of different people add up, and tallies of different variants concatenate.
    """

    sums: Floats

    @property
    def counts(self) -> Integers:
        return self.sums[:, :, :DOSAGE_SUM].sum(axis=1).astype(np.int64)

    @property
    def missing_rate(self) -> Floats:
        counts = self.counts
        return ratio(counts[:, MISSING], counts.sum(axis=1))

    @property
    def allele_copies(self) -> tuple[Floats, Floats]:
        """Copies of the counted allele, and of both alleles."""
        share = np.array([1, 0.5])
        called = self.sums[:, :, TWO] + self.sums[:, :, ONE] + self.sums[:, :, ZERO]
        return self.sums[:, :, DOSAGE_SUM] @ share, 2 * called @ share

    @property
    def frequency(self) -> Floats:
        return ratio(*self.allele_copies)

    def hardy_weinberg(self) -> Floats:
        """Exact p-values among the diploid people; NaN where there are none."""
        counts = self.sums[:, DIPLOID, [TWO, ONE, ZERO]].T.astype(np.int64, order="C")
        p_values = np.empty(len(self.sums))
        two, one, zero = counts
        parallel_map(
            lambda rows: exact_p_values(two[rows], one[rows], zero[rows], p_values[rows]),
            spans(len(p_values), 4096),
        )
        return np.where(counts.any(axis=0), p_values, np.nan)


def _code_and_dosage_sums(matrix: GenotypeMatrix) -> Floats:
    sums = np.empty((matrix.shape[1], DOSAGE_SUM + 1))
    for variants, block in matrix.blocks():
        sums[variants, :DOSAGE_SUM] = counts = block.counts()
        sums[variants, DOSAGE_SUM] = (
            2 * counts[:, TWO] + counts[:, ONE]
            if isinstance(block, PackedBlock)
            else block.power_sums()[:, 1]
        )
    return sums


def tally(matrix: GenotypeMatrix) -> Tally:
    """One pass, and a second over the males' X and Y."""
    chrom, males = matrix.variants.chrom, matrix.sex == MALE
    sums = np.zeros((len(chrom), 2, DOSAGE_SUM + 1))
    sums[:, DIPLOID] = _code_and_dosage_sums(matrix)
    sexual = (chrom == X) | (chrom == Y)
    if sexual.any() and males.any():
        of_males = matrix.select_variants(sexual).select_people(males)
        sums[sexual, HAPLOID] = _code_and_dosage_sums(of_males)
    sums[chrom == MITOCHONDRIAL, HAPLOID] = sums[chrom == MITOCHONDRIAL, DIPLOID]
    sums[:, DIPLOID] -= sums[:, HAPLOID]
    sums[chrom == Y, DIPLOID] = 0
    return Tally(sums)


def missing_calls(matrix: GenotypeMatrix) -> tuple[Integers, Integers]:
    """Each person's number of missing calls, and of variants. Y counts for males alone."""
    on_y, males = matrix.variants.chrom == Y, matrix.sex == MALE
    elsewhere, of_y = (matrix.select_variants(part).missing_by_person() for part in (~on_y, on_y))
    return elsewhere + males * of_y, (~on_y).sum() + males * on_y.sum()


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
        losses += [f"--{name} drops {lost:,}"] if (lost := (kept & fails).sum()) else []
        kept &= ~fails
    note("; ".join([f"QC keeps {kept.sum():,} of {len(kept):,} {what}", *losses]) + ".")
    return kept


def passing_people(matrix: GenotypeMatrix, mind: float) -> Flags:
    """Who has at most this share of missing calls. One pass; logs the loss."""
    return survivors(person_failures(ratio(*missing_calls(matrix)), mind), "people")


def passing_variants(matrix: GenotypeMatrix, geno: float, maf: float) -> Flags:
    """The variants that are complete and common enough. One quick pass; logs the losses."""
    return survivors(variant_failures(tally(matrix), geno, maf), "variants")
