"""From people's inputs to the columns of a Cox model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from famrisk_cli.data.arrays import Flags, Floats
from famrisk_cli.data.privacy import MIN_GROUP
from famrisk_cli.methods.prs_fh.inputs import ANY_HISTORY, RiskInputs
from famrisk_cli.methods.prs_fh.terms import UNKNOWN, Standards
from famrisk_cli.resources import parallel_map
from famrisk_cli.stats.rows import row_pieces
from famrisk_cli.stats.spline import Spline

Inputs = Mapping[str, Floats]


def named_inputs(inputs: RiskInputs, standards: Standards) -> dict[str, Floats]:
    """Every input that a model may use. Scores are in SDs."""
    reports, names = inputs.reports, inputs.score_names
    found = inputs.columns() | reports.affected | {reports.count_name: reports.count}
    found |= {ANY_HISTORY: reports.flag(ANY_HISTORY)} if reports.affected else {}
    return found | dict(zip(names, standards.standardised(names, inputs.scores).T, strict=True))


def unknown_term(name: str) -> str:
    """All the levels of a category share one."""
    return name.partition("=")[0] + UNKNOWN


def _moments(values: Floats) -> tuple[float, float, int]:
    """The mean, the SD and the number unknown."""
    unknown = np.isnan(values)
    known = values[~unknown] if unknown.any() else values
    if not len(known):
        return 0.0, 0.0, 0
    return float(known.mean()), float(np.ptp(known) and known.std()), len(values) - len(known)


@dataclass(frozen=True, eq=False)
class CoxDesign:
    """Each input less its mean, which is also what an unknown one gets; 0 if its SD is.

    `flags` maps a term for being unknown to its input. The input `age` has the curves of `spline`,
    and a product with each of the inputs `by_age`.
    """

    means: Mapping[str, float]
    sds: Mapping[str, float]
    flags: Mapping[str, str]
    age: str | None = None
    spline: Spline | None = None
    by_age: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not {*self.by_age} <= {*self.means} or (self.by_age and not self.spline):
            raise ValueError("a product with age needs its input, and a spline of age")

    @staticmethod
    def fit(inputs: Inputs, age: str | None = None, by_age: Sequence[str] = ()) -> "CoxDesign":
        found = dict(zip(inputs, parallel_map(_moments, inputs.values()), strict=True))
        spline = Spline.covering(inputs[age]) if age else None
        return CoxDesign(
            {name: mean for name, (mean, _, _) in found.items()},
            {name: sd for name, (_, sd, _) in found.items()},
            {unknown_term(name): name for name, own in found.items() if own[2] >= MIN_GROUP},
            age,
            spline,
            [name for name in by_age if spline and found[name][1]],
        )

    @property
    def curves(self) -> list[str]:
        return self.spline.names(str(self.age)) if self.spline else []

    @cached_property
    def products(self) -> dict[str, str]:
        return {f"{name}:{self.age}": name for name in self.by_age}

    @cached_property
    def sources(self) -> dict[str, str]:
        """Every term, in the order of the columns, and the input that it comes from."""
        plain = {name: name for name in self.means}
        return {**plain, **self.flags, **self.products, **dict.fromkeys(self.curves, str(self.age))}

    def among(self, terms: Collection[str]) -> Flags:
        return np.array([term in terms for term in self.sources], bool)

    def ageless(self, matrix: Floats, coefficients: Floats) -> Floats:
        """The log hazard ratio without the terms of age, by which people are ranked."""
        return matrix @ (coefficients * [name != self.age for name in self.sources.values()])

    def matrix(self, inputs: Inputs, people: int) -> Floats:
        """People x terms. An input that is not among `inputs` is taken at its mean."""
        matrix = np.empty((people, len(self.sources)), order="F")

        def fill(rows: slice) -> None:
            piece = np.zeros(matrix[rows].shape[::-1])
            for column, (term, name) in zip(piece, self.sources.items(), strict=True):
                if name in inputs and term in self.flags:
                    column[:] = np.isnan(inputs[name][rows])
                elif name in inputs and self.sds.get(self.products.get(term, term)):
                    column[:] = inputs[name][rows] - self.means[name]
            if spline := self.spline:
                age = inputs[str(self.age)][rows]
                piece[-spline.curves :] = spline.columns(age).T
                piece[self.among(self.products)] *= (
                    age.clip(spline.low, spline.high) - self.means[str(self.age)]
                )
            piece[np.isnan(piece)] = 0
            matrix[rows] = piece.T

        parallel_map(fill, row_pieces(people, max(1, len(self.sources))))
        return matrix

    def averaging(self, inputs: Inputs, coefficients: Floats) -> Floats | float:
        """What to add to the log hazard for unknown inputs that have no term for being so.

        The mean of exp(b x) over a normal x is exp(b² var / 2) times that at the mean of x.
        """
        return sum(
            np.isnan(inputs[name]) * ((effect * sd) ** 2 / 2)
            for (name, sd), effect in zip(self.sds.items(), coefficients, strict=False)
            if effect and name in inputs and unknown_term(name) not in self.flags
        )
