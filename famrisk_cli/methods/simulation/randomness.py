"""Named random streams, so that no draw depends on threads, shards or an unrelated option."""

import zlib

import numpy as np

from famrisk_cli.data.arrays import Floats

Generator = np.random.Generator


def stream(seed: int, *names: str | int) -> Generator:
    key = [zlib.crc32(name.encode()) if isinstance(name, str) else name for name in names]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def correlated_normals(rng: Generator, correlation: float, traits: int, *shape: int) -> Floats:
    """Standard normals, traits x shape, with one correlation between any two traits."""
    own = rng.standard_normal((traits, *shape))
    if traits == 1 or not correlation:
        return own
    return np.sqrt(correlation) * rng.standard_normal(shape) + np.sqrt(1 - correlation) * own
