"""Blocks of dosages. A dosage is shared between the two codes around it, by its distance to each."""

from dataclasses import dataclass

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.genotypes.coding import MISSING, ONE, TWO, ZERO
from famrisk_cli.genotypes.packed import Selection
from famrisk_cli.genotypes.panels import Panels


@dataclass(frozen=True, eq=False)
class DosageBlock:
    """Variants x people of float32 in 0..2; NaN is missing."""

    dosages: Floats

    @property
    def people(self) -> int:
        return self.dosages.shape[1]

    def __len__(self) -> int:
        return len(self.dosages)

    def take(self, variants: Integers | slice) -> "DosageBlock":
        return DosageBlock(self.dosages[variants])

    def select(self, people: Selection) -> "DosageBlock":
        dosages = self.dosages.take(people.index, axis=1)
        dosages[:, people.index < 0] = np.nan
        return DosageBlock(dosages)

    def _shares(self) -> Floats:
        """Variants x codes x people."""
        shares = np.empty((len(self), 4, self.people))
        for code, copies in ((ZERO, 0.0), (ONE, 1.0), (TWO, 2.0)):
            shares[:, code] = np.fmax(0, 1 - np.abs(self.dosages - np.float64(copies)))
        shares[:, MISSING] = np.isnan(self.dosages)
        return shares

    def counts(self) -> Integers:
        nearest = np.rint(self.dosages)
        by_code = [nearest == 2, np.isnan(nearest), nearest == 1, nearest == 0]
        return np.array([flags.sum(axis=1) for flags in by_code]).T

    def power_sums(self) -> Floats:
        dosages = self.dosages.astype(np.float64)
        return np.array(
            [np.nansum(each, axis=1) for each in (dosages * 0 + 1, dosages, dosages**2)]
        ).T

    def dense(self, coding: Floats) -> Floats:
        known = np.einsum("jc,jci->ji", np.nan_to_num(coding), self._shares())
        return np.where(np.isnan(self.dosages), coding[:, [MISSING]], known).astype(coding.dtype)

    def add_products(self, values: Floats, sums: Panels) -> None:
        products = np.tensordot(self._shares(), values, ((0, 1), (0, 1)))
        sums.data[...] += Panels.of(products.astype(sums.data.dtype)).data

    def code_sums(self, residuals: Panels) -> Floats:
        return (self._shares() @ residuals.matrix()).astype(residuals.data.dtype)
