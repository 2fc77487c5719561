"""Which allele of each weight the reference genome has, from the weights or a FASTA file."""

import numpy as np

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Flags, Text, text_lengths, to_numpy
from famrisk_cli.data.variants import Variants
from famrisk_cli.data.weights import Weights
from famrisk_cli.errors import InputError
from famrisk_cli.formats.genotypes.fasta import read_bases
from famrisk_cli.methods.scoring.absent import Genome
from famrisk_cli.options.declare import File

SAMPLED_VARIANTS, MIN_SAMPLED = 200, 10
# On another build, a base is one of a SNP's two alleles half of the time.
MIN_AGREEING = 0.85


def _equal(alleles: Text, genome: Text) -> Flags:
    return to_numpy(pc.equal(pc.utf8_upper(alleles), pc.utf8_upper(genome)))


def _is_snp(variants: Variants) -> Flags:
    return (text_lengths(variants.allele) == 1) & (text_lengths(variants.other_allele) == 1)


def _agrees(fasta: File, variants: Variants) -> bool | None:
    """Whether the genome has an allele of nearly every SNP; None if there are too few to tell."""
    rows = np.flatnonzero(_is_snp(variants) & (variants.pos > 0))
    snps = variants.take(rows[:: 1 + len(rows) // SAMPLED_VARIANTS])
    bases = read_bases(fasta, snps)
    agreeing = np.count_nonzero(_equal(snps.allele, bases) | _equal(snps.other_allele, bases))
    count = len(snps) - bases.null_count
    return bool(agreeing >= MIN_AGREEING * count) if count >= MIN_SAMPLED else None


def read_genome(
    weights: Weights, genotypes: Variants, fasta: File | None, absent_is_reference: bool
) -> Genome:
    variants, genome = weights.variants, weights.genome_allele
    if genome is None and fasta is None:
        if absent_is_reference:
            raise InputError(
                f"{weights.source} has no column REF, so --absent-is-reference cannot tell which "
                "allele the genome has. Give --fasta."
            )
        return Genome(np.full(len(variants), np.nan), False)
    is_shared, is_known = False, np.ones(len(variants), bool)
    if fasta is not None:
        agreement = {
            weights.source: _agrees(fasta, variants),
            "the genotypes": _agrees(fasta, genotypes),
        }
        for what in (what for what, agrees in agreement.items() if agrees is False):
            raise InputError(
                f"{fasta} has neither allele at many positions of {what}, so their builds differ. "
                "Give weights, genotypes and a genome of one build."
            )
        is_shared = all(agreement.values())
        if genome is None:
            # One base cannot tell an insertion from a deletion.
            lengths = np.maximum(text_lengths(variants.allele), text_lengths(variants.other_allele))
            genome, is_known = read_bases(fasta, variants), lengths == 1
    is_ref = [is_known & _equal(each, genome) for each in (variants.allele, variants.other_allele)]
    return Genome(np.select(is_ref, [2.0, 0.0], np.nan), absent_is_reference, is_shared)
