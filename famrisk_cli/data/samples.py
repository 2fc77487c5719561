"""People, and the one rule by which two lists of them are joined."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from famrisk_cli.data import compute as pc
from famrisk_cli.data.arrays import (
    Flags,
    Integers,
    Text,
    join_text,
    positions,
    take,
    to_numpy,
    whole,
    word,
)
from famrisk_cli.data.fingerprints import Prints, all_differ, fingerprints, match_distinct
from famrisk_cli.errors import InputError
from famrisk_cli.messages import some

NO_FAMILY = "0"
MAX_PEOPLE = 50_000_000
UNKNOWN_SEX, MALE, FEMALE = 0, 1, 2
SEX_OF_WORD = {"male": MALE, "female": FEMALE}


@dataclass(frozen=True, eq=False)
class Samples:
    """IDs as strings. `fid` is None where the source has none; `source` names it in messages."""

    fid: Text | None
    iid: Text
    source: str

    @staticmethod
    def of(fid: Text | None, iid: Text, source: str) -> "Samples":
        """People from a file. An FID that is 0 throughout is PLINK's way of giving none."""
        iid, zero = whole(iid), word(NO_FAMILY)
        if fid is not None:
            fid = whole(pc.coalesce(fid, zero) if fid.null_count else fid)
            if all(pc.all(pc.equal(part, zero)).as_py() for part in (fid[:1], fid)):
                fid = None
            elif fid.equals(iid):
                # One array for both, so that later steps see it at a glance.
                fid = iid
        return Samples(fid, iid, source)

    def __len__(self) -> int:
        return len(self.iid)

    def take(self, index: Integers | Flags | slice) -> "Samples":
        iid = take(self.iid, index)
        if self.fid is self.iid:
            return Samples(iid, iid, self.source)
        return Samples(None if self.fid is None else take(self.fid, index), iid, self.source)

    def followed_by(self, others: "Samples") -> "Samples":
        fid = None if self.fid is None else pa.concat_arrays([self.fid, others.columns()["FID"]])
        return Samples(fid, pa.concat_arrays([self.iid, others.iid]), self.source)

    @cached_property
    def _full_ids(self) -> Text:
        return self.iid if self.fid is None else join_text(self.fid, self.iid, separator="\t")

    def labels(self, index: Integers | Flags | slice = slice(3)) -> list[str]:
        """Some people's IDs, for a message."""
        return [label.replace("\t", " ") for label in self.take(index)._full_ids.to_pylist()]

    def columns(self) -> dict[str, Text]:
        """The first two columns of an output table."""
        fid = pa.repeat(word(NO_FAMILY), len(self)) if self.fid is None else self.fid
        return {"FID": fid, "IID": self.iid}

    @cached_property
    def prints(self) -> Prints:
        return fingerprints(self.iid)

    @cached_property
    def _iids_differ(self) -> bool:
        return all_differ(self.prints)

    def first_rows(self) -> Integers:
        """The first row that has each row's IDs."""
        return positions(self._full_ids, self._full_ids)

    def repeated(self) -> Flags:
        """Who repeats an earlier row."""
        if self._iids_differ:
            return np.zeros(len(self), bool)
        return self.first_rows() != np.arange(len(self))

    def require_unique(self, advice: str = "Give each person one row.") -> "Samples":
        if (repeated := self.repeated()).any():
            raise InputError(
                f"{self.source} has duplicate IDs: {some(self.labels(repeated))}. {advice}"
            )
        return self

    def rows_in(self, other: "Samples") -> Integers:
        """Each person's row in `other`, or -1: by FID and IID when both have them, else by IID."""
        if not len(other):
            return np.full(len(self), -1)
        both = self.fid is not None and other.fid is not None
        for side, rival in ((self, other), (other, self)):
            if side.fid is not None and not both and not side._iids_differ:
                Samples(None, side.iid, side.source).require_unique(
                    f"They differ only in FID, which {rival.source} lacks: add an FID column to it."
                )
        if self.iid.equals(other.iid) and (not both or self.fid == other.fid):
            return np.arange(len(self))
        if both and not other._iids_differ:
            return positions(self._full_ids, other._full_ids)
        rows = match_distinct(self.iid, self.prints, other.iid, other.prints)
        if both and not (self.fid is self.iid and other.fid is other.iid):
            rows[~to_numpy(pc.equal(self.fid, take(other.fid, rows.clip(0))))] = -1
        return rows

    def join(self, other: "Samples") -> Integers:
        """As `rows_in`, and an error if the two have nobody in common."""
        if not len(other):
            raise InputError(f"{other.source} lists nobody. Check that it was written completely.")
        rows = self.rows_in(other)
        if not (rows >= 0).any():
            raise InputError(
                f"{self.source} and {other.source} have no IDs in common. The first has "
                f"{some(self.labels())}; the second has {some(other.labels())}. IDs are compared "
                "as text, by FID and IID when both files have them: make them agree."
            )
        return rows

    def order(self) -> Integers:
        """The rows sorted by ID. Random choices are made in this order, so row order is moot."""
        # The joined IDs are not kept: they would double what the IDs take.
        full_ids = Samples(self.fid, self.iid, self.source)._full_ids
        return to_numpy(pc.sort_indices(full_ids)).astype(np.int64)

    def families(self) -> Integers:
        """A number per family, from 0. An FID that is 0, or the same for everyone, is no family."""
        alone = np.arange(len(self))
        if self.fid is None or self.fid.equals(self.iid) or len(pc.unique(self.fid)) == 1:
            return alone
        unrelated = to_numpy(pc.equal(self.fid, word(NO_FAMILY)))
        first_member = np.where(unrelated, alone, positions(self.fid, self.fid))
        return (np.cumsum(first_member == alone) - 1)[first_member]
