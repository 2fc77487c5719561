"""The normal distribution function, for runs too short to wait for SciPy's import."""

from famrisk_cli.data.arrays import Floats
from famrisk_cli.kernels.conditioning import upper_tail
from famrisk_cli.kernels.jit import kernel


@kernel
def normal_cdf(values: Floats, below: Floats) -> None:
    for at in range(len(values)):
        below[at] = upper_tail(-values[at])
