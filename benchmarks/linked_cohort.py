"""A cohort with simulated linkage, missing calls and three traits.

It is written without famrisk, so that neither side of a comparison made its own test data.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import to_bed
from scipy.special import ndtri

TRAINING, TESTING, VARIANTS = 20_000, 5_000, 50_000
BLOCK, HAPLOTYPES, NEIGHBOUR_CORRELATION, MISSING_RATE = 100, 2_000, 0.95, 0.005
HERITABILITY = 0.5
# Causal variants, and alpha: an allele's effect has variance (p(1 - p))^alpha.
ARCHITECTURES = {"sparse": (500, -1.0), "dense": (10_000, -0.25), "disease": (1_000, -1.0)}


def linked_block(rng: np.random.Generator, people: int) -> np.ndarray:
    """Allele counts (variants x people) from a pool of thresholded AR(1) haplotypes."""
    latent = rng.standard_normal((BLOCK, HAPLOTYPES))
    for variant in range(1, BLOCK):
        latent[variant] *= np.sqrt(1 - NEIGHBOUR_CORRELATION**2)
        latent[variant] += NEIGHBOUR_CORRELATION * latent[variant - 1]
    frequency = 0.02 + 0.48 * rng.beta(0.8, 1.2, BLOCK)
    pool = (latent < ndtri(frequency)[:, None]).astype(np.int8)
    first, second = rng.integers(HAPLOTYPES, size=(2, people))
    return pool[:, first] + pool[:, second]


def liability(rng: np.random.Generator, calls: np.ndarray, causal: int, alpha: float) -> np.ndarray:
    genetic = np.zeros(calls.shape[1])
    for variant in rng.choice(len(calls), causal, replace=False):
        genetic += calls[variant] * (rng.standard_normal() * calls[variant].var() ** (alpha / 2))
    genetic = (genetic - genetic.mean()) / genetic.std()
    noise = rng.standard_normal(len(genetic))
    return np.sqrt(HERITABILITY) * genetic + np.sqrt(1 - HERITABILITY) * noise


def write_linked_cohort(folder: Path, seed: int = 1) -> None:
    """Write the filesets `train` and `test`, and `pheno.tsv` for both."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    people = TRAINING + TESTING
    calls = np.concatenate([linked_block(rng, people) for _ in range(VARIANTS // BLOCK)])
    traits = {name: liability(rng, calls, *design) for name, design in ARCHITECTURES.items()}
    traits["disease"] = (traits["disease"] > ndtri(0.9)).astype(int)
    calls[np.divmod(rng.integers(calls.size, size=int(calls.size * MISSING_RATE)), people)] = -127
    ids = np.array([f"p{person}" for person in range(people)])
    index = np.arange(VARIANTS)
    variants = {
        "sid": [f"rs{variant + 1}" for variant in index],
        "chromosome": (1 + index // 10_000).astype(str),
        "bp_position": 1 + index % 10_000 * 5_000,
        "allele_1": ["A"] * VARIANTS,
        "allele_2": ["G"] * VARIANTS,
    }
    for name, rows in {"train": slice(TRAINING), "test": slice(TRAINING, None)}.items():
        properties = {"fid": ids[rows], "iid": ids[rows], **variants}
        to_bed(folder / f"{name}.bed", np.asfortranarray(calls[:, rows].T), properties=properties)
    table = pd.DataFrame({"FID": ids, "IID": ids, **traits})
    table.to_csv(folder / "pheno.tsv", sep="\t", index=False)


def linked_cohort(work: Path) -> Path:
    """The cohort's folder, which is filled if need be."""
    folder = work / "linked"
    if not (folder / "pheno.tsv").exists():
        write_linked_cohort(folder)
    return folder


if __name__ == "__main__":
    write_linked_cohort(Path(sys.argv[1]))
