"""The influence of people on a mean that is weighted for censoring."""

from famrisk_cli.data.arrays import Floats, Integers
from famrisk_cli.kernels.compiler import kernel


@kernel
def add_censored_influence(
    influence: Floats, weights: Floats, per_later: Floats, labels: Integers, sums: Floats
) -> None:
    """To each person's block: their own, and what they add through the curve of censoring."""
    later, shared = 0.0, 0.0
    for person in range(len(weights)):
        later += influence[person] * weights[person]
    for person in range(len(weights)):
        own = influence[person] * weights[person]
        later -= own
        passed = later * per_later[person]
        shared += passed / (len(weights) - person)
        sums[labels[person]] += own + passed - shared
