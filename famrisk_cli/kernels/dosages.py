"""Products and counts on dosages. A dosage is shared between the two codes around it."""

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.kernels.compiler import Lanes, inline, kernel
from famrisk_cli.kernels.compiler.vectors import Vector, load, prefetch, store, width, zeros
from famrisk_cli.kernels.gaps import add_row

TILE, EIGHT = 256, Lanes(8)
# A tile's rows lie too far apart for the CPU to fetch the next by itself.
AHEAD = 4


@inline
def _shares(dosage: float) -> tuple[float, float, float]:
    """The shares of two copies, of missing and of none. One copy has the rest."""
    excess, nothing = dosage - np.float32(1), np.float32(0)
    two = excess if excess > nothing else nothing
    none = -excess if excess < nothing else nothing
    return two, np.float32(dosage != dosage), none


@inline
def _prefetch(dosages: Floats, row: int, tile: int) -> None:
    for person in range(tile, tile + TILE, 16):
        prefetch(dosages, row * dosages.shape[1] + person)


@inline
def _write_shares(dosages: Floats, shares: Floats) -> bool:
    """In a loop of their own, which vectorises. Says whether any dosage is missing."""
    twos, missings, nones, gaps = shares[0], shares[1], shares[2], np.int32(0)
    for person in range(len(dosages)):
        twos[person], missings[person], nones[person] = _shares(dosages[person])
        gaps |= np.int32(dosages[person] != dosages[person])
    return gaps != 0


@kernel
def add_dosage_products(
    dosages: Floats,
    values: Floats,
    start: int,
    stop: int,
    sums: Floats,
    shares: Floats,
    lanes: Lanes,
) -> None:
    step = width(lanes)
    for tile in range(start, stop, TILE):
        count = min(stop - tile, TILE)
        for row in range(len(dosages)):
            _prefetch(dosages, row + AHEAD, tile)
            has_gaps = _write_shares(dosages[row, tile : tile + count], shares)
            one = load(values, (4 * row + 2) * step, lanes)
            to_two = load(values, 4 * row * step, lanes) - one
            to_missing = load(values, (4 * row + 1) * step, lanes) - one
            to_none = load(values, (4 * row + 3) * step, lanes) - one
            for person in range(count):
                own, at = np.uint64(person), (tile + person) * step
                value = one + to_two * shares[0, own] + to_none * shares[2, own]
                if has_gaps:
                    value += to_missing * shares[1, own]
                store(sums, at, load(sums, at, lanes) + value)


@inline
def _weighted_sum(
    residuals: Floats, first: int, count: int, shares: Floats, lanes: Lanes
) -> Vector:
    """In four sums, so that no addition waits for the last. Shares beyond `count` are 0."""
    a = b = c = d = zeros(residuals, lanes)
    step = width(lanes)
    for person in range(0, count, 4):
        at = (first + person) * step
        a += load(residuals, at, lanes) * shares[np.uint64(person)]
        b += load(residuals, at + step, lanes) * shares[np.uint64(person + 1)]
        c += load(residuals, at + 2 * step, lanes) * shares[np.uint64(person + 2)]
        d += load(residuals, at + 3 * step, lanes) * shares[np.uint64(person + 3)]
    return (a + b) + (c + d)


@kernel
def add_dosage_code_sums(
    dosages: Floats, residuals: Floats, sums: Floats, shares: Floats, lanes: Lanes
) -> None:
    step, people = width(lanes), dosages.shape[1]
    for tile in range(0, people, TILE):
        count, everyone = min(people - tile, TILE), zeros(sums, lanes)
        for person in range(tile, tile + count):
            everyone += load(residuals, person * step, lanes)
        shares[:, count:] = 0
        for row in range(len(dosages)):
            _prefetch(dosages, row + AHEAD, tile)
            has_gaps = _write_shares(dosages[row, tile : tile + count], shares)
            twos = _weighted_sum(residuals, tile, count, shares[0], lanes)
            missings = _weighted_sum(residuals, tile, count * has_gaps, shares[1], lanes)
            nones = _weighted_sum(residuals, tile, count, shares[2], lanes)
            for code, part in enumerate(
                (twos, missings, everyone - twos - missings - nones, nones)
            ):
                at = (4 * row + code) * step
                store(sums, at, load(sums, at, lanes) + part)


@kernel
def sum_dosage_powers(dosages: Floats, sums: Floats) -> None:
    for row in range(len(dosages)):
        called, total, squares, own = 0, 0.0, 0.0, dosages[row]
        for person in range(len(own)):
            is_called = own[person] == own[person]
            dosage = np.float64(own[person] if is_called else np.float32(0))
            called, total, squares = called + is_called, total + dosage, squares + dosage * dosage
        sums[row, 0], sums[row, 1], sums[row, 2] = called, total, squares


@kernel
def count_nearest_calls(dosages: Floats, counts: Integers) -> None:
    for row in range(len(dosages)):
        two, missing, none, own = 0, 0, 0, dosages[row]
        for person in range(len(own)):
            two += own[person] >= np.float32(1.5)
            missing += own[person] != own[person]
            none += own[person] <= np.float32(0.5)
        counts[row, 0], counts[row, 1], counts[row, 3] = two, missing, none
        counts[row, 2] = len(own) - two - missing - none


@kernel
def decode_dosage_rows(dosages: Floats, coding: Floats, dense: Floats) -> None:
    for row in range(len(dosages)):
        own, decoded = dosages[row], dense[row]
        at_two, at_missing, at_one, at_none = (
            coding[row, 0],
            coding[row, 1],
            coding[row, 2],
            coding[row, 3],
        )
        for person in range(len(own)):
            two, missing, none = _shares(own[person])
            value = at_two * two + at_one * (np.float32(1) - two - none) + at_none * none
            decoded[person] = at_missing if missing else value


@kernel
def centre_dosages(dosages: Floats, mean: Floats, people: Integers, centred: Floats) -> None:
    """Of these `people`, or of all if there are none. A missing dosage becomes 0."""
    for row in range(len(dosages)):
        own, out, centre = dosages[row], centred[row], mean[row]
        if len(people):
            for place in range(len(out)):
                dosage = own[people[place]]
                out[place] = dosage - centre if dosage == dosage else 0
        else:
            for place in range(len(out)):
                out[place] = own[place] - centre if own[place] == own[place] else 0


@kernel
def add_at_missing_dosages(
    dosages: Floats, values: Floats, start: int, stop: int, sums: Floats
) -> None:
    for row in range(len(dosages)):
        own = dosages[row]
        for first in range(start, stop, 32):
            part, gaps = own[first : min(stop, first + 32)], np.int32(0)
            for person in range(len(part)):
                gaps |= np.int32(part[person] != part[person])
            for person in range(len(part) if gaps else 0):
                if part[person] != part[person]:
                    add_row(values, row, sums, first + person, EIGHT)
