"""`gwas` and `qc` beside plink2, on 100,000 people x 100,000 variants with missing calls."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Row, at_most, famrisk, faster
from benchmarks.inputs import plink2, random_fileset, square_fileset

COVARIATES = [f"c{number}" for number in range(1, 11)]
# With covariates plink2 takes many minutes, so those comparisons use the first variants alone.
FEW_VARIANTS = 5_000


def write_traits(prefix: Path, table: Path) -> None:
    people = pd.read_csv(f"{prefix}.fam", sep=r"\s+", usecols=[0, 1], names=["FID", "IID"])
    rng = np.random.default_rng(1)
    for name in COVARIATES:
        people[name] = rng.standard_normal(len(people))
    people["trait"] = people.c1 + rng.standard_normal(len(people))
    people["disease"] = 1 + (people.c1 + rng.logistic(size=len(people)) > 2.5)
    people.to_csv(table, sep="\t", index=False, float_format="%.5f")


def largest_difference(ours: Path, theirs: Path) -> float:
    """In standard errors."""
    found, expected = (pd.read_csv(path, sep="\t") for path in (ours, theirs))
    return float(((found.beta - expected.BETA) / expected.SE).abs().max())


def linear(prefix: Path, table: Path, out: Path, what: str) -> Iterator[Row]:
    inputs = ["--bfile", prefix, "--pheno", table, "--out", out]
    ours = famrisk("gwas", *inputs, "--pheno-col", "trait")
    theirs = plink2(*inputs, "--pheno-name", "trait", "--glm", "omit-ref", "allow-no-covars")
    yield faster(f"gwas, linear, {what}", ours.seconds, "plink2 --glm", theirs.seconds, 4)
    difference = largest_difference(Path(f"{out}.gwas.tsv"), Path(f"{out}.trait.glm.linear"))
    yield at_most("its largest difference from plink2", difference, 1e-4, "SE")
    yield Row("its peak memory", f"{ours.megabytes:.0f} MB")


def with_covariates(prefix: Path, table: Path, out: Path) -> Iterator[Row]:
    few = Path(f"{out}.few.txt")
    bim = pd.read_csv(f"{prefix}.bim", sep=r"\s+", header=None, nrows=FEW_VARIANTS)
    bim[1].to_csv(few, index=False, header=False)
    inputs = ["--bfile", prefix, "--pheno", table, "--covar", table, "--out", out]
    for trait, test in (("trait", "linear"), ("disease", "logistic")):
        own = ["gwas", *inputs, "--pheno-col", trait, "--covar-cols", ",".join(COVARIATES)]
        what = f"gwas, {test}, 10 covariates"
        ours = famrisk(*own, "--extract", few)
        names = ["--pheno-name", trait, "--covar-name", *COVARIATES]
        theirs = plink2(*inputs, "--extract", few, *names, "--glm", "hide-covar")
        yield faster(f"{what}, {len(bim):,} variants", ours.seconds, "plink2", theirs.seconds, 2)
        yield Row(f"{what}, every variant", f"{famrisk(*own, repeats=1).seconds:.2f} s")


def quality_control(prefix: Path, out: Path) -> Row:
    inputs = ["--bfile", prefix, "--out", out, "--mind", 0.03, "--geno", 0.03, "--maf", 0.001]
    ours = famrisk("qc", *inputs, "--hwe", 1e-6)
    reports = ["--missing", "--freq", "--hardy", "--write-snplist", "--write-samples"]
    theirs = plink2(*inputs, "--hwe", 1e-6, *reports)
    return Row("qc", f"{ours.seconds:.2f} s; plink2 {theirs.seconds:.2f} s")


def run(work: Path) -> Iterator[Row]:
    prefix, table, out = square_fileset(work), work / "gwas.traits.tsv", work / "gwas"
    write_traits(prefix, table)
    yield from linear(prefix, table, out, "0.5% of calls missing")
    # plink2 has a quicker path for variants with every call.
    complete = random_fileset(work, 100_000, 100_000, missing=0)
    yield from linear(complete, table, out, "no calls missing")
    yield from with_covariates(prefix, table, out)
    yield quality_control(prefix, out)
