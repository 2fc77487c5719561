"""Hashes of IDs and alleles, and the search for each weight's variant.

Stored references hold these hashes, so they must never change.
"""

from typing import NamedTuple

import numpy as np

from famrisk_cli.data.arrays import Bytes, Flags, Floats, Integers
from famrisk_cli.kernels.compiler import inline, kernel
from famrisk_cli.kernels.compiler.vectors import prefetch

# Allele codes: 0 is unknown, A C G T are 1 to 4, and anything else is a hash with this bit set.
UNKNOWN, COMPLEMENT_SUM, HASHED = 0, 5, 1 << 62

# How a weight's alleles stand to a variant's. A higher fit is a better one; SWAPPED is added when
# the effect allele is the variant's other allele.
NO_SITE, MISMATCH, OTHER_STRAND, MONOMORPHIC, FLIPPED, DIRECT = 0, 2, 4, 6, 8, 10
SWAPPED = 1
TIED = 12
ROWS_AHEAD = 32


class HashTable(NamedTuple):
    """From heads[slot], `following` visits that slot's rows of `keys`, ascending, to -1."""

    keys: Integers
    heads: Integers
    following: Integers


class VariantCodes(NamedTuple):
    """Alleles without shared padding and as written, and hashed IDs."""

    trimmed: Integers
    as_written: Integers
    ids: Integers


@inline
def mix(value: int) -> int:
    """The splitmix64 finaliser, cut to 63 bits."""
    bits = np.uint64(value)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))


@inline
def _upper(characters: Bytes, at: int) -> int:
    character = np.int64(characters[np.uint64(at)])
    return character - 32 if 97 <= character <= 122 else character


@inline
def _hash(characters: Bytes, start: int, stop: int) -> int:
    """FNV-1a over the upper-cased text."""
    state = 0x4BF29CE484222325
    for at in range(start, stop):
        state = (state ^ _upper(characters, at)) * 0x100000001B3
    return mix(state) | HASHED


@kernel
def hash_ids(offsets: Integers, characters: Bytes, keys: Integers) -> None:
    """An empty cell gets the key 0, which matches nothing."""
    for row in range(len(keys)):
        start, stop = offsets[row], offsets[row + 1]
        keys[row] = _hash(characters, start, stop) if stop > start else 0


@inline
def _allele_code(characters: Bytes, start: int, stop: int) -> int:
    if stop - start == 1:
        letter = _upper(characters, start)
        # Arithmetic, because a branch on a random base is mispredicted most of the time.
        base = (letter == 65) + 2 * (letter == 67) + 3 * (letter == 71) + 4 * (letter == 84)
        if base > 0 or letter == 48:
            return base
    return _hash(characters, start, stop) if stop > start else UNKNOWN


@kernel
def code_alleles(
    first_offsets: Integers,
    first: Bytes,
    second_offsets: Integers,
    second: Bytes,
    trim: int,
    codes: Integers,
    sites: Integers,
) -> None:
    """Code each row's two alleles. `trim` takes off shared padding, and moves the site to match."""
    for row in range(len(codes)):
        a, a_end = first_offsets[row], first_offsets[row + 1]
        b, b_end = second_offsets[row], second_offsets[row + 1]
        while trim and min(a_end - a, b_end - b) > 1:
            if _upper(first, a_end - 1) == _upper(second, b_end - 1):
                a_end, b_end = a_end - 1, b_end - 1
            elif _upper(first, a) == _upper(second, b):
                a, b = a + 1, b + 1
                sites[row] += sites[row] != 0
            else:
                break
        codes[row, 0], codes[row, 1] = _allele_code(first, a, a_end), _allele_code(second, b, b_end)


@inline
def _slot(key: int, heads: Integers) -> np.uint64:
    """Neighbouring positions share cache lines, which makes sorted files quick to match."""
    return np.uint64((mix(key >> 14) + ((key & 16383) >> 4)) & (len(heads) - 1))


@kernel
def chain_keys(table: HashTable) -> None:
    keys, heads, following = table
    for row in range(len(keys) - 1, -1, -1):
        prefetch(heads, _slot(keys[max(0, row - 16)], heads))
        if keys[row] != 0:
            slot = _slot(keys[row], heads)
            following[row], heads[slot] = heads[slot], row


@inline
def _next_with(key: int, row: int, table: HashTable) -> int:
    while row >= 0 and table.keys[np.uint64(row)] != key:
        row = table.following[np.uint64(row)]
    return row


@kernel
def find_keys(wanted: Integers, table: HashTable, rows: Integers) -> None:
    for at in range(len(wanted)):
        rows[at] = _next_with(wanted[at], table.heads[_slot(wanted[at], table.heads)], table)


@inline
def _is_base(code: int) -> bool:
    return UNKNOWN < code < COMPLEMENT_SUM


@inline
def _fit(effect: int, other: int, counted: int, uncounted: int) -> int:
    if other == UNKNOWN:
        if effect == counted or effect == uncounted:  # noqa: SIM109 (`in` would allocate)
            return DIRECT + (effect != counted)
        if (counted == UNKNOWN) != (uncounted == UNKNOWN):
            return MONOMORPHIC + (counted != UNKNOWN)
        on_other_strand = COMPLEMENT_SUM - effect == counted or COMPLEMENT_SUM - effect == uncounted
        return OTHER_STRAND if on_other_strand else MISMATCH
    if ((effect == counted) & (other == uncounted)) | ((effect == uncounted) & (other == counted)):
        return DIRECT + (effect != counted)
    # A fileset of few people may not name an allele that none of them carries.
    if counted == UNKNOWN and (effect == uncounted or other == uncounted):
        return MONOMORPHIC + (effect == uncounted)
    if uncounted == UNKNOWN and (effect == counted or other == counted):
        return MONOMORPHIC + (effect != counted)
    if _is_base(effect) and _is_base(other):
        effect, other = COMPLEMENT_SUM - effect, COMPLEMENT_SUM - other
        if (effect == counted and other == uncounted) or (effect == uncounted and other == counted):
            return FLIPPED + (effect != counted)
    return MISMATCH


@kernel
def find_variants(
    wanted: Integers,
    wanted_alleles: Integers,
    wanted_ids: Integers,
    table: HashTable,
    variants: VariantCodes,
    is_sorted: int,
    found: Integers,
    fits: Integers,
    same_id: Flags,
) -> None:
    """Each weight's best-fitting variant among those with its key; then by ID; then the first."""
    (keys, heads, following), (trimmed, as_written, ids) = table, variants
    near, last = 0, len(keys) - 1
    for weight in range(len(wanted)):
        key, effect, other = wanted[weight], wanted_alleles[weight, 0], wanted_alleles[weight, 1]
        alleles = as_written if other == UNKNOWN else trimmed
        best, best_fit, best_rank, tied = -1, NO_SITE, -1, False
        # In two sorted files, the next variant is usually a few rows on.
        if is_sorted and keys[near] <= key <= keys[min(near + ROWS_AHEAD, last)]:
            while keys[np.uint64(near)] < key:
                near += 1
            row = near if keys[np.uint64(near)] == key and key != 0 else -1
        else:
            prefetch(heads, _slot(wanted[min(weight + 16, len(wanted) - 1)], heads))
            row = _next_with(key, heads[_slot(key, heads)], table)
            near = row if row >= 0 else near
        while row >= 0:
            fit = _fit(effect, other, alleles[row, 0], alleles[row, 1])
            rank = (fit & ~SWAPPED) + (ids[row] == wanted_ids[weight] and ids[row] != 0)
            if rank > best_rank:
                best, best_fit, best_rank, tied = row, fit, rank, False
            elif rank == best_rank and fit != best_fit and other != UNKNOWN:
                # An insertion and a deletion at one site can be spelt with the same two alleles.
                tied = tied or not (_is_base(effect) and _is_base(other))
            if is_sorted:
                row = row + 1 if row < last and keys[np.uint64(row + 1)] == key else -1
            else:
                row = _next_with(key, following[row], table)
        found[weight], fits[weight] = best, TIED if tied else best_fit
        same_id[weight] = best >= 0 and best_rank & 1 == 1


@kernel
def hash_rows(ids: Integers, sites: Integers, alleles: Integers, keys: Integers) -> None:
    """One key for each row of weights."""
    for row in range(len(keys)):
        place = mix(ids[row] + mix(sites[row]))
        keys[row] = mix(mix(place + alleles[row, 0]) + alleles[row, 1]) | 1


@kernel
def hash_score(
    keys: Integers, salt: int, weights: Floats, bits: Integers, digest: Integers
) -> None:
    """Add up a hash of the key and bits of each row with a weight; their order is irrelevant."""
    total = 0
    for row in range(len(keys)):
        total += mix((keys[row] + salt) ^ mix(bits[row])) * (weights[row] != 0)
    digest[0] += total
