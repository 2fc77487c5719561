"""A cohort within its pedigree."""

from dataclasses import dataclass, replace

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats, Integers, text_bytes
from famrisk_cli.data.caching import cached_property
from famrisk_cli.data.family_history import FamilyHistory
from famrisk_cli.data.pedigree import Pedigree
from famrisk_cli.data.related import MAX_DEGREE, min_kinship
from famrisk_cli.data.samples import Samples
from famrisk_cli.errors import InputError
from famrisk_cli.kernels.names import hash_names
from famrisk_cli.messages import note, setting, some
from famrisk_cli.methods.pedigree_risk.history import first_degree_history
from famrisk_cli.stats.kinship import Relationship, connected_families

# Probands count as recruited for their disease if at least this share of them have it.
ASCERTAINED = 0.9


@dataclass(frozen=True, eq=False)
class Kin:
    """`rows` are the cohort's rows in the pedigree. The other arrays cover the whole pedigree.

    `status` is 1, 0 or NaN. Equally near relatives are taken in order of `precedence`, a hash of
    the IID, which neither the order of rows nor anybody's status can change.
    """

    pedigree: Pedigree
    relationship: Relationship
    precedence: Integers
    status: Floats
    rows: Integers

    @staticmethod
    def of(pedigree: Pedigree, status: Floats, rows: Integers) -> "Kin":
        hashes = np.empty(len(pedigree), np.uint64)
        hash_names(*text_bytes(pedigree.samples.iid), hashes)
        return Kin(pedigree, Relationship.of(pedigree), hashes, status, rows)

    @cached_property
    def family(self) -> Integers:
        return connected_families(self.pedigree)

    def take(self, index: Integers | Flags) -> "Kin":
        """Part of the cohort. The others remain as relatives."""
        return replace(self, rows=self.rows[index])

    def blind_to(self, rows: Integers | Flags) -> "Kin":
        """With the statuses of some rows of the pedigree unknown."""
        status = self.status.copy()
        status[rows] = np.nan
        return replace(self, status=status)

    def placed(self, samples: Samples, values: Floats) -> Floats:
        """Some people's values at their rows of the pedigree, and NaN at the other rows."""
        rows = samples.rows_in(self.pedigree.samples)
        everyones = np.full((len(self.pedigree), *values.shape[1:]), np.nan)
        everyones[rows[rows >= 0]] = values[rows >= 0]
        return everyones

    def relatives_of(self, people: Samples) -> Samples:
        """The others in the pedigree who, summed over `people`, are as close as a first cousin."""
        everyone = self.pedigree.samples
        is_among = everyone.rows_in(people) >= 0
        closeness = self.relationship.times(is_among * 1.0)
        return everyone.take((closeness >= 2 * min_kinship(MAX_DEGREE)) & ~is_among)

    def history(self) -> FamilyHistory:
        return first_degree_history(self.pedigree, self.status).take(self.rows)

    def recruited_cases(self) -> Flags:
        """Who in the pedigree is a proband of families that were recruited through a case."""
        known = self.status[self.pedigree.proband & ~np.isnan(self.status)]
        return self.pedigree.proband & bool(len(known) and known.mean() >= ASCERTAINED)

    def ascertained(self) -> Flags:
        """Who in the cohort must stay out of a fit, being there because they are a case."""
        flags = self.recruited_cases()[self.rows]
        if flags.all():
            raise InputError(
                f"Everyone with an outcome is a proband in {self.pedigree.samples.source}, "
                "recruited as a case, so nobody is left to fit. Add their relatives or controls to "
                f"{setting('pheno')}."
            )
        if flags.any():
            names = some(self.pedigree.samples.labels(self.rows[flags][:3]))
            note(
                f"{flags.sum():,} probands (such as {names}) were recruited as cases. They are "
                "left out of the fit, and count as relatives."
            )
        return flags

    def families(self, folds: int) -> Integers:
        """A number per person of the cohort: the widest family that is small enough for a fold."""
        pedigree, alone = self.pedigree, np.arange(len(self.rows))
        widest = connected_families(pedigree, pedigree.household, pedigree.samples.families())
        sibship = pedigree.sibship[self.rows]
        label = widest[self.rows]
        for narrower in (self.family[self.rows], np.where(sibship < 0, -1 - alone, sibship), alone):
            label = np.unique(label, return_inverse=True)[1]
            too_large = np.bincount(label)[label] > max(len(label) / folds, 1)
            if not too_large.any():
                break
            label[too_large] = len(label) + np.unique(narrower[too_large], return_inverse=True)[1]
        label = np.unique(label, return_inverse=True)[1]
        if label.max() + 1 > len(np.unique(widest[self.rows])):
            note(
                "A family is larger than a fold, so it is split, with siblings kept together where "
                "possible. The statuses of held-out people are hidden from each fold's fit."
            )
        return label
