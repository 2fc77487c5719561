"""Random filesets, written by bed-reader so that our decoder meets an independent encoder."""

import numpy as np
from bed_reader import to_bed


def random_calls(people, variants, seed=0, missing=0.02):
    """People x variants: copies of allele 1, NaN where missing."""
    rng = np.random.default_rng(seed)
    calls = rng.binomial(2, rng.uniform(0.05, 0.95, variants), (people, variants)).astype(float)
    calls[rng.random(calls.shape) < missing] = np.nan
    return calls


def write_fileset(prefix, calls, **properties):
    """People p0, p1...; A/G variants rs1, rs2... on chromosome 1. Properties are bed-reader's."""
    people, variants = calls.shape
    ids = properties.get("iid", [f"p{person}" for person in range(people)])
    defaults = {
        "fid": ids,
        "iid": ids,
        "sid": [f"rs{variant + 1}" for variant in range(variants)],
        "chromosome": ["1"] * variants,
        "bp_position": 1000 * np.arange(1, variants + 1),
        "allele_1": ["A"] * variants,
        "allele_2": ["G"] * variants,
    }
    to_bed(f"{prefix}.bed", np.array(calls, float), properties=defaults | properties, num_threads=1)
    return str(prefix)


def mean_imputed(calls):
    return np.where(np.isnan(calls), np.nanmean(calls, axis=0), calls)
