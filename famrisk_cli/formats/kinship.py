"""Tables of pairs with their kinship: famrisk's, PLINK 2's, KING's and UK Biobank's."""

import os

import numpy as np

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import Flags, Floats, positions, text, to_numpy
from famrisk_cli.data.related import MAX_DEGREE, UNCERTAIN, RelatedPairs, chance_errors, min_kinship
from famrisk_cli.data.samples import Samples
from famrisk_cli.formats.tables.delimited import NoRowsError
from famrisk_cli.formats.tables.table import Table, read_table
from famrisk_cli.messages import note, warn
from famrisk_cli.options.declare import File

# The SD of an unrelated pair's kinship on one variant, at best.
LEAST_NOISE = 0.87
ROUNDING = 1e-4


def _side(table: Table, side: int) -> Samples:
    """KING's table of pairs within families has one FID for both."""
    name, fid = table.require(f"IID{side}", f"ID{side}"), table.find(f"FID{side}", "FID")
    if (iid := table.ids(name)).null_count:
        table.fail(name, to_numpy(pc.is_null(iid)), "is no ID. Fill it in or remove the row.")
    return Samples(table.ids(fid) if fid else None, iid, str(table.path))


def _is_certain(table: Table, kinship: Floats, people: int) -> Flags:
    if name := table.find("relationship"):
        return positions(table.words(name), text([UNCERTAIN])) < 0
    if name := table.find("NSNP", "N_SNP"):
        return ~(kinship * np.sqrt(table.numbers(name)) < chance_errors(people) * LEAST_NOISE)
    return np.ones(len(table), bool)


def read_kinship(file: File) -> RelatedPairs:
    """The pairs within the third degree, less those that chance could give."""
    try:
        table = read_table(file, ["kinship"])
    except NoRowsError:
        # A header alone says that there are no relatives. An empty file is a failed job's.
        if os.path.isfile(file) and not os.path.getsize(file):
            raise
        note(f"{file} lists no relatives.")
        return RelatedPairs.none(Samples(None, text([]), str(file)))
    kinship = table.numbers_or_nan(name := table.require("kinship"))
    if (too_large := kinship > 0.5 + ROUNDING).any():
        problem = "is over 0.5, the kinship of duplicates. Halve a coefficient of relationship."
        table.fail(name, too_large, problem)
    if unknown := np.count_nonzero(np.isnan(kinship)):
        warn(f"{unknown:,} pairs in {file} have no kinship, and are taken to be unrelated.")
    both = _side(table, 1).followed_by(_side(table, 2))
    both = Samples.of(both.fid, both.iid, both.source)
    first, person = np.unique(both.first_rows(), return_inverse=True)
    related = RelatedPairs(both.take(first), person.reshape(2, -1).T, kinship)
    close = (kinship >= min_kinship(MAX_DEGREE) - ROUNDING) & (np.ptp(related.pairs, axis=1) > 0)
    certain = close & _is_certain(table, kinship, len(first))
    note(f"{file} has {certain.sum():,} pairs within the third degree.")
    if doubtful := np.count_nonzero(close & ~certain):
        note(f"{doubtful:,} more pairs rest on too few variants, and are not taken for relatives.")
    return related.take(certain)
