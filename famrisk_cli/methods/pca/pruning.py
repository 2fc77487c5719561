"""Thinning variants until no near pair is in linkage."""

import numpy as np

from famrisk_cli.data.arrays import Flags, Integers
from famrisk_cli.genotypes.gram import centred_gram
from famrisk_cli.genotypes.matrix import GenotypeMatrix
from famrisk_cli.kernels.pruning import drop_linked
from famrisk_cli.methods.kinship.planes import calls_of
from famrisk_cli.methods.kinship.survey import evenly
from famrisk_cli.resources import parallel_map, require_memory, spans

MAX_R2 = 0.2
# Each variant is compared with at least this many of the latest that were kept.
WINDOW = 128
# So many neighbours are pruned on their own, before those on each side of a cut are compared.
STRETCH = 2048
SAMPLED_PEOPLE = 1024
# Chance gives a pair an r² above this many over the number of people once in 15,000.
CHANCE = 16


def unlinked_variants(matrix: GenotypeMatrix) -> Flags:
    """Along each chromosome, a variant is kept unless it is linked to one that was."""
    people, variants = matrix.shape
    sample = matrix.select_people(matrix.samples.order()[evenly(people, SAMPLED_PEOPLE)])
    reading = 3 * min(matrix.chunk_bytes, matrix.nbytes)
    require_memory(variants * (SAMPLED_PEOPLE / 4 + 100) + reading, "Pruning for linkage")
    calls = calls_of(sample)
    called, total, _ = calls.power_sums().T
    mean, limit = total / np.maximum(called, 1), max(MAX_R2, CHANCE / calls.people)

    def unlinked(rows: Integers) -> Flags:
        drop_linked(
            centred_gram(calls.take(rows), mean[rows]), limit, free := np.ones(len(rows), bool)
        )
        return free

    def prune(stretch: Integers) -> Integers:
        left = stretch[:0]
        for span in spans(len(stretch), WINDOW):
            rows = np.concatenate([left[-WINDOW:], stretch[span]])
            left = np.concatenate([left[:-WINDOW], rows[unlinked(rows)]])
        return left

    def linked_across(cut: int) -> Integers:
        rows = left[max(0, cut - WINDOW) : cut + WINDOW]
        rows = rows[chrom[rows] == chrom[left[cut]]]
        return rows[~unlinked(rows)]

    chrom, kept = matrix.variants.chrom, np.zeros(variants, bool)
    order = np.lexsort((matrix.variants.pos, chrom))
    chromosomes = np.split(order, 1 + np.flatnonzero(np.diff(chrom[order])))
    pruned = parallel_map(
        prune, [own[span] for own in chromosomes for span in spans(len(own), STRETCH)]
    )
    kept[left := np.concatenate(pruned)] = True
    for rows in parallel_map(linked_across, np.cumsum([len(own) for own in pruned[:-1]])):
        kept[rows] = False
    return kept
