"""The covariance of an outcome given its genetic effects, without a people x people array.

V = Z Q^-1 Z' + W^-1, in units of the residual variance: Q is the prior precision of `Relatives`, Z
loads each person on their nodes, and W holds the people's weights. With M = Q + Z'WZ,
V^-1 = W - W Z M^-1 Z'W. P is V^-1 with the covariates integrated out, as in REML.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.genotypes.panels import Panels, aligned_zeros
from famrisk_cli.kernels.compiler import Lanes
from famrisk_cli.kernels.elimination import FamilySystem, remove_covariates, remove_family_effects
from famrisk_cli.methods.fblmm.relatives import Relatives
from famrisk_cli.resources import parallel_map


@dataclass(frozen=True, eq=False)
class FamilyCovariance:
    """`ratios` is each term's variance over the residual's. A weight of 0 is an unknown outcome."""

    relatives: Relatives
    ratios: Floats
    weights: Floats

    @cached_property
    def _loadings(self) -> Floats:
        return np.sqrt(self.ratios)

    @cached_property
    def _pair_loadings(self) -> Floats:
        return np.outer(self._loadings, self._loadings)[np.triu_indices(len(self.ratios))]

    @cached_property
    def _factor(self) -> Floats:
        pattern, pairs = self.relatives.pattern, self.relatives.pairs
        observed = pattern.matrix(
            pairs.ravel(), np.outer(self.weights, self._pair_loadings).ravel()
        )
        return pattern.factor(self.relatives.precision + observed)

    def log_determinant(self) -> float:
        pattern, prior = self.relatives.pattern, self.relatives.prior_factor
        nodes = pattern.log_determinant(self._factor) - pattern.log_determinant(prior)
        return nodes - float(np.log(self.weights).sum())

    def _node_effects(self, factor: Floats, loadings: Floats, weighted: Floats) -> Floats:
        """People x terms x lanes of M^-1 Z' weighted, where `factor` is M's."""
        relatives, pattern, lanes = self.relatives, self.relatives.pattern, weighted.shape[1]
        effects, everyone = np.empty((len(pattern), lanes)), np.arange(len(relatives))
        ones, unused = np.ones(len(everyone)), np.empty_like(weighted)
        system = FamilySystem(pattern.starts, pattern.rows, factor, relatives.nodes, loadings, ones)
        remove_family_effects(system, everyone, 0, weighted, effects, unused, Lanes(lanes))
        return effects[relatives.nodes]

    def solve(self, values: Panels, out: Panels | None = None) -> Panels:
        """V^-1 values, in `out` if it is given, which may be `values`."""
        pattern, nodes, dtype = self.relatives.pattern, self.relatives.nodes, values.data.dtype
        system = FamilySystem(
            pattern.starts, pattern.rows, self._factor, nodes, self._loadings, self.weights
        )
        solved, lanes = out or Panels.zeros(values.people, values.columns, dtype), values.lanes

        def solve_piece(piece: tuple[range, Integers]) -> None:
            span, people = piece
            effects = aligned_zeros((len(span), lanes), dtype)
            for panel, own in zip(values.data, solved.data, strict=True):
                remove_family_effects(system, people, span.start, panel, effects, own, Lanes(lanes))

        parallel_map(solve_piece, self.relatives.pieces)
        return solved

    def similarity_times(self, term: int, values: Panels) -> Floats:
        """A values for kinship, and H values for households."""
        (panel,), loadings = values.data, np.eye(len(self.ratios))[term]
        effects = self._node_effects(self.relatives.prior_factor, loadings, panel)
        return effects[:, term, : values.columns]

    def effects(self, residuals: Floats) -> Floats:
        """People x terms: the posterior mean of each family effect."""
        weighted = (self.weights * residuals)[:, None]
        return self._node_effects(self._factor, self._loadings, weighted)[:, :, 0] * self._loadings

    def effect_variances(self) -> Floats:
        """The posterior variance of the sum of each person's family effects."""
        first, second = np.triu_indices(len(self.ratios))
        inverse = self.relatives.pattern.inverse(self._factor)
        return inverse[self.relatives.pairs] @ (self._pair_loadings * (1 + (first != second)))

    def from_relatives(self, residuals: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of each person's family effects, given others' outcomes."""
        mean, variance = self.effects(residuals).sum(axis=1), self.effect_variances()
        own = self.weights * variance
        return (mean - own * residuals) / (1 - own), variance / (1 - own)


@dataclass(frozen=True, eq=False)
class Projection:
    """P = V^-1 - B B'. The covariates' coefficients have a normal prior of precision `ridge`."""

    family: FamilyCovariance
    covariates: Panels
    ridge: float

    def with_ratios(self, ratios: Floats) -> "Projection":
        return replace(self, family=replace(self.family, ratios=ratios))

    def with_weights(self, weights: Floats) -> "Projection":
        return replace(self, family=replace(self.family, weights=weights))

    @property
    def degrees_of_freedom(self) -> int:
        return self.covariates.people - self.covariates.columns

    @cached_property
    def _whitening(self) -> tuple[Floats, Floats]:
        """B, and the inverse Cholesky factor of the coefficients' precision."""
        solved = self.family.solve(self.covariates).matrix()
        precision = self.covariates.matrix().T @ solved + self.ridge * np.eye(solved.shape[1])
        root = np.linalg.inv(np.linalg.cholesky(precision))
        return solved @ root.T, root

    @cached_property
    def basis(self) -> Panels:
        """B."""
        return Panels.of(self._whitening[0])

    def adjusted(self, values: Floats) -> Floats:
        """The values less the covariates' fit to them, so that V^-1 of it is P values."""
        return values - self.covariates.matrix() @ self.coefficients(values)[0]

    def log_determinant(self) -> float:
        return self.family.log_determinant() - 2 * float(np.log(np.diag(self._whitening[1])).sum())

    def apply(self, values: Panels, out: Panels | None = None) -> Panels:
        """P values."""
        out, basis = self.family.solve(values, out), self._whitening[0]
        sums = np.empty((basis.shape[1], values.lanes), values.data.dtype)
        for panel, solved in zip(values.data, out.data, strict=True):
            remove_covariates(basis, panel, sums, solved, Lanes(values.lanes))
        return out

    def times(self, values: Floats) -> Floats:
        """P times a vector or a matrix."""
        columns = Panels.of(values.reshape(len(values), -1))
        return self.apply(columns).matrix().reshape(values.shape)

    def mean_square(self, values: Panels) -> float:
        """The mean of x'Px over the columns."""
        products = np.vdot(self.apply(values).data, values.data)
        return float(products) / values.columns

    def diagonal(self) -> Floats:
        weights, basis = self.family.weights, self._whitening[0]
        return weights - weights**2 * self.family.effect_variances() - (basis**2).sum(axis=1)

    def coefficients(self, residuals: Floats) -> tuple[Floats, Floats]:
        """The covariates' posterior mean and covariance."""
        basis, root = self._whitening
        return root.T @ (basis.T @ residuals), root.T @ root
