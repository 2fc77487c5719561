"""One fixed prior, fitted by BOLT-LMM and by famrisk, on simulated people and on real mice."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.harness import Row, famrisk, measure
from benchmarks.linked_cohort import linked_cohort
from tests.reference.mice import unpack_mice

MICE = Path("/usr/share/doc/gemma/example")
P, F2, MIN_CORRELATION = 0.02, 0.1, 0.99
SLICE_PEOPLE, SLICE_VARIANTS = 4000, "rs8001-rs12000"


def _compare(what: str, prefix: Path, pheno: Path, trait: str) -> Row:
    log, betas = prefix.with_suffix(".bolt.log"), prefix.with_suffix(".betas")
    if not log.exists():
        timing = measure(
            *("bolt", "--bfile", prefix, "--phenoFile", pheno, "--phenoCol", trait),
            *("--lmmInfOnly", "--pEst", P, "--varFrac2Est", F2, "--numThreads", 1),
            *("--statsFile", prefix.with_suffix(".stats"), "--predBetasFile", betas),
            # These shorten its association tests and its estimate of h2, which both sides use.
            *("--numLeaveOutChunks", 2, "--numCalibSnps", 2, "--h2EstMCtrials", 3, "--noMapCheck"),
        )
        log.write_text(timing.output)
    (h2,) = re.findall(r"heritability: h2g = (\S+)", log.read_text())
    famrisk(
        *("train", "--bfile", prefix, "--pheno", pheno, "--pheno-col", trait, "--out", prefix),
        *("--prior-p", P, "--prior-f2", F2, "--prior-alpha", -1, "--h2", h2, "--no-plots"),
        repeats=1,
    )
    ours = pd.read_csv(f"{prefix}.weights.tsv", sep="\t", index_col="variant_id")[trait]
    correlation = ours.corr(pd.read_csv(betas, sep="\t", index_col="SNP")["BETA"])
    return Row(
        f"mixture with a fixed prior, correlation with BOLT-LMM's betas, {what}",
        f"{correlation:.5f}",
        f"above {MIN_CORRELATION}",
        correlation > MIN_CORRELATION,
    )


def run(work: Path) -> Iterator[Row]:
    cohort, folder = linked_cohort(work), work / "bolt_oracle"
    folder.mkdir(exist_ok=True)
    people = (cohort / "train.fam").read_text().splitlines(keepends=True)
    (folder / "keep.txt").write_text("".join(people[:SLICE_PEOPLE]))
    measure(
        *("plink2", "--bfile", cohort / "train", "--keep", folder / "keep.txt", "--memory", 1000),
        *("--snps", SLICE_VARIANTS, "--make-bed", "--out", folder / "slice"),
    )
    yield _compare("4,000 x 4,000 linked", folder / "slice", cohort / "pheno.tsv", "sparse")
    mice, table = unpack_mice(MICE, folder)
    measure(
        *("plink2", "--bfile", mice, "--maf", 0.01, "--nonfounders", "--memory", 1000),
        *("--make-bed", "--out", folder / "common_in_mice"),
    )
    yield _compare("real mice", folder / "common_in_mice", table, "a")
