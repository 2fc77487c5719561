"""What a file format must provide to stand under the genotype matrix."""

from contextlib import AbstractContextManager
from typing import Protocol

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.data.genome import Coverage
from famrisk_cli.data.samples import Samples
from famrisk_cli.data.variants import Variants
from famrisk_cli.genotypes.packed import Selection
from famrisk_cli.genotypes.panels import Panels


class Block(Protocol):
    """Some variants of some people, in memory or mapped: packed calls, or dosages.

    The second axis of four runs over the codes of `coding.py`. Methods use the run's threads,
    and their results do not depend on how many there are.
    """

    @property
    def people(self) -> int: ...

    def __len__(self) -> int: ...

    def take(self, variants: Integers | slice) -> "Block": ...

    def select(self, people: Selection) -> "Block": ...

    def counts(self, missing: Integers | None = None) -> Integers:
        """Variants x 4: people with each code. Dosages count as the nearest call.

        Person i's missing calls are added to `missing[i % 4, i // 4]`, which has whole strides.
        """

    def power_sums(self) -> Floats:
        """Variants x 3: the number of calls, their sum and their sum of squares."""

    def dense(self, coding: Floats) -> Floats:
        """Variants x people, in the coding's precision."""

    def add_products(self, values: Floats, sums: Panels) -> None:
        """Add to each person the `values` (variants x 4 x columns) of their codes: X W."""

    def add_at_missing(self, values: Floats, sums: Panels) -> None:
        """Add to each person the `values` (variants x lanes) of their missing calls.

        `sums` is one panel, with a multiple of eight lanes, or with two for packed calls.
        """

    def code_sums(self, residuals: Panels) -> Floats:
        """Variants x 4 x columns: the residuals summed over the people with each code: X'R."""


class Source(Protocol):
    """One genotype file."""

    @property
    def samples(self) -> Samples: ...

    @property
    def sex(self) -> Integers: ...

    @property
    def variants(self) -> Variants: ...

    @property
    def has_dosages(self) -> bool:
        """Whether blocks may hold dosages, at four bytes a call, rather than packed calls."""

    @property
    def coverage(self) -> Coverage: ...

    def chunks(self, rows: Integers, size: int) -> list[slice]:
        """`rows` cut into pieces that take about `size` bytes of memory to read."""

    def read(self, rows: Integers) -> AbstractContextManager[Block]:
        """Everyone's calls at these rows, which ascend. The block is valid inside the context."""
