"""FBLMM's accuracy on each phenotype of the mice, against GEMMA and BGLR.

The peers take minutes and are seeded, so their correlations are kept in the work folder.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.fblmm_mice import Split, run_famrisk, run_gemma, split_mice
from benchmarks.harness import RSCRIPT, Row, measure

PHENOTYPES = range(1, 7)
BGLR_SCRIPT = Path(__file__).parent / "peers" / "bglr_bayes_b.R"


def peer_correlations(split: Split) -> dict[str, float]:
    kept, fitted = split.prefix.with_suffix(".peers.json"), split.prefix.with_suffix(".bglr.csv")
    if not kept.exists():
        measure(RSCRIPT, BGLR_SCRIPT, split.prefix, fitted, OMP_NUM_THREADS="1")
        bglr = pd.read_csv(fitted)
        found = {
            "GEMMA's BSLMM": run_gemma(split)[1],
            "BGLR's BayesB": split.correlation(bglr["bayes_b"].to_numpy()),
            "ridge": split.correlation(bglr["ridge"].to_numpy()),
        }
        kept.write_text(json.dumps(found))
    return dict(json.loads(kept.read_text()))


def run(work: Path) -> Iterator[Row]:
    for phenotype in PHENOTYPES:
        split = split_mice(work, phenotype)
        peers = "; ".join(f"{name} {r:.3f}" for name, r in peer_correlations(split).items())
        what = f"FBLMM, mice, phenotype {phenotype}, correlation in {len(split.held_out)} held out"
        yield Row(what, f"{run_famrisk(split)[1]:.3f}; {peers}")
