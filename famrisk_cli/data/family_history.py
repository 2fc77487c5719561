"""What people report of their parents and siblings. NaN is unknown."""

from dataclasses import dataclass, fields

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.data.traits import aligned

RELATIVES = ("mother", "father", "sibling")
COUNTS = ("n_siblings", "n_brothers", "n_sisters", "n_affected_siblings")
MOST_SIBLINGS = 100


@dataclass(frozen=True, eq=False)
class FamilyHistory:
    """1 is affected and 0 is not; for `sibling`, 1 is at least one affected."""

    mother: Floats
    father: Floats
    sibling: Floats
    n_siblings: Floats
    n_brothers: Floats
    n_sisters: Floats
    n_affected_siblings: Floats

    @staticmethod
    def of(people: int, **columns: Floats) -> "FamilyHistory":
        """From whichever columns there are, with the gaps filled that the others settle."""
        given = {name: np.full(people, np.nan) for name in (*RELATIVES, *COUNTS)} | columns
        total, affected = given["n_siblings"], given["n_affected_siblings"]
        total = np.where(np.isnan(total), given["n_brothers"] + given["n_sisters"], total)
        for own, other in (("n_brothers", "n_sisters"), ("n_sisters", "n_brothers")):
            rest = np.where(total == 0, 0, total - given[other])
            given[own] = np.where(np.isnan(given[own]), rest, given[own])
        sibling = np.where(np.isnan(given["sibling"]), np.minimum(affected, 1), given["sibling"])
        sibling[np.isnan(sibling) & (total == 0)] = 0
        return FamilyHistory(**given | {"sibling": sibling, "n_siblings": total})

    def __len__(self) -> int:
        return len(self.mother)

    def columns(self) -> dict[str, Floats]:
        """The columns that are known for anyone."""
        named = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: values for name, values in named.items() if not np.isnan(values).all()}

    def take(self, rows: Integers) -> "FamilyHistory":
        """Row -1 is a person of whom nothing is known."""
        return FamilyHistory(*(aligned(getattr(self, field.name), rows) for field in fields(self)))
