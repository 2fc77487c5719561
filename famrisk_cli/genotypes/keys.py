"""Variants as integers, and hash tables over them."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import (
    Flags,
    Integers,
    Text,
    holds_any,
    positions,
    take,
    text,
    text_bytes,
    to_numpy,
    word,
)
from famrisk_cli.data.genome import UNSPECIFIED_ALLELES
from famrisk_cli.data.variants import PSEUDO_AUTOSOMAL, UNPLACED, Variants, X
from famrisk_cli.kernels.matching import (
    UNKNOWN,
    HashTable,
    chain_keys,
    code_alleles,
    find_keys,
    hash_ids,
    hash_rows,
)
from famrisk_cli.resources import parallel_map, spans, thread_spans

MAX_VARIANTS_AT_A_SITE = 1_000
# Variants whose keys stay in the cache.
PIECE = 1 << 15


def _filled(column: Text) -> tuple[Integers, np.ndarray]:
    """A column's memory, with nulls as empty cells."""
    return text_bytes(pc.coalesce(column, word("")) if column.null_count else column)


def listed_too(names: Text, listed: Flags) -> Flags:
    """Which of the other names are those of `listed` rows. Hashes rule out nearly all at once."""
    mask = (64 << int(listed.sum()).bit_length()) - 1
    slots, marks = np.empty(len(names), np.uint32), np.zeros(min(mask + 1, 1 << 30), bool)
    found, pieces = np.empty(len(names), bool), spans(len(names), PIECE)

    def mark(rows: slice) -> None:
        hash_ids(*_filled(names[rows]), keys := np.empty(len(slots[rows]), np.int64))
        slots[rows] = keys & (len(marks) - 1)
        marks[slots[rows][listed[rows]]] = True

    parallel_map(mark, pieces)
    parallel_map(lambda rows: np.greater(marks[slots[rows]], listed[rows], out=found[rows]), pieces)
    rows = np.flatnonzero(found)
    found[rows] = positions(take(names, rows), take(names, np.flatnonzero(listed))) >= 0
    return found


def site_chromosome(code: int) -> int:
    """The upper half of a site's key."""
    return X if code == PSEUDO_AUTOSOMAL else code


def _coded(first: Text, second: Text, trim: bool, codes: Integers, sites: Integers) -> None:
    """A gVCF's unspecified allele is coded as an unknown one."""
    code_alleles(*_filled(first), *_filled(second), trim, codes, sites)
    for side, alleles in enumerate((first, second)):
        if holds_any(alleles, b"<"):
            codes[to_numpy(pc.is_in(alleles, value_set=text(UNSPECIFIED_ALLELES))), side] = UNKNOWN


class KeyTable(HashTable):
    @staticmethod
    def of(keys: Integers) -> "KeyTable":
        heads = np.full(1 << len(keys).bit_length(), -1, np.int32)
        chain_keys(table := KeyTable(keys, heads, np.empty(len(keys), np.int32)))
        return table

    def find(self, wanted: Integers) -> Integers:
        """The first row with each key, or -1."""
        rows = np.empty(len(wanted), np.int32)
        parallel_map(lambda at: find_keys(wanted[at], self, rows[at]), thread_spans(len(wanted)))
        return rows

    def is_repeated(self, rows: Integers) -> Flags:
        """Whether another row has the same key as each of these."""
        own = KeyTable.of(self.keys[rows])
        first = own.find(self.keys)
        return np.bincount(first[first >= 0], minlength=len(rows))[own.find(own.keys)] > 1


class VariantKeys:
    """IDs, sites and alleles as integers, 0 where unknown. Alleles lose their case and padding."""

    def __init__(self, variants: Variants) -> None:
        self.variants = variants
        self.ids = np.empty(len(variants), np.int64)
        self.sites = np.empty(len(variants), np.int64)
        self.alleles = np.empty((len(variants), 2), np.int64)
        self._is_padded = any(parallel_map(self._fill, spans(len(variants), PIECE)))

    def _fill(self, rows: slice) -> bool:
        """True if taking off padding moved a site."""
        part, sites = self.variants.take(rows), self.sites[rows]
        sites[:] = part.chrom
        sites[part.chrom == PSEUDO_AUTOSOMAL] = X
        sites <<= 32
        sites += part.pos
        sites[(part.chrom == UNPLACED) | (part.pos <= 0)] = 0
        hash_ids(*_filled(part.id), self.ids[rows])
        before = sites.sum()
        _coded(part.allele, part.other_allele, True, self.alleles[rows], sites)
        return bool(sites.sum() != before)

    @cached_property
    def alleles_as_written(self) -> Integers:
        """For weights that name one allele, which cannot be trimmed."""
        codes = np.empty_like(self.alleles)
        _coded(self.variants.allele, self.variants.other_allele, False, codes, self.sites)
        return codes

    @cached_property
    def under_each_id(self) -> "tuple[VariantKeys, Integers] | None":
        """Where IDs are lists, as in `rs1;rs7`: these rows and one more for each ID, and whose."""
        if not holds_any(self.variants.id, b";"):
            return None
        rows = np.flatnonzero(to_numpy(pc.match_substring(self.variants.id, ";")))
        lists = pc.split_pattern(take(self.variants.id, rows), ";")
        rows = rows[to_numpy(pc.list_parent_indices(lists))]
        added = replace(self.variants.take(rows), id=lists.flatten())
        origin = np.append(np.arange(len(self.ids)), rows).astype(np.int32)
        return VariantKeys(Variants.concatenate([self.variants, added])), origin

    @cached_property
    def are_sites_sorted(self) -> bool:
        return bool((self.sites[1:] >= self.sites[:-1]).all())

    @cached_property
    def by_site(self) -> KeyTable:
        return KeyTable.of(self.sites)

    @cached_property
    def by_id(self) -> KeyTable:
        return KeyTable.of(self.ids)

    @cached_property
    def positions(self) -> Integers:
        """As `sites`, before padding is taken off."""
        if not self._is_padded:
            return self.sites
        return np.where(self.sites != 0, (self.sites >> 32 << 32) + self.variants.pos, 0)

    @cached_property
    def _crowded(self) -> list[tuple[Integers, KeyTable, Integers]]:
        """By site and by position: the keys, and a table of the rows that share theirs."""
        found: list[tuple[Integers, KeyTable, Integers]] = []
        for keys in [self.sites, self.positions][: 1 + self._is_padded]:
            ordered = keys if (keys[1:] >= keys[:-1]).all() else np.sort(keys)
            if len(shared := ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] != 0)]):
                rows = np.flatnonzero(KeyTable.of(shared).find(keys) >= 0)
                rows = rows[np.argsort(keys[rows], kind="stable")]
                found.append((keys, KeyTable.of(keys[rows]), rows))
        return found

    @property
    def has_shared_sites(self) -> bool:
        return bool(self._crowded)

    def neighbours(self, rows: Integers) -> tuple[Integers, list[list[int]]]:
        """The places in `rows` of those that share a site or a position, and the rows there."""
        near: dict[int, list[int]] = {}
        for keys, table, crowded in self._crowded:
            firsts = table.find(keys[rows])
            starts = firsts[places := np.flatnonzero(firsts >= 0)]
            stops = table.keys.searchsorted(table.keys[starts], "right")
            stops = np.minimum(stops, starts + MAX_VARIANTS_AT_A_SITE)
            for place, start, stop in np.column_stack([places, starts, stops]).tolist():
                near[place] = sorted({*near.get(place, ()), *crowded[start:stop].tolist()})
        return np.array([*near], np.int64), [*near.values()]

    def row_hashes(self) -> Integers:
        keys = np.empty_like(self.ids)
        parallel_map(
            lambda rows: hash_rows(
                self.ids[rows], self.sites[rows], self.alleles[rows], keys[rows]
            ),
            thread_spans(len(keys)),
        )
        return keys
