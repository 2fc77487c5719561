"""The mixture model on the linked cohort, against whichever fits the `bolt` benchmark has left."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.bolt import finished_fit
from benchmarks.harness import Row, at_most, famrisk, faster
from benchmarks.linked_cohort import (
    ARCHITECTURES,
    held_out_outcome,
    held_out_scores,
    linked_cohort,
)


def _accuracy(folder: Path, trait: str, weights: pd.Series) -> tuple[float, str]:
    scores, outcome = held_out_scores(folder, weights), held_out_outcome(folder, trait)
    r2 = np.corrcoef(scores, outcome)[0, 1] ** 2
    auc = f" (AUC {roc_auc_score(outcome, scores):.4f})" if trait == "disease" else ""
    return r2, f"{r2:.4f}{auc}"


def run(work: Path) -> Iterator[Row]:
    folder, peak = linked_cohort(work), 0.0
    for number, (trait, (_, alpha)) in enumerate(ARCHITECTURES.items()):
        out, what = folder / f"mixture_{trait}", f"mixture, 20,000 x 50,000, {trait} trait"
        timing = famrisk(
            *("train", "--bfile", folder / "train", "--pheno", folder / "pheno.tsv"),
            *("--pheno-col", trait, "--out", out),
            repeats=1 if number else 2,
        )
        peak = max(peak, timing.megabytes)
        weights = pd.read_csv(f"{out}.weights.tsv", sep="\t", index_col="variant_id")[trait]
        r2, shown = _accuracy(folder, trait, weights)
        if (bolt := finished_fit(folder, trait)) is None:
            yield Row(what, f"{timing.seconds:.2f} s; test R² {shown}; BOLT-LMM has not run")
            continue
        yield faster(what, timing.seconds, "BOLT-LMM's fitting steps", bolt[0], 25)
        their_r2, theirs = _accuracy(folder, trait, bolt[1])
        target = "no lower" if alpha == -1 else "higher"
        yield Row(f"{what}, test R²", f"{shown}; BOLT-LMM {theirs}", target, r2 > their_r2)
    packed = (folder / "train.bed").stat().st_size / 2**20
    yield at_most("mixture, 20,000 x 50,000, peak memory", peak, 1.3 * packed + 500, "MB")
