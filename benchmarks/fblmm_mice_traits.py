"""FBLMM's accuracy on each phenotype of the mice, against GEMMA, BGLR and ridge.

The peers take minutes and are seeded, so their correlations are kept in the work folder.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import open_bed

from benchmarks.fblmm_mice import Split, run_famrisk, run_gemma, split_mice
from benchmarks.harness import RSCRIPT, Row, measure

PHENOTYPES = range(1, 7)
BGLR_SCRIPT = Path(__file__).parent / "peers" / "bglr_bayes_b.R"


def ridge_predictions(split: Split) -> np.ndarray:
    """With the penalty of highest likelihood."""
    known = np.setdiff1d(np.flatnonzero(~np.isnan(split.outcome)), split.held_out)
    calls = open_bed(f"{split.prefix}.bed", iid_count=len(split.outcome)).read()
    mean = np.nanmean(calls[known], axis=0)
    calls = np.nan_to_num(calls - mean)[:, np.abs(mean / 2 - 0.5) <= 0.49]
    similarity = (calls @ calls[known].T).astype(float)
    values, axes = np.linalg.eigh(similarity[known])
    rotated = axes.T @ (split.outcome[known] - split.outcome[known].mean())
    spreads = values + values.mean() * np.geomspace(0.05, 20, 100)[:, None]
    loss = np.log(spreads).mean(axis=1) + np.log((rotated**2 / spreads).sum(axis=1))
    return similarity @ (axes @ (rotated / spreads[loss.argmin()]))


def peer_correlations(split: Split) -> dict[str, float]:
    kept, fitted = split.prefix.with_suffix(".peers.json"), split.prefix.with_suffix(".bglr.csv")
    if not kept.exists():
        measure(RSCRIPT, BGLR_SCRIPT, split.prefix, fitted, OMP_NUM_THREADS="1")
        bglr = pd.read_csv(fitted)
        found = {
            "GEMMA's BSLMM": run_gemma(split)[1],
            "BGLR's BayesB": split.correlation(bglr["bayes_b"].to_numpy()),
            "ridge": split.correlation(ridge_predictions(split)),
        }
        kept.write_text(json.dumps(found))
    return dict(json.loads(kept.read_text()))


def run(work: Path) -> Iterator[Row]:
    for phenotype in PHENOTYPES:
        split = split_mice(work, phenotype)
        peers = "; ".join(f"{name} {r:.3f}" for name, r in peer_correlations(split).items())
        what = f"FBLMM, mice, phenotype {phenotype}, correlation in {len(split.held_out)} held out"
        yield Row(what, f"{run_famrisk(split)[1]:.3f}; {peers}")
