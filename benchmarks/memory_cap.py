"""Six commands on 4 GB of genotypes, with and without `--memory` at a quarter of that.

The cohort has a sparse quantitative trait, and every command has its default options. The run also
leaves a table for benchmarks/sizing.py.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Row, at_most, famrisk, within
from benchmarks.sizing import TABLE_FILE, sizing_table
from famrisk_cli.resources import MEGABYTE

PEOPLE, VARIANTS = 100_000, 160_000
SMALLEST_CAP = 500
ROUNDING = 1e-6


def jobs(cohort: Path) -> dict[str, tuple[str, list[object]]]:
    """For each job, the table to compare and the command."""
    outcome = ["--pheno", f"{cohort}.pheno.tsv", "--no-plots"]
    return {
        "score": ("scores", ["score", "--weights", f"{cohort}.weights.tsv"]),
        "kinship": ("kinship", ["kinship"]),
        "gwas": ("gwas", ["gwas", *outcome]),
        "pca": ("pcs", ["pca", "--no-plots"]),
        "mixture": ("weights", ["train", "--method", "mixture", *outcome]),
        "lasso": ("weights", ["train", "--method", "lasso", *outcome]),
    }


def simulated(folder: Path, people: int, variants: int) -> Path:
    """Eleven populations, so that ten components are real and `gwas` takes its mixed model."""
    cohort = folder / "cohort"
    if not cohort.with_suffix(".log").exists():
        famrisk(
            *("simulate", "--samples", people, "--variants", variants, "--causal", 100),
            *("--outcome", "quantitative", "--h2-snp", 0.25, "--score-r2", 0.5),
            *("--populations", 11, "--fst", 0.01, "--missing-calls", 0.005),
            *("--no-pedigree-table", "--no-truth-table", "--out", cohort),
            repeats=1,
        )
    return cohort


def largest_difference(*paths: Path) -> float:
    """As a share of each column's largest number; infinite if the rows differ."""
    one, other = (pd.read_csv(path, sep="\t") for path in paths)
    if not one.select_dtypes(exclude=float).equals(other.select_dtypes(exclude=float)):
        return np.inf
    one, other = one.select_dtypes(float), other.select_dtypes(float)
    gaps = np.nan_to_num(((one - other).abs() / one.abs().max()).max().max())
    return gaps if one.isna().equals(other.isna()) else np.inf


def run(work: Path, people: int = PEOPLE, variants: int = VARIANTS) -> Iterator[Row]:
    folder = work / f"memory_cap_{people}_{variants}"
    cohort = simulated(folder, people, variants)
    cap = max(SMALLEST_CAP, cohort.with_suffix(".bed").stat().st_size // 4 // MEGABYTE)
    small, timings = jobs(warm_up := simulated(folder / "small", 2000, 500)), {}
    for name, (table, command) in jobs(cohort).items():
        # A small run compiles the kernels, and score's first run warms the disk.
        start_up = famrisk(*small[name][1], "--bfile", warm_up, "--out", folder / "small/out")
        repeats = 2 if name == "score" else 1
        free, capped = (
            famrisk(*command, "--bfile", cohort, "--out", folder / out, *limit, repeats=repeats)
            for out, limit in (("free", ()), ("capped", ("--memory", f"{cap}M")))
        )
        what = f"{name}, {people:,} x {variants:,}, --memory {cap}M"
        yield at_most(
            f"{what}: peak ({free.megabytes:.0f} MB uncapped)", capped.megabytes, cap, "MB"
        )
        yield within(f"{what}: time", capped.seconds, "uncapped", free.seconds, 2)
        gap = largest_difference(folder / f"free.{table}.tsv", folder / f"capped.{table}.tsv")
        measured = f"differs by {gap:.1g}" if gap else "identical"
        yield Row(f"{what}: result", measured, "as uncapped", bool(gap <= ROUNDING))
        timings[name] = capped, start_up
    (work / TABLE_FILE).write_text(sizing_table(timings, people, variants))
