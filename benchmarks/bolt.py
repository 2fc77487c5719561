"""BOLT-LMM's fits of the linked cohort, up to 20 minutes each, which `mixture` is compared with."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks import bolt_oracle
from benchmarks.harness import THREADS, Row, measure
from benchmarks.linked_cohort import ARCHITECTURES, linked_cohort

# BOLT-LMM also computes association statistics, which are left out of its time.
FITTING_STEPS = (
    "SnpData setup",
    "covariate data setup + Bolt initialization",
    "fitting variance components",
    "estimating mixture parameters",
    "computing and writing betas",
)


def finished_fit(folder: Path, trait: str) -> tuple[float, pd.Series] | None:
    """The seconds of BOLT-LMM's fitting steps and its weights, if it has run to its end."""
    log = folder / f"bolt_{trait}.log"
    text = log.read_text() if log.exists() else ""
    if "Total elapsed time" not in text:
        return None
    times = dict(re.findall(r"Time for (.+) = (\S+) sec", text))
    betas = pd.read_csv(folder / f"bolt_{trait}.betas", sep="\t", index_col="SNP")
    return sum(float(times[step]) for step in FITTING_STEPS), betas["BETA"]


def run(work: Path) -> Iterator[Row]:
    yield from bolt_oracle.run(work)
    folder = linked_cohort(work)
    for trait in ARCHITECTURES:
        if finished_fit(folder, trait) is None:
            out = folder / f"bolt_{trait}"
            timing = measure(
                *("bolt", "--bfile", folder / "train", "--phenoFile", folder / "pheno.tsv"),
                *("--phenoCol", trait, "--lmm", "--LDscoresUseChip", "--numThreads", THREADS),
                *("--statsFile", f"{out}.stats", "--predBetasFile", f"{out}.betas"),
            )
            Path(f"{out}.log").write_text(timing.output)
        if fit := finished_fit(folder, trait):
            yield Row(f"BOLT-LMM's fitting steps, {trait} trait", f"{fit[0]:.0f} s")
