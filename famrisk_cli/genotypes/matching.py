"""The one allele matcher: a variant and an orientation for each weight, or a reason."""

from dataclasses import dataclass

import numpy as np

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Flags, Integers, take, to_numpy
from famrisk_cli.data.variants import Y
from famrisk_cli.data.weights import Reason
from famrisk_cli.genotypes.keys import PIECE, KeyTable, VariantKeys
from famrisk_cli.kernels.matching import (
    COMPLEMENT_SUM,
    DIRECT,
    FLIPPED,
    MISMATCH,
    MONOMORPHIC,
    NO_SITE,
    OTHER_STRAND,
    SWAPPED,
    TIED,
    UNKNOWN,
    VariantCodes,
    find_variants,
)
from famrisk_cli.resources import parallel_map, spans

# The share of variants that may lie on the other strand while the files count as on one.
STRAY_STRAND_SHARE = 0.001
# In files whose IDs agree but for this share, another rsID is taken as another variant.
STRAY_ID_SHARE = 0.01

RENAMED = TIED + 2
REASON_OF_FIT = np.full(RENAMED + 1, Reason.USED, np.int8)
REASON_OF_FIT[[NO_SITE, TIED]] = Reason.NOT_FOUND, Reason.AMBIGUOUS_INDEL
REASON_OF_FIT[RENAMED] = Reason.ID_MISMATCH
REASON_OF_FIT[[MISMATCH, OTHER_STRAND]] = Reason.ALLELE_MISMATCH


@dataclass(frozen=True, eq=False)
class Match:
    """Per weight. `swapped`: the effect allele is the variant's other allele.

    `implied`: the variant names only one of the weight's alleles, so other weights may share it.
    """

    variant: Integers
    swapped: Flags
    reason: Integers
    flipped: Flags
    palindromic: Flags
    build_mismatch: bool
    implied: Flags


def _search(
    weights: VariantKeys, rows: Integers | slice, key: str, genotypes: VariantKeys, table: KeyTable
) -> tuple[Integers, Integers, Flags]:
    wanted, alleles, ids = getattr(weights, key)[rows], weights.alleles[rows], weights.ids[rows]
    names_one = not alleles[:, 1].all()
    as_written = genotypes.alleles_as_written if names_one else genotypes.alleles
    is_sorted = len(table.keys) > 0 and key == "sites" and genotypes.are_sites_sorted
    among = table, VariantCodes(genotypes.alleles, as_written, genotypes.ids), is_sorted
    found, fits = np.empty(len(wanted), np.int32), np.empty(len(wanted), np.int8)
    same_id = np.empty(len(wanted), bool)
    parallel_map(
        lambda part: find_variants(
            wanted[part], alleles[part], ids[part], *among, found[part], fits[part], same_id[part]
        ),
        spans(len(wanted), PIECE),
    )
    return found, fits, same_id


def _has_rsid(keys: VariantKeys, rows: Integers) -> Flags:
    return to_numpy(pc.match_substring_regex(take(keys.variants.id, rows), r"^rs\d+$"))


def _named_otherwise(
    weights: VariantKeys, rows: Integers, genotypes: VariantKeys, found: Integers
) -> Flags:
    """Whether the variants have no IDs, or IDs of another kind, which cannot dispute a match."""
    return (genotypes.ids[found] == 0) | (_has_rsid(weights, rows) != _has_rsid(genotypes, found))


def sought_by_id(weights: VariantKeys, genotypes: VariantKeys) -> Flags:
    """The weights whose match could change if the genotypes had more variants at other sites."""
    genotypes, _ = genotypes.under_each_id or (genotypes, None)
    found, fits, same_id = _search(weights, slice(None), "sites", genotypes, genotypes.by_site)
    is_settled, rows = weights.ids == 0, np.flatnonzero(fits >= MONOMORPHIC)
    is_settled[rows] |= same_id[rows] | _named_otherwise(weights, rows, genotypes, found[rows])
    return ~is_settled


def _locate(
    weights: VariantKeys, genotypes: VariantKeys, heed_ids: bool
) -> tuple[Integers, Integers, bool]:
    """By site, and by ID where that fails. If shared IDs mostly differ in site, by ID alone."""
    found, fits, same_id = _search(weights, slice(None), "sites", genotypes, genotypes.by_site)
    confirmed = (fits >= MONOMORPHIC) & same_id
    doubtful = np.flatnonzero(~confirmed & (weights.ids != 0))
    if not len(doubtful):
        return found, fits, False
    by_id, id_fits, _ = _search(weights, doubtful, "ids", genotypes, genotypes.by_id)
    own_site, site = weights.sites[doubtful], genotypes.sites[by_id]
    moved = (id_fits >= MONOMORPHIC) & (own_site != 0) & (site != 0) & (own_site != site)
    if moved.any():
        # An ID that several variants carry says nothing about where one of them is.
        is_repeated = weights.by_id.is_repeated(doubtful) | genotypes.by_id.is_repeated(by_id)
        id_fits[moved & is_repeated] = NO_SITE
        moved &= ~is_repeated
    # An ID that turns up on another chromosome is another variant's.
    elsewhere = moved & (own_site >> 32 != site >> 32)
    id_fits[elsewhere] = NO_SITE
    surplus = np.count_nonzero(moved & ~elsewhere) - np.count_nonzero(confirmed)
    if surplus > 0 and len(placed := doubtful[fits[doubtful] >= MONOMORPHIC]):
        surplus -= np.count_nonzero(_named_otherwise(weights, placed, genotypes, found[placed]))
    if build_mismatch := bool(surplus > 0):
        fits[~confirmed] = NO_SITE
    renamed = doubtful[(fits[doubtful] >= MONOMORPHIC) & (id_fits == NO_SITE)]
    if heed_ids and 0 < len(renamed) < STRAY_ID_SHARE * confirmed.sum():
        is_repeated = genotypes.by_id.is_repeated(found[renamed]) | weights.by_id.is_repeated(
            renamed
        )
        conflict = _has_rsid(weights, renamed) & _has_rsid(genotypes, found[renamed]) & ~is_repeated
        fits[renamed[conflict]] = RENAMED
    better = (fits[doubtful] < MONOMORPHIC) & (id_fits > fits[doubtful])
    found[doubtful[better]], fits[doubtful[better]] = by_id[better], id_fits[better]
    return found, fits, build_mismatch


def _break_ties(
    weights: VariantKeys, genotypes: VariantKeys, found: Integers, fits: Integers
) -> None:
    """Trimmed, an insertion and a deletion may look alike. Padded alleles show which is meant."""
    tied = np.flatnonzero(fits == TIED)
    if not len(tied):
        return
    written = weights.alleles_as_written
    tied = tied[(written[tied] != weights.alleles[tied]).any(axis=1)]
    places, neighbours = genotypes.neighbours(found[tied])
    for weight, rows in zip(tied[places].tolist(), neighbours, strict=True):
        pair, pairs = written[weight], genotypes.alleles_as_written[rows]
        same, swapped = (pairs == pair).all(axis=1), (pairs == pair[::-1]).all(axis=1)
        if same.any() != swapped.any():
            found[weight], fits[weight] = rows[(same | swapped).argmax()], DIRECT + swapped.any()


def match_alleles(
    weights: VariantKeys, genotypes: VariantKeys, ambiguous: str, heed_ids: bool = True
) -> Match:
    """`ambiguous` is the rule for A/T and C/G variants, whose letters hide the strand."""
    searched, origin = genotypes.under_each_id or (genotypes, None)
    found, fits, build_mismatch = _locate(weights, searched, heed_ids)
    found = found if origin is None else np.where(found < 0, found, origin[found])
    _break_ties(weights, genotypes, found, fits)
    swapped, kind = (fits & SWAPPED).view(bool), fits & ~SWAPPED
    reason = REASON_OF_FIT.take(fits)
    # As bytes, with every allele that is not one base as one more code.
    small = np.empty_like(weights.alleles, np.int8)
    effect, other = np.minimum(weights.alleles, COMPLEMENT_SUM + 1, out=small, casting="unsafe").T
    are_complements = effect + other == COMPLEMENT_SUM
    if (names_one := np.flatnonzero(other == UNKNOWN)).size:
        pair_sum = genotypes.alleles[found[names_one]].sum(axis=1)
        are_complements[names_one] = pair_sum == COMPLEMENT_SUM
    palindromic = are_complements & (reason == Reason.USED)
    informative = ~palindromic & (effect < COMPLEMENT_SUM) & (other < COMPLEMENT_SUM)
    flipped = kind == FLIPPED
    same = np.count_nonzero(informative & (kind == DIRECT))
    opposite = np.count_nonzero(flipped | (kind == OTHER_STRAND))
    one_strand = min(same, opposite) < STRAY_STRAND_SHARE * (same + opposite)
    if ambiguous == "drop" or (ambiguous == "auto" and not one_strand):
        reason[palindromic] = Reason.AMBIGUOUS_STRAND
    elif one_strand and opposite > same:
        reason[palindromic & (other == UNKNOWN)] = Reason.AMBIGUOUS_STRAND
        swapped ^= palindromic
        flipped |= palindromic
    if (on_y := genotypes.variants.chrom == Y).any():
        reason[on_y[found] & (reason == Reason.USED)] = Reason.CHROMOSOME_Y
    return Match(found, swapped, reason, flipped, palindromic, build_mismatch, kind == MONOMORPHIC)
