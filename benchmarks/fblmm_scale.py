"""FBLMM on 50,000 people in three-generation families, and on a tenth as many."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, Timing, at_most, famrisk, within

PEOPLE, VARIANTS = 50_000, 25_000


def _train(folder: Path, people: int, variants: int) -> Timing:
    cohort = folder / f"{people}_{variants}"
    if not cohort.with_suffix(".log").exists():
        famrisk(
            *("simulate", "--design", "three-generation", "--outcome", "quantitative"),
            *("--samples", people, "--variants", variants, "--causal", variants // 100),
            *("--ld", 0.8, "--regions", 30, "--shared-env", 0.1, "--out", cohort),
            repeats=1,
        )
    return famrisk(
        *("train", "--method", "fblmm", "--bfile", cohort, "--pheno", f"{cohort}.pheno.tsv"),
        *("--pedigree", f"{cohort}.pedigree.tsv", "--no-plots", "--out", f"{cohort}_fit"),
        repeats=1,
    )


def run(work: Path, people: int = PEOPLE, variants: int = VARIANTS) -> Iterator[Row]:
    folder, what = work / "fblmm_scale", f"FBLMM, {people:,} in families x {variants:,}"
    _train(folder, 500, 2000)  # Compiles the kernels.
    tenth, whole = _train(folder, people // 10, variants), _train(folder, people, variants)
    yield at_most(f"{what}, peak memory", whole.megabytes, 3000, "MB")
    yield within(what, whole.seconds, "a tenth of the people", tenth.seconds, 12)
